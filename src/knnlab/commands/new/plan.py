"""Works out a table's experiment, and tries its stages in memory before anything is written."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from knnlab.commands.new import defaults
from knnlab.commands.new.files import EXAMPLE_STEP, conf_files, stored_path
from knnlab.commands.new.request import ProjectRequest, read_request
from knnlab.commands.new.section import Choice, ExperimentSection
from knnlab.config.compose import compose
from knnlab.config.project import Project
from knnlab.config.schema import Config
from knnlab.data.infer.kinds import UNIQUE_ID, names_an_owner
from knnlab.data.infer.profile import GIVEN, TableProfile, profile_table
from knnlab.errors import UserError
from knnlab.evaluation.leaks import refuse_renamed_label, renames_label
from knnlab.evaluation.splits import Split, make_split
from knnlab.features.dataset import Dataset, Table
from knnlab.features.scaling import fit_encoder
from knnlab.stages.featurize import featurize
from knnlab.stages.folds import for_each_fold
from knnlab.stages.prepare import prepare
from knnlab.stages.train import check_trainable

_FEATURES = {
    "features.missing_numbers": Choice("median", "of the training rows; or mean, refuse"),
    "features.missing_categories": Choice("own", "a category of its own; or most_frequent, refuse"),
}


@dataclass(frozen=True)
class ProjectPlan:
    section: ExperimentSection
    target: str
    rows: int
    classes: int
    notes: tuple[str, ...]


def make_plan(file: Path, target: str, overrides: Sequence[str]) -> ProjectPlan:
    request = read_request(overrides)
    with TemporaryDirectory() as folder:
        project = Project(Path(folder))
        _write(project, conf_files())
        return _Planner(file, request, project).plan(target)


@dataclass(frozen=True)
class _Planner:
    file: Path
    request: ProjectRequest
    project: Project
    """A scratch project, so that what is tried is the very text that will be written."""

    def plan(self, target: str) -> ProjectPlan:
        located = {"data.path": Choice(stored_path(self.file)), "data.target": _column(target)}
        file_format = self._compose(ExperimentSection({}, located)).data.format
        profile = profile_table(self.file, target, file_format, self.request.columns)
        columns = {name: Choice(k, profile.reasons[name]) for name, k in profile.columns.items()}
        section = ExperimentSection(columns, located | _data_settings(profile) | _FEATURES)
        section, table = self._read(section)
        section = _with(section, {"split.name": defaults.choose_split(table)})
        section, data, split = self._split(section, table)
        section = self._as_asked(_with(section, self._learning(data, split)))
        self._try_training(self._compose(section), data, split)
        example = Choice([EXAMPLE_STEP], "your own steps, in src/")
        source = data.source
        return ProjectPlan(
            _with(section, {"features.custom": example}),
            profile.target,
            source.rows,
            len(data.classes),
            (*source.notes, *_split_notes(data, split)),
        )

    def _read(self, section: ExperimentSection) -> tuple[ExperimentSection, Table]:
        """Read the whole file, and give up a guessed time or group that cannot split it."""
        table = prepare(self.file, self._compose(section).data, "")
        unusable = {k: c for k, c in _unusable(table) if k not in self.request.settings}
        if unusable:
            return self._read(_with(section, unusable))
        if (group := table.source.layout.group) and section.columns[group].value != "identifier":
            section = _without_columns(section, [group], "data.group")
        return section, table

    def _split(
        self, section: ExperimentSection, table: Table
    ) -> tuple[ExperimentSection, Dataset, Split]:
        """Split the rows, leaving out the columns that give the label away."""
        config = self._compose(section)
        data = featurize(table, config.features, self.project)
        split = make_split(data, config.split)
        leaks = [
            name
            for name in table.source.layout.columns
            if section.columns[name].reason != GIVEN and _renames_label(table, name, split.train)
        ]
        if not leaks:
            return section, data, split
        if len(leaks) == len(table.source.layout.columns):
            raise UserError(
                f"{', '.join(map(repr, leaks))} only renames the label, and no other column is "
                "left to predict from. Add columns, or choose another --target."
            )
        reason = "it only renames the label, so the score would be a leak"
        return self._split(*self._read(_without_columns(section, leaks, reason)))

    def _learning(self, data: Dataset, split: Split) -> dict[str, Choice]:
        sizes = np.unique(data.codes[split.train], return_counts=True)[1]
        asked = self.request.settings
        objective = asked.get("objective") or defaults.choose_objective(sizes)
        model = asked.get("model.name", Choice("knn"))
        return {
            "objective": objective,
            "scaler.name": defaults.choose_scaler(data.features.frame, split.train),
            "model.name": model,
            **(defaults.choose_votes(sizes, objective.value) if model.value == "knn" else {}),
        }

    def _try_training(self, config: Config, data: Dataset, split: Split) -> None:
        features = data.features.frame
        refuse_renamed_label(features, data.labels, split.train)
        check_trainable(data, split.train, config)
        for_each_fold(data, split, lambda _name, _fold: None)  # refuses a fold with nothing to fit
        encoder = fit_encoder(features, split.train, config.features, config.scaler)
        encoder.transform(features, np.arange(len(features)))

    def _as_asked(self, section: ExperimentSection) -> ExperimentSection:
        return _with(section, self.request.settings)

    def _compose(self, section: ExperimentSection) -> Config:
        _write(self.project, self._as_asked(section).files())
        return compose(self.project, [])


def _data_settings(profile: TableProfile) -> dict[str, Choice]:
    settled = profile.file_format.model_dump(mode="json", exclude_defaults=True)
    no_time = Choice(None, "no date orders events")
    return {
        "data.target": _column(profile.target, "the label"),
        **{f"data.format.{k}": Choice(v, "as the file writes it") for k, v in settled.items()},
        "data.time": _column(profile.order, "orders events") if profile.order else no_time,
        "data.group": _group(profile),
        "data.other_columns": Choice("ignore", "or infer, to use columns that are not listed"),
    }


def _group(profile: TableProfile) -> Choice:
    """Subjects that have one row each today may come back in rows appended later."""
    if profile.group:
        return _column(profile.group, "never on both sides of a split")
    for name, kind in profile.columns.items():
        if kind == "identifier" and names_an_owner(name) and profile.reasons[name] == UNIQUE_ID:
            return _column(name, "one row each so far; later rows will join their subject's side")
    return Choice("auto", "no identifier repeats so far; one that does will group the rows")


def _column(name: str, reason: str = "") -> Choice:
    """Names match whatever their spacing, so a space keeps one from being read as a keyword."""
    return Choice(f"{name} " if name in ("auto", "???") else name, reason)


def _unusable(table: Table) -> Iterator[tuple[str, Choice]]:
    time, group = table.source.layout.time, table.source.layout.group
    if time and (gaps := int(table.frame[time].isna().sum())):
        yield "data.time", Choice(None, f"{time!r} is empty in {gaps:,} rows, so cannot order them")
    for key, name in (("data.time", time), ("data.group", group)):
        if name and _renames_label(table, name, np.arange(len(table.frame))):
            yield key, Choice(None, f"{name!r} renames the label, so would split off whole classes")


def _split_notes(data: Dataset, split: Split) -> Iterator[str]:
    if unseen := np.count_nonzero(~np.isin(data.codes[split.test], data.codes[split.train])):
        yield (
            f"{unseen:,} of the {len(split.test):,} test rows are of classes that no training row "
            "has, so they will count as errors."
        )


def _renames_label(table: Table, name: str, rows: np.ndarray) -> bool:
    return renames_label(table.frame, name, table.source.layout.target, rows)


def _with(section: ExperimentSection, settings: Mapping[str, Choice]) -> ExperimentSection:
    return replace(section, settings={**section.settings, **settings})


def _without_columns(
    section: ExperimentSection, names: list[str], reason: str
) -> ExperimentSection:
    left_out = dict.fromkeys(names, Choice("identifier", reason))
    return replace(section, columns={**section.columns, **left_out})


def _write(project: Project, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (project.root / name).parent.mkdir(parents=True, exist_ok=True)
        (project.root / name).write_bytes(content)
