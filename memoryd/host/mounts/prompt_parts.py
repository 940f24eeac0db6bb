"""Reading what a task's prompt is to say of one store."""

import json
from contextlib import suppress

from memoryd import fs
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.lease import Lease
from memoryd.model import prompt
from memoryd.model.api import records as api
from memoryd.model.decoding import NotText, decode
from memoryd.model.formats import is_named_as_text
from memoryd.store.records import search
from memoryd.store.records.table import Records
from memoryd.store.store import Scan, Store

_MOST_FACTS = 200
_LARGEST = 1 << 20


def read(lease: Lease, home: fs.Folder, store: Store, now: float, *, facts: bool) -> prompt.Part:
    found = _facts(store, now) if facts else []
    if not lease.is_shared:
        return prompt.Part(lease.store, found)
    with home.child(lease.runtime.memory) as copy:
        paths = [entry.path for entry in Scan.of(copy).files]
        paths = sorted(path for path in paths if "/." not in f"/{path}")
        index = next((name for name in prompt.INDEXES if name in paths), None)
        texts = [index] if index else list(filter(is_named_as_text, paths))[: prompt.MOST_NAMED]
        quoted, room = {}, prompt.BUDGET
        for path in texts:
            with suppress(OSError, NotText):
                text = decode(copy.read(path, _LARGEST)).strip()
                if text and (index or len(text.encode()) <= room):
                    quoted[path] = prompt.shortened(text, room)
                    room -= len(quoted[path].encode()) + len(path)
        others = [path for path in paths if path not in quoted]
        return prompt.Part(lease.store, found, copy.path, lease.mode, quoted, others)


def _facts(store: Store, now: float) -> list[str]:
    """A database that can't be read stops no task, and `check` reports it."""
    if not store.has_database():
        return []
    with suppress(*FAULTS), store.database() as db:
        table = Records(db, now)
        request = api.List(str(store.name), limit=_MOST_FACTS, sensitive="omit")
        return list(map(_said, search.listed(table, request, None))) if table.settings.read else []
    return []


def _said(fact: api.Record) -> str:
    body = None if fact.body is None else json.dumps(fact.body, ensure_ascii=False)
    return " ".join(filter(None, (fact.key and f"{fact.key}:", fact.text, body)))
