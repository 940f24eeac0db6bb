"""Conversations, as APIs' messages or as programs' logs, reduced to who said what and when."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from memoryd.assist import logs
from memoryd.model import records, unseen
from memoryd.model.decoding import NotText, decode
from memoryd.model.errors import InvalidArgument, InvalidSource

Turns = list[tuple[str, str]]
"""Who spoke, and what they said."""

_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_SINCE_1970 = re.compile(r"\d{9,13}(\.\d+)?")
"""Eight digits would be a date."""
_SPEAKERS = {"user": "user", "assistant": "assistant", "model": "assistant"}
_ROLES = (*_SPEAKERS, "system", "developer", "tool", "toolResult", "function")
_UNSPOKEN = "thinking", "reasoning", "reasoning_text", "summary_text"
_TAGS = (
    *("memories", "memory-context", "system-reminder", "task-notification", "state_snapshot"),
    *(r"local-command-\w+", r"bash-(?:input|stdout|stderr)", r"command-(?:name|message)"),
    *(
        r"ide_\w+",
        "user-prompt-submit-hook",
        "session-start-hook",
        r"(?:environment|session|hook)_context",
        "user_instructions",
    ),
    *("user_shell_command", "turn_aborted"),
)
_INJECTED = re.compile(rf"<({'|'.join(_TAGS)})>(?:(?!<\1>).)*?</\1>|</?command-args>", re.DOTALL)
"""What programs put among the user's words, our own block included."""
_IN_THE_USERS_NAME = (
    *("[Request interrupted by user", "# AGENTS.md instructions"),
    *("I ran the following shell command:\n```", "System: Please continue."),
)
_ATTACHED = "\n--- Content from referenced files ---"


class Said(NamedTuple):
    """One turn."""

    role: str
    text: str
    at: str | None = None
    day: str | None = None
    """In the speaker's own zone, if the log gives that."""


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
    entries = [each for value in values for each in (value if isinstance(value, list) else [value])]
    return [each for entry in logs.messages(entries) for each in _inner(entry)]


def _inner(entry: Any) -> list[Any]:
    inner = entry.get("messages", entry.get("contents")) if isinstance(entry, dict) else None
    return inner if isinstance(inner, list) else [entry]


def _values(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(), 0
    while start := _NOT_SPACE.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


def turns(messages: Iterable[Any]) -> Turns:
    """`said`, without the times."""
    return [(each.role, each.text) for each in said(messages)]


def said(messages: Iterable[Any]) -> list[Said]:
    """Only the words of the user and the assistant: no system prompt, thinking or tool output."""
    found: dict[object, Said] = {}
    for number, message in enumerate(logs.messages(list(map(_plain, messages))), 1):
        if isinstance(message, dict) and isinstance(inner := message.get("message"), dict):
            if message.get("type") not in (None, "message"):
                continue  # Such as a log's copy of a request.
            message = {"timestamp": message.get("timestamp")} | inner  # A line, or a choice.
        if isinstance(message, dict) and "type" in message and "role" not in message:
            continue  # A tool call, its output or some reasoning.
        if not isinstance(message, dict) or message.get("role") not in _ROLES:
            raise InvalidSource(f"message {number} needs a role, one of: {', '.join(_ROLES)}.")
        content = message.get("content") or message.get("parts")
        if not isinstance(content, str | list | None):
            raise InvalidSource(f"the content of message {number} must be text or a list of parts.")
        if (role := _SPEAKERS.get(message["role"])) and (text := _text(content, number)):
            turn = Said(role, text, *_time(message))
            found[turn if turn.at else number] = turn  # A log may have one turn twice.
    return list(found.values())


def _plain(value: Any) -> Any:
    """The value, with an SDK's own object turned into a dict."""
    return value.model_dump() if hasattr(value, "model_dump") else value


def _text(content: str | list[Any] | None, number: int) -> str:
    parts = [content] if isinstance(content, str) else content or ()
    texts = (_INJECTED.sub("", _words(part, number) or "").strip() for part in parts)
    text = "\n".join(each for each in texts if each and not each.startswith(_IN_THE_USERS_NAME))
    # Text that was cut in the middle of an emoji can be neither sent nor stored.
    return unseen.without(text.partition(_ATTACHED)[0].encode(errors="replace").decode())


def _words(part: Any, number: int) -> str | None:
    part = _plain(part)
    if isinstance(part, dict) and part.get("text"):
        if part.get("type") in _UNSPOKEN or part.get("thought"):
            return None
        if part.get("type") not in (None, "text", "input_text", "output_text"):
            raise InvalidSource(f'message {number} has text of an unknown type. Make it "text".')
        part = part["text"].get("value") if isinstance(part["text"], dict) else part["text"]
        if not isinstance(part, str):
            raise InvalidSource(f"a part of message {number} has a `text` that isn't text.")
    return part if isinstance(part, str) else None


def _time(message: dict[str, Any]) -> tuple[str | None, str | None]:
    """A message's time and day, from RFC 3339, or from seconds or milliseconds since 1970."""
    given = message.get("timestamp") or message.get("created_at") or message.get("createdAt")
    if isinstance(given, str) and _SINCE_1970.fullmatch(given.strip()):
        given = float(given)
    with suppress(InvalidArgument, ValueError, OverflowError, OSError):
        if isinstance(given, str):
            at, day = records.parse_time(given), re.match(r"\d{4}-\d\d-\d\d", given)
            return at, day[0] if day else at[:10]
        if isinstance(given, int | float):
            at = records.moment(given / 1000 if given > 1e11 else given)
            return at, at[:10]
    return None, None
