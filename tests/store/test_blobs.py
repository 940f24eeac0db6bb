import hashlib
import json
import os
import random
import sqlite3
from contextlib import closing

import pytest

from memoryd.model import cutting
from memoryd.model.erasing.text import Text
from memoryd.store import blobs, pieces, schema
from memoryd.store.database import Database
from memoryd.store.erase.plan import Selection
from memoryd.store.erase.stored_content import Sieve
from memoryd.store.files import pending_writes
from memoryd.store.merge.bases import Base, Bases
from tests.support.samples import log_lines

LOG = log_lines(1_000_000)
KINDS = {
    "lines": LOG,
    "one line of JSON": json.dumps(LOG.decode().split("\n")).encode(),
    "one line of words": LOG.replace(b"\n", b" "),
    "binary": random.Random(0).randbytes(1_000_000),
}


@pytest.fixture
def db(tmp_path):
    with closing(Database(str(tmp_path / "store.db"), schema.MIGRATIONS)) as db:
        yield db


def keep(db, name, content):
    Bases(db, "copy").set(name, Base("", 0o600), content)
    return blobs.put(db, content)


@pytest.mark.parametrize("kind", KINDS)
def test_an_insertion_anywhere_costs_a_few_pieces(db, kind):
    content, generator = KINDS[kind], random.Random(1)
    blobs.put(db, content)
    for _ in range(20):
        at = generator.randrange(len(content))
        blobs.put(db, content[:at] + b"a few more words" + content[at:])
    assert blobs.total_size(db) - len(content) < 20 * 2 * cutting.LARGEST


