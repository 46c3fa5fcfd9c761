"""Says whether a logged run is under the project's present columns, costs, objective and split."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property, partial

from knnlab.comparison.leaderboards import SplitKind, costs_of, result_info
from knnlab.comparison.parameters import Settings, parsed
from knnlab.config.compose import ProjectLoader
from knnlab.config.logged_config import as_params
from knnlab.config.overrides import quote
from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.evaluation.objectives import objective_named
from knnlab.features.dataset import Layout, Table, quoted
from knnlab.project import Project
from knnlab.report.describe import listed
from knnlab.runner.trial import Trial
from knnlab.tracking.runs import as_logged_param
from knnlab.tracking.store import LoggedRun, Store

# These can be written in several ways with one effect, such as `auto` and the name that it finds.
_LAYOUT_KEYS = (
    *("data.columns", "data.other_columns", "data.time"),
    *("data.group", "data.group_pattern", "data.crossed", "data.near_copies"),
)
_listed = partial(listed, most=5)


class Present:
    """The project's experiments as params.yaml and conf/ have them now.

    To rank runs by another score than the project's, name it in `ranked_by`. It then does not
    matter which objective a run was made for.
    """

    def __init__(self, project: Project, store: Store, ranked_by: str | None = None) -> None:
        self._project, self._store, self._ranked_by = project, store, ranked_by
        self._experiments: dict[str, _Experiment | None] = {}

    def why_apart(self, run: LoggedRun) -> tuple[str, ...]:
        """Return a sentence for each way in which the run differs from its experiment as it is now.

        The model, the scaler and the threshold are what runs compete with, so they may differ.
        """
        if (now := self._experiment(run)) is None:
            return ()
        reasons = [*now.other_data(self._store, run), *now.other_costs(run), *now.other_split(run)]
        objective, own = now.config.objective, run.params.get("objective")
        if own != objective and self._ranked_by in (None, objective):
            reasons.append(f"It was made for the objective {own}; the project's is {objective}.")
        return tuple(reasons)

    def has_seed(self, run: LoggedRun) -> bool:
        """Whether the run has the present `split.seed`, or a split that no seed changes."""
        if (now := self._experiment(run)) is None:
            return True
        return now.config.split.forward or run.params["split.seed"] == now.params["split.seed"]

    def _experiment(self, run: LoggedRun) -> "_Experiment | None":
        """The run's experiment, unless that is complete only with overrides."""
        name = run.tags.get("experiment", "")
        if name not in self._experiments:
            self._experiments[name] = None
            with suppress(UserError):
                config = ProjectLoader(self._project).config([f"experiment={quote(name)}"])
                self._experiments[name] = _Experiment(self._project, config)
        return self._experiments[name]


