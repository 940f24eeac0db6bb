"""Records as the lines of text that a model is shown."""

import json
import re
from collections.abc import Iterable

from memoryd.model import unseen
from memoryd.model.api import records as api
from memoryd.model.api.records import Record

LONGEST = 1000
"""Characters of one memory."""
LONGEST_REPLY = 12_000
_BULLET = re.compile(r"^[-*+•] ")


def cut(text: str, most: int = LONGEST) -> str:
    """The text as one line of at most `most` characters."""
    text = " ".join(unseen.without(text.replace("\r", " ")).split())
    return text if len(text) <= most else text[: max(most - 3, 0)] + "..."


def content(record: Record) -> str:
    body = None if record.body is None else json.dumps(record.body, ensure_ascii=False)
    text = cut(" ".join(filter(None, (record.key and f"{record.key}:", record.text, body))))
    return _BULLET.sub("", text) if record.layer == "file" else text


def day(record: Record) -> str:
    """A passage with no date of its own has only that of its file's last change."""
    is_undated = record.layer == "file" and record.at == record.updated
    return f"{'updated ' if is_undated else ''}{record.at[:10]}"


def label(record: Record) -> str:
    """The id of a fact, by which a tool can change it. Other records have no label."""
    return f"[{cut(record.id)}] " if record.layer == "fact" else ""


def result(record: Record) -> str:
    """With its id if it can be changed, and with where and when it is from."""
    place = [record.id, record.heading] if record.layer == "file" else []
    origin = ", ".join(filter(None, [*place, day(record)]))
    return f"- {label(record)}{content(record)} ({cut(origin)})"


def notes(reply: api.RecordList | api.Found) -> list[str]:
    """What a model should know about a read. A store that isn't made yet is merely empty."""
    return [f"Note: {cut(reply.note)}."] if reply.note and reply.note != api.NO_STORE else []


def reply(lines: Iterable[str]) -> str:
    """As many as fit in a tool's reply."""
    shown, room = list(lines), LONGEST_REPLY - 50
    for number, line in enumerate(shown):
        if (room := room - len(line) - 1) < 0:
            return "\n".join([*shown[:number], f"{len(shown) - number} more lines are left out."])
    return "\n".join(shown)
