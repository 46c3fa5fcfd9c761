"""Gathers what the HTML report shows: tables, commands and plots."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from knnlab.commands.records import CONFIG_FILE
from knnlab.comparison.curves import k_curves
from knnlab.comparison.leaderboards import DataLeaderboards, Leaderboard
from knnlab.comparison.settings import describe
from knnlab.comparison.tables import across_table, leaderboard_table, legend
from knnlab.config.commands import CommandWriter
from knnlab.config.identity import data_hash
from knnlab.config.project import Project
from knnlab.config.validate import validate
from knnlab.config.yaml_files import from_logged_yaml
from knnlab.errors import UserError
from knnlab.evaluation.objectives import direction
from knnlab.evaluation.result import INFO_FILE, PER_CLASS_FILE, ResultInfo
from knnlab.report.confusion_table import MAX_CLASSES
from knnlab.report.curves import plot_k_curves
from knnlab.report.html import BoardPart, DataPart, Picture, render
from knnlab.report.plots import plot_data, plot_result
from knnlab.runner.trial import Trial
from knnlab.tracking.logged import LoggedRun
from knnlab.tracking.reading import read_artifact
from knnlab.tracking.store import Store

MAX_ILLUSTRATED_BOARDS = 8  # for each set of rows; those with the most lines
_CAPTIONS = {
    "curves.png": "Validation score against k",
    "confusion.png": "The best run's confusion matrix on the test rows",
    "predicted.png": "The best run's predictions against the true values",
    "residuals.png": "The best run's residuals",
    "roc.png": "The best run's ROC curve",
    "precision_recall.png": "The best run's precision against recall",
    "calibration.png": "The best run's probabilities against the true rates",
    "weights.png": "The best run's learned feature weights",
    "pairs.png": "The features, pair by pair",
    "map.png": "The rows on a map",
}


@dataclass(frozen=True)
class ComparisonReport:
    project: Project
    store: Store
    objective: str
    data_path: str | None  # where the compared data is now, if the user's choice tells

    def html(self, experiment: str, compared: Sequence[DataLeaderboards]) -> str:
        parts = [self._data_part(data) for data in compared]
        return render(experiment, self.objective, parts, legend(compared))

    def _data_part(self, data: DataLeaderboards) -> DataPart:
        largest = sorted(data.boards, key=lambda board: -len(board.entries))[
            :MAX_ILLUSTRATED_BOARDS
        ]
        boards = [self._board_part(data, b, any(b is c for c in largest)) for b in data.boards]
        try:
            pictures, why_none = self._data_pictures(data), ""
        except UserError as error:
            pictures, why_none = [], str(error)
        return DataPart(data, boards, across_table(data, self.objective, None), pictures, why_none)

    def _board_part(
        self, data: DataLeaderboards, board: Leaderboard, illustrated: bool
    ) -> BoardPart:
        table = leaderboard_table(data, board, self.objective, None)
        commands = [[self._command(run) for run in line.runs] for line in board.entries]
        if not illustrated:
            return BoardPart(table, board, commands, [], [])
        best = board.entries[0]
        with TemporaryDirectory() as scratch:
            if (curves := k_curves(board, self.objective)) is not None:
                path, score = Path(scratch, "curves.png"), f"validation {self.objective}"
                sign = direction(self.objective)
                plot_k_curves(curves, path, title=table.title, score_name=score, direction=sign)
            if info := read_artifact(self.store, best.runs[0], INFO_FILE):
                seed = best.runs[0].params["split.seed"]
                title = f"{describe(best.settings, table.keys)}, seed {seed}"
                plot_result(ResultInfo.model_validate_json(info), title, Path(scratch))
            pictures = _pictures(Path(scratch))
        return BoardPart(table, board, commands, pictures, self._largest_classes(best.runs[0]))

    def _largest_classes(self, run: LoggedRun) -> list[dict[Any, Any]]:
        content = read_artifact(self.store, run, PER_CLASS_FILE)
        if content is None:
            return []
        classes = (
            pd.DataFrame(**json.loads(content)).astype({"rows": int}).nlargest(MAX_CLASSES, "rows")
        )
        return classes.astype({"precision": float, "recall": float}).to_dict("records")

    def _data_pictures(self, data: DataLeaderboards) -> list[Picture]:
        """Those that the pipeline logged, or else new ones from the file."""
        runs = [run for board in data.boards for line in board.entries for run in line.runs]
        for run in (run for run in runs if run.tags["kind"] == "pipeline"):
            logged = [
                Picture(_CAPTIONS[name], png)
                for name in ("pairs.png", "map.png")
                if (png := read_artifact(self.store, run, f"plots/{name}"))
            ]
            if logged:
                return logged
        config = validate(self._config(runs[0]))
        if data_hash(self.project, config) != data.sha256:
            raise UserError(f"{config.data.path} has changed since these runs.")
        trial = Trial(self.project, config)
        with TemporaryDirectory() as scratch:
            plot_data(trial.table, trial.data, config, str(data), Path(scratch))
            return _pictures(Path(scratch))

    def _command(self, run: LoggedRun) -> str:
        try:
            return self._commands.command(self._config(run))
        except UserError as error:
            return f"# This project can no longer make the run. {' '.join(str(error).split())}"

    @cached_property
    def _commands(self) -> CommandWriter:
        return CommandWriter(self.project)

    def _config(self, run: LoggedRun) -> dict[str, Any]:
        content = read_artifact(self.store, run, CONFIG_FILE)
        if content is None:
            raise UserError(f"The run's {CONFIG_FILE} is missing from the store.")
        config = from_logged_yaml(content)
        config["data"]["path"] = self.data_path or config["data"]["path"]
        return config


def _pictures(folder: Path) -> list[Picture]:
    return [
        Picture(caption, (folder / name).read_bytes())
        for name, caption in _CAPTIONS.items()
        if (folder / name).exists()
    ]
