"""Authors and changes across the hub."""

from functools import partial
from pathlib import Path

import pytest

from memoryd import Client
from tests.host.changes.conftest import Tasks
from tests.support import postgres, release
from tests.support.files import holding

pytestmark = [postgres.needed, pytest.mark.xdist_group("hub")]


def host(fleet, name):
    return Tasks(fleet.host(probe=[("name_host", (name,))]))


@pytest.fixture
def a(fleet):
    return host(fleet, "a")


@pytest.fixture
def b(fleet):
    return host(fleet, "b")


def sync(*hosts):
    for each in hosts:
        each.client.sync("coder")


def blame(tasks, path="MEMORY.md"):
    return [(e.text, *e.tasks, e.host) for e in tasks.client.blame("coder", path).lines]


def pulls(tasks):
    found = tasks.client.changes("coder").changes
    return [each for each in found if each.cause == "sync"]


def test_a_line_keeps_its_task_and_host_and_gains_no_certainty(fleet, a, b):
    a.adds("1", "certain")
    other = a.begin("2", "link")
    a.adds("3", "one of two", "link")
    other.release()
    with (a.daemon.folder("coder") / "files/MEMORY.md").open("a") as file:
        file.write("by hand\n")
    sync(a, b)
    b.adds("4", "certain")
    sync(b, a, c := host(fleet, "c"))

    from_a = [("certain", "1", "a"), ("one of two", "2", "3", "a"), ("by hand", "a")]
    assert blame(c) == [*from_a, ("certain", "4", "b")]
    assert blame(b) == [*from_a, ("certain", "4", None)]
    assert blame(a) == [*((*each[:-1], None) for each in from_a), ("certain", "4", "b")]
    times = [[e.time for e in each.client.blame("coder").lines] for each in (a, c)]
    assert times[0] == times[1]


def test_lines_that_merge_keep_their_authors_beside_a_linked_task(postgres, a, b):
    a.adds("1", "first")
    sync(a, b)
    postgres.stop()
    a.adds("2", "on a")
    b.append(lease := b.begin("3", "link"), "on b")
    postgres.start()
    sync(a, b, a)
    lease.release()
    assert sorted(blame(b)) == [("first", "1", "a"), ("on a", "2", "a"), ("on b", "3", None)]
    assert sorted(blame(a)) == [("first", "1", None), ("on a", "2", None), ("on b", "3", "b")]
    assert b.added("3") == ["+on b"]


def test_a_pull_is_one_change_for_each_host_and_can_be_reverted(fleet, a, b):
    a.adds("1", "of a", path="a.md")
    a.client.store("coder").facts.add("of a")
    sync(a)
    b.adds("2", "of b", path="b.md")
    sync(b, c := host(fleet, "c"))
    by_host = {each.host: each for each in pulls(c)}
    assert {name: (e.paths, e.records) for name, e in by_host.items()} == {
        "a": (["a.md"], 1),
        "b": (["b.md"], 0),
    }
    assert c.client.blame("coder", "a.md").lines[0].change == by_host["a"].id
    c.client.revert("coder", by_host["a"].id)
    sync(c, a)
    assert a.daemon.files("coder") == {"b.md": "of b\n"}
    assert a.client.store("coder").facts.all() == []


def test_a_record_that_was_forgotten_stays_in_no_pull(a, b):
    (facts := a.client.store("coder").facts).add("zebra", id="x")
    sync(a, b)
    facts.forget("x")
    sync(a, b)
    assert pulls(b) == []


def test_a_held_change_travels_only_once_approved_and_a_revert_follows_it(fleet, a, b):
    a.adds("1", "first")
    lease = a.begin("2", "review", task_socket=True)
    a.append(lease, "zebra")
    a.append(lease, "x", "zebra.md")
    Client(lease.env["MEMORYD_SOCKET"]).store("coder").facts.add("zebra fact")
    lease.release()
    sync(a, b)
    assert "zebra" not in fleet.dump()
    assert (b.lines(), b.client.status().held_changes) == (["first"], 0)

    a.client.approve("coder", a.change("2").id)
    sync(a, b)
    assert blame(b) == [("first", "1", "a"), ("zebra", "2", "a")]
    assert len(b.client.store("coder").facts.all()) == 1
    b.adds("3", "later")
    sync(b, a)
    undo = a.client.revert("coder", task="2").change
    sync(a, b)
    assert b.daemon.files("coder") == {"MEMORY.md": "first\nlater\n"}
    assert b.client.store("coder").facts.all() == []
    a.client.revert("coder", undo)
    sync(a, b)
    assert ("zebra", "2", "a") in blame(b)


