"""The keys by which sightings know content: one for each line, or one for a whole file."""

import hashlib
from collections.abc import Collection, Set

from memoryd import fs
from memoryd.model import changes
from memoryd.store import blobs
from memoryd.store.database import Database

SIZE = 8
MOST_LINES = 100_000
"""More at once get only their file's key, so that a sighting's time and memory are bounded."""


def of_lines(lines: Collection[bytes]) -> set[str]:
    return {changes.key_of(line) for line in lines if line.strip()}


def of_whole(digest: str | None) -> str:
    """A blob that is damaged has no digest."""
    return (digest or "").ljust(2 * SIZE, "0")[: 2 * SIZE]


def of_blob(db: Database, blob: int, before: int | None = None) -> set[str]:
    """Of the lines that it has and `before` hasn't, or else of the whole."""
    lines = _added(db, changes.text_in(blobs.raw_chunks(db, blob)), before)
    return {of_whole(blobs.digest(db, blob))} if lines is None else of_lines(lines)


def of_file(db: Database, folder: fs.Folder, path: str, before: int | None = None) -> set[str]:
    """The same for one that isn't stored."""
    lines = _added(db, changes.text_in(folder.chunks(path)), before)
    return {of_whole(folder.digest(path))} if lines is None else of_lines(lines)


def _added(db: Database, text: bytes | None, before: int | None) -> set[bytes] | None:
    if text is None:
        return None
    had = (changes.text_in(blobs.raw_chunks(db, before)) if before else None) or b""
    if text.startswith(had):
        start = had.rfind(b"\n") + 1
        text, had = text[start:], had[start:]
    if text.count(b"\n") > MOST_LINES:
        return None
    return set(changes.lines_of(text)).difference(changes.lines_of(had))


def known_start(text: bytes, keys: Set[str]) -> bytes:
    """The most of a long text that was once a whole file with one of these keys."""
    digest, size, known = hashlib.sha256(), 0, 0
    if text.count(b"\n") > MOST_LINES:
        for line in text.splitlines(keepends=True):
            digest.update(line)
            size += len(line)
            if of_whole(digest.hexdigest()) in keys:
                known = size
    return text[:known]
