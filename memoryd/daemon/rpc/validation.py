"""Checking a call's parameters against its method's definition."""

import dataclasses
import typing
from functools import cache
from typing import Annotated, Any, NotRequired, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes only this one.

from memoryd.model import api

T = TypeVar("T")

_NUMBERS = {
    int: Annotated[int, Field(ge=-(2**63), lt=2**63)],
    float: Annotated[float, Field(allow_inf_nan=False)],
}


class BadParameter(Exception):
    """A request's parameter that is missing, unknown or of the wrong type."""

    def __init__(self, name: str, fault: str) -> None:
        super().__init__(f"{name}: {fault}")
        self.name = name


def parse(method: type[T], parameters: dict[str, Any]) -> T:
    given = {key: value for key, value in parameters.items() if value is not None}
    try:
        _validator(typing.cast(type, method)).validate_python(given)
    except ValidationError as error:
        # The message never quotes the value, which may be a memory.
        first = error.errors(include_input=False)[0]
        fault = "There is no such parameter" if first["type"] == "extra_forbidden" else first["msg"]
        raise BadParameter(".".join(map(str, first["loc"])), fault) from None
    return api.load(method, given)


@cache
def _validator(struct: type) -> TypeAdapter[Any]:
    return TypeAdapter(_shape(struct))


def _shape(struct: type) -> Any:
    fields = {}
    for field in api.fields(struct):
        kind = _strict(field.type) | None if field.nullable else _strict(field.type)
        fields[field.name] = kind if field.required and not field.nullable else NotRequired[kind]
    shape = TypedDict(struct.__name__, fields)  # type: ignore[misc]
    return with_config(ConfigDict(strict=True, extra="forbid"))(shape)


def _strict(kind: Any) -> Any:
    if typing.get_origin(kind) is list:
        return list[_strict(typing.get_args(kind)[0])]  # type: ignore[misc]
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return _shape(kind)
    return str if kind == api.Path else _NUMBERS.get(kind, kind)
