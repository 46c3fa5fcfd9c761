"""knnlab from Python: a project's runs, data and leaderboards, and its models."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from knnlab.commands.final_model import find_model
from knnlab.commands.predict.tables import Predicted, line_per_voter, with_ids
from knnlab.config import identity
from knnlab.config.compose import compose
from knnlab.config.local_settings import PredictOptions
from knnlab.config.overrides import from_shell, quote
from knnlab.data.format import FileFormat
from knnlab.data.vectors import with_arrays
from knnlab.errors import UserError
from knnlab.evaluation.metrics import TOP
from knnlab.evaluation.result import Result
from knnlab.inference.class_probabilities import probability_frame
from knnlab.inference.explainer import Explainer
from knnlab.inference.predictor import Predictor
from knnlab.inference.python_values import answer, describe, parsed, typed_labels
from knnlab.project import Project
from knnlab.runner.trial import Trial
from knnlab.tracking.location import Location

identity.loaded_files()  # hash knnlab's source now, so that a later edit of it is noticed


@dataclass(frozen=True)
class LoadedModel:
    """A fitted model, as `load_model` returns it."""

    _predictor: Predictor = field(repr=False)
    _scratch: TemporaryDirectory[str] = field(repr=False)  # holds its files while it is in use
    _format: FileFormat = field(repr=False)
    title: str

    def predict(self, rows: pd.DataFrame) -> pd.Series:
        """Predict a label or number for each row, keeping the index. Rows have the raw columns."""
        return self.predict_top(rows).iloc[:, 0].rename(self._predictor.layout.target)

    def predict_top(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The columns of `knnlab predict`, with `--top 3` for classes."""
        with self._checked_code():
            return answer(self._predictor, pd.DataFrame(rows), self._format)

    def predict_proba(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Calibrated probabilities: a column per class, named by its label. Each row sums to 1."""
        predictor, rows = self._predictor, pd.DataFrame(rows)
        with self._checked_code():
            made = predictor.predict(parsed(predictor, rows, self._format), TOP)
        return probability_frame(predictor.card, made).set_axis(rows.index)

    def explain(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A line per voter, as `knnlab predict --explain -o` writes, under its row's index."""
        predictor, rows = self._predictor, pd.DataFrame(rows)
        classes = pa.array(typed_labels(predictor.card)) if predictor.card.classes else None
        with self._checked_code():
            frame = self._with_ids(rows)
            chunk = Predicted(frame, predictor.predict(frame, TOP))
            parts = list(line_per_voter(self._explainer, [chunk], 1, classes))
        if not parts:
            return pd.DataFrame(index=rows.index)
        lines = pa.concat_tables(parts).to_pandas()
        return lines.set_axis(rows.index.repeat(len(lines) // len(rows)))

    def describe(self, rows: pd.DataFrame) -> pd.Series:
        """For each row, the text that `knnlab predict --explain` prints."""
        rows = pd.DataFrame(rows)
        with self._checked_code():
            texts = describe(self._explainer, self._with_ids(rows))
        return pd.Series(texts, rows.index, "str", "explanation")

    def _with_ids(self, rows: pd.DataFrame) -> pd.DataFrame:
        columns = with_ids(self._predictor.layout, [str(name) for name in rows])
        return parsed(self._predictor, rows, self._format, columns)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._predictor)

    @contextmanager
    def _checked_code(self) -> Iterator[None]:
        project = self._predictor.project
        with project.fresh_modules() if project else nullcontext():
            self._predictor.check_code()  # src/ may have been edited since loading
            yield


@dataclass(frozen=True)
class OpenProject:
    """A project, as `open_project` returns it. Each override is a string, such as "model.k=5"."""

    root: Path

    def run(self, *overrides: str, model: Any = None) -> Result:
        """Score and log one config, as `knnlab run` does.

        `model` is a scikit-learn estimator to score in place of the experiment's own model.
        """
        from knnlab.commands.run.estimator import EstimatorTrial
        from knnlab.commands.run.job import run_single

        with _present_code(Project(self.root)) as project:
            lines = from_shell(overrides, project)
            if model is None:
                return run_single(project, lines)
            make_trial = partial(EstimatorTrial, estimator=model)
            return run_single(project, [*lines, "model=sklearn"], make_trial)

    def data(self, experiment: str | None = None, *overrides: str) -> pd.DataFrame:
        """A line per labelled row: its unscaled features, `label`, `side`, `fold`, `validates`."""
        named = [f"experiment={quote(experiment)}"] if experiment else []
        with _present_code(Project(self.root)) as project:
            trial = Trial(project, compose(project, [*named, *from_shell(overrides, project)]))
            data, split = trial.data, trial.split
        side = np.full(len(data.labels), "unused")
        side[split.train], side[split.test] = "train", "test"
        fold, validates = np.full(len(side), -1), np.zeros(len(side), bool)
        fold[split.train], validates[split.train] = split.fold, split.validates
        added = {"label": data.labels, "side": side, "fold": fold, "validates": validates}
        features = with_arrays(data.features.frame)
        for name in added.keys() & set(features):
            free = f"{name}_"
            while free in features:
                free += "_"
            features = features.rename(columns={name: free})
        rows = pd.Index(data.file_rows(np.arange(len(side))), name="row")
        return features.assign(**added).set_axis(rows)

    def errors(self, experiment: str | None = None, *overrides: str) -> pd.DataFrame:
        """A line per validated row, as `knnlab errors -o` writes them. No test row is among them.

        It has `row`, the ids, `label`, `predicted`, `confidence` or `residual`, and the inputs.
        """
        from knnlab.commands.errors import validated

        with _present_code(Project(self.root)) as project:
            return validated(project, experiment, overrides).rows.lines()

    def leaderboard(self, experiment: str | None = None, objective: Any = None) -> pd.DataFrame:
        """The lines that `knnlab compare` prints, with the fields of its JSON as columns."""
        from knnlab.commands.compare.leaderboard import compare, config_to_rank, results_on_file
        from knnlab.commands.compare.present import Present
        from knnlab.comparison.as_json import as_json
        from knnlab.tracking.store import open_store

        project = Project(self.root)
        config = config_to_rank(project, experiment, objective)
        with open_store(Location.of(self.root)) as store, project.fresh_modules():
            results, _ = results_on_file(project, store, config, config.data.path)
            present = Present(project, store, config.objective)
            compared = compare(store, results, config.objective, present)
        boards = as_json(config.experiment, config.objective, compared)["leaderboards"]
        return pd.DataFrame(
            {"board": number, "split": board["split"]["name"], "optimistic": board["optimistic"]}
            | {"set_apart": " ".join(board["set_apart"]) or None}
            | {key: value for key, value in line.items() if key != "params"}
            | {key: value for key, value in line["params"].items() if key not in line}
            for number, board in enumerate(boards, 1)
            for line in board["runs"]
        )

    def load_model(self, model: str | PathLike[str], *overrides: str) -> LoadedModel:
        """As `knnlab.load_model`, for this project wherever the working folder is."""
        return _load(Project(self.root), str(model), overrides)


def open_project(folder: str | PathLike[str] = ".") -> OpenProject:
    """The project that holds `folder`."""
    return OpenProject(Project.find(Path(folder).expanduser().resolve()).root)


def load_model(model: str | PathLike[str], *overrides: str) -> LoadedModel:
    """Load any MODEL that `knnlab predict` takes, in the project around the working folder."""
    return _load(Project.around(Path.cwd()), str(model), overrides)


def _load(project: Project | None, model: str, overrides: tuple[str, ...]) -> LoadedModel:
    options = PredictOptions.from_overrides(overrides, project)
    scratch = TemporaryDirectory()
    with _present_code(project) if project else nullcontext():
        found = find_model(model, options, project, Path(scratch.name))
        predictor = Predictor.load(
            found.folder, project, batch_rounds=options.batch_rounds, threads=options.threads
        )
    return LoadedModel(
        predictor, scratch, options.format_over(predictor.layout.format), found.title
    )


@contextmanager
def _present_code(project: Project) -> Iterator[Project]:
    """Import the project's src/ afresh, and refuse if knnlab was edited since it was imported.

    A result's fingerprint hashes the code on disk, so that must be the code which runs.
    """
    now = identity.file_hashes(identity.PACKAGE)
    edited = sorted(name for name, _ in now.items() ^ identity.loaded_files().items())
    edited = [name for name in edited if identity.first_stage(name) not in (None, "plots")]
    if edited:
        raise UserError(f"knnlab's {edited[0]} has changed since it was imported. Restart Python.")
    with project.fresh_modules():
        yield project
