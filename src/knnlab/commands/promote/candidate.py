"""A logged run as a candidate for champion: its config, its data and its validation score."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import isclose, sqrt
from pathlib import Path
from typing import Self

from knnlab.commands.records import CONFIG_FILE
from knnlab.config.identity import data_hash
from knnlab.config.schema import Config
from knnlab.config.usage import LocalSettings
from knnlab.config.validate import validate
from knnlab.config.yaml_files import from_written_yaml
from knnlab.errors import UserError
from knnlab.evaluation.objectives import OBJECTIVES, is_own
from knnlab.project import Project
from knnlab.runner.trial import Trial
from knnlab.stages.pipeline import Pipeline
from knnlab.stages.train import validate as validate_config
from knnlab.tracking.artifacts import fetch
from knnlab.tracking.runs import Run
from knnlab.tracking.store import Store

# Which rows there are. The other settings under `data` belong to the model.
_ROW_SETTINGS = ("path", "format", "window", "drop_rare_before_split")
# How far a network's score may move on another processor: about half a standard error.
MIN_SLACK, ROW_SLACK = 0.0025, 0.25


@dataclass(frozen=True)
class Candidate:
    project: Project
    run: Run
    config: Config

    @classmethod
    def of(cls, project: Project, store: Store, run: Run, scratch: Path) -> Self:
        logged = fetch(store, f"{run.info.artifact_uri}/{CONFIG_FILE}", scratch)
        values = from_written_yaml(logged.read_bytes())
        local = LocalSettings.of(project, values["experiment"])
        return cls(project, run, validate(values | local.model_dump(exclude={"objective"})))

    def __str__(self) -> str:
        return f"run {self.run.info.run_id[:8]} ({self.run.info.run_name})"

    @property
    def rows(self) -> tuple[str, str]:
        """Equal for runs that were validated on the same rows."""
        return self.run.data.tags["data.rows_hash"], self.run.data.tags["split.hash"]

    @property
    def objective(self) -> str:
        """The one that its experiment has today."""
        return LocalSettings.of(self.project, self.config.experiment).objective_for(
            self.config.task
        )

    @property
    def in_batch_mode(self) -> bool:
        return self.config.model.rounds > 0

    @property
    def row_by_row(self) -> Config:
        """The config without batch mode."""
        return self.config.with_model(batch_rounds=0) if self.in_batch_mode else self.config

    @cached_property
    def trial(self) -> Trial:
        """The run's config, on the very file that it read."""
        self.check_data()
        return Trial(self.project, self.config)

    def check_data(self) -> None:
        if data_hash(self.project, self.config) != self.run.data.tags["data.sha256"]:
            raise UserError(
                f"{self.config.data.path} has changed since {self}, so that run cannot be "
                "repeated. Run it again on today's data and promote the new run, or bring the "
                "old file back with git and `dvc checkout`."
            )

    def check_repeats(self, scratch: Path) -> None:
        """Refuse a run whose logged scores today's code does not give."""
        if self.run.data.params.get("model._target_", "").startswith("__main__."):
            raise UserError(
                f"The estimator of {self} was defined in a notebook or script, so it cannot be "
                "rebuilt. Move its class into src/, run it again and promote the new run."
            )
        trial, logged = self.trial, self.run.data.metrics
        kept = trial.cached_result(scratch)
        metrics = (kept or Pipeline(self.project, self.config, trial.path).run_evaluate()).metrics
        for name, slack in self._slack(metrics).items():
            if name in logged and not isclose(metrics[name], logged[name], abs_tol=slack):
                raise UserError(
                    f"Rebuilt from its config, {self} scores {name} {metrics[name]:.6f}, not the "
                    f"logged {logged[name]:.6f}. The data is the same, so the code or a library "
                    "has changed. Run it again and promote the new run."
                )

    def _slack(self, metrics: Mapping[str, float]) -> dict[str, float]:
        """The scores that must repeat, and by how much each may differ."""
        if self.config.model.repeats_exactly:
            return {side + goal: 1e-12 for side in ("val_", "") for goal in OBJECTIVES}
        return {
            side + goal: max(MIN_SLACK, ROW_SLACK / sqrt(metrics[rows]))
            for side, rows in (("val_", "n_validation"), ("", "n_test"))
            for goal in ("accuracy", "map_at_3", "r2")
        }

    def logged_score(self, objective: str) -> float | None:
        """None where it must be computed anew.

        A model that answers each row alone would miss batch mode's score, and the project's own
        objective may have been edited since.
        """
        stale = self.in_batch_mode or is_own(objective)
        return None if stale else self.run.data.metrics.get(f"val_{objective}")

    def own_score(self, objective: str) -> float:
        logged = self.logged_score(objective)
        return self.score_on(self, objective) if logged is None else logged

    def score_on(self, host: "Candidate", objective: str) -> float:
        """Validate this config on the host's data and folds, each row alone."""
        config = self.settings_on(host)
        data, split = Trial(self.project, config).data, host.trial.split
        if not data.labels.index.equals(host.trial.data.labels.index):
            raise UserError(f"The config of {self} reads other rows from that file.")
        # The host's folds were dealt by its own groups; other groups would cut across them.
        data = replace(data, groups=host.trial.data.groups)
        rows = validate_config(data, split, config, objective)
        return replace(rows, costs=host.config.decision.pair or (1.0, 1.0)).score(objective)

    def settings_on(self, other: "Candidate") -> Config:
        """This config with the other's file, rows and split, and without batch mode."""
        host = other.config
        names = (*_ROW_SETTINGS, *(["min_class_rows"] if host.data.drop_rare_before_split else []))
        data = self.config.data.model_copy(update={n: getattr(host.data, n) for n in names})
        return self.row_by_row.model_copy(update={"data": data, "split": host.split})
