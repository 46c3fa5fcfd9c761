"""The sections of a config that every layer reads, and the base classes of all sections.

Defaults live in conf/; those here only fill keys that a project lacks.
"""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    model_validator,
)

from knnlab.data.format import ColumnKind, FileFormat
from knnlab.errors import suggest

Count = Annotated[int, Field(strict=True, ge=1)]
Natural = Annotated[int, Field(strict=True, ge=0)]


def _one_or_several(names: str | tuple[str, ...]) -> str | tuple[str, ...]:
    if not names:
        raise ValueError("name at least one column, or write null")
    return names if isinstance(names, str) else _once_each(names)


def _once_each(names: tuple[str, ...]) -> tuple[str, ...]:
    for place, name in enumerate(names):
        if name in names[:place]:
            raise ValueError(f"{name} is listed twice; list it once")
    return names


Distinct = AfterValidator(_once_each)
Names = Annotated[tuple[str, ...], Distinct]


def _is_mapping(kind: Any) -> bool:
    return get_origin(kind) is dict or (isinstance(kind, type) and issubclass(kind, BaseModel))


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _null_clears_a_mapping(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return values | {
            name: {}
            for name, field in cls.model_fields.items()
            if values.get(name, ...) is None and _is_mapping(field.annotation)
        }


def known(name: str, names: Collection[str]) -> str:
    if name not in names:
        raise ValueError(f"{name!r} is unknown. {suggest(name, names)}")
    return name


class Option(Section):
    """A section whose name picks its class from `table`. A new name needs a `_target_`."""

    table: ClassVar[Mapping[str, type["Option"]]]
    name: str

    @classmethod
    def class_for(cls, values: Mapping[str, Any]) -> type["Option"]:
        name = str(values.get("name"))
        own = "_target_" in values and name not in cls.table
        return cls.table[known("sklearn" if own else name, cls.table)]

    @classmethod
    def pick(cls, values: Any) -> Any:
        return cls.class_for(values).model_validate(values) if isinstance(values, dict) else values


FORWARD = ("time", "tail")  # the splits that predict later rows from earlier ones
Columns = Annotated[str | tuple[str, ...], AfterValidator(_one_or_several)]
TimeUnit = Literal["seconds", "minutes", "hours", "days"]
CalendarPart = Literal["elapsed", "year", "month", "day", "weekday", "hour", "day_of_year"]
Cycle = Literal["hour", "weekday", "day_of_year"]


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
    ids: Names | None = None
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
