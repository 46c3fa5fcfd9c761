"""The typed configuration. Defaults live in conf/; those here only fill keys a project lacks."""

from typing import Annotated, Any, Literal, Self, get_origin

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    Tag,
    model_validator,
)

from knnlab.data.format import ColumnKind, FileFormat
from knnlab.rerank.settings import RerankSettings

Objective = Literal["accuracy", "balanced_accuracy", "f1_macro", "map_at_3"]
Weights = Literal["uniform", "distance", "triangular", "epanechnikov", "gaussian"]
Metric = Literal["euclidean", "manhattan", "chebyshev", "minkowski"]
TimeUnit = Literal["seconds", "minutes", "hours", "days"]
CalendarPart = Literal["elapsed", "year", "month", "day", "weekday", "hour", "day_of_year"]
Cycle = Literal["hour", "weekday", "day_of_year"]
Count = Annotated[int, Field(strict=True, ge=1)]
Natural = Annotated[int, Field(strict=True, ge=0)]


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
    name: Literal["head", "random", "stratified", "group", "time"]
    test_size: float = Field(gt=0, lt=1)
    seed: Natural = Field(default=0, lt=2**32)
    folds: Count = Field(default=5, le=1000)

    @model_validator(mode="after")
    def _has_rows_to_fit(self) -> Self:
        if self.name != "time" and self.folds < 2:
            raise ValueError(f"split={self.name} needs split.folds of 2 or more")
        return self


class PlainScaler(Section):
    name: Literal["none", "minmax", "standard", "robust"]


class WeightedScaler(Section):
    name: Literal["weighted"]
    weights: dict[str, NonNegativeFloat]


class LearnedScaler(Section):
    name: Literal["learned"]
    budget: Count
    seed: Natural = 0


class NeighborModel(Section):
    name: str
    k: Count
    weights: Weights
    power: NonNegativeFloat = 1.0
    metric: Metric
    p: float = Field(default=2.0, ge=1)


class KnnModel(NeighborModel):
    name: Literal["knn"]
    class_weight: Literal["balanced"] | None = None
    reduce: Literal["none", "edit", "condense", "edit_condense"] = "none"


class RerankedModel(NeighborModel):
    name: Literal["reranked"]
    position: Names = ()
    attributes: Names = ()
    batch_rounds: Natural = 0
    rerank: RerankSettings = RerankSettings()


class SklearnKnnModel(NeighborModel):
    name: Literal["sklearn_knn"]
    weights: Literal["uniform", "distance"]
    algorithm: Literal["auto", "ball_tree", "kd_tree", "brute"] = "auto"
    memory_gb: PositiveFloat = 4.0


class SklearnModel(Section):
    name: str
    target: str = Field(alias="_target_")
    params: dict[str, Any] = {}
    memory_gb: PositiveFloat = 4.0


def _model_kind(model: Any) -> str:
    name = model.get("name") if isinstance(model, dict) else getattr(model, "name", None)
    return str(name) if name in ("knn", "reranked", "sklearn_knn") else "sklearn"


ScalerConfig = Annotated[PlainScaler | WeightedScaler | LearnedScaler, Discriminator("name")]
ModelConfig = Annotated[
    Annotated[KnnModel, Tag("knn")]
    | Annotated[RerankedModel, Tag("reranked")]
    | Annotated[SklearnKnnModel, Tag("sklearn_knn")]
    | Annotated[SklearnModel, Tag("sklearn")],
    Discriminator(_model_kind),
]


class CacheConfig(Section):
    max_gb: NonNegativeFloat = 4.0


class TrackingConfig(Section):
    max_model_mb: NonNegativeFloat = 500.0


class Config(Section):
    experiment: str
    objective: Objective = "accuracy"
    note: str | None = None
    data: DataConfig
    features: FeaturesConfig
    split: SplitConfig
    scaler: ScalerConfig
    model: ModelConfig
    threads: Count | None = None
    trusted_types: tuple[str, ...] = ()
    cache: CacheConfig = CacheConfig()
    tracking: TrackingConfig = TrackingConfig()

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def as_yaml(self) -> str:
        return yaml.safe_dump(self.as_dict(), sort_keys=False, allow_unicode=True)

    def with_model(self, **changes: Any) -> "Config":
        return self.model_copy(update={"model": self.model.model_copy(update=changes)})
