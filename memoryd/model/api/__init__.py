"""The socket's methods, each defined once.

A method is a dataclass of its parameters that names its reply's type. From it come the daemon's
validation, the Varlink interface text, the reference page, and both clients' typed methods.
A string in `Annotated` documents a field.
"""

import dataclasses
import os
import types
import typing
from functools import cache
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, TypeVar

Reply_co = TypeVar("Reply_co", covariant=True)

Path = str | os.PathLike[str]
"""On the wire a string. A relative one starts at the caller's working folder."""

Time = Annotated[str, "RFC 3339"]
RequestId = Annotated[str | None, "Unique to this request. Sending it again gives the first reply."]


class Request(Generic[Reply_co]):
    interface: ClassVar[str]
    action: ClassVar[str]
    """What an error says could not be done. It may name fields, such as `{store}`."""
    remembered: ClassVar[bool] = True
    """Whether the catalog keeps the reply under its request id. If not, the method does."""

    @classmethod
    def method(cls) -> str:
        return f"{cls.interface}.{cls.__name__}"

    def reply_key(self) -> str | None:
        """What its reply is remembered under, if it is."""
        request_id = getattr(self, "request_id", None)
        if request_id is None or not self.remembered or getattr(self, "dry_run", False):
            return None
        import hashlib

        identity = [self.method(), getattr(self, "store", None), request_id]
        return hashlib.sha256(ascii(identity).encode()).hexdigest()

    def to_remember(self, reply: Any) -> Any:
        """The reply as the catalog may hold it."""
        return reply

    @classmethod
    def reply_type(cls) -> Any:
        return typing.get_args(vars(cls)["__orig_bases__"][0])[0]


@typing.dataclass_transform(frozen_default=True)
def struct(cls: type[Reply_co]) -> type[Reply_co]:
    return dataclasses.dataclass(frozen=True)(cls)


class Field(NamedTuple):
    name: str
    type: Any
    """Without None and `Annotated`."""
    nullable: bool
    required: bool
    doc: str

    @property
    def is_path(self) -> bool:
        return bool(self.type == Path)


def fields(cls: type) -> tuple[Field, ...]:
    return _fields(cls)


@cache
def _fields(cls: type) -> tuple[Field, ...]:
    found = []
    for each in dataclasses.fields(cls):
        kind, nullable, doc = _unwrap(each.type)
        required = each.default is each.default_factory is dataclasses.MISSING
        found.append(Field(each.name, kind, nullable, required, doc))
    return tuple(found)


def _unwrap(kind: Any) -> tuple[Any, bool, str]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return *_unwrap(arguments[0])[:2], arguments[1]
    if origin in (typing.Union, types.UnionType) and types.NoneType in arguments:
        inner, _, doc = _unwrap(Path if os.PathLike[str] in arguments else arguments[0])
        return inner, True, doc
    return kind, False, ""


def load(kind: Any, value: Any) -> Any:
    """Build a typed value from trusted JSON. Fields that a newer peer added are dropped."""
    if value is None:
        return None
    if typing.get_origin(kind) is list:
        return [load(typing.get_args(kind)[0], item) for item in value]
    if typing.get_origin(kind) is dict:
        return {key: load(typing.get_args(kind)[1], item) for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        given = (each for each in fields(kind) if each.name in value)
        absent = {each.name: None for each in fields(kind) if each.nullable and each.required}
        return kind(**absent | {each.name: load(each.type, value[each.name]) for each in given})
    return value
