"""How often rows are flagged as unfamiliar, and what that costs. See README.md.

    python benchmarks/unfamiliar.py [TABLE.csv ...] [--model NAME] [--rows N]
    python benchmarks/unfamiliar.py --checkins FILE [--model NAME]

A TABLE's last column is its label, which is a number if its path says `regression`. A random
quarter of its rows is fresh. Without a TABLE, the tables are simulated, and their last quarter is
fresh. Shares are percentages, and times are CPU times on one thread.
"""

import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from threadpoolctl import threadpool_limits
from workspace import project

from knnlab.config.compose import compose
from knnlab.config.overrides import quote
from knnlab.inference.predictor import Predictor
from knnlab.inference.python_values import answer, parsed
from knnlab.project import Project
from knnlab.runner.trial import Trial
from knnlab.stages.familiar import fit_familiarity, sample_folds

FOREIGN = (
    "Ma carte bancaire n'est toujours pas arrivée, que dois-je faire ?",
    "Nous cherchons une famille pour ce petit chat trouvé dans la rue hier soir.",
    "Ich habe meine Karte verloren und brauche dringend eine neue.",
    "Der kleine Hund ist sehr verspielt und sucht ein neues Zuhause.",
    "No puedo sacar dinero del cajero automático con mi tarjeta.",
    "Este perrito es muy cariñoso y necesita una familia que lo quiera.",
    "Non riesco ad accedere al mio conto dal telefono.",
    "Mijn betaling is geweigerd en ik weet niet waarom.",
    "Nie mogę zalogować się do aplikacji od wczoraj.",
    "我的银行卡还没有收到",
)


class Table(NamedTuple):
    name: str
    rows: pd.DataFrame  # the label is last, and the fresh rows are the last quarter
    overrides: list[str]


def simulated(rows: int) -> Iterator[Table]:
    random, number = np.random.default_rng(0), ["task=regression"]
    plain = pd.DataFrame(random.normal(size=(rows, 20))).add_prefix("x")
    label = 2 * plain.x0 + plain.x1 + random.normal(0, 0.5, rows)
    yield Table("2 columns of 20 decide", plain.assign(label=label), number)
    yield Table("the same, 200 rows", plain.assign(label=label)[:200], number)
    yield Table("long tails", np.exp(1.5 * plain).assign(label=label), number)
    subjects = np.arange(rows) // 40
    grouped = plain.iloc[:, :6] / 3 + random.normal(size=(rows, 6))[subjects]
    grouped = grouped.assign(subject=subjects, label=grouped.x0 + label / 5)
    yield Table("new subjects", grouped, [*number, "split=group", "data.group=subject"])
    dated = plain.iloc[:, :4].assign(day=pd.date_range("2020-01-01", periods=rows, freq="8h"))
    by_time = [*number, "split=time", "data.time=day"]
    yield Table("a trend", dated.assign(label=label + np.linspace(0, 10, rows)), by_time)
    yield Table("dates without a trend", dated.assign(label=label), by_time)


def real(path: Path, rows: int) -> Table:
    table = pd.read_csv(path, keep_default_na=False, na_values=[""]).sample(frac=1, random_state=0)
    task = "regression" if "regression" in str(path) else "classification"
    return Table(path.name.split(".")[0], table[:rows], [f"task={task}", "split=random"])


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def extra_time(predictor: Predictor, work: Callable[..., object], *arguments: object) -> float:
    """The percentage that flagging adds, from the best of several alternating runs."""
    without = replace(predictor, model=replace(predictor.model, familiarity=None))
    runs = [[seconds(work, p, *arguments) for p in (predictor, without)] for _ in range(9)]
    return 100 * (np.divide(*np.min(runs, axis=0)) - 1)


def spoilt(table: Table, old: pd.DataFrame, new: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The fresh rows as they are, and with each fault. A forest says which column is important."""
    random, made = np.random.default_rng(0), {"fresh": new}
    made["shuffled"] = new.apply(lambda column: random.permutation(column)).astype(new.dtypes)
    numbers = old[list(new)].select_dtypes("number").drop(columns="subject", errors="ignore")
    if (numbers := numbers.loc[:, numbers.nunique() > 10]).shape[1]:
        is_number = "task=regression" in table.overrides
        forest = (RandomForestRegressor if is_number else RandomForestClassifier)(30, max_depth=8)
        forest.set_params(random_state=0).fit(numbers, old.iloc[:, -1])
        order = numbers.columns[forest.feature_importances_.argsort()]
        for fault, name in (("far out", order[-1]), ("least important far out", order[0])):
            low, high = old[name].min(), old[name].max()
            ends = [2 * low - high, 2 * high - low]  # a whole range outside the range
            made[fault] = new.assign(**{name: random.choice(ends, len(new))})
    if "day" in new.select_dtypes("datetime"):
        made["as long again"] = new.assign(day=old.day.max() + (old.day.max() - old.day.min()))
    return made


def measure(table: Table, model: str, root: Path) -> dict[str, float]:
    cut, folder = len(table.rows) * 3 // 4, Path(mkdtemp(dir=root))
    old, new = table.rows[:cut], table.rows.iloc[cut:, :-1]
    old.to_csv(folder / "rows.csv", index=False)
    data = [f"data.path={quote(str(folder / 'rows.csv'))}", f"data.target={quote(old.columns[-1])}"]
    config = compose(Project(root), [*data, *table.overrides, f"model={model}", "threads=1"])
    trial = Trial(Project(root), config)
    training = seconds(lambda: trial.save_final_model(folder / "model"))
    predictor = Predictor.load(folder / "model", None, threads=1)
    faults = spoilt(table, old, new)
    if texts := predictor.card.encoder.texts:
        faults["foreign"] = new.assign(**dict.fromkeys(texts, np.resize(FOREIGN, len(new))))
    figures = {name: 100 * answer(predictor, r)["unfamiliar"].mean() for name, r in faults.items()}
    data, split = trial.data, trial.split
    added = seconds(lambda: fit_familiarity(predictor.model, data, sample_folds(data, split)))
    figures["+ training"] = 100 * added / (training - added)
    figures["+ predict_top"] = extra_time(predictor, answer, new)
    figures["+ one row"] = extra_time(predictor, answer, new[:1])
    figures["+ parsed rows"] = extra_time(
        predictor, Predictor.predict, parsed(predictor, new, None), 3
    )
    return figures


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--checkins", type=Path, help="score the check-ins' recipe on this file")
    parser.add_argument("--model", default="nca")
    parser.add_argument("--rows", type=int, default=4000, help="the most rows taken of a table")
    arguments = parser.parse_args()
    tables = [real(path, arguments.rows) for path in arguments.tables]
    experiments = {"main": {"data": {"path": "rows.csv", "target": "label"}}}
    if arguments.checkins:
        rows = pd.read_csv(arguments.checkins).sort_values("time", kind="stable")
        tables, experiments = [Table("check-ins", rows, ["experiment=checkins"])], {"checkins": {}}
    with project(experiments) as root, threadpool_limits(1):
        tables = tables or list(simulated(arguments.rows))
        results = pd.DataFrame({t.name: measure(t, arguments.model, root) for t in tables}).T
    summary = results.agg(["min", "median", "mean", "max"])
    print(pd.concat([results, summary]).to_string(float_format="{:.1f}".format, na_rep=""))
