"""The socket's methods, each defined once.

A method is a dataclass of its parameters that names its reply's type. From it come the daemon's
validation, the Varlink interface text, the reference page, and both clients' typed methods.
A string in `Annotated` documents a field.
"""

import dataclasses
import os
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, TypeVar

T = TypeVar("T")
Reply_co = TypeVar("Reply_co", covariant=True)

Path = str | os.PathLike[str]
"""On the wire a string. A relative one starts at the caller's working folder."""

Time = Annotated[str, "RFC 3339"]
RequestId = Annotated[str | None, "Unique to this request. Sending it again gives the first reply."]


class Request(Generic[Reply_co]):
    """A method's parameters. The subclass's name and docstring are the method's."""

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
    """One field of a request or a reply, as introspection and the reference describe it."""

    name: str
    type: Any
    """Without None and `Annotated`."""
    nullable: bool
    required: bool
    doc: str
    is_path: bool


def fields(cls: type) -> tuple[Field, ...]:
    return _fields(cls)


@cache
def _fields(cls: type) -> tuple[Field, ...]:
    found = []
    for each in dataclasses.fields(cls):
        kind, nullable, doc = _unwrap(each.type)
        required = each.default is each.default_factory is dataclasses.MISSING
        found.append(Field(each.name, kind, nullable, required, doc, kind == Path))
    return tuple(found)


def _unwrap(kind: Any) -> tuple[Any, bool, str]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return *_unwrap(arguments[0])[:2], arguments[1]
    if origin in (typing.Union, types.UnionType) and types.NoneType in arguments:
        inner, _, doc = _unwrap(Path if os.PathLike[str] in arguments else arguments[0])
        return inner, True, doc
    return kind, False, ""


def load(kind: type[T], value: Any) -> T:
    """Build a typed value from trusted JSON. Fields that a newer peer added are dropped."""
    return typing.cast(T, _loader(typing.cast(type, kind))(value))


def _as_it_is(value: Any) -> Any:
    return value


@cache
def _loader(kind: Any) -> Callable[[Any], Any]:
    if (origin := typing.get_origin(kind)) in (list, dict):
        item = _loader(typing.get_args(kind)[-1])
        if origin is list:
            return lambda values: [item(each) for each in values]
        return lambda values: {key: item(each) for key, each in values.items()}
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        return _as_it_is
    loaders = {each.name: _loader(each.type) for each in fields(kind)}
    absent = {each.name: None for each in fields(kind) if each.nullable and each.required}

    def build(values: dict[str, Any]) -> Any:
        given = {
            name: None if value is None else loaders[name](value)
            for name, value in values.items()
            if name in loaders
        }
        return kind(**absent | given)

    return build
