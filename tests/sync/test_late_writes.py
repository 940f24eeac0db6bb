"""A host writes at a path that another has erased, before it hears of that."""

import os
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from tests.support import postgres
from tests.support.files import holding, tree
from tests.support.waiting import eventually

pytestmark = [postgres.needed, pytest.mark.xdist_group("hub")]
OLD = "the zebra has ten stripes\n"
UNSENT = "a second zebra came by\n"


@pytest.fixture
def hosts(fleet, postgres):
    """Both have the erased folder, and the hub is down."""
    a, b = fleet.host(), fleet.host()
    old = {"m.md": OLD, "m.json": '{"pet": "zebra", "legs": "four"}', "m.bin": "zebra\0"}
    a.seed("coder", {f"notes/{name}": text for name, text in old.items()})
    a.client.sync()
    b.client.sync("coder")
    postgres.stop()
    return a, b


def meet(fleet, postgres, *hosts):
    for host in hosts:
        host.stop()
    postgres.start()
    for host in hosts:
        host.start().client.sync()
    fleet.sync()


def kept(daemon):
    """What the conflicts hold."""
    return {
        path: Path(daemon.client.show_conflict("coder", each.id).folder, path).read_text()
        for each in daemon.client.conflicts("coder").conflicts
        for path in each.files
    }


def assert_erased(fleet):
    assert [holding(each.state, "zebra") for each in fleet.hosts] == [[], []]
    assert [each.files("coder") for each in fleet.hosts] == [{}, {}]
    assert "zebra" not in fleet.dump() and "green tea" not in fleet.dump()
    assert fleet.hosts[1].client.check(read_data=True).problems == []


@pytest.mark.parametrize("mode", ["link", "copy", "review"])
def test_only_what_is_new_is_kept(fleet, postgres, hosts, mode):
    a, b = hosts
    b.seed("coder", {"notes/m.md": OLD + UNSENT, "notes/early.md": "zebra foal\n"})
    a.client.erase("coder", path="notes")
    written = {
        "m.md": f"{OLD.rstrip()} and a mane\n{UNSENT}likes green tea\n",
        "m.json": '{"pet": "zebra", "legs": "four", "tail": "one"}',
        "m.bin": "zebra\0more",
        "copied.md": UNSENT,
        "new.md": "# Drinks\n\ngreen tea\n",
        "new.bin": "green tea\0",
    }
    with b.client.mount("coder", b.home(), mode=mode) as lease:
        tree(Path(lease.path, "notes"), written)
    meet(fleet, postgres, a, b)

    assert_erased(fleet)
    new = {f"notes/{name}": written[name] for name in ("new.md", "new.bin")}
    new["notes/m.md"] = "(erased) and a mane\nlikes green tea\n"
    new["notes/m.json"] = '{"(erased)", "tail": "one"}'
    assert kept(b) == new and len(b.log("conflict.kept")) == 4
    b.client.erase("coder", path="notes")
    assert holding(b.state, "green tea") == []


@pytest.mark.parametrize("is_pushed", [False, True])
def test_one_task_writes_before_and_after(fleet, postgres, hosts, is_pushed):
    a, b = hosts
    with b.client.mount("coder") as lease:
        tree(Path(lease.path), {"notes/m.md": OLD + UNSENT})
        b.client.diff("coder")
        a.client.erase("coder", path="notes")
        tree(Path(lease.path), {"notes/m.md": f"{OLD}{UNSENT}likes green tea\n"})
    meet(fleet, postgres, *((b, a) if is_pushed else (a, b)))
    assert_erased(fleet)
    assert kept(b) == {"notes/m.md": "likes green tea\n"}


def test_what_no_snapshot_had_yet_goes_by_its_files_time(fleet, postgres, hosts):
    a, b = hosts
    b.stop()
    tree(b.folder("coder") / "files", {"notes/m.md": OLD + UNSENT})
    a.client.erase("coder", path="notes")
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {}


@pytest.mark.parametrize("fails_once", [False, True])
def test_a_second_erasure_takes_what_came_before_it(fleet, postgres, hosts, fails_once):
    a, b = hosts
    for lines in "zebra foal\n", "zebra foal\ngreen tea\n":
        a.client.erase("coder", path="notes")
        b.seed("coder", {"notes/new.md": lines})
    if fails_once:
        b.stop()
        postgres.start()
        a.restart().client.sync()
        b.start(probe=[("refuse", ["copy files in use", "ENOSPC", 1])])
        eventually(lambda: b.log("hub.sync_failed"))
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {"notes/new.md": "green tea\n"}


def test_a_pause_of_the_machine_makes_no_shared_file_look_new(fleet, postgres, hosts):
    a, b = hosts
    b.seed("coder", {"notes/own.md": "zebra foal\n", "notes/own.bin": "zebra\0foal"})
    meet(fleet, postgres, b, a)
    b.stop()
    a.client.erase("coder", path="notes")
    b.start = partial(b.start, probe=[("advance", [0, -600])])  # Its uptime stood still.
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {}


