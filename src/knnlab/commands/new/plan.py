"""Works out a table's experiment, and tries its stages in memory before anything is written."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast, get_args

import numpy as np

from knnlab.commands.new import defaults
from knnlab.commands.new.files import EXAMPLE_STEP, conf_files, stored_path
from knnlab.commands.new.section import Choice, ExperimentSection, column_choice
from knnlab.commands.new.split_settings import Ask, changed_kinds, date_features, split_choices
from knnlab.commands.new.task import choose_task
from knnlab.config.compose import compose
from knnlab.config.experiments import GROUPS
from knnlab.config.identity import find_test_file
from knnlab.config.overrides import from_shell, parse
from knnlab.config.schema import Config
from knnlab.data.format import ColumnKind
from knnlab.data.infer.profile import GIVEN, TableProfile, profile_table
from knnlab.errors import UserError, suggest
from knnlab.evaluation.objectives import OBJECTIVES
from knnlab.features.blocks import text_columns
from knnlab.features.dataset import Dataset, Table
from knnlab.features.fit_encoder import fit_encoder
from knnlab.project import Project
from knnlab.report.describe import giveaway_notes, split_notes
from knnlab.splitting.audit.giveaways import find_giveaways
from knnlab.splitting.layout import find_layout
from knnlab.splitting.leaks import refuse_renamed_label, renamed_labels
from knnlab.splitting.splits import Split, make_split
from knnlab.stages.calibrate import Calibrator
from knnlab.stages.featurize import featurize
from knnlab.stages.prepare import prepare
from knnlab.stages.train import check_trainable, for_each_fold

_MIN_FIT = 0.3  # the smallest share of all rows that each fold must have to learn from
_FEATURES = {
    "features.missing_numbers": Choice("median", "of the training rows; or mean, refuse"),
    "features.missing_categories": Choice("own", "a category of its own; or most_frequent, refuse"),
}
_COLUMN = "data.columns."
_ELSEWHERE = {
    "data.path": "Use --data.",
    "data.target": "Use --target.",
    "data.columns": "Set one column at a time: data.columns.NAME=category.",
    **dict.fromkeys(
        ("experiment", "file_from", "hydra", "data.name", "features.custom"),
        "Set it in the project once that is made.",
    ),
}


@dataclass(frozen=True)
class ProjectPlan:
    section: ExperimentSection
    target: str
    rows: int
    classes: int
    notes: tuple[str, ...]
    tables: dict[str, Path]  # the files to copy, by their path in the project


def make_plan(
    file: Path, target: str, overrides: Sequence[str], ask: Ask = lambda *question: question[-1]
) -> ProjectPlan:
    kinds, asked = _read_overrides(overrides)
    with TemporaryDirectory() as folder:
        project = Project(Path(folder))
        _write(project, conf_files())
        return _Planner(file, asked, project).plan(target, kinds, ask)


@dataclass(frozen=True)
class _Planner:
    file: Path
    asked: dict[str, Choice]  # the user's settings, which win over every guess
    project: Project  # a scratch one, so that what is tried is the very text that will be written

    def plan(self, target: str, kinds: dict[str, ColumnKind], ask: Ask) -> ProjectPlan:
        located = {
            "data.path": Choice(stored_path(self.file)),
            "data.target": column_choice(target),
        }
        objective = self.asked.get("objective")
        if objective and str(objective.value) in OBJECTIVES:
            implied = OBJECTIVES[objective.value].task
            located["task"] = Choice(implied, f"you have asked for {objective.value}")
        file_format = self._config(ExperimentSection({}, located)).data.format
        profile = profile_table(self.file, target, file_format, kinds)
        columns = {name: Choice(k, profile.reasons[name]) for name, k in profile.columns.items()}
        section = ExperimentSection(columns, located | _data_settings(profile) | _FEATURES)
        task = (located | self.asked).get("task") or choose_task(self.file, profile)
        section, table = self._read(_with(section, {"task": task}))
        if rare := defaults.choose_rare_classes(table.frame[profile.target], self.asked):
            section, table = self._read(_with(section, rare))
        section, data, split = self._split(section, table, ask)
        dates = date_features(table, data, split.train)
        if dates and not any(key.startswith("features.") for key in self.asked):
            section = _with(section, dates)
            data = featurize(
                table.under(data.source.layout), self._config(section).features, self.project
            )
        section = _with(section, self._learning(data, split) | self.asked)
        config = self._config(section)
        self._try_training(config, data, split)
        example = Choice([EXAMPLE_STEP], "your own steps, in src/")
        source = data.source
        notes = [
            *source.notes,
            *giveaway_notes(find_giveaways(data, split)),
            *split_notes(config, source),
            *_test_notes(data, split),
        ]
        section = _with(section, {"features.custom": example})
        tables = {stored_path(self.file): self.file}
        if config.split.path:
            test = Path(config.split.path)
            path = stored_path(
                test.with_name(f"test-{test.name}") if test.name == self.file.name else test
            )
            section, tables[path] = _with(section, {"split.path": Choice(path, GIVEN)}), test
        return ProjectPlan(
            section, profile.target, source.rows, len(data.classes), tuple(notes), tables
        )

    def _read(self, section: ExperimentSection) -> tuple[ExperimentSection, Table]:
        """Read and audit the whole file, leaving out the columns that only rename the label."""
        config = self._config(section)
        test = find_test_file(Project(Path.cwd()), config)
        table = prepare(self.file, config.data, "", test, task=config.task)
        layout, rows = table.source.layout, np.arange(table.source.rows)
        renamed = renamed_labels(
            table.frame[list(layout.columns)], table.frame[layout.target], rows
        )
        leaks = [name for name in renamed if section.columns[name].reason != GIVEN]
        if not leaks:
            return section, table
        if len(leaks) == len(layout.columns):
            raise UserError(
                f"{', '.join(map(repr, leaks))} only renames the label, and no other column is "
                "left to predict from. Add columns, or choose another --target."
            )
        reason = "it only renames the label, so the score would be a leak"
        left_out = dict.fromkeys(leaks, Choice("identifier", reason))
        return self._read(replace(section, columns=section.columns | left_out))

    def _split(
        self, section: ExperimentSection, table: Table, ask: Ask
    ) -> tuple[ExperimentSection, Dataset, Split]:
        """Take the strictest of the audit's splits that leaves enough rows to train on."""
        *stricter, last = split_choices(table, ask, self.asked)
        for choices in stricter:
            with suppress(UserError):
                tried, data, split = self._try_split(_with(section, choices), table)
                if _can_train(data, split):
                    return tried, data, split
        return self._try_split(_with(section, last), table)

    def _try_split(
        self, section: ExperimentSection, table: Table
    ) -> tuple[ExperimentSection, Dataset, Split]:
        config = self._config(section)
        given = [name for name, choice in section.columns.items() if choice.reason == GIVEN]
        layout = find_layout(self.file, config.data, config.task)
        section = replace(section, columns=section.columns | changed_kinds(table, layout, given))
        config = self._config(section)
        table = table.under(find_layout(self.file, config.data, config.task))
        data = featurize(table, config.features, self.project)
        return section, data, make_split(data, config.split)

    def _learning(self, data: Dataset, split: Split) -> dict[str, Choice]:
        """Choose the objective, the scaler, the model and its vote, from the training rows."""
        sizes = np.unique(data.codes[split.train], return_counts=True)[1]
        asked = self.asked
        objective = defaults.choose_objective(sizes)
        if data.is_numeric:
            sizes, objective = np.array([len(split.train)]), Choice("rmse", "or mae, r2, mape")
        elif any(key.startswith("decision.costs") for key in asked):
            objective = Choice("cost", "you have given the errors' costs")
        objective = asked.get("objective", objective)
        frame = data.features.frame
        model = asked.get("model.name") or defaults.choose_model(frame, split.train, sizes, asked)
        scaler = defaults.choose_scaler(frame, split.train)
        if model.value == "nca":
            scaler = scaler._replace(reason=f"nca ignores it; {scaler.reason}")
        return {
            "objective": objective,
            "scaler.name": scaler,
            "model.name": model,
            **defaults.choose_votes(model.value, sizes, objective.value),
        }

    def _try_training(self, config: Config, data: Dataset, split: Split) -> None:
        refuse_renamed_label(data)
        check_trainable(data, split.train, config)
        Calibrator(data, split, config)  # refuses what needs two classes
        for_each_fold(data, split, lambda _name, _fold: None)  # refuses a fold with nothing to fit
        texts = text_columns(data.features.frame)  # slow to encode, and never refused
        features = data.features.frame.drop(columns=texts)
        encoder = fit_encoder(features, split.train, config.features, config.scaler, texts)
        encoder.transform(features, np.arange(len(features)), coded=True)

    def _config(self, section: ExperimentSection) -> Config:
        _write(self.project, _with(section, self.asked).files())
        return compose(self.project, [])


