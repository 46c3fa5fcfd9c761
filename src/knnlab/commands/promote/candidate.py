"""A logged run as a candidate for champion: its config, its data and its validation score."""

from dataclasses import replace
from pathlib import Path

from knnlab.commands.repeat import RepeatedRun
from knnlab.config.local_settings import LocalSettings
from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.evaluation.objectives import is_own
from knnlab.runner.trial import Trial
from knnlab.stages.pipeline import Pipeline
from knnlab.stages.train import validate as validate_config

# The settings under `data` that decide which rows are read. The others belong to the model.
_ROW_SETTINGS = ("path", "format", "window", "drop_rare_before_split")


class Candidate(RepeatedRun):
    @property
    def rows(self) -> tuple[str, str]:
        """The hashes of the run's rows and of its split, which together fix its validation rows."""
        return self.run.tags["data.rows_hash"], self.run.tags["split.hash"]

    @property
    def objective(self) -> str:
        """The objective that the run's experiment has today."""
        local = LocalSettings.of(self.project, self.config.experiment)
        return local.objective_for(self.config.task)

    @property
    def in_batch_mode(self) -> bool:
        return self.config.model.rounds > 0

    @property
    def row_by_row(self) -> Config:
        """The config without batch mode."""
        return self.config.with_model(batch_rounds=0) if self.in_batch_mode else self.config

    def check_repeats(self, scratch: Path) -> None:
        """Refuse a run whose logged scores today's code does not give."""
        if self.run.params.get("model._target_", "").startswith("__main__."):
            raise UserError(
                f"The estimator of {self} was defined in a notebook or script, so it cannot be "
                "rebuilt. Move its class into src/, run it again and promote the new run."
            )
        trial = self.trial
        kept = trial.cached_result(scratch)
        result = kept or Pipeline(self.project, self.config, trial.path).run_evaluate()
        self.check_scores(result.metrics)

    def logged_score(self, objective: str) -> float | None:
        """Return the logged validation score, or None where it cannot be relied on.

        A promoted model answers each row alone, so it would not reach a score from batch mode.
        An objective that the project defines may have been edited since the run.
        """
        stale = self.in_batch_mode or is_own(objective)
        return None if stale else self.run.metrics.get(f"val_{objective}")

    def own_score(self, objective: str) -> float:
        logged = self.logged_score(objective)
        return self.score_on(self, objective) if logged is None else logged

    def score_on(self, host: "Candidate", objective: str) -> float:
        """Validate this config on the data and folds of the run `host`, without batch mode."""
        config = self.settings_on(host)
        data, split = Trial(self.project, config).data, host.trial.split
        if not data.labels.index.equals(host.trial.data.labels.index):
            raise UserError(f"The config of {self} reads other rows from that file.")
        # The host's folds keep the host's groups together, so those groups must be used.
        data = replace(data, groups=host.trial.data.groups)
        rows = validate_config(data, split, config, objective)
        return replace(rows, costs=host.config.decision.pair or (1.0, 1.0)).score(objective)

    def settings_on(self, other: "Candidate") -> Config:
        """This config with the other's file, rows and split, and without batch mode."""
        host = other.config
        names = (*_ROW_SETTINGS, *(["min_class_rows"] if host.data.drop_rare_before_split else []))
        data = self.config.data.model_copy(update={n: getattr(host.data, n) for n in names})
        return self.row_by_row.model_copy(update={"data": data, "split": host.split})
