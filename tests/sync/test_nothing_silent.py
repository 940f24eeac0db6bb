"""What a sync can't send or apply is kept, and is said."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from memoryd import MemorydError
from tests.support import postgres
from tests.support.waiting import eventually

pytestmark = [postgres.needed, pytest.mark.xdist_group("hub")]


@pytest.fixture
def pair(fleet):
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {"notes": "one\n"})
    a.client.store("coder").facts.add("tea", id="drink", expires_in="1d")
    a.client.sync()
    b.client.sync("coder")
    return a, b


def test_a_host_that_cannot_take_snapshots_pushes_no_old_one(fleet, pair):
    a, b = pair
    b.probe("refuse", "record a snapshot", "EIO")
    a.seed("coder", {"notes": "one\ntwo\n"})
    a.client.sync()
    for _ in range(2):
        with pytest.raises(MemorydError):
            b.client.sync("coder")
    b.restart()
    fleet.sync()
    assert a.files("coder") == b.files("coder") == {"notes": "one\ntwo\n"}


def test_a_release_whose_snapshot_failed_stays_queued(fleet, pair):
    a, _ = pair
    a.probe("refuse", "record a snapshot", "EIO")
    a.seed("coder", {"notes": "one\nunsent\n"})
    assert a.client.status().hub.queued_stores == 1
    with pytest.raises(MemorydError):
        a.client.sync()
    a.restart()
    eventually(lambda: "unsent" in fleet.dump())


def test_sync_names_the_files_that_stay_on_this_host(fleet):
    a = fleet.host(history__max_file_size="1kB")
    a.seed("coder", {"large": "x" * 2000, "small": "x"})
    assert "large in coder/default stays on this host" in a.command("sync").stderr


def test_a_deletion_that_an_edit_overrules_is_reported(fleet, pair):
    a, b = pair
    with a.client.mount("coder", home := a.home()):
        (home / "memories/notes").unlink()
    a.client.sync()
    (b.folder("coder") / "files/notes").write_text("one\nedited\n")
    (warning,) = b.client.sync().stores[0].warnings
    assert "notes in coder/default isn't deleted" in warning
    assert b.log("store.pulled")[-1]["warnings"] == 1
    fleet.sync()
    assert a.files("coder") == {"notes": "one\nedited\n"}


def test_hosts_that_gave_a_record_different_expiries_clash(fleet, postgres, pair):
    a, b = pair
    postgres.stop()
    a.client.store("coder").facts.update("drink", expires_in="1h")
    b.client.store("coder").facts.update("drink", expires="2999-01-01T00:00:00Z")
    b.stop()
    postgres.start()
    a.client.sync()
    b.start().client.sync()
    assert "2999" in str(b.conflicts("coder"))


def add_scratch(daemon, id):
    given = {"store": "coder", "layer": "scratch", "id": id, "key": "k", "text": "private"}
    reply = daemon.raw("io.memoryd.Records.Add", **given, episode="1", task="7")
    assert "error" not in reply


def test_a_pulled_record_neither_destroys_nor_becomes_scratch_of_the_same_id(fleet, pair):
    a, b = pair
    add_scratch(b, "same")
    b.client.sync()
    a.client.store("coder").facts.add("shared", id="same", key="topic")
    fleet.sync()
    assert "private" in str(b.conflicts("coder"))
    b.client.store("coder").facts.add("set again", key="topic")
    fleet.sync()
    for each in a, b:
        texts = sorted(fact.text for fact in each.client.store("coder").facts.all())
        assert texts == ["set again", "tea"]


def test_scratch_that_reuses_a_forgotten_records_id_stays_on_its_host(fleet, postgres, pair):
    a, b = pair
    postgres.stop()
    a.client.store("coder").facts.forget("drink")
    add_scratch(a, "drink")
    postgres.start()
    fleet.sync()
    assert ("private" in fleet.dump(), b.client.store("coder").facts.all()) == (False, [])
    assert a.client.store("coder").stats().layers["scratch"].count == 1


def test_forgetting_says_when_other_hosts_records_were_out_of_reach(postgres, pair):
    postgres.stop()
    for store in "coder", "unused":
        reply = pair[0].raw("io.memoryd.Records.Forget", store=store, key="k")
        assert "may be behind" in reply["parameters"]["note"]


def test_what_was_written_while_the_hub_was_not_set_is_sent(fleet, pair):
    a, _ = pair
    url = a.env.pop("MEMORYD_HUB__URL")
    a.restart().client.store("coder").facts.add("meanwhile")
    a.restart(hub__url=url)
    eventually(lambda: "meanwhile" in fleet.dump())


def test_another_hub_is_sent_every_store(fleet, postgres, pair):
    fleet.url = postgres.new_database()
    pair[0].restart(hub__url=fleet.url)
    eventually(lambda: pair[0].client.status().hub.reachable)
    eventually(lambda: "tea" in fleet.dump())


def test_a_hub_with_no_encoding_and_another_isolation_level_works(fleet, postgres):
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as db:
        db.execute("CREATE DATABASE bare ENCODING SQL_ASCII TEMPLATE template0")
        db.execute("ALTER DATABASE bare SET default_transaction_isolation = 'repeatable read'")
    fleet.url = postgres.url("bare")
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {"café": "thé\n"})
    a.client.sync()
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    with ThreadPoolExecutor() as pool, psycopg.connect(fleet.url) as pusher:
        pusher.execute("UPDATE memoryd.stores SET used = now()")
        mount = pool.submit(b.client.mount, "coder", b.home())
        eventually(lambda: fleet.sql(waiting) != [(0,)])
    assert (mount.result().warnings, b.files("coder")) == ([], {"café": "thé\n"})
