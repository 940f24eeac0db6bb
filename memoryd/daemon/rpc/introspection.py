"""Varlink interface text, written from the methods' definitions."""

import dataclasses
import inspect
import typing
from collections.abc import Iterable
from typing import Any, Literal

from memoryd.model import api, errors

SERVICE = """\
# Says what a Varlink service offers.
interface org.varlink.service

method GetInfo() -> (
  vendor: string, product: string, version: string, url: string, interfaces: []string
)

method GetInterfaceDescription(interface: string) -> (description: string)

error InterfaceNotFound (interface: string)
error MethodNotFound (method: string)
error MethodNotImplemented (method: string)
error InvalidParameter (parameter: string)
"""

_SCALARS: dict[Any, str] = {
    str: "string",
    api.Path: "string",
    int: "int",
    float: "float",
    bool: "bool",
    Any: "object",
}


def describe(methods: Iterable[type[api.Request[Any]]]) -> dict[str, str]:
    """The text of each interface, by its name."""
    grouped: dict[str, list[type[api.Request[Any]]]] = {}
    for method in methods:
        grouped.setdefault(method.interface, []).append(method)
    texts = {name: _interface(name, members) for name, members in grouped.items()}
    return {"org.varlink.service": SERVICE, **texts}


def _interface(name: str, methods: list[type[api.Request[Any]]]) -> str:
    types: dict[str, str] = {}
    calls = [
        f"{_comment(method)}method {method.__name__}{_fields(method, types, optional=True)}"
        f" -> {_fields(method.reply_type(), types)}"
        for method in methods
    ]
    refusals = [
        f"{_comment(kind)}error {kind.__name__} (message: string)"
        for full_name, kind in errors.on_the_wire().items()
        if full_name.startswith(f"{name}.")
    ]
    head = f"{_comment(methods[0].__bases__[0])}interface {name}"
    return "\n\n".join([head, *types.values(), *calls, *refusals]) + "\n"


def _comment(documented: type) -> str:
    text = inspect.cleandoc(documented.__doc__ or "")
    return "".join(f"# {line}".rstrip() + "\n" for line in text.splitlines())


def _fields(struct: type, types: dict[str, str], *, optional: bool = False) -> str:
    lines = []
    for field in api.fields(struct):
        notes = [field.doc] if field.doc else []
        if typing.get_origin(field.type) is Literal:
            notes.append(f"One of: {', '.join(typing.get_args(field.type))}.")
        maybe = "?" if field.nullable or (optional and not field.required) else ""
        comment = f"  # {' '.join(notes)}\n" if notes else ""
        lines.append(f"{comment}  {field.name}: {maybe}{_type(field.type, types)}")
    return "(\n" + ",\n".join(lines) + "\n)" if lines else "()"


def _type(kind: Any, types: dict[str, str]) -> str:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return "string"  # Not an enum, which old clients would reject once it grew.
    if origin is list:
        return f"[]{_type(arguments[0], types)}"
    if origin is dict:
        return f"[string]{_type(arguments[1], types)}"
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        name = kind.__name__
        if name not in types:
            optional = getattr(kind, "is_input", False)
            types[name] = f"type {name} {_fields(kind, types, optional=optional)}"
        return name
    return _SCALARS[kind]
