"""The typed configuration. Defaults live in conf/; those here only fill keys a project lacks."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    SerializeAsAny,
    model_validator,
)

from knnlab.config.section import Count, Distinct, Names, Natural, Section
from knnlab.config.yaml_files import to_yaml
from knnlab.data.format import ColumnKind, FileFormat
from knnlab.errors import UserError
from knnlab.evaluation.objectives import (
    OBJECTIVES,
    USUAL,
    Task,
    fits,
    known_objective,
    objective_named,
)
from knnlab.features.scalers import ScalerConfig
from knnlab.model.backends import ModelConfig

ObjectiveName = Annotated[str, AfterValidator(known_objective)]
FORWARD = ("time", "tail")  # the splits that predict later rows from earlier ones
Columns = str | Annotated[Names, Field(min_length=1)]  # one column, or several that count as one
TimeUnit = Literal["seconds", "minutes", "hours", "days"]
CalendarPart = Literal["elapsed", "year", "month", "day", "weekday", "hour", "day_of_year"]
Cycle = Literal["hour", "weekday", "day_of_year"]
AnyScaler = Annotated[SerializeAsAny[ScalerConfig], BeforeValidator(ScalerConfig.pick)]
AnyModel = Annotated[SerializeAsAny[ModelConfig], BeforeValidator(ModelConfig.pick)]


def _one_part(pattern: str) -> str:
    try:
        parts = re.compile(pattern).groups
    except re.error as error:
        raise ValueError(f"{pattern} is no regular expression ({error})") from None
    if parts != 1:
        raise ValueError("put the part that names the group in one pair of parentheses")
    return pattern


def _threshold(value: Any) -> Any:
    if value != "auto" and not (type(value) in (int, float) and 0 <= value <= 1):
        raise ValueError(f"{value!r} is neither a probability from 0 to 1 nor auto")
    return value


class DataConfig(Section):
    name: str
    path: str
    target: str
    positive: Annotated[str, BeforeValidator(str)] | None = None
    columns: dict[str, ColumnKind] | None = None
    other_columns: Literal["infer", "ignore"] = "infer"
    format: FileFormat = FileFormat()
    window: dict[str, tuple[float, float]] | None = None
    time: Columns | None = "auto"
    time_unit: TimeUnit | None = None
    group: Columns | None = "auto"
    group_pattern: Annotated[str, AfterValidator(_one_part)] | None = None
    crossed: str | None = None
    near_copies: PositiveFloat | None = None
    second_score: bool = True
    map: tuple[str, str] | None = None
    min_class_rows: Count = 1
    drop_rare_before_split: bool = False


class FeaturesConfig(Section):
    name: str
    calendar: Annotated[tuple[CalendarPart, ...], Distinct] = ("elapsed",)
    cyclic: Annotated[tuple[Cycle, ...], Distinct] = ()
    log10: Names = ()
    custom: Names = ()
    columns: Names | None = None
    missing_numbers: Literal["median", "mean", "refuse"] = "median"
    missing_categories: Literal["own", "most_frequent", "refuse"] = "own"


class SplitConfig(Section):
    name: Literal["head", "random", "stratified", "group", "time", "tail", "file"]
    test_size: float = Field(default=0.25, gt=0, lt=1)
    path: str | None = None
    seed: Natural = Field(default=0, lt=2**32)
    folds: Count = Field(default=5, le=1000)
    by_class: bool = False

    @property
    def forward(self) -> bool:
        """Whether later rows are predicted from earlier ones."""
        return self.name in FORWARD

    @model_validator(mode="after")
    def _has_rows_to_fit(self) -> Self:
        if not self.forward and self.folds < 2:
            raise ValueError(f"split={self.name} needs split.folds of 2 or more")
        if (self.name == "file") != bool(self.path):
            raise ValueError("split=file and split.path go together; set both or neither")
        return self


class Costs(Section):
    false_negative: PositiveFloat = 1.0
    false_positive: PositiveFloat = 1.0


class DecisionConfig(Section):
    costs: Costs | None = None
    threshold: Annotated[float | Literal["auto"], BeforeValidator(_threshold)] | None = None

    @property
    def pair(self) -> tuple[float, float] | None:
        return (self.costs.false_negative, self.costs.false_positive) if self.costs else None

    @property
    def is_set(self) -> bool:
        return self.costs is not None or self.threshold is not None


class CacheConfig(Section):
    max_gb: NonNegativeFloat = 4.0


class TrackingConfig(Section):
    max_model_mb: NonNegativeFloat = 500.0


class Config(Section):
    experiment: str
    task: Task = "classification"
    objective: ObjectiveName = "accuracy"
    note: str | None = None
    decision: DecisionConfig = DecisionConfig()
    data: DataConfig
    features: FeaturesConfig
    split: SplitConfig
    scaler: AnyScaler
    model: AnyModel
    threads: Count | None = None
    trusted_types: tuple[str, ...] = ()
    cache: CacheConfig = CacheConfig()
    tracking: TrackingConfig = TrackingConfig()

    @model_validator(mode="before")
    @classmethod
    def _for_the_task(cls, values: Any) -> Any:
        """Fill in the task's objective, and pick its `_target_` where a model has one for each."""
        task, model = str(values.get("task", "classification")), values.get("model")
        if isinstance(model, dict) and isinstance(targets := model.get("_target_"), dict):
            chosen = targets.get(task if task in USUAL else "classification")
            values = values | {"model": model | {"_target_": chosen}}
        return values | {"objective": values.get("objective") or USUAL.get(task, "accuracy")}

    @model_validator(mode="after")
    def _fits_the_task(self) -> Self:
        if not fits(self.objective, self.task):
            names = ", ".join(name for name in OBJECTIVES if fits(name, self.task))
            raise ValueError(
                f"objective={self.objective} does not fit task={self.task}. Choose from: {names}"
            )
        for_classes = {
            "data.positive": self.data.positive is not None,
            "data.min_class_rows": self.data.min_class_rows > 1,
            "decision": self.decision.is_set,
            "split.by_class": self.split.by_class,
            **self.model.for_classes,
        }
        for setting in filter(for_classes.get, for_classes) if self.task == "regression" else ():
            raise ValueError(f"{setting} needs classes, and this is task=regression. Leave it out")
        reads = objective_named(self.objective).reads
        if self.decision.threshold == "auto" and reads in ("share", "probability"):
            raise ValueError(
                f"decision.threshold=auto cannot be tuned for objective={self.objective}, which "
                "no threshold changes. Give a number or costs, or choose another objective"
            )
        return self

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def as_yaml(self) -> str:
        return to_yaml(self.as_dict())

    def ranked_by(self, objective: str | None) -> "Config":
        """This config for comparing runs: with the objective, if one is given, and its task."""
        if not objective:
            return self
        try:
            task = objective_named(known_objective(objective)).task or self.task
        except ValueError as error:
            raise UserError(f"objective: {error}.") from None
        return self.model_copy(update={"objective": objective, "task": task})

    def with_model(self, **changes: Any) -> "Config":
        return self.model_copy(update={"model": self.model.model_copy(update=changes)})
