"""How often `promote` and `check` refuse sound rows, and miss spoilt ones. See README.md.

    python benchmarks/promotion.py [--model nca] [--seeds N] [--months N] [TABLE ...]

TABLE is FILE:LABEL:TASK, for a CSV file whose rows are in order of time, or FILE:LABEL:TASK:DATE.
With no TABLE, the tables are simulated, and drift. Each is cut into twelve "months" of equal
length. A champion is fitted on the eight or more months before one of the last, which is then
added, as it is or spoilt. Tables with a DATE are split by time, and the others at random.
"""

import re
from argparse import ArgumentParser
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from workspace import project

from knnlab.commands.predict.command import PredictRequest, check
from knnlab.commands.promote.new_data import NewData
from knnlab.config.compose import ProjectLoader
from knnlab.config.local_settings import PredictOptions
from knnlab.config.overrides import quote
from knnlab.errors import UserError
from knnlab.inference.predictor import Predictor
from knnlab.model.validation import Validation
from knnlab.project import Project
from knnlab.runner.trial import Trial

MONTHS = 12


class Table(NamedTuple):
    name: str
    rows: pd.DataFrame  # in order of time, with a column `label`
    task: str
    date: str | None = None


def simulated(seed: int) -> Iterator[Table]:
    """Over the twelve months, `a` moves by one standard deviation and the label's level rises."""
    random = np.random.default_rng(seed)
    count = MONTHS * (50, 100, 200)[seed % 3]
    time = np.linspace(0, 1, count)
    a, b, noise = random.normal(size=(3, count))
    size = random.lognormal(4, 0.4, count)
    rows = pd.DataFrame({"a": a + time, "b": b, "size": size}).round(3)
    signal = rows.a + b + 2.5 * (np.log(size) - 4)
    labels = {
        "prices": (100 + 10 * signal + 5 * noise) * (1 + 0.2 * time),
        "signed": signal + time + 0.5 * noise,
        "heavy tail": np.exp(0.6 * signal + 0.8 * noise),
        "two classes": np.where(signal + noise > 0.5, "yes", "no"),
        "rare class": np.where(signal + noise > 3, "yes", "no"),
        "four classes": np.array(list("pqrs"))[np.digitize(signal + 0.5 * noise, [-1, 0.5, 2])],
    }
    for name, label in labels.items():
        task = "regression" if label.dtype.kind == "f" else "classification"
        yield Table(name, rows.assign(label=label), task)


def real(description: str) -> Table:
    file, label, task, *date = description.split(":")
    rows = pd.read_csv(file).rename(columns={label: "label"}).dropna(subset="label")
    return Table(
        Path(file).stem, rows.sort_values(date, kind="stable") if date else rows, task, *date
    )