def test_an_erasure_keeps_the_other_lines_authors_and_nothing_of_its_own(fleet, postgres, a, b):
    for number, line in enumerate(["first", "zebra", "last"]):
        a.adds(f"task-{number}", line)
    a.adds("3", "x", path="zebra.md")
    sync(a, b)
    postgres.stop()
    b.writes("4", {"zebra.md": None})
    b.daemon.stop()
    postgres.start()
    a.client.erase("coder", path="zebra.md")
    a.client.erase("coder", text="zebra")
    sync(a, c := host(fleet, "c"))
    b.daemon.start()
    sync(b)
    assert blame(b) == blame(c) == [("first", "task-0", "a"), ("last", "task-2", "a")]
    assert "zebra" not in fleet.dump()
    assert "task-1" not in fleet.dump()
    assert holding(b.daemon.state, "zebra") == []


def test_authors_survive_a_crash_in_a_pull_and_a_lost_database(a, b):
    a.adds("1", "first")
    sync(a)
    with b.daemon.paused("credit pulled lines", partial(b.daemon.impatient.sync, "coder")):
        b.daemon.kill()
    b.daemon.start()
    sync(b)
    assert blame(b) == [("first", "1", "a")]
    b.daemon.stop()
    (b.daemon.folder("coder") / "store.db").unlink()
    b.daemon.start()
    sync(b)
    assert blame(b) == [("first", "1", "a")]


@release.needed
def test_a_host_on_the_first_release_keeps_syncing_and_its_lines_get_no_author(fleet):
    old = Tasks(fleet.stopped_host())
    with release.running(old.daemon):
        old.adds("1", "old")
        sync(old)
        a = host(fleet, "a")
        a.adds("2", "new")
        a.adds("3", "replaced")
        sync(a, old)
        # As many lines as before, so that the hub's earlier authors would fit them.
        assert old.writes("4", {"MEMORY.md": "old\nnew\nold again\n"}).warnings == []
        sync(old, a, c := host(fleet, "c"))
    assert blame(a) == [("old", None), ("new", "2", None), ("old again", None)]
    assert blame(c) == [("old", None), ("new", None), ("old again", None)]
    assert {each.host for each in pulls(a)} == {None}

    a.adds("5", "newest")
    sync(a, old.daemon.start(), c)
    assert blame(c) == [("old", None), ("new", "2", "a"), ("old again", None), ("newest", "5", "a")]
    assert old.blame() == [("old", "1"), ("new", "2"), ("old again", "4"), ("newest", "5")]


@release.needed
def test_a_deletion_that_the_first_release_had_not_sent_is_sent_after_the_upgrade(fleet, postgres):
    old = Tasks(fleet.stopped_host())
    with release.running(old.daemon):
        old.writes("1", {"gone": "x", "stays": "x"})
        sync(old)
        postgres.stop()
        old.writes(None, {"gone": None})
    postgres.start()
    sync(old.daemon.start(), b := host(fleet, "b"))
    assert old.daemon.files("coder") == b.daemon.files("coder") == {"stays": "x"}


def test_a_file_that_a_revert_removed_stays_out_of_other_hosts_edits(fleet, postgres):
    a, b = fleet.host(), fleet.host()
    a.seed("coder", dict.fromkeys(["copied.md", "edited.md", "left.md"], "- wrong\n"), task="bad")
    a.client.sync()
    running = b.client.mount("coder", b.home(), mode="copy")
    postgres.stop()
    a.client.revert("coder", task="bad")
    b.seed("coder", {"edited.md": "- wrong\n- right\n"})
    b.stop()
    postgres.start()
    a.restart().client.sync()
    b.start().client.sync()
    Path(running.path, "copied.md").write_text("- wrong\n- right\n")
    running.release()
    fleet.sync()
    right = dict.fromkeys(["copied.md", "edited.md"], "- right\n")
    assert a.files("coder") == b.files("coder") == right and b.conflicts("coder") == []


def test_an_edit_follows_a_rename_that_was_reverted_on_another_host(fleet, postgres):
    a, b = Tasks(fleet.host()), Tasks(fleet.host())
    a.writes("first", {"a.md": (text := "one\ntwo\nthree\nfour\n"), "c.md": "five\n"})
    a.writes("mover", {"a.md": None, "b.md": text, "made.md": "six\n"})
    a.client.sync()
    b.client.sync("coder")
    postgres.stop()
    a.client.revert("coder", task="mover")
    b.writes("editor", {"b.md": (text := text.replace("two\n", ""))})
    b.daemon.stop()
    postgres.start()
    a.daemon.restart().client.sync()
    b.daemon.start().client.sync()
    assert b.daemon.files("coder") == {"a.md": text, "c.md": "five\n"}
    b.client.revert("coder", b.client.changes("coder").changes[0].id)
    assert b.daemon.files("coder")["made.md"] == "six\n"