def test_what_is_old_is_no_newer_for_being_resolved_or_approved(fleet, postgres, hosts):
    a, b = hosts
    with b.client.mount("coder", b.home(), mode="copy") as lease:
        b.seed("coder", {"notes/m.json": '{"pet": "cat"}'})
        tree(Path(lease.path), {"notes/m.json": '{"pet": "zebra foal"}'})
    b.seed("coder", {"notes/held.md": "a zebra waits\n"}, mode="review")
    a.client.erase("coder", path="notes")
    b.client.approve("coder", b.client.changes("coder", state="held").changes[0].id)
    b.client.resolve_conflict("coder", b.client.conflicts("coder").conflicts[0].id, keep="conflict")
    meet(fleet, postgres, a, b)
    assert_erased(fleet)


def test_an_erasure_with_no_time_keeps_what_came_since_the_last_poll(fleet, postgres):
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {"m.md": OLD})
    a.client.sync()
    b.client.sync("coder")
    b.client.sync()
    b.stop()
    a.client.erase("coder", path="m.md")
    fleet.sql("UPDATE memoryd.erasures SET body = (body::jsonb - 'time')::text")
    postgres.stop()
    b.start().seed(chat := "coder/default/chat", new := {"m.md": "green tea\n"})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert b.files(chat) == new
    assert [(e["store"], e["paths"]) for e in b.log("erasure.unsure")] == [(chat, ["."])]


def test_a_line_under_the_files_earlier_name_is_kept(fleet, postgres, hosts):
    a, b = hosts
    with a.client.mount("coder") as lease:
        os.rename(f"{lease.path}/notes/m.md", f"{lease.path}/renamed.md")
    for path in "renamed.md", "notes/m.json", "notes/m.bin":
        a.client.erase("coder", path=path)
    b.seed("coder", {"notes/m.md": f"{OLD}green tea\n"})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {"notes/m.md": "green tea\n"}


def test_a_kill_loses_nothing_that_was_kept(fleet, postgres, hosts):
    a, b = hosts
    a.client.erase("coder", path="notes")
    b.seed("coder", {"notes/m.md": f"{OLD}green tea\n"})
    b.stop()
    postgres.start()
    a.restart().client.sync()
    b.start(probe=[("pause", ["erase from a folder", True, 1])]).await_pause()
    b.kill()
    postgres.stop()
    b.start().seed("coder", later := {"notes/later.md": "more green tea\n"})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {"notes/m.md": "green tea\n"} | later


def test_a_fork_makes_nothing_new(fleet, postgres, hosts):
    a, b = hosts
    a.client.erase("coder", path="notes")
    b.client.fork("coder", "coder/default/chat")
    meet(fleet, postgres, a, b)
    assert_erased(fleet)


def test_a_line_at_the_end_of_a_large_text_is_kept(fleet, postgres, hosts):
    a, b = hosts
    b.seed("coder", {"notes/log": (large := f"zebra {'stripe ' * 100}\n" * 7000)})
    a.client.erase("coder", path="notes")
    b.seed("coder", {"notes/log": f"{large}green tea\n"})
    meet(fleet, postgres, b, a)
    assert_erased(fleet)
    assert kept(b) == {"notes/log": "green tea\n"}


def test_a_locked_database_holds_nothing_up(fleet, postgres, hosts):
    a, b = hosts
    a.client.erase("coder", path="notes")
    with b.client.mount("coder") as lease, closing(sqlite3.connect(f"{lease.path}/notes/x")) as db:
        db.executescript("PRAGMA locking_mode = EXCLUSIVE; CREATE TABLE bicycles (x)")
        meet(fleet, postgres, a, b)
        assert_erased(fleet)
    assert [each.path for each in b.client.conflicts("coder").conflicts] == ["notes/x"]


def test_a_text_reaches_a_newer_conversation_although_the_store_goes_too(fleet, postgres, hosts):
    a, b = hosts
    a.client.erase("coder", text="zebra has")
    a.client.erase("coder")
    b.seed(chat := "coder/default/chat", {"m.md": f"{OLD}bicycle\n"})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert b.files(chat) == {"m.md": "bicycle\n"}


def test_what_one_erasure_took_is_old_for_the_next(fleet, postgres, hosts):
    a, b = hosts
    for path in "notes", "notes/m.md":
        a.client.erase("coder", path=path)
    b.seed("coder", {"notes/new.md": f"{OLD}green tea\n"})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {"notes/new.md": "green tea\n"}


def test_a_line_is_kept_in_a_file_that_was_once_binary(fleet, postgres, hosts):
    a, b = hosts
    b.seed("coder", {"notes/m.bin": UNSENT})
    a.client.erase("coder", path="notes")
    b.seed("coder", {"notes/m.bin": f"{UNSENT}green tea\n"})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {"notes/m.bin": "green tea\n"}
