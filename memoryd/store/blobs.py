"""The tables `blobs` and `chunks`: file contents, each stored once under its SHA-256."""

import hashlib
from collections.abc import Iterable, Iterator

from memoryd.model.errors import StorageFailed
from memoryd.store.database import Database


def find(db: Database, digest: str) -> int | None:
    found: int | None = db.value("SELECT id FROM blobs WHERE digest = ?", digest)
    return found


def put(db: Database, content: bytes) -> int:
    """Store what is small enough to be in memory, unless it is stored."""
    digest = hashlib.sha256(content).hexdigest()
    with db.write() as sql:
        new = "INSERT OR IGNORE INTO blobs (digest, size) VALUES (?, ?)"
        if not (added := sql.execute(new, (digest, len(content)))).rowcount:
            return find(db, digest) or 0
        sql.execute("INSERT INTO chunks VALUES (?, 0, ?)", (added.lastrowid, content))
    return added.lastrowid or 0


def add(db: Database, chunks: Iterable[bytes]) -> int:
    """The same for a stream, whose digest is known only at its end."""
    digest, size = hashlib.sha256(), 0
    with db.write() as sql:
        blob = sql.execute("INSERT INTO blobs (size) VALUES (0)").lastrowid
        assert blob is not None
        for number, chunk in enumerate(chunks):
            sql.execute("INSERT INTO chunks VALUES (?, ?, ?)", (blob, number, chunk))
            digest.update(chunk)
            size += len(chunk)
        if existing := find(db, digest.hexdigest()):
            sql.execute("DELETE FROM blobs WHERE id = ?", (blob,))
            return existing
        sql.execute(
            "UPDATE blobs SET digest = ?, size = ? WHERE id = ?", (digest.hexdigest(), size, blob)
        )
    return blob


def start(db: Database, blob: int, size: int) -> bytes:
    sql = "SELECT substr(CAST(data AS BLOB), 1, ?) FROM chunks WHERE blob = ? AND number = 0"
    return db.value(sql, size, blob) or b""


def size(db: Database, blob: int) -> int:
    return int(db.value("SELECT size FROM blobs WHERE id = ?", blob))


def digest(db: Database, blob: int) -> str | None:
    found: str | None = db.value("SELECT digest FROM blobs WHERE id = ?", blob)
    return found


def total_size(db: Database) -> int:
    return int(db.value("SELECT total(size) FROM blobs"))


def parts(db: Database, blob: int) -> list[int]:
    """Its chunks in order, for `read_part`."""
    return [
        row for (row,) in db.read("SELECT rowid FROM chunks WHERE blob = ? ORDER BY number", blob)
    ]


def read_part(db: Database, part: int) -> bytes:
    """Nothing, if it has gone meanwhile."""
    return db.value("SELECT CAST(data AS BLOB) FROM chunks WHERE rowid = ?", part) or b""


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


def damaged(db: Database) -> list[int]:
    found = []
    for (blob,) in db.read("SELECT id FROM blobs WHERE digest IS NOT NULL"):
        try:
            for _ in chunks(db, blob):
                pass
        except StorageFailed:
            found.append(blob)
    return found


def forget_digests(db: Database, blobs: Iterable[int]) -> None:
    """So that damaged content is never found for the real thing."""
    with db.write() as sql:
        for blob in blobs:
            sql.execute("UPDATE blobs SET digest = NULL WHERE id = ?", (blob,))


def drop_unused(db: Database) -> None:
    """A blob is in use while the view `blobs_in_use` lists it."""
    with db.write() as sql:
        sql.execute("DELETE FROM blobs WHERE id NOT IN (SELECT blob FROM blobs_in_use)")
