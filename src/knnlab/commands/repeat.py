"""Repeats a logged run from its config, for `knnlab promote` and for the HTML report."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import isclose, sqrt
from typing import Any, Self

from knnlab.config.identity import data_hash
from knnlab.config.local_settings import LocalSettings
from knnlab.config.schema import Config
from knnlab.config.validate import validate
from knnlab.config.yaml_files import from_written_yaml
from knnlab.errors import UserError
from knnlab.evaluation.objectives import OBJECTIVES
from knnlab.project import Project
from knnlab.runner.trial import Trial
from knnlab.tracking.runs import CONFIG_FILE
from knnlab.tracking.store import LoggedRun, Store, read_artifact

# How far a network's score may move on another processor: about half a standard error.
_MIN_SLACK, _ROW_SLACK = 0.0025, 0.25


class Unavailable(UserError):
    """A run's files, data or scores cannot be had again. The message quotes no row of the data."""


def logged_config(store: Store, run: LoggedRun, data_path: str | None) -> dict[str, Any]:
    """Read the run's config.yaml, and point it at `data_path` if that is given."""
    content = read_artifact(store, run, CONFIG_FILE)
    if content is None:
        raise Unavailable(f"The run's {CONFIG_FILE} is missing from the store.")
    config = from_written_yaml(content)
    config["data"]["path"] = data_path or config["data"]["path"]
    return config


@dataclass(frozen=True)
class RepeatedRun:
    project: Project
    run: LoggedRun
    config: Config

    @classmethod
    def of(
        cls, project: Project, store: Store, run: LoggedRun, data_path: str | None = None
    ) -> Self:
        """Take the logged config, but with this project's own trusted types and threads."""
        values = logged_config(store, run, data_path)
        local = LocalSettings.of(project, values["experiment"])
        return cls(project, run, validate(values | local.model_dump(exclude={"objective"})))

    def __str__(self) -> str:
        return f"run {self.run.run_id[:8]} ({self.run.name})"

    @cached_property
    def trial(self) -> Trial:
        """The run's config, on the very file that it read."""
        self.check_data()
        return Trial(self.project, self.config)

    def check_data(self) -> None:
        if data_hash(self.project, self.config) != self.run.tags["data.sha256"]:
            raise Unavailable(
                f"{self.config.data.path} has changed since {self}, so that run cannot be "
                "repeated. Make a new run on today's data, or bring the old file back with git "
                "and `dvc checkout`."
            )

    def check_scores(self, metrics: Mapping[str, float]) -> None:
        """Refuse `metrics`, which today's code gives, unless they are the logged scores."""
        logged = self.run.metrics
        for name, slack in self._slack(metrics).items():
            if name in logged and not isclose(metrics[name], logged[name], abs_tol=slack):
                raise Unavailable(
                    f"Repeated from its config, {self} scores {name} {metrics[name]:.6f}, not the "
                    f"logged {logged[name]:.6f}. The data is the same, so the code or a library "
                    "has changed. Run it again, and use the new run."
                )

    def _slack(self, metrics: Mapping[str, float]) -> dict[str, float]:
        """The scores that must repeat, and by how much each may differ."""
        if self.config.model.repeats_exactly:
            return {side + goal: 1e-12 for side in ("val_", "") for goal in OBJECTIVES}
        return {
            side + goal: max(_MIN_SLACK, _ROW_SLACK / sqrt(metrics[rows]))
            for side, rows in (("val_", "n_validation"), ("", "n_test"))
            for goal in ("accuracy", "map_at_3", "r2")
        }