def spoilt(
    new: pd.DataFrame, old: pd.DataFrame, columns: list[str], random: Generator
) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Yield each fault's name, a pattern of its cause, and the month's rows with that fault."""
    label = new.label
    if label.nunique() > 1:
        yield "shuffled labels", "shuffled", new.assign(label=random.permutation(label))
        yield "sorted labels", "sorted", new.assign(label=np.sort(label))
    is_blank = np.arange(len(new)) >= 0.75 * len(new)
    if label.dtype.kind != "f":
        yield "placeholders", "unknown", new.assign(label="unknown")
    else:
        blank = -2 * old.label.abs().max()
        yield "placeholders", "the label|label of", new.assign(label=label.mask(is_blank, blank))
    if label.dtype.kind == "f":
        yield "flipped labels", "flipped", new.assign(label=label.min() + label.max() - label)
        for factor in (1000, 0.001, 2.2):
            yield f"label x {factor}", "labels are about", new.assign(label=label * factor)
        absurd = np.arange(len(new)) == random.integers(len(new))
        yield (
            "one absurd label",
            "data row",
            new.assign(label=label.mask(absurd, 100 * old.label.abs().max())),
        )
    else:
        classes = old.label.value_counts().index
        turned = label.map(dict(zip(classes, np.roll(classes, 1), strict=True))).fillna(label)
        yield "flipped labels", "flipped|shuffled", new.assign(label=turned)
    for factor in (1000, 0.001, 2.2) if columns else ():
        name = str(random.choice(columns))
        yield (
            f"column x {factor}",
            re.escape(f"values of {name!r}"),
            new.assign(**{name: new[name] * factor}),
        )


class Bench:
    def __init__(self, root: Path, model: str) -> None:
        self.project, self.model = Project(root), model
        self.loader = ProjectLoader(self.project)
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)

    def file(self, *parts: pd.DataFrame) -> Path:
        path = Path(mkdtemp(dir=self.project.root), "rows.csv")
        pd.concat(parts).to_csv(path, index=False)
        return path

    def trial(self, table: Table, *parts: pd.DataFrame) -> Trial:
        split = ["split=time", f"data.time={quote(table.date)}"] if table.date else ["split=random"]
        data = [f"data.path={quote(str(self.file(*parts)))}", "data.group=null"]
        overrides = [*data, *split, f"task={table.task}", f"model={self.model}"]
        return Trial(self.project, self.loader.config(overrides))

    def champion(self, table: Table, rows: pd.DataFrame) -> Predictor:
        folder = Path(mkdtemp(dir=self.project.root))
        self.trial(table, rows).save_final_model(folder)
        return Predictor.load(folder, self.project)

    def promote(self, champion: Predictor, table: Table, *parts: pd.DataFrame) -> str:
        """The refusal, if there is one."""
        validation = Validation.load(champion.folder)
        try:
            NewData(
                self.trial(table, *parts), champion, validation, champion.card.objective
            ).judge()
        except UserError as refusal:  # which includes a file that is left with one class
            return str(refusal)
        return ""

    def check(self, champion: Predictor, rows: pd.DataFrame) -> str:
        """What `check` holds against the labels, if anything."""
        try:
            with redirect_stdout(None), redirect_stderr(StringIO()):
                check(
                    PredictRequest(str(champion.folder), self.file(rows), PredictOptions()),
                    self.project,
                )
        except UserError as error:
            return str(error).partition("do not fit the model.\n")[2].partition("\n")[0]
        return ""

    def count(self, table: Table, case: str, refusal: str, cause: str | None = None) -> None:
        named = bool(cause and re.search(cause, refusal))
        self.counts[case].update(cases=1, refused=bool(refusal), named=named)
        if (cause and not named) or (refusal and not cause):
            print(f"! {table.name}, {case}: {refusal or 'accepted'}", flush=True)

    def month(self, table: Table, month: int, random: Generator) -> None:
        size = len(table.rows) // MONTHS
        old, new = table.rows[: month * size], table.rows[month * size : (month + 1) * size]
        champion = self.champion(table, old)
        self.count(table, "month appended", self.promote(champion, table, old, new))
        self.count(table, "sliding window", self.promote(champion, table, old[size:], new))
        cut = self.promote(champion, table, old[: len(old) // 3])
        self.count(table, "file cut to a third", cut, "cut short")
        cut = self.promote(champion, table, old.sort_values("label")[: len(old) * 7 // 10])
        self.count(table, "sorted and cut to 70%", cut, "cut short")
        thinned = old.sample(frac=0.8, random_state=0).sort_index()
        self.count(table, "random 80% kept", self.promote(champion, table, thinned))
        self.count(table, "check: next month", self.check(champion, new))
        numbers = [name for name, kind in champion.layout.columns.items() if kind == "number"]
        columns = [n for n in numbers if n != table.date and new[n].nunique() > 10]
        for fault, cause, rows in spoilt(new, old, columns, random):
            self.count(table, fault, self.promote(champion, table, old, rows), cause)

    def fresh_samples(self, table: Table, random: Generator) -> None:
        """`check` on rows that were drawn as the training rows were."""
        rows = table.rows.sample(frac=1, random_state=random)
        half = len(rows) // 2
        champion = self.champion(table._replace(date=None), rows[:half])
        for size in (20, 50, 100, 300, half):
            sample = rows[half:].sample(min(size, half), random_state=random)
            self.count(table, "check: fresh sample", self.check(champion, sample))
        for fault, cause, spoilt_rows in spoilt(rows[half:][:300], rows[:half], [], random):
            self.count(table, f"check: {fault}", self.check(champion, spoilt_rows), cause)


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--model", default="nca")
    parser.add_argument("--seeds", type=int, default=9)
    parser.add_argument("--months", type=int, default=4)
    arguments = parser.parse_args()
    tables = [*map(real, arguments.tables)] or [
        table for seed in range(arguments.seeds) for table in simulated(seed)
    ]
    with project({"main": {"data": {"path": "rows.csv", "target": "label"}}}) as root:
        bench, random = Bench(root, arguments.model), np.random.default_rng(0)
        for table in tables:
            if table.task == "regression":
                table = table._replace(rows=table.rows.astype({"label": float}))
            bench.fresh_samples(table, random)
            for month in range(MONTHS - arguments.months, MONTHS):
                bench.month(table, month, random)
    for case, counts in bench.counts.items():
        print(f"{case:24}", *(f"{name} {count}" for name, count in counts.items()))
