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
from knnlab.evaluation.objectives import known_objective
from knnlab.features.scalers import ScalerConfig
from knnlab.model.backends import ModelConfig

ObjectiveName = Annotated[str, AfterValidator(known_objective)]
FORWARD = ("time", "tail")  # the splits that predict later rows from earlier ones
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


class DataConfig(Section):
    name: str
    path: str
    target: str
    columns: dict[str, ColumnKind] | None = None
    other_columns: Literal["infer", "ignore"] = "infer"
    format: FileFormat = FileFormat()
    window: dict[str, tuple[float, float]] | None = None
    time: str | None = "auto"
    time_unit: TimeUnit | None = None
    group: str | None = "auto"
    group_pattern: Annotated[str, AfterValidator(_one_part)] | None = None
    near_copies: PositiveFloat | None = None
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


class CacheConfig(Section):
    max_gb: NonNegativeFloat = 4.0


class TrackingConfig(Section):
    max_model_mb: NonNegativeFloat = 500.0


class Config(Section):
    experiment: str
    objective: ObjectiveName = "accuracy"
    note: str | None = None
    data: DataConfig
    features: FeaturesConfig
    split: SplitConfig
    scaler: AnyScaler
    model: AnyModel
    threads: Count | None = None
    trusted_types: tuple[str, ...] = ()
    cache: CacheConfig = CacheConfig()
    tracking: TrackingConfig = TrackingConfig()

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def as_yaml(self) -> str:
        return to_yaml(self.as_dict())

    def with_model(self, **changes: Any) -> "Config":
        return self.model_copy(update={"model": self.model.model_copy(update=changes)})
