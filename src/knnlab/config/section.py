"""The base classes and field types of the config's sections."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from knnlab.errors import suggest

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
