"""Gathers what the HTML report shows: the answer, then tables, commands and other evidence."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from math import isclose
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from knnlab.commands.compare.evidence import RunEvidence
from knnlab.commands.compare.present import Present
from knnlab.commands.repeat import logged_config
from knnlab.comparison.leaderboards import DataLeaderboards, Leaderboard
from knnlab.comparison.recommendation import flaws, line_with, recommended, rivals, tunings
from knnlab.comparison.tables import across_table, leaderboard_table
from knnlab.config.commands import CommandWriter
from knnlab.config.logged_config import as_params
from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.evaluation.objectives import direction
from knnlab.project import Project
from knnlab.report.answer import Facts, answer
from knnlab.report.canvas import on_page
from knnlab.report.curves import best_curves, leaderboard_curves, levels, plot_k_curves
from knnlab.report.describe import split_sides
from knnlab.report.html import BoardPart, DataPart, Evidence, Picture, render
from knnlab.tracking.store import LoggedRun, Store, read_artifact

MAX_ILLUSTRATED_BOARDS = 8  # for each set of rows
MAX_CURVES = 6  # in one plot; more cannot be told apart on a phone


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
        return render(
            self.config.experiment, self.config.objective, parts, elsewhere, self.with_rows
        )

    def _unusual(self, data: DataLeaderboards) -> int:
        """Count in how many of path, label and window these rows differ from today's settings."""
        usual, params = as_params(self.config), data.boards[0].entries[0].runs[0].params
        return sum(params[key] != usual[key] for key in ("data.path", "data.target", "data.window"))

    def _data_part(self, data: DataLeaderboards, names: Mapping[str, str]) -> DataPart:
        objective, lead, why_apart = self.config.objective, data.boards[0], self.present.why_apart
        parts = [self._board_part(data, board, n) for n, board in enumerate(data.boards)]
        run, across = lead.entries[0].runs[0], across_table(data, objective, None)
        with TemporaryDirectory() as scratch:
            evidence = RunEvidence(
                self.project, self.store, run, objective, self.data_path, Path(scratch)
            )
            sections = evidence.sections(lead, self.with_rows)
            if not (best := recommended(data)):
                command = shlex.join(["knnlab", "run", f"experiment={self.config.experiment}"])
                return DataPart(
                    data, None, {"To make such a run": [command]}, parts, sections, across
                )
            figures, info, caveats = evidence.figures(best), evidence.info, evidence.caveats()
        tuned = tunings(self.store, lead, why_apart)
        last = tuned[-1] if tuned else None
        others = rivals(self.store, lead, objective, last, names[run.experiment_id], why_apart)
        sides = split_sides(self.config.split, info.source) if info else None
        facts = Facts(others, figures, info, sides, caveats, self._count_settings(tuned))
        commands = {"To repeat the recommended run": parts[0].commands[0]}
        if last:
            parts[0].curves.pictures.extend(self._tuning_curves(last))
            if not line_with(lead, last.params):
                commands["To run the tuned choice"] = [self._command(last)]
        return DataPart(data, answer(data, objective, facts), commands, parts, sections, across)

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
        flat = levels(board, objective)
        if flat:
            caption += " A model without a k is a level line."
        chosen = None
        if place == 0 and not board.apart:
            if "model.k" in board.entries[0].settings:
                chosen = curves["series"].iloc[0], int(curves["k"].iloc[0])
            elif flat:
                flat[0] = f"chosen: {flat[0][0]}", flat[0][1]
        return Evidence(pictures=[_drawn(curves, objective, caption, chosen, flat)])

    def _scored_by(self, tuning: LoggedRun) -> pd.DataFrame:
        """A line for each setting that a tuning scored: its `series`, `k` and `score`."""
        content = read_artifact(self.store, tuning, "plots/curves.csv") or b"series,k,score"
        return pd.read_csv(BytesIO(content))[["series", "k", "score"]]

    def _count_settings(self, tuned: Sequence[LoggedRun]) -> int:
        """Count the settings that these tunings scored. One that was scored again counts once."""
        scored = [self._scored_by(run) for run in tuned]
        return len(pd.concat(scored).drop_duplicates()) if scored else 0

    def _tuning_curves(self, tuning: LoggedRun) -> list[Picture]:
        objective, curves = tuning.params["objective"], self._scored_by(tuning).dropna()
        if curves["k"].nunique() < 2:
            return []
        curves = curves.sort_values("score", ascending=direction(objective) < 0, kind="stable")
        curves["scaler"] = curves["series"].str.extract(r"scaler=(\S+)")[0].fillna("")
        k, score = int(tuning.params.get("model.k", 0)), tuning.metrics[f"val_{objective}"]
        at_k = curves[curves["k"] == k]
        picks = ((row.series, k) for row in at_k.itertuples() if isclose(row.score, score))
        caption = f"What the last tuning tried, on split {tuning.params['split']}."
        return [_drawn(curves, objective, caption, next(picks, None))]

    def _command(self, run: LoggedRun) -> str:
        try:
            return self._commands.command(logged_config(self.store, run, self.data_path))
        except UserError as error:
            return f"# This project can no longer make the run. {' '.join(str(error).split())}"

    @cached_property
    def _commands(self) -> CommandWriter:
        return CommandWriter(self.project)


def _drawn(
    curves: pd.DataFrame,
    objective: str,
    caption: str,
    chosen: tuple[str, int] | None,
    flat: Sequence[tuple[str, float]] = (),
) -> Picture:
    if (count := curves["series"].nunique()) > MAX_CURVES:
        caption += f" Of {count:,} curves, {MAX_CURVES} are drawn: the best of each scaler in turn."
    if chosen:
        caption += " The star marks the choice."
        curves = curves.sort_values("series", key=lambda name: name != chosen[0], kind="stable")
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "curves.png")
        plot_k_curves(
            best_curves(curves, MAX_CURVES),
            path,
            title="",
            score_name=f"validation {objective}",
            direction=direction(objective),
            chosen=chosen,
            flat=flat,
        )
        return Picture(caption, path.read_bytes())
