"""Varlink framing, with no I/O: each message is one JSON object, ended by a NUL byte.

A file name that isn't UTF-8 travels as Python spells it, with the lone surrogates U+DC80 to U+DCFF
standing for its stray bytes, written as JSON escapes.
"""

import json
from typing import Any, NamedTuple, NoReturn

END = b"\0"
MAX_NESTING = 64

INODES = "io.memoryd.inodes"
"""A field that we add to a call: by parameter, which folder or file its path is for the caller."""

Message = dict[str, Any]


class Call(NamedTuple):
    """A request, before its parameters are checked."""

    method: str
    parameters: Message
    wants_reply: bool
    inodes: Message


class Malformed(ValueError):
    """The bytes aren't a Varlink message."""


class TooNested(Malformed):
    """A message whose JSON is nested too deeply to parse."""

    def __init__(self) -> None:
        super().__init__(f"the message nests more than {MAX_NESTING} levels deep")


def encode(message: Message) -> bytes:
    """Dataclasses inside are written as objects."""
    return _ENCODER.encode(message).encode() + END


def decode(frame: bytes) -> Message:
    try:
        message = _DECODER.decode(frame.removesuffix(END).decode())
    except RecursionError:
        raise TooNested from None
    except json.JSONDecodeError as error:
        raise Malformed(f"the message isn't JSON: {error.msg} at byte {error.pos}") from None
    except UnicodeDecodeError as error:
        raise Malformed(f"the message isn't UTF-8 at byte {error.start}") from None
    except ValueError:
        raise Malformed("the message holds a number that JSON can't express") from None
    if not isinstance(message, dict):
        raise Malformed("the message isn't a JSON object")
    return message


def decode_call(frame: bytes) -> Call:
    message = decode(frame)
    if frame.count(b"{") + frame.count(b"[") > MAX_NESTING and depth(message) > MAX_NESTING:
        raise TooNested
    method, parameters = message.get("method"), message.get("parameters")
    if not isinstance(method, str):
        raise Malformed('the message has no "method"')
    if not isinstance(parameters, dict | None):
        raise Malformed("the message's \"parameters\" isn't an object")
    if not isinstance(inodes := message.get(INODES, {}), dict):
        raise Malformed(f"the message's \"{INODES}\" isn't an object")
    return Call(method, parameters or {}, message.get("oneway") is not True, inodes)


def depth(value: object) -> int:
    """How many arrays and objects lie inside one another."""
    levels, level = 0, [value]
    while level := [each for each in level if isinstance(each, dict | list)]:
        levels += 1
        level = [
            item for each in level for item in (each.values() if isinstance(each, dict) else each)
        ]
    return levels


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=vars)
_DECODER = json.JSONDecoder(parse_constant=_refuse)
