"""Checking a call's parameters against its method's definition."""

import dataclasses
import typing
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from memoryd.model import api

T = TypeVar("T")

_NUMBERS = {
    int: Annotated[int, Field(ge=-(2**63), lt=2**63)],
    float: Annotated[float, Field(allow_inf_nan=False)],
}


class BadParameter(Exception):
    def __init__(self, name: str, fault: str) -> None:
        super().__init__(f"{name}: {fault}")
        self.name = name


def parse(method: type[T], parameters: dict[str, Any]) -> T:
    given = {key: value for key, value in parameters.items() if value is not None}
    try:
        _model(typing.cast(type, method)).model_validate(given)
    except ValidationError as error:
        # The message never quotes the value, which may be a memory.
        first = error.errors(include_input=False)[0]
        fault = "There is no such parameter" if first["type"] == "extra_forbidden" else first["msg"]
        raise BadParameter(".".join(map(str, first["loc"])), fault) from None
    return api.load(method, given)


@cache
def _model(struct: type) -> type[BaseModel]:
    fields: dict[str, Any] = {
        f"field_{field.name}": (
            _strict(field.type) | None if field.nullable else _strict(field.type),
            Field(... if field.required and not field.nullable else None, alias=field.name),
        )
        for field in api.fields(struct)
    }
    return create_model(
        struct.__name__, __config__=ConfigDict(strict=True, extra="forbid"), **fields
    )


def _strict(kind: Any) -> Any:
    if typing.get_origin(kind) is list:
        return list[_strict(typing.get_args(kind)[0])]  # type: ignore[misc]
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return _model(kind)
    return str if kind == api.Path else _NUMBERS.get(kind, kind)
