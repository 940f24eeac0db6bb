"""A store's database has only the tables that it needs, and behaves as if it had all."""

import os
from contextlib import closing
from dataclasses import replace

import pytest

from memoryd.model import records
from memoryd.model.errors import StorageFailed
from memoryd.store import blobs, schema, sparse
from memoryd.store.database import Database
from memoryd.store.records import hub_queues
from memoryd.store.records.table import Records
from tests.benchmarks.harness import NOTES
from tests.support import needs
from tests.support.files import fill

WHOLE = {part["name"] for part in sparse.schema_of(schema.MIGRATIONS).parts}


@pytest.fixture
def db(tmp_path):
    (tmp_path / "store.db").write_bytes(schema.empty_database())
    with closing(schema.open_database(str(tmp_path / "store.db"))) as opened:
        yield opened


def test_a_small_store_stays_small_however_it_is_read(daemon):
    daemon.seed("a", NOTES, task="7")
    for words in ("blame", "a"), ("changes",), ("log", "a"), ("check",), ("grep", "Note"):
        daemon.command(*words)
    daemon.client.store("a").stats()
    daemon.stop()
    assert (daemon.folder("a") / "store.db").stat().st_size <= 32 * 1024


def test_reading_a_missing_table_gives_an_empty_ones_answer(db):
    assert db.value("SELECT count(*) FROM records") == 0
    assert db.read("SELECT rowid FROM search WHERE search MATCH 'tea'") == []
    assert db.tables() == set()


def test_a_join_with_a_missing_table_keeps_the_others_rows(db):
    blobs.put(db, b"note")
    assert db.value("SELECT count(*) FROM blobs LEFT JOIN blame ON blob = id") == 1


def test_a_table_that_was_undone_is_made_again(db):
    with db.trial():
        blobs.put(db, os.urandom(400_000))
        assert db.tables() >= WHOLE
    assert db.tables() == set()
    blobs.put(db, os.urandom(400_000))
    assert db.tables() >= WHOLE


def test_no_row_is_lost_while_a_table_that_was_undone_is_made_again(db):
    items = [hub_queues.Outgoing("f", key, None, 0, None, None) for key in (b"a", b"b")]
    with db.trial():
        hub_queues.add_outgoing(db, iter(items))
    hub_queues.add_outgoing(db, iter(items))
    assert list(hub_queues.outgoing(db)) == items


def test_the_first_record_is_found_after_an_earlier_one_was_undone(db):
    table, record = Records(db, 1), replace(records.blank("a", "fact", 1), text="zebra")
    with db.trial():
        table.add(record)
    table.add(record)
    assert db.value("SELECT count(*) FROM search WHERE search MATCH 'zebra'") == 1


def test_an_unknown_table_is_still_an_error(db):
    with pytest.raises(StorageFailed, match="no such table"):
        db.read("SELECT 1 FROM nothing_of_ours")


def test_a_later_migration_finds_every_table(db):
    later = *schema.MIGRATIONS, "ALTER TABLE debts ADD COLUMN more"
    with closing(Database(db.path, later, is_sparse=True)) as migrated:
        assert migrated.read("SELECT more FROM debts") == []


@needs.root
def test_a_small_store_is_searched_on_a_full_disk(cramped, small_disk):
    cramped.client.store("a").facts.add("Likes tea")
    fill(small_disk)
    for _ in range(2):
        assert [each.text for each in cramped.client.store("a").search("tea")] == ["Likes tea"]
