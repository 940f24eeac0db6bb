"""The tables `blobs` and `chunks`: file contents, each stored once under its SHA-256.

A small blob is one row of `chunks`, and a larger one is made of `pieces` that it shares with
others. A blob that format 1 stored is one or more rows of `chunks`, whatever its size.

Storing a content compares it with what is there, so it mends a blob that has been damaged.
"""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import chain

from memoryd.model import cutting, merge
from memoryd.model.errors import StorageFailed
from memoryd.store import pieces
from memoryd.store.database import Database

PIECES_IN_A_PART = 64
USES = (
    ("versions", "blob"),
    ("changed_files", "before"),
    ("changed_files", "after"),
    ("blame", "blob"),
    ("bases", "blob"),
    ("held_files", "blob"),
    ("displaced", "blob"),
    ("debts", "before_blob"),
    ("debts", "after_blob"),
    ("own_writes", "before"),
    ("own_writes", "after"),
)
"""Every column that refers to a blob, with its table."""
_FEW = 100

Part = int | pieces.Run
"""About a megabyte at most: a row of `chunks`, or some pieces."""


def find(db: Database, digest: str) -> int | None:
    found: int | None = db.value("SELECT id FROM blobs WHERE digest = ?", digest)
    return found


def put(db: Database, content: bytes) -> int:
    """Store what is small enough to be in memory, unless it is stored."""
    digest = hashlib.sha256(content).hexdigest()
    with db.write() as sql:
        blob = find(db, digest)
        if blob and raw_content(db, blob) == content:
            return blob
        if len(content) > cutting.LARGEST:
            return _add_pieces(db, cutting.cut([content]))
        if blob is None:
            new = "INSERT INTO blobs (digest, size) VALUES (?, ?)"
            blob = sql.execute(new, (digest, len(content))).lastrowid or 0
        sql.execute("REPLACE INTO chunks VALUES (?, 0, ?)", (blob, content))
    return blob


def add(db: Database, chunks: Iterable[bytes]) -> int:
    """The same for a stream, whose digest is known only at its end."""
    contents = cutting.cut(chunks)
    first, second = next(contents), next(contents, None)
    if second is None:
        return put(db, first)
    return _add_pieces(db, chain([first, second], contents))


def _add_pieces(db: Database, contents: Iterable[bytes]) -> int:
    digest, size = hashlib.sha256(), 0

    def measured() -> Iterator[bytes]:
        nonlocal size
        for content in contents:
            digest.update(content)
            size += len(content)
            yield content

    with db.write() as sql:
        # If the stream fails but the transaction goes on, this row has its pieces dropped.
        blob = sql.execute("INSERT INTO blobs (size) VALUES (0)").lastrowid or 0
        runs = pieces.store(db, measured())
        if (existing := find(db, digest.hexdigest())) is None:
            values = digest.hexdigest(), size, blob
            sql.execute("UPDATE blobs SET digest = ?, size = ? WHERE id = ?", values)
            pieces.set_runs(db, blob, runs)
            return blob
        sql.execute("DELETE FROM blobs WHERE id = ?", (blob,))
        if pieces.runs_of(db, existing) != runs:  # It is damaged, or of format 1.
            sql.execute("DELETE FROM chunks WHERE blob = ?", (existing,))
            pieces.set_runs(db, existing, runs)
            pieces.drop_unused(db)
    return existing


def start(db: Database, blob: int, size: int) -> bytes:
    """Its first bytes, of which there may be no more than `cutting.SMALLEST`."""
    sql = "SELECT substr(CAST(data AS BLOB), 1, ?) FROM chunks WHERE blob = ? AND number = 0"
    return db.value(sql, size, blob) or pieces.start(db, blob, size)


def size(db: Database, blob: int) -> int:
    return int(db.value("SELECT size FROM blobs WHERE id = ?", blob))


def digest(db: Database, blob: int) -> str | None:
    found: str | None = db.value("SELECT digest FROM blobs WHERE id = ?", blob)
    return found


def total_size(db: Database) -> int:
    """The bytes that are stored, in which a shared piece counts once."""
    whole = db.value("SELECT total(size) FROM blobs WHERE id IN (SELECT blob FROM chunks)")
    return int(whole) + pieces.total_size(db)


def parts(db: Database, blob: int) -> list[Part]:
    """In order, for `read_part`."""
    if rows := db.read("SELECT rowid FROM chunks WHERE blob = ? ORDER BY number", blob):
        return [row for (row,) in rows]
    return list(pieces.as_runs(pieces.ids_of(db, blob), PIECES_IN_A_PART))


