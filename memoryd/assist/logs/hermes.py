"""Hermes's `state.db`, and what `hermes sessions export` makes of it."""

import json
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from memoryd.assist.logs.flags import is_on
from memoryd.model.errors import InvalidSource

_AS_JSON = "\0json:"
_UNATTENDED = "cron", "subagent", "tool"
_ITS_OWN = re.compile(
    r"""\A (?: \[(?:CONTEXT|PRIOR)\ [A-Z]{5} .*? (?: ---\ END\ OF\ CONTEXT\ SUMMARY [^\n]* | \Z )
            | \[(?:System|IMPORTANT:\ |Your\ active\ task\ list) .*
            | \[Note:\ (?:model|Some\ earlier) [^\]]* \] )
        | \n---\ (?:Attached\ Context|Context\ Warnings)\ ---\n .*""",
    re.DOTALL | re.VERBOSE,
)


def is_its(entry: dict[str, Any]) -> bool:
    return {"source", "started_at", "messages"} <= entry.keys()


def sessions_in(path: str) -> list[dict[str, Any]]:
    """The sessions of a database, in the form that an export has."""
    # With no write-ahead log beside it, reading must not leave one.
    how = "mode=ro" if os.path.exists(f"{os.path.realpath(path)}-wal") else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{Path(path).resolve().as_uri()}?{how}", uri=True)) as db:
            db.row_factory = sqlite3.Row
            db.execute("BEGIN")
            rows = db.execute("SELECT * FROM sessions ORDER BY started_at + 0, started_at")
            found: dict[str, Any] = {str(row["id"]): dict(row, messages=[]) for row in rows}
            # The sum puts numbers that were saved as text in their order.
            rows = db.execute("SELECT * FROM messages WHERE role != 'tool' ORDER BY id + 0, id")
            for row in rows:
                if session := found.get(str(row["session_id"])):
                    session["messages"].append(dict(row))
    except sqlite3.Error as error:
        raise InvalidSource(f"the database can't be read as Hermes's state.db: {error}.") from None
    return list(found.values())


def messages(entries: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    sessions = [each for each in entries if is_its(each) and _is_attended(each)]
    # Whoever chats at the terminal has no id, and is a person too.
    if len(people := {str(each.get("user_id") or "") for each in sessions}) > 1:
        raise InvalidSource(
            f"it has the chats of {len(people)} people, whose memories mustn't mix. Export one "
            "chat with `hermes sessions export --session-id ID FILE`."
        )
    if any(each.get("chat_type") not in (None, "", "dm") for each in sessions):
        raise InvalidSource(
            "it has a group's chat, in which the turns don't say whose they are. Export one "
            "direct chat with `hermes sessions export --session-id ID FILE`."
        )
    for session in sessions:
        inner = session["messages"] or []
        if not isinstance(inner, list) or not all(isinstance(each, dict) for each in inner):
            raise InvalidSource("the messages of each session must be a list of objects.")
        for message in inner:
            if _is_spoken(message):
                yield message | {"content": _content(message)}


def _is_attended(session: dict[str, Any]) -> bool:
    is_delegated = "_delegate_from" in str(session.get("model_config"))
    return session["source"] not in _UNATTENDED and not is_delegated


def _is_spoken(message: dict[str, Any]) -> bool:
    """`observed` marks what others said in a group. What was undone isn't active or compacted."""
    stands = is_on(message.get("active", 1)) or is_on(message.get("compacted"))
    is_observed = is_on(message.get("observed"))
    return message.get("role") in ("user", "assistant") and stands and not is_observed


def _content(message: dict[str, Any]) -> Any:
    if not isinstance(content := message.get("content"), str):
        return content
    if content.startswith(_AS_JSON):
        try:
            return json.loads(content.removeprefix(_AS_JSON))
        except ValueError:
            raise InvalidSource(f"the content of message {message.get('id')} is damaged.") from None
    return _ITS_OWN.sub("", content)
