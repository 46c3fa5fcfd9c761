"""Gathers what the HTML report shows: the answer, then tables, commands and other evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from knnlab.commands.compare.evidence import RunEvidence
from knnlab.commands.compare.present import Present
from knnlab.commands.repeat import logged_config
from knnlab.comparison.leaderboards import DataLeaderboards, Leaderboard
from knnlab.comparison.recommendation import flaws, last_tuning, line_with, rivals
from knnlab.comparison.tables import across_table, leaderboard_table
from knnlab.config.commands import CommandWriter
from knnlab.config.logged_config import as_params
from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.evaluation.objectives import direction
from knnlab.project import Project
from knnlab.report.answer import answer
from knnlab.report.canvas import on_page
from knnlab.report.curves import MAX_SERIES, best_curves, leaderboard_curves, plot_k_curves
from knnlab.report.html import BoardPart, DataPart, Evidence, Picture, render
from knnlab.tracking.store import LoggedRun, Store, read_artifact

MAX_ILLUSTRATED_BOARDS = 8  # for each set of rows
MAX_TUNING_CURVES = 6


@dataclass(frozen=True)
class ComparisonReport:
    project: Project
    store: Store
    config: Config  # the experiment's, as it is today
    present: Present
    data_path: str | None  # the compared file's present path; None with --all
    with_rows: bool

    def html(
        self, compared: Sequence[DataLeaderboards], names: Mapping[str, str], elsewhere: str
    ) -> str:
        """Return the page. `names` are the names of MLflow's experiments, by their ids."""
        with on_page():
            parts = [self._data_part(data, names) for data in sorted(compared, key=self._unusual)]
        return render(self.config.experiment, parts, elsewhere, self.with_rows)

    def _unusual(self, data: DataLeaderboards) -> int:
        """Count in how many of path, label and window these rows differ from today's settings."""
        usual, params = as_params(self.config), data.boards[0].entries[0].runs[0].params
        return sum(params[key] != usual[key] for key in ("data.path", "data.target", "data.window"))

    def _data_part(self, data: DataLeaderboards, names: Mapping[str, str]) -> DataPart:
        objective, boards = self.config.objective, data.boards
        parts = [self._board_part(data, board, n) for n, board in enumerate(boards)]
        lead, tuning = boards[0], last_tuning(self.store, boards[0])
        if tuning:
            parts[0].curves.pictures.extend(self._tuning_curves(tuning))
        run = lead.entries[0].runs[0]
        others = rivals(self.store, lead, objective, tuning, names[run.experiment_id])
        with TemporaryDirectory() as scratch:
            evidence = RunEvidence(
                self.project, self.store, run, objective, self.data_path, Path(scratch)
            )
            opening = answer(
                data, lead, objective, others, evidence.info, evidence.interval(lead.entries[0])
            )
            sections = evidence.sections(data, lead, self.with_rows)
        commands = {"To repeat the recommended run": parts[0].commands[0]}
        if tuning and not line_with(lead, tuning.params):
            commands["To run the tuned choice"] = [self._command(tuning)]
        across = across_table(data, objective, None)
        return DataPart(data, opening, commands, parts, sections, across)

    def _board_part(self, data: DataLeaderboards, board: Leaderboard, place: int) -> BoardPart:
        table = leaderboard_table(data, board, self.config.objective, None)
        commands = [[self._command(run) for run in line.runs] for line in board.entries]
        return BoardPart(table, board, flaws(data, board), commands, self._curves(board, place))

    def _curves(self, board: Leaderboard, place: int) -> Evidence:
        objective = self.config.objective
        if (curves := leaderboard_curves(board, objective)) is None:
            return Evidence()
        if place >= MAX_ILLUSTRATED_BOARDS:
            return Evidence([f"Only the first {MAX_ILLUSTRATED_BOARDS} tables have curves."])
        caption = "The validation score against k, the number of neighbours."
        if len(curves) < len(board.entries):
            caption += " Models without a k are only in the table."
        return Evidence(pictures=[_drawn(curves, objective, caption, MAX_SERIES)])

    def _tuning_curves(self, tuning: LoggedRun) -> list[Picture]:
        if not (content := read_artifact(self.store, tuning, "plots/curves.csv")):
            return []
        objective, curves = tuning.params["objective"], pd.read_csv(BytesIO(content)).dropna()
        if curves["k"].nunique() < 2:
            return []
        curves = curves.sort_values("score", ascending=direction(objective) < 0, kind="stable")
        curves["scaler"] = curves["series"].str.extract(r"scaler=(\S+)")[0].fillna("")
        caption = f"What the tuning tried, on split {tuning.params['split']}."
        return [_drawn(curves.drop(columns="error"), objective, caption, MAX_TUNING_CURVES)]

    def _command(self, run: LoggedRun) -> str:
        try:
            return self._commands.command(logged_config(self.store, run, self.data_path))
        except UserError as error:
            return f"# This project can no longer make the run. {' '.join(str(error).split())}"

    @cached_property
    def _commands(self) -> CommandWriter:
        return CommandWriter(self.project)


def _drawn(curves: pd.DataFrame, objective: str, caption: str, most: int) -> Picture:
    if (count := curves["series"].nunique()) > most:
        caption += f" Of {count:,} curves, {most} are drawn: the best of each scaler in turn."
    with TemporaryDirectory() as scratch:
        path, name = Path(scratch, "curves.png"), f"validation {objective}"
        drawn = best_curves(curves, most)
        plot_k_curves(drawn, path, title="", score_name=name, direction=direction(objective))
        return Picture(caption, path.read_bytes())
