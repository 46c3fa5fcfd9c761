"""`knnlab errors`: finds a run's validation predictions, and reports where they are wrong."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from knnlab.commands.destination import protect_files
from knnlab.config.compose import compose
from knnlab.config.experiments import Experiments
from knnlab.config.identity import find_test_file
from knnlab.config.overrides import from_shell, quote
from knnlab.data.format import ColumnKind
from knnlab.data.output import write_tables
from knnlab.data.read.header import name_key
from knnlab.data.table import read_table
from knnlab.diagnosis.rows import ValidationRows
from knnlab.diagnosis.scores import Breakdown, by_column
from knnlab.diagnosis.segments import find_segments
from knnlab.diagnosis.suspects import suspects
from knnlab.errors import UserError
from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.result import VALIDATION_FILE, Result
from knnlab.progress import counted, printable, remark, say
from knnlab.project import Project
from knnlab.report import errors as text
from knnlab.report.describe import data_name, notes
from knnlab.report.run_names import run_name
from knnlab.runner.base import Runner
from knnlab.runner.dvc_experiment import DvcExperiment
from knnlab.runner.dvc_stage import DvcStage
from knnlab.runner.outputs import DATA, SPLIT
from knnlab.runner.trial import Trial
from knnlab.splitting.splits import row_order

_LISTED, _MAX_LISTED = 30, 1_000  # lines of a table in the terminal: usually, and if asked for


@dataclass(frozen=True)
class ErrorsRequest:
    experiment: str | None
    overrides: Sequence[str]
    by: str | None
    suspects: int | None
    output: Path | None


class Validated(NamedTuple):
    runner: Runner
    result: Result
    rows: ValidationRows


def errors(request: ErrorsRequest, project: Project) -> None:
    if request.output:
        protect_files(request.output, None, project)
    runner, result, rows = validated(project, request.experiment, request.overrides)
    config, output = runner.config, request.output
    if output:  # An override may name data files that the project does not.
        protect_files(output, runner.path, None)
        protect_files(output, find_test_file(project, config), None)
    data = data_name(project, config, result.info.source.rows)
    title = printable(f"{config.experiment} ({run_name(config)}) on {data}")
    blocks = [f"{title}\n{text.overall(rows)}"]
    if not rows.answers.is_numeric and (config.model.class_weight or config.decision.is_set):
        blocks[0] += f"\n{text.UNEQUAL_MISTAKES}"
    if request.by is not None:
        breakdown = by_column(rows, request.by, config.objective, _LISTED)
        blocks.append(text.breakdown(rows, breakdown, config.objective))
    if request.suspects:
        table = suspects(rows).head(request.suspects)
        blocks.append(text.suspects(rows, table, _LISTED if output else _MAX_LISTED))
    elif request.by is None:
        blocks += [text.segments(rows, find_segments(rows)), text.mistakes(rows)]
        table = rows.lines()
    elif output:
        table = _as_table(by_column(rows, request.by, config.objective, None), config.objective)
    if output:
        write_tables([pa.Table.from_pandas(table, preserve_index=False)], output)
    blocks.append("\n".join(f"Note: {printable(note)}" for note in notes(config, result)))
    say("\n\n".join(filter(None, blocks)))
    if output:
        remark(f"Wrote {counted(len(table), 'line')} to {output}.")


def validated(project: Project, experiment: str | None, overrides: Sequence[str]) -> Validated:
    """The validation rows of an experiment, or of the first, as the workspace has it now.

    They come from `dvc repro`'s result or from `knnlab run`'s, and are predicted if neither exists.
    """
    name = experiment or next(iter(Experiments(project).names), None)
    if name and not overrides:
        with suppress(UserError):  # A trial raises the error again, unless it is a stale result.
            pipeline = DvcExperiment.current(project, name)
            result = pipeline.result()
            if pipeline.outputs.is_intact(DATA) and pipeline.outputs.is_intact(SPLIT):
                return _read(DvcStage(pipeline, "evaluate"), result)
    named = [f"experiment={quote(experiment)}"] if experiment else []
    trial = Trial(project, compose(project, [*named, *from_shell(overrides, project)]))
    with TemporaryDirectory() as scratch:
        if cached := trial.cached_result(Path(scratch)):
            return _read(trial, cached)
        remark(f"{trial.config.experiment} has no result for these settings yet. Running it ...")
        return _read(trial, trial.result(Path(scratch)))


def _read(runner: Runner, result: Result) -> Validated:
    answers = LabelledPredictions.from_bytes((result.folder / VALIDATION_FILE).read_bytes())
    return Validated(runner, result, validation_rows(runner, answers))


def validation_rows(runner: Runner, answers: LabelledPredictions) -> ValidationRows:
    """Put a run's validation `answers` beside their rows' cells. No test row is among them."""
    data, split, config = runner.data, runner.split, runner.config
    positions, layout = split.train[split.validates], data.source.layout
    # The stages drop most identifiers, so the cells are read from the file again.
    uses = Counter(map(name_key, data.source.left_out))
    others = [name for name in data.source.left_out if uses[name_key(name)] == 1]
    named = (*data.source.ids, *layout.withheld, *others)
    ids = list({name_key(name): name for name in named}.values())
    kinds: dict[str, ColumnKind] = {**dict.fromkeys(ids, "identifier"), **layout.columns}
    cells = read_table(
        runner.path,
        kinds,
        layout.format,
        target=layout.target,
        label=layout.label,
        optional=ids,
        window=config.data.window,
    )
    cells = cells.loc[data.file_rows(positions)].drop(columns=layout.target)
    order = row_order(data, config.split)
    return ValidationRows(
        answers,
        cells,
        {name: kinds[name] for name in cells},
        layout.target,
        order=None if order is None else order[positions],
        crossed=None if data.crossed is None else data.crossed[positions],
        has_subjects=bool(layout.group),
    )


def _as_table(breakdown: Breakdown, objective: str) -> pd.DataFrame:
    table = pd.DataFrame(map(asdict, breakdown.parts)).dropna(axis="columns", how="all")
    return table.rename(columns={"name": "value", "score": objective})
