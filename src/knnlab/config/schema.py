"""The whole config of an experiment, and the checks that span its sections."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, SerializeAsAny, model_validator

from knnlab.config.yaml_files import to_yaml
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
from knnlab.model.backends.base import AnyModel
from knnlab.settings import (
    CacheConfig,
    Count,
    DataConfig,
    DecisionConfig,
    FeaturesConfig,
    Section,
    SplitConfig,
    TrackingConfig,
)

ObjectiveName = Annotated[str, AfterValidator(known_objective)]
AnyScaler = Annotated[SerializeAsAny[ScalerConfig], BeforeValidator(ScalerConfig.pick)]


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
    share_ids: bool = False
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
        in_use = [setting for setting, is_set in for_classes.items() if is_set]
        if in_use and self.task == "regression":
            raise ValueError(
                f"{in_use[0]} needs classes, and this is task=regression. Leave it out"
            )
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
        """Return this config with another objective, and that objective's task, to rank runs by."""
        if not objective:
            return self
        try:
            task = objective_named(known_objective(objective)).task or self.task
        except ValueError as error:
            raise UserError(f"objective: {error}.") from None
        return self.model_copy(update={"objective": objective, "task": task})

    def with_model(self, **changes: Any) -> "Config":
        return self.model_copy(update={"model": self.model.model_copy(update=changes)})
