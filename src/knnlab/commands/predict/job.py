"""`knnlab predict` and `knnlab check`. Remarks go to standard error."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from knnlab.commands.cluster import connect
from knnlab.commands.final_model import Found, find_model
from knnlab.commands.predict import tables
from knnlab.commands.predict.destination import protect_project
from knnlab.commands.predict.distributed import spread
from knnlab.commands.predict.new_rows import file_rows, typed_rows
from knnlab.commands.predict.tables import MAX_CELLS, Predicted, PredictionSummary
from knnlab.config.experiments import Experiments
from knnlab.config.identity import file_hash
from knnlab.config.overrides import parse
from knnlab.config.usage import LocalSettings, Usage
from knnlab.data.output import check_destination, location, write_tables
from knnlab.errors import UserError
from knnlab.evaluation.calibration import TwoClasses
from knnlab.evaluation.metrics import TOP, LabelledPredictions
from knnlab.evaluation.objectives import OBJECTIVES, USUAL
from knnlab.evaluation.prediction_intervals import COVERAGE
from knnlab.evaluation.result import shown
from knnlab.inference.explain import Explainer
from knnlab.inference.predictor import Predictor
from knnlab.model.card import Card
from knnlab.model.drift import finding_lines
from knnlab.model.spelling import with_trained_spelling
from knnlab.model.validation import Validation
from knnlab.progress import remark
from knnlab.project import Project
from knnlab.report.describe import decision_lines, giveaway_notes
from knnlab.report.explanation import explanation_blocks


@dataclass(frozen=True)
class PredictRequest:
    model: str
    rows: Path | Sequence[Mapping[str, str]]
    usage: Usage
    top: int | None = None
    explain: bool = False
    label_only: bool = False
    kaggle: bool = False
    dask: str | None = None
    output: Path | None = None


def predict(request: PredictRequest, project: Project | None) -> None:
    usage = request.usage
    _check_request(request, project)
    with ExitStack() as stack:
        client = stack.enter_context(connect(request.dask)) if request.dask else None
        shared = project.scratch if client and project else None  # where workers can see it
        if shared:
            shared.mkdir(exist_ok=True)
        scratch = Path(stack.enter_context(TemporaryDirectory(dir=shared)))
        predictor, validation = _load(request, project, scratch)
        if request.top and not predictor.card.classes:
            raise UserError("--top ranks classes, and this model predicts a number. Leave it out.")
        objective = _objective(predictor.card, usage, project)
        if request.kaggle and request.top is None:
            request = replace(request, top=TOP if objective == "map_at_3" else 1)
        report, top = PredictionSummary(predictor), max(request.top or 1, TOP)
        frames = report.watch_rows(_frames(request, predictor))
        chunks = (
            spread(client, predictor, frames, top)
            if client
            else _predicted_here(predictor, frames, top, whole=usage.batch_rounds > 0)
        )
        _write(request, predictor, report.watch_answers(chunks))
    if request.output:
        remark(f"Wrote the predictions for {_rows(report)} to {request.output}.")
    for line in _conclusions(report, predictor.card, validation, objective):
        remark(line)
    if unfit := _unfit(report, predictor.card, validation):
        remark(f"Warning: {unfit}")


def check(request: PredictRequest, project: Project | None) -> str:
    """Return the verdict on a file that is fit for the model. Refuse any other."""
    with TemporaryDirectory() as scratch:
        predictor, validation = _load(request, project, Path(scratch))
        objective = _objective(predictor.card, request.usage, project)
        report, whole = PredictionSummary(predictor), request.usage.batch_rounds > 0
        # Unlabelled rows are predicted too: a file that `predict` would refuse is unfit.
        frames = report.watch_rows(_frames(request, predictor))
        for _ in report.watch_answers(_predicted_here(predictor, frames, TOP, whole=whole)):
            pass
    for line in _conclusions(report, predictor.card, validation, objective):
        print(line, flush=True)
    if unfit := _unfit(report, predictor.card, validation):
        raise UserError(unfit)
    verdict = (
        f"{request.rows} passes: in {_rows(report)}, no input column clearly differs from training."
    )
    if report.running_score.label_mismatch() or not report.new_answers():
        return verdict
    if validation:
        return f"{verdict} The score is not clearly far below the validation score."
    return f"{verdict} The score was not judged: this older model holds no validation score."


def _load(
    request: PredictRequest, project: Project | None, scratch: Path
) -> tuple[Predictor, Validation | None]:
    usage = request.usage
    found = find_model(request.model, usage, project, scratch)
    predictor = Predictor.load(
        found.folder, project, batch_rounds=usage.batch_rounds, threads=usage.threads
    )
    _protect_model(request.output, found, predictor.card)
    remark(_introduction(found, predictor.card, request))
    if found.validation:
        return predictor, Validation.from_bytes(found.validation)
    return predictor, Validation.load(predictor.folder)


def _check_request(request: PredictRequest, project: Project | None) -> None:
    if request.dask and request.usage.batch_rounds:
        raise UserError(
            "With model.batch_rounds the whole file is one batch, which --dask cannot spread. "
            "Leave one of them out."
        )
    if output := request.output:
        check_destination(output)
        if isinstance(request.rows, Path) and output.exists() and output.samefile(request.rows):
            raise UserError(f"{output} is the file being read. Give -o another name.")
        if isinstance(request.rows, Path) and request.rows.resolve() in location(output).parents:
            raise UserError(f"{output} lies in the folder being read. Give -o another place.")
        for owner in {project, Project.around(output.parent.resolve())}:
            if owner:
                protect_project(output, owner)


def _protect_model(output: Path | None, found: Found, card: Card) -> None:
    if output and location(output).is_relative_to(found.folder.resolve()):
        raise UserError(f"{output} lies inside the model's folder. Give -o another place.")
    if output and output.is_file() and file_hash(output) == card.source.sha256:
        raise UserError(f"{output} holds the model's training data. Give -o another name.")


def _frames(request: PredictRequest, predictor: Predictor) -> Iterable[pd.DataFrame]:
    layout, usage = predictor.layout, request.usage
    file_format = usage.format_over(layout.format)
    if isinstance(request.rows, Path):
        frames = file_rows(request.rows, layout, file_format, whole=usage.batch_rounds > 0)
    else:
        frames = iter([typed_rows(request.rows, layout, file_format)])
    return (with_trained_spelling(frame, predictor.card) for frame in frames)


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
    elif not request.explain:
        write_tables((tables.predictions(predictor, chunk, top) for chunk in chunks), output)
    elif output:
        pairs = tables.explained(Explainer(predictor), chunks, top)
        write_tables((tables.line_per_neighbor(*pair) for pair in pairs), output)
    else:
        for pair in tables.explained(Explainer(predictor), chunks, top):
            for block in explanation_blocks(*pair, predictor.card.model.listed_voters):
                print(block)


def _introduction(found: Found, card: Card, request: PredictRequest) -> str:
    source = found.data_file or f"the file with SHA-256 {card.source.sha256[:12]}"
    fitted = "refitted on" if card.fitted_on == "all labelled rows" else "fitted on the"
    kept = f"; it keeps {card.rows:,}" if card.rows != card.source.rows else ""
    lines = [
        f"Model {found.title}, {fitted} {card.fitted_on} of {source} "
        f"({card.source.rows:,} rows{kept})."
    ]
    if request.usage.batch_rounds:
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
    if request.explain and card.model.explain_note:
        lines.append(card.model.explain_note)
    return "\n".join(lines)


def _objective(card: Card, usage: Usage, project: Project | None) -> str:
    """Today's objective: a model is not rebuilt when only that changes, so its card may lag."""
    for override in map(parse, reversed(usage.training)):
        if override.key_or_group == "objective":
            return str(override.value())
    if project and card.experiment in Experiments(project).names:
        return LocalSettings.of(project, card.experiment).objective_for(card.task)
    return (
        card.objective if card.objective in OBJECTIVES else USUAL[card.task]
    )  # a card runs no code


