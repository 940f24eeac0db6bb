"""What one store's archive holds besides its files: records, revisions and conflicts."""

import json
from contextlib import suppress

from memoryd import fs
from memoryd.model.api.host import Conflict
from memoryd.model.decoding import NotText, decode
from memoryd.model.errors import InvalidSource
from memoryd.model.groups import grouped
from memoryd.model.records.formats import jsonl
from memoryd.model.records.formats.fields import Parsed, at
from memoryd.store.files import read
from memoryd.store.merge import conflicts
from memoryd.store.records import revisions
from memoryd.store.records.table import Records
from memoryd.store.store import Store

RECORDS = "records.jsonl"
REVISIONS = "revisions.jsonl"
_YEAR_9000 = 2.2e11


def write_records(table: Records, staged: fs.Folder) -> None:
    if table.totals().records:
        staged.write(RECORDS, jsonl.write(table.each()), sync=False)
    if revisions.count(table.db):
        staged.write(REVISIONS, jsonl.write(revisions.each(table.db)), sync=False)


def read_records(staged: fs.Folder, now: float) -> Parsed:
    """Only the limits on a whole archive bound their size, since an export can't be split."""
    with at(RECORDS):
        parsed = jsonl.parse(_text(staged, RECORDS), now)
    with at(REVISIONS):
        parsed.revisions = jsonl.parse_revisions(_text(staged, REVISIONS), now)
        if parsed.revisions.keys() - {record.id for record in parsed.records}:
            raise InvalidSource(f"it has a revision of a record that {RECORDS} lacks.")
    return parsed


def _text(staged: fs.Folder, path: str) -> str:
    try:
        return decode(staged.read(path)) if staged.is_file(path) else ""
    except NotText as bad:
        raise InvalidSource(f"line {bad.line} isn't UTF-8.") from None


def take_conflicts(store: Store, staged: fs.Folder, now: float) -> list[Conflict]:
    kept = []
    for holder, path in conflicts.content_folders(staged):
        reason, origin = _about(staged, holder, now)
        with staged.child(path) as content:
            files = [entry.path for entry in fs.walk(content) if entry.is_file]
            for group, paths in grouped(files, read.header_of(content)).items():
                kept.append(conflicts.keep(store, content, group, paths, reason, origin))
    return kept


def _about(staged: fs.Folder, holder: str, now: float) -> tuple[str, conflicts.Origin]:
    """A conflict's reason, task and time. Its content is kept even if these are damaged."""
    with suppress(OSError, ValueError, RecursionError):
        match json.loads(staged.read(f"{holder}/about.json")):
            case {"reason": str(why), "task": str() | None as task, "time": float(time)} if (
                0 <= time < _YEAR_9000
            ):
                return why, conflicts.Origin(task, time)
    return "it was a conflict where it came from", conflicts.Origin(None, now)