@pytest.mark.parametrize("size", [0, 1, cutting.LARGEST, cutting.LARGEST + 1, 2_500_000])
@pytest.mark.parametrize("unit", [b"\0", b"\n", b"a,b\n", b"SQLite format 3\0", LOG], ids=len)
def test_content_is_one_blob_however_it_arrives(db, unit, size):
    content = (unit * (size // len(unit) + 1))[:size]
    blob = blobs.add(db, (content[at : at + 5000] for at in range(0, size, 5000)))
    stored = blobs.total_size(db)
    assert blobs.put(db, content) == blobs.add(db, [content]) == blob
    assert blobs.total_size(db) == stored <= size
    assert b"".join(blobs.chunks(db, blob)) == content
    assert blobs.start(db, blob, 16) == content[:16]
    assert bool(pieces.ids_of(db, blob)) == (size > cutting.LARGEST)


def test_just_the_pieces_of_blobs_in_use_are_kept(db):
    generator, kept, content = random.Random(2), {}, LOG[:200_000]
    Bases(db, "copy").set("no blob", Base("", 0o600), None)
    for turn in range(60):
        at = generator.randrange(len(content))
        content = content[:at] + b"%d" % turn + content[at + generator.randrange(3000) :]
        name = generator.choice("abcd")
        kept[name] = content
        keep(db, name, content)
        blobs.drop_unused(db)
        assert {name: Bases(db, "copy").text(name) for name in kept} == kept
        needed = {piece for each in kept.values() for piece in cutting.cut([each])}
        assert blobs.total_size(db) == sum(map(len, needed))


def test_a_stream_that_fails_leaves_no_piece(db):
    def failing():
        yield LOG
        raise PermissionError

    with db.write():
        with pytest.raises(PermissionError):
            blobs.add(db, failing())
        blobs.drop_unused(db)
    assert blobs.total_size(db) == 0


@pytest.mark.parametrize(("table", "content"), [("chunks", b"small"), ("pieces", LOG)], ids=len)
def test_storing_a_content_again_mends_its_blob(db, table, content):
    blob = blobs.put(db, content)
    with db.write() as sql:
        sql.execute(f"UPDATE {table} SET data = CAST(upper(data) AS BLOB) WHERE rowid = 1")
    assert blobs.damaged(db) == [blob]
    assert blobs.put(db, content) == blob
    assert (blobs.damaged(db), blobs.total_size(db)) == ([], len(content))


def test_every_column_that_refers_to_a_blob_keeps_it(db):
    columns = db.read(
        """SELECT name, "from" FROM sqlite_schema, pragma_foreign_key_list(name)
           WHERE "table" = 'blobs' AND on_delete != 'CASCADE'"""
    )
    assert set(map(tuple, columns)) == set(blobs.USES)


def test_blobs_bases_and_pending_writes_of_format_1_are_read(tmp_path):
    path = str(tmp_path / "store.db")
    with closing(Database(path, schema.MIGRATIONS[:1])) as old, old.write() as sql:
        sql.execute("INSERT INTO blobs VALUES (1, ?, ?)", (hashlib.sha256(LOG).hexdigest(), 10**6))
        sql.execute("INSERT INTO chunks VALUES (1, 0, ?), (1, 1, ?)", (LOG[:9000], LOG[9000:]))
        sql.execute("INSERT INTO bases VALUES ('copy', ?, '', 384, NULL, ?)", (b"a", b"base"))
        sql.execute("INSERT INTO debts VALUES (1, ?, 384, ?, ?)", (b"a", b"before", b"after"))
    with closing(Database(path, schema.MIGRATIONS)) as db:
        assert Bases(db, "copy").text("a") == b"base"
        assert [(w.before, w.after) for w in pending_writes.every(db)] == [(b"before", b"after")]
        for _ in range(2):
            assert (b"".join(blobs.chunks(db, 1)), blobs.total_size(db)) == (LOG, len(LOG))
            assert blobs.add(db, [LOG]) == 1


def test_a_large_commit_leaves_no_large_log_unless_it_is_being_read(db, tmp_path):
    log = tmp_path / "store.db-wal"
    with closing(sqlite3.connect(db.path)) as reader:
        reader.executescript("BEGIN; SELECT * FROM blobs")
        blobs.put(db, LOG)
        assert log.stat().st_size > len(LOG)
    blobs.put(db, b"small")
    assert log.stat().st_size == 0


def test_a_search_reads_shared_pieces_once(db, monkeypatch):
    versions = [blobs.put(db, LOG + b"turn %d\n" % turn) for turn in range(10)]
    sizes, read = [], pieces.read
    monkeypatch.setattr(pieces, "read", lambda *a: sizes.append(len(data := read(*a))) or data)
    sieve = Sieve(db, Selection(text=Text("turn 7", ignore_case=False)))
    assert [blob for blob in versions if sieve.may_hold("log", blob)] == [versions[7]]
    assert sum(sizes) < 2 * len(LOG)


@pytest.mark.parametrize("gap", [b" ", b" " * 16_000], ids=len)
def test_a_search_finds_a_text_that_known_pieces_make_as_new_neighbours(db, gap):
    contents = list(cutting.cut([LOG]))
    text = (b"swordfish" + gap + b"trombone").ljust(16_100)
    halves = b"." * cutting.SMALLEST + text[:5], text[5:]
    apart = [*contents[:9], halves[0], *contents[9:20], halves[1], *contents[20:]]
    together = [*contents[:9], *halves, *contents[20:]]
    sieve, found = Sieve(db, Selection(text=Text("swordfish trombone", ignore_case=False))), []
    for number, each in enumerate((apart, together)):
        blob = blobs.put(db, LOG + b"%d" % number)
        pieces.set_runs(db, blob, pieces.store(db, each))
        found.append(sieve.may_hold("log", blob))
    assert found == [False, True]


def test_a_large_database_is_swept_once_it_has_grown(db):
    with db.write() as sql:
        kept = [(str(n), blobs.put(db, os.urandom(2000))) for n in range(300)]
        sql.executemany("INSERT INTO blame VALUES (?, ?, 0, '[]')", kept)
    blobs.tidy(db)
    small = blobs.put(db, b"small")
    blobs.tidy(db)
    assert blobs.digest(db, small)
    blobs.put(db, os.urandom(20_000))
    blobs.tidy(db)
    assert db.value("SELECT count(*) FROM blobs") == len(kept)