class _Experiment:
    def __init__(self, project: Project, config: Config) -> None:
        self._project, self.config = project, config
        self.params = {key: as_logged_param(text) for key, text in as_params(config).items()}

    @cached_property
    def _table(self) -> Table | None:
        """The data as the project reads it now. It is read only for a run whose settings differ."""
        with suppress(UserError):
            return Trial(self._project, self.config).table
        return None

    @cached_property
    def _inputs(self) -> Collection[str]:
        """The columns that the model and the feature steps read now. Empty if they cannot run."""
        with suppress(UserError):
            return Trial(self._project, self.config).data.source.layout.inputs
        return ()

    def _changed(self, run: LoggedRun, *keys: str) -> list[str]:
        """Those keys whose values differ. A key that an older release did not log has not."""
        return [key for key in keys if run.params.get(key, self.params[key]) != self.params[key]]

    def other_data(self, store: Store, run: LoggedRun) -> Iterator[str]:
        if self._changed(run, "data.target"):
            # With a file of its own too, it is a table that the project's columns say nothing of.
            if not self._changed(run, "data.path"):
                own, now = run.params["data.target"], self.params["data.target"]
                yield f"It predicts {own!r}; the project predicts {now!r}."
            return
        row_keys = ["data.window", "data.drop_rare_before_split"]
        if self.config.data.drop_rare_before_split:  # Otherwise it only changes what is learned.
            row_keys.append("data.min_class_rows")
        for key in self._changed(run, *row_keys):
            yield f"It has {key}={run.params[key]}; the project has {self.params[key]}."
        if changed := self._changed(run, *_LAYOUT_KEYS):
            info = result_info(store, run)
            if info and self._table:
                yield from _other_columns(info.source.layout, self._table.source.layout)
                yield from _other_sides(info.source.layout, self._table.source.layout, run.params)
            else:
                yield f"It differs from the project in {' and '.join(changed)}."
        yield from self._other_features(run)
        yield from self._other_steps(store, run)

    def _other_features(self, run: LoggedRun) -> Iterator[str]:
        """A run may try fewer features than the project has, but none that it leaves out."""
        for key in self._changed(run, "features.columns", "features.custom"):
            allowed = getattr(self.config.features, key.removeprefix("features."))
            used = parsed(run.params[key])
            if allowed is None:
                continue
            if not isinstance(used, list):
                yield f"It is not limited to the project's {key}."
            elif extra := [name for name in used if name not in allowed]:
                yield f"It uses {_listed(extra)}, which the project's {key} leaves out."

    def _other_steps(self, store: Store, run: LoggedRun) -> Iterator[str]:
        """A step in src/ may have read a leaking column, and been edited since to leave it out."""
        info = result_info(store, run) if self.config.features.custom else None
        if not (info and info.source.layout.read_by_steps and self._inputs):
            return
        if extra := [name for name in info.source.layout.read_by_steps if name not in self._inputs]:
            yield f"Its feature steps read {_listed(extra)}, which the project now leaves out."

    def other_costs(self, run: LoggedRun) -> Iterator[str]:
        own, now = costs_of(run.params), costs_of(self.params)
        if own != now:
            yield (
                f"It was run at costs of {own} for a miss and a false alarm; the project's are "
                f"{now}."
            )
        matters = self.config.decision.is_set or objective_named(self.config.objective).terms
        positive, asked = run.tags.get("positive_class"), self.config.data.positive
        if matters and positive and run.params.get("data.positive") != asked:
            if asked is None and self._table:  # the rarer class
                labels = self._table.frame[self._table.source.layout.target]
                asked = str(labels.value_counts().idxmin())
            if positive.casefold() != str(asked).casefold():
                yield f"Its positive class is {positive!r}, which is not the project's."

    def other_split(self, run: LoggedRun) -> Iterator[str]:
        own, now = SplitKind.of(run.params), SplitKind.of(self.params)
        if str(own) != str(now):
            yield f"Its split is {own}; the project's is {now}."
            return
        for key in self._changed(run, "split.folds", "split.path", "split.by_class"):
            yield f"It has {key}={run.params[key]}; the project has {self.params[key]}."


def _other_columns(own: Layout, now: Layout) -> Iterator[str]:
    if extra := [name for name in own.columns if name not in now.columns]:
        yield f"It uses {_listed(extra)}, which the project now leaves out."
    if lacking := [name for name in now.columns if name not in own.columns]:
        yield f"It lacks {_listed(lacking)}, which the project now uses."
    if retyped := [n for n, kind in own.columns.items() if now.columns.get(n, kind) != kind]:
        yield f"It reads {_listed(retyped)} as another kind of column than the project does."


def _other_sides(own: Layout, now: Layout, params: Settings) -> Iterator[str]:
    """Compare what decides which side of the split a row is on."""
    if (kept := _kept_together(own)) != _kept_together(now):
        yield f"Its split keeps {kept} together; the project's keeps {_kept_together(now)}."
    if params["split"] == "time" and own.time != now.time:
        yield f"Its split goes by {quoted(own.time)}, which is not the project's data.time."


def _kept_together(layout: Layout) -> str:
    parts = []
    if layout.group:
        pattern = f" by {layout.group_pattern}" if layout.group_pattern else ""
        parts.append(f"the rows of each {quoted(layout.subject_columns)}{pattern}")
    if layout.near_copies:
        parts.append(f"near-copies within {layout.near_copies:g}")
    return " and ".join(parts) or "no subject's rows"
