"""Conversations in OpenAI's and Anthropic's forms, reduced to who said what."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from memoryd.model.decoding import NotText, decode
from memoryd.model.errors import InvalidSource

Turns = list[tuple[str, str]]
"""Who spoke, and what they said."""

_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_SPEAKERS = "user", "assistant"
_ROLES = (*_SPEAKERS, "system", "developer", "tool", "function")
_UNSPOKEN = "thinking", "reasoning", "reasoning_text", "summary_text"


def parse(content: bytes) -> list[Any]:
    """A file of JSON or JSON Lines: messages, lists of them, or objects that have `messages`."""
    try:
        values = list(_values(decode(content)))
    except NotText as bad:
        raise InvalidSource(f"line {bad.line} of the transcript isn't UTF-8.") from None
    except json.JSONDecodeError as bad:
        raise InvalidSource(f"line {bad.lineno} of the transcript isn't JSON: {bad.msg}.") from None
    except (RecursionError, ValueError):
        raise InvalidSource("the transcript nests too deeply, or has too long a number.") from None
    values = [each.get("messages", each) if isinstance(each, dict) else each for each in values]
    return [each for value in values for each in (value if isinstance(value, list) else [value])]


def _values(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(), 0
    while start := _NOT_SPACE.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


def turns(messages: Iterable[Any]) -> Turns:
    """Only the words of the user and the assistant: no system prompt, thinking or tool output."""
    found = []
    for number, message in enumerate(map(_plain, messages), 1):
        if isinstance(message, dict) and isinstance(message.get("message"), dict):
            message = message["message"]  # A log's line, or a completion's choice.
        if isinstance(message, dict) and "type" in message and "role" not in message:
            continue  # A tool call, its output or some reasoning.
        if not isinstance(message, dict) or message.get("role") not in _ROLES:
            raise InvalidSource(f"message {number} needs a role, one of: {', '.join(_ROLES)}.")
        content = message.get("content")
        if not isinstance(content, str | list | None):
            raise InvalidSource(f"the content of message {number} must be text or a list of parts.")
        if message["role"] not in _SPEAKERS:
            continue
        parts = [content] if isinstance(content, str) else content or ()
        if text := "\n".join(filter(None, (_words(part, number) for part in parts))).strip():
            # Text that was cut in the middle of an emoji can be neither sent nor stored.
            found.append((message["role"], text.encode(errors="replace").decode()))
    return found


def _plain(value: Any) -> Any:
    """The value, with an SDK's own object turned into a dict."""
    return value.model_dump() if hasattr(value, "model_dump") else value


def _words(part: Any, number: int) -> str | None:
    part = _plain(part)
    if isinstance(part, dict) and part.get("text") and part.get("type") not in _UNSPOKEN:
        if part.get("type") not in (None, "text", "input_text", "output_text"):
            raise InvalidSource(f'message {number} has text of an unknown type. Make it "text".')
        part = part["text"]
    return part if isinstance(part, str) else None