def _rows(report: PredictionSummary) -> str:
    return f"{report.rows:,} row{'s' * (report.rows != 1)}"


def _unfit(report: PredictionSummary, card: Card, validation: Validation | None) -> str | None:
    """Say what is wrong with the columns and with the labels, if anything is."""
    lines, answers = [], report.new_answers()
    if findings := report.drift.findings():
        lines += [
            "The input is unlike the model's training rows, so its predictions may be wrong.",
            finding_lines(findings),
            "Check the units and the order of the columns.",
        ]
    if validation and answers and not report.running_score.label_mismatch():
        fault = validation.label_fault(answers, len(card.classes))
        if answers.is_numeric and not fault:
            fault = validation.absurd_label(pd.Series(answers.true, report.new_places))
        if fault := fault or validation.shortfall(answers):
            lines.append(f"The file's labels do not fit the model.\n  {fault}")
    return "\n".join([*lines, "If the change is real, train on such rows."]) if lines else None


def _conclusions(
    report: PredictionSummary, card: Card, validation: Validation | None, objective: str
) -> Iterator[str]:
    for name, values in report.unseen.items():
        examples = ", ".join(repr(value[:40]) for value, _ in values.most_common(3))
        yield (
            f"In {values.total():,} of the rows, {name!r} holds a category that the model has not "
            f"seen, such as {examples}. It matches no known one; check case and spelling."
        )
    if score := _score(report, card, validation, objective):
        yield score
        yield from giveaway_notes(card.giveaways)


def _score(
    report: PredictionSummary, card: Card, validation: Validation | None, objective: str
) -> str | None:
    if mismatch := report.running_score.label_mismatch():
        return f"No score: {mismatch}. Spell the file's labels as in the training data."
    answers, left_out = report.new_answers(), int(report.was_trained_on.sum())
    trained = f"{left_out:,} labelled row{'' if left_out == 1 else 's'}"
    if answers is None:
        why = f"No score: left out {trained} that the model was trained on, and there is no other."
        return why if left_out else None
    usual = ["accuracy"] if card.classes else OBJECTIVES
    objectives = list(dict.fromkeys([*usual, objective]))
    wrong = f" ({(~answers.right).sum():,} errors)" if card.classes else ""
    lines = [
        f"Score on {len(answers.true):,} labelled rows: {_scores(answers, objectives)}{wrong}."
    ]
    if card.classes and (unknown := (answers.true >= len(card.classes)).sum()):
        lines.append(f"{unknown:,} of them have a label that the model does not know.")
    if isinstance(two := card.calibration, TwoClasses):
        errors = answers.errors.sum(axis=1).tolist()
        told = decision_lines(two.positive, None, two.costs, errors, len(answers.true))
        lines.append(f"{'; '.join(told)}.")
    if validation:
        lines.append(f"Score in validation: {_scores(validation.rows, objectives)}.")
    if report.coverage is not None:
        lines.append(f"The {COVERAGE:.0%} intervals hold {report.coverage:.0%} of the labels.")
    if left_out:
        lines.append(f"Left out of the score: {trained} that the model was trained on.")
    return "\n".join(lines)


def _scores(rows: LabelledPredictions, objectives: Iterable[str]) -> str:
    names = (name for name in objectives if not rows.why_not(name))
    return ", ".join(f"{name} {shown(rows.score(name))}" for name in names)