def _can_train(data: Dataset, split: Split) -> bool:
    """Whether every fold has enough rows to learn from, and the training rows enough classes."""
    smallest = min((len(fit) for fit, _ in split.folds(data.groups)), default=0)
    known = np.isin(data.codes[split.test], data.codes[split.train]).mean()
    least = _MIN_FIT if data.crossed is None else _MIN_FIT / 2
    return smallest > least * len(data.codes) and (data.is_numeric or known > 0.5)


def _data_settings(profile: TableProfile) -> dict[str, Choice]:
    settled = profile.file_format.model_dump(mode="json", exclude_defaults=True)
    return {
        "data.target": column_choice(profile.target, "the label"),
        **{f"data.format.{k}": Choice(v, "as the file writes it") for k, v in settled.items()},
        "data.other_columns": Choice("ignore", "or infer, to use columns that are not listed"),
    }


def _test_notes(data: Dataset, split: Split) -> Iterator[str]:
    if len(split.test) > 1 and len(np.unique(data.codes[split.test])) == 1:
        yield "All test rows are of one class, so their score says little. Go by validation."
    unseen = np.count_nonzero(~np.isin(data.codes[split.test], data.codes[split.train]))
    if unseen and not data.is_numeric:
        yield (
            f"{unseen:,} of the {len(split.test):,} test rows are of classes that no training row "
            "has, so they will count as errors."
        )


