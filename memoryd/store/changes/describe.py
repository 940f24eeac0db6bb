"""Changes as people see them: summaries, diffs, and lines with their authors."""

import json
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from memoryd.model import changes, formats
from memoryd.model import records as model
from memoryd.model.api.changes import BlamedLine, ChangeInfo
from memoryd.model.api.history import Change
from memoryd.model.api.records import Record
from memoryd.model.merge import diffs
from memoryd.model.runtimes import Runtime
from memoryd.model.units import show_time
from memoryd.store import blobs
from memoryd.store.changes import authors, files, held, records
from memoryd.store.changes.files import File
from memoryd.store.changes.records import RecordStep
from memoryd.store.changes.reverting import comeback
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database
from memoryd.store.history.read import MOST_DIFF, TOO_LONG, History
from memoryd.store.merge.bases import Bases
from memoryd.store.records.table import EVEN_EXPIRED, Records

_UNSAID = "id", "created", "updated", "revision", "reads", "added_by", "changed_by", "at"
_NOT_TEXT = b"\0"


class _Sides(NamedTuple):
    path: str
    old: bytes | None
    new: bytes | None
    modes: tuple[int | None, int | None]


def info(db: Database, store: str, row: ChangeRow) -> ChangeInfo:
    paths = {step.path for step in files.steps(db, row.seq)}
    if row.state in ("held", "rejected"):
        paths |= held.differing(db, row).keys()
    return ChangeInfo(
        id=row.id,
        store=store,
        state=row.state,
        tasks=row.tasks,
        time=show_time(row.at),
        paths=sorted(paths),
        records=records.count(db, row.seq),
        cause=row.cause,
        caller=row.caller,
        host=row.host,
        version=row.version,
    )


def file_diffs(
    history: History, runtime: Runtime, rows: Sequence[ChangeRow]
) -> tuple[list[Change], str]:
    """Of these changes, oldest first."""
    ends: dict[str, tuple[bool, bool]] = {}
    text = ""
    for path, old, new, modes in (each for row in rows for each in _sides(history, runtime, row)):
        ends[path] = ends[path][0] if path in ends else old is not None, new is not None
        diff = diffs.unified(path, _readable(path, old), _readable(path, new), "a", "b")
        # A long file is left out by name, so that it hides no other.
        if len(text) + len(diff) > MOST_DIFF:
            diff = f"The change to {path!r} is too long to show\n"
        text += _mode_note(path, *modes) + diff
    kinds = {(True, True): "changed", (True, False): "removed", (False, True): "added"}
    found = [Change(path, kinds[each]) for path, each in sorted(ends.items()) if any(each)]
    return found, text


def _readable(path: str, content: bytes | None) -> bytes | None:
    """An agent reads past a NUL, so one mustn't make text pass for a binary file."""
    if not content or b"\0" not in content or len(content) > diffs.MAX_SIZE:
        return content
    with suppress(UnicodeDecodeError):
        if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            content = content.decode("utf-16").encode()
    if formats.is_named_as_text(path):
        return content.replace(b"\0", b"\\x00")
    return content


def _mode_note(path: str, old: int | None, new: int | None) -> str:
    if old is not None and new not in (None, old):
        return f"The mode of {path!r} changed from {old:03o} to {new:03o}\n"
    return f"The new file {path!r} is executable\n" if old is None and new and new & 0o111 else ""


def _sides(history: History, runtime: Runtime, row: ChangeRow) -> Iterator[_Sides]:
    db = history.db

    def content(file: File | None) -> bytes | None:
        return history.preview(file.blob if file else None)

    if row.state not in ("held", "rejected"):
        for step in sorted(files.steps(db, row.seq), key=lambda step: step.path):
            modes = _mode(step.before), _mode(step.after)
            yield _Sides(step.path, content(step.before), content(step.after), modes)
        return
    bases, live = Bases(db, row.id), authors.tracked(db)
    for path, file in sorted(held.differing(db, row).items()):
        base, text, new = bases.get(path), bases.text(path), content(file)
        if file and path not in live:  # Approving adds all of it that wasn't taken back.
            if base and text and new:
                back = comeback.of_held(db, runtime, path, base, text)
                merged, clash = formats.merge(runtime, path, text, back, new)
                new = new if clash else merged
            base = None
        if base and text is None:
            text = history.preview(blobs.find(db, base.digest)) or _NOT_TEXT
        yield _Sides(path, text if base else None, new, (base.mode if base else None, _mode(file)))


def _mode(file: File | None) -> int | None:
    return file.mode if file else None


def record_diffs(stored: Records, steps: Iterable[RecordStep]) -> str:
    text = ""
    for step in steps:
        versions = step.before, step.after, stored.by_id(step.id, EVEN_EXPIRED)
        is_hidden = any(each.sensitive for each in versions if each)
        old, new = (each and _as_text(each, is_hidden=is_hidden) for each in versions[:2])
        layer = (step.after or step.before or model.blank("", "", 0)).layer
        text += diffs.unified(f"records:{layer}/{step.id}", old or None, new or None, "a", "b")
        if len(text) >= MOST_DIFF:
            return text + TOO_LONG
    return text


def _as_text(record: Record, *, is_hidden: bool) -> bytes:
    fields = model.dump(model.redacted(record) if is_hidden else record)
    said = {key: value for key, value in fields.items() if key not in _UNSAID}
    lines = (f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in said.items())
    return "".join(lines).encode(errors="backslashreplace")


def blame(db: Database, path: str, file: File | None) -> list[BlamedLine] | None:
    """None if it isn't text, or is over the size at which text is merged."""
    if (text := files.text_of(db, file)) is None:
        return None
    lines, numbers = changes.lines_of(text), authors.of_lines(db, path)
    if len(numbers) != len(lines):
        numbers = [changes.UNKNOWN] * len(lines)
    found = authors.by_number(db, numbers)
    times = {number: show_time(author.at) for number, author in found.items()}
    return [
        BlamedLine(
            text=line.decode(errors="replace"),
            tasks=author.tasks if (author := found.get(number)) else [],
            change=next(iter(author.changes), None) if author else None,
            time=times.get(number),
            host=author.host if author and author.host else None,
            path=path,
            number=position,
        )
        for position, (line, number) in enumerate(zip(lines, numbers, strict=True), 1)
    ]
