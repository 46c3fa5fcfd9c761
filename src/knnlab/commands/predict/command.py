"""`knnlab predict` and `knnlab check`. Remarks go to standard error."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import pandas as pd

from knnlab.commands.cluster import connect
from knnlab.commands.destination import protect_files
from knnlab.commands.final_model import Found, find_model
from knnlab.commands.predict import tables
from knnlab.commands.predict.distributed import spread
from knnlab.commands.predict.summary import PredictionSummary
from knnlab.commands.predict.tables import MAX_CELLS, Predicted
from knnlab.config.experiments import Experiments
from knnlab.config.identity import file_hash
from knnlab.config.local_settings import LocalSettings, PredictOptions
from knnlab.config.overrides import parse
from knnlab.data.output import location, write_tables
from knnlab.errors import UserError
from knnlab.evaluation.calibration import TwoClasses
from knnlab.evaluation.metrics import TOP
from knnlab.evaluation.objectives import OBJECTIVES, USUAL
from knnlab.inference.class_probabilities import check_has_probabilities
from knnlab.inference.description import WIDTH
from knnlab.inference.explainer import Explainer
from knnlab.inference.predictor import Predictor
from knnlab.model.card import Card
from knnlab.model.spelling import with_trained_spelling
from knnlab.model.validation import MIN_ROWS, Validation
from knnlab.progress import counted, remark
from knnlab.project import Project

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class PredictRequest:
    model: str
    rows: Path | Sequence[Mapping[str, str]]
    options: PredictOptions
    top: int | None = None
    probabilities: bool = False
    explain: bool = False
    label_only: bool = False
    kaggle: bool = False
    dask: str | None = None
    output: Path | None = None


def predict(request: PredictRequest, project: Project | None) -> None:
    if request.dask and request.options.batch_rounds:
        raise UserError(
            "With model.batch_rounds the whole file is one batch, which --dask cannot spread. "
            "Leave one of them out."
        )
    if request.output:
        protect_files(request.output, request.rows, project)
    with ExitStack() as stack:
        client = stack.enter_context(connect(request.dask)) if request.dask else None
        shared = project.scratch if client and project else None  # where workers can see it
        if shared:
            shared.mkdir(exist_ok=True)
        scratch = Path(stack.enter_context(TemporaryDirectory(dir=shared)))
        predictor, summary = _load(request, project, scratch)
        if request.top and not predictor.card.classes:
            raise UserError("--top ranks classes, and this model predicts a number. Leave it out.")
        if request.probabilities:
            check_has_probabilities(predictor.card)
        if request.kaggle and request.top is None:
            request = replace(request, top=TOP if summary.objective == "map_at_3" else 1)
        _write(request, predictor, _predicted(request, predictor, summary, client))
    if request.output:
        remark(f"Wrote the predictions for {counted(summary.rows, 'row')} to {request.output}.")
    for line in summary.remarks():
        remark(line)
    if faults := summary.faults():
        remark(f"Warning: {faults}")


def check(request: PredictRequest, project: Project | None) -> str:
    """Return the verdict on a file that is fit for the model. Refuse any other."""
    with TemporaryDirectory() as scratch:
        predictor, summary = _load(request, project, Path(scratch))
        # Unlabelled rows are predicted too: a file that `predict` would refuse is unfit.
        for _ in _predicted(request, predictor, summary):
            pass
    for line in summary.remarks(in_full=True):
        print(line, flush=True)
    if faults := summary.faults():
        raise UserError(faults)
    rows = counted(summary.rows, "row")
    columns = f"in {rows}, no input column clearly differs from training."
    scored = summary.scored_rows()
    if (len(scored.true) if scored else summary.rows) < MIN_ROWS:
        few = "labelled rows" if scored else "rows"
        return f"{request.rows} has too few {few} to judge, except for gross faults: {columns}"
    verdict = f"{request.rows} passes: {columns}"
    if not scored:
        return verdict
    if summary.validation:
        return f"{verdict} The score shows no clear, large loss against the validation score."
    return f"{verdict} The score was not judged: this older model holds no validation score."


def _load(
    request: PredictRequest, project: Project | None, scratch: Path
) -> tuple[Predictor, PredictionSummary]:
    options = request.options
    found = find_model(request.model, options, project, scratch)
    predictor = Predictor.load(
        found.folder, project, batch_rounds=options.batch_rounds, threads=options.threads
    )
    if request.output:
        _protect_model(request.output, found.folder, predictor.card)
    remark(_introduction(found, predictor.card, request))
    logged = found.validation
    validation = Validation.from_bytes(logged) if logged else Validation.load(predictor.folder)
    objective = _objective(predictor.card, options, project)
    return predictor, PredictionSummary(predictor, validation, objective)


def _predicted(
    request: PredictRequest,
    predictor: Predictor,
    summary: PredictionSummary,
    client: "Client | None" = None,
) -> Iterator[Predicted]:
    """Read and predict the rows piece by piece, here or on a Dask cluster, and fill `summary`."""
    layout, whole = predictor.layout, request.options.batch_rounds > 0
    file_format, top = request.options.format_over(layout.format), max(request.top or 1, TOP)
    if isinstance(request.rows, Path):
        frames = tables.file_rows(request.rows, layout, file_format, whole=whole)
    else:
        frames = iter([tables.typed_rows(request.rows, layout, file_format)])
    frames = summary.watch_rows(with_trained_spelling(frame, predictor.card) for frame in frames)
    if client:
        return summary.watch_answers(spread(client, predictor, frames, top))
    return summary.watch_answers(_predicted_here(predictor, frames, top, whole=whole))


def _predicted_here(
    predictor: Predictor, frames: Iterable[pd.DataFrame], top: int, *, whole: bool
) -> Iterator[Predicted]:
    card = predictor.card
    rows = max(1, MAX_CELLS // max(top, sum(card.encoder.widths), card.transformed_width or 0))
    for frame in frames:
        if whole:
            yield from Predicted(frame, predictor.predict(frame, top)).pieces(rows)
            continue
        for start in range(0, len(frame), rows):
            piece = frame.iloc[start : start + rows]
            yield Predicted(piece, predictor.predict(piece, top))


def _write(request: PredictRequest, predictor: Predictor, chunks: Iterable[Predicted]) -> None:
    top, output = request.top, request.output
    if request.kaggle:
        pieces = (tables.submission(predictor, chunk, top or 1) for chunk in chunks)
        write_tables(pieces, output, upload=True)
    elif request.label_only:
        write_tables((tables.labels_only(predictor, chunk) for chunk in chunks), output)
    elif request.probabilities:
        write_tables(tables.with_probabilities(predictor, chunks, top), output)
    elif not request.explain:
        write_tables((tables.predictions(predictor, chunk, top) for chunk in chunks), output)
    elif output:
        write_tables(tables.line_per_voter(Explainer(predictor), chunks, top or 1), output)
    else:
        width = shutil.get_terminal_size((WIDTH, 0)).columns
        for text in tables.descriptions(Explainer(predictor), chunks, width):
            print(text)
        remark("Add -o FILE for all the neighbours, with all their columns.")


def _introduction(found: Found, card: Card, request: PredictRequest) -> str:
    """Say which model answers, and how its answers are to be read."""
    source = found.data_file or f"the file with SHA-256 {card.source.sha256[:12]}"
    fitted = "refitted on" if card.fitted_on == "all labelled rows" else "fitted on the"
    kept = f"; it keeps {card.rows:,}" if card.rows != card.source.rows else ""
    lines = [
        f"Model {found.title}, {fitted} {card.fitted_on} of {source} "
        f"({card.source.rows:,} rows{kept})."
    ]
    if request.options.batch_rounds:
        lines.append("Batch mode: each row's answer also depends on the other rows.")
    elif card.model.rounds:
        rounds = f"model.batch_rounds={card.model.rounds}"
        lines.append(f"Each row is answered alone. For batch mode, add {rounds}.")
    if isinstance(two := card.calibration, TwoClasses):
        cut = "" if two.threshold is None else f", which is predicted from {two.threshold:.3g} up"
        lines.append(f"The probability is that of {two.positive!r}{cut}.")
        if two.threshold is None and card.model.class_weight:
            lines.append(
                "The label comes from a vote in which both classes count alike, so the rarer one "
                "is also predicted at probabilities under 0.5."
            )
    return "\n".join(lines)


def _objective(card: Card, options: PredictOptions, project: Project | None) -> str:
    """Return today's objective. The card's may be older: a new objective rebuilds no model."""
    for override in map(parse, reversed(options.training)):
        if override.key_or_group == "objective":
            return str(override.value())
    if project and card.experiment in Experiments(project).names:
        return LocalSettings.of(project, card.experiment).objective_for(card.task)
    # Any other objective is a function's path, and a model's files must not choose code to run.
    return card.objective if card.objective in OBJECTIVES else USUAL[card.task]


def _protect_model(output: Path, folder: Path, card: Card) -> None:
    if location(output).is_relative_to(folder.resolve()):
        raise UserError(f"{output} lies inside the model's folder. Give -o another place.")
    if output.is_file() and file_hash(output) == card.source.sha256:
        raise UserError(f"{output} holds the model's training data. Give -o another name.")