def _with(section: ExperimentSection, settings: Mapping[str, Choice]) -> ExperimentSection:
    return replace(section, settings={**section.settings, **settings})


def _read_overrides(overrides: Sequence[str]) -> tuple[dict[str, ColumnKind], dict[str, Choice]]:
    """Return the columns' kinds and the other settings that the user has given."""
    kinds: dict[str, ColumnKind] = {}
    settings: dict[str, Choice] = {}
    for line in overrides:
        override = parse(*from_shell([line], Project(Path.cwd())))
        if override.is_delete() or override.is_sweep_override():
            raise UserError(f"{line} must give one value. Write a list in brackets: key=[a,b].")
        key, value = override.key_or_group, override.value()
        key = f"{key}.name" if key in GROUPS else key
        if fix := _ELSEWHERE.get(key) or _ELSEWHERE.get(key.split(".")[0]):
            raise UserError(f"`knnlab new` does not take {line}. {fix}")
        if key == "data.format" and isinstance(value, dict):
            settings |= {f"{key}.{name}": Choice(inner, GIVEN) for name, inner in value.items()}
        elif key.startswith(_COLUMN):
            name, kind, known = key.removeprefix(_COLUMN), str(value), get_args(ColumnKind)
            if kind not in known:
                raise UserError(f"Column {name!r} cannot be {kind!r}. {suggest(kind, known)}")
            kinds[name] = cast(ColumnKind, kind)
        else:
            settings[key] = Choice(value, GIVEN)
    return kinds, settings


def _write(project: Project, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (project.root / name).parent.mkdir(parents=True, exist_ok=True)
        (project.root / name).write_bytes(content)