def every_part(db: Database) -> list[Part]:
    """All that is stored, once each and in no order."""
    return [*(row for (row,) in db.read("SELECT rowid FROM chunks")), *pieces.every(db)]


def with_a_line_in_two_parts(db: Database) -> set[int]:
    """Those that may be texts, and of which `every_part` may not have each line whole."""
    of_format_1 = {blob for (blob,) in db.read("SELECT blob FROM chunks WHERE number = 1")}
    return of_format_1 | pieces.cut_inside_a_line(db)


def every_digest(db: Database) -> list[str]:
    return [digest for (digest,) in db.read("SELECT digest FROM blobs WHERE digest NOT NULL")]


def read_part(db: Database, part: Part) -> bytes:
    """Nothing, if it has gone meanwhile."""
    if isinstance(part, pieces.Run):
        return pieces.read(db, part)
    return db.value("SELECT CAST(data AS BLOB) FROM chunks WHERE rowid = ?", part) or b""


def raw_content(db: Database, blob: int) -> bytes:
    """The whole of it, unchecked."""
    rows = db.read("SELECT CAST(data AS BLOB) FROM chunks WHERE blob = ? ORDER BY number", blob)
    return b"".join(data or b"" for (data,) in rows) if rows else b"".join(raw_chunks(db, blob))


def text(db: Database, blob: int) -> bytes | None:
    """The same, if it is text that can be merged."""
    if size(db, blob) > merge.MAX_SIZE:
        return None
    content = raw_content(db, blob)
    return content if merge.is_text(content) else None


def sound_content(db: Database, blob: int) -> bytes | None:
    """The whole of it, or None if that doesn't match the digest."""
    content = raw_content(db, blob)
    return content if find(db, hashlib.sha256(content).hexdigest()) == blob else None


def raw_chunks(db: Database, blob: int) -> Iterator[bytes]:
    """The content, unchecked."""
    return (read_part(db, part) for part in parts(db, blob))


def chunks(db: Database, blob: int) -> Iterator[bytes]:
    """The content. It raises after the last chunk if they don't match the digest."""
    digest = hashlib.sha256()
    for chunk in raw_chunks(db, blob):
        digest.update(chunk)
        yield chunk
    if digest.hexdigest() != db.value("SELECT digest FROM blobs WHERE id = ?", blob):
        raise StorageFailed(
            f"a version in {db.path} doesn't match its digest. Try another snapshot, and run "
            "`memoryd check --read-data`."
        )


def is_sound(db: Database, blob: int) -> bool:
    try:
        for _ in chunks(db, blob):
            pass
    except StorageFailed:
        return False
    return True


def damaged(db: Database) -> list[int]:
    rows = db.read("SELECT id FROM blobs WHERE digest IS NOT NULL")
    return [blob for (blob,) in rows if not is_sound(db, blob)]


def forget_digests(db: Database, blobs: Iterable[int]) -> None:
    """So that damaged content is never found for the real thing."""
    with db.write() as sql:
        for blob in blobs:
            sql.execute("UPDATE blobs SET digest = NULL WHERE id = ?", (blob,))


def tidy(db: Database) -> None:
    """Drop unused blobs now and then, since looking for them takes as long as history is.

    A small database is always looked through, and a large one once it has grown by a fiftieth.
    """
    is_small = not db.value("SELECT 1 FROM blobs LIMIT 1 OFFSET ?", _FEW)
    if is_small or abs(db.size() - db.swept_size) > db.swept_size / 50:
        drop_unused(db)
        db.swept_size = db.size()


def drop_unused(db: Database) -> None:
    """A blob is in use while one of `USES` names it, and a piece while a blob has it."""
    if "blobs" not in (tables := db.tables()):
        return
    unused = "SELECT id, EXISTS (SELECT 1 FROM chunks WHERE blob = id) FROM blobs WHERE 1"
    for table, column in USES:
        if table in tables:
            unused += f" AND id NOT IN (SELECT {column} FROM {table} WHERE {column} NOT NULL)"
    with db.write() as sql:
        rows = db.read(unused)
        sql.executemany("DELETE FROM blobs WHERE id = ?", [(blob,) for blob, _ in rows])
        if not all(is_whole for _, is_whole in rows):
            pieces.drop_unused(db)
