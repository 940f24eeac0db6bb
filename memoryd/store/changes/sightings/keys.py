"""The keys by which sightings know content: one for each line, or one for a whole binary file.

A file's keys come in batches, since it may have millions of lines.
"""

import re
from collections.abc import Iterable, Iterator, Sequence, Set

from memoryd import fs
from memoryd.model import changes
from memoryd.store import blobs
from memoryd.store.database import Database

SIZE = 8
_BATCH = 20_000
_MOST_BRACKETS = 4
_END = re.compile(rb"(?<=\S)[\s,.;:]")
Batches = Iterator[set[str]]


def of_lines(lines: Iterable[bytes]) -> set[str]:
    return {changes.key_of(line) for line in lines if line.strip()}


def of_whole(digest: str | None) -> str:
    """A blob that is damaged has no digest."""
    return (digest or "").ljust(2 * SIZE, "0")[: 2 * SIZE]


def in_batches(lines: Sequence[bytes]) -> Batches:
    batches = (of_lines(lines[start : start + _BATCH]) for start in range(0, len(lines), _BATCH))
    return filter(None, batches)


def of_blob(db: Database, blob: int, before: int | None = None) -> Batches:
    """Of what it has and `before` hasn't."""
    if (text := changes.text_in(blobs.raw_chunks(db, blob))) is None:
        return iter([{of_whole(blobs.digest(db, blob))}])
    return in_batches(_added(db, text, before))


def of_file(db: Database, folder: fs.Folder, path: str, before: int | None = None) -> Batches:
    """The same for one that isn't stored."""
    if (text := changes.text_in(folder.chunks(path))) is None:
        return iter([{of_whole(folder.digest(path))}])
    return in_batches(_added(db, text, before))


def is_known(folder: fs.Folder, path: str, known: Set[str]) -> bool:
    """As a whole or by all of its lines, since a small git object may pass for a text."""
    if of_whole(folder.digest(path)) in known:
        return True
    text = changes.text_in(folder.chunks(path))
    return text is not None and of_lines(changes.lines_of(text)) <= known


def joined(batches: Batches) -> set[str]:
    return {key for batch in batches for key in batch}


def known_forms(line: bytes, known: Set[str]) -> Iterator[bytes]:
    """What it may have been before something was added at its end, if that has a known key.

    In JSON, that may be inside the last brackets, and a line may have gained or lost a comma.
    """
    yield from (form for form in (line, line + b",") if changes.key_of(form) in known)
    brackets = line[len(line.rstrip(b"]}")) :][-_MOST_BRACKETS:]
    for ending in (brackets[start:] for start in range(len(brackets) + 1)):
        ends = (match.start() for match in _END.finditer(line))
        for end, key in changes.keys_of_starts(line, ends, ending):
            if key in known:
                yield line[:end] + ending


def _added(db: Database, text: bytes, before: int | None) -> list[bytes]:
    had = (changes.text_in(blobs.raw_chunks(db, before)) if before else None) or b""
    if text.startswith(had):  # A large file is mostly appended to.
        start = had.rfind(b"\n") + 1
        text, had = text[start:], had[start:]
    old = set(changes.lines_of(had))
    return [line for line in changes.lines_of(text) if line not in old]
