"""An erasure reaches the hub so late that the writer of newer lines may have let its copy go."""

import pytest

from tests.support import postgres
from tests.support.daemon import DAY
from tests.support.files import holding
from tests.sync.unheard import OLD, assert_erased, erase_and_leave, kept

pytestmark = [postgres.needed, pytest.mark.xdist_group("erasing")]

LATE = {
    "notes/m.md": f"{OLD}green tea\n",
    "notes/m.json": '{"pet": "zebra", "legs": "four", "cup": "4711"}',
    "notes/m.bin": "zebra\0two",
    "notes/new.bin": "coffee\0",
}
LEFT = {
    "notes/m.md": "green tea\n",
    "notes/m.json": '{"(erased)": "(erased)", "(erased)": "(erased)", "cup": "4711"}',
    "notes/new.bin": "coffee\0",
}


def push_late(postgres, a, b):
    erase_and_leave(postgres, a)
    b.restart().seed("coder", LATE)
    b.client.sync()
    b.command("trash", "put", "coder")


@pytest.fixture
def overdue(fleet, postgres, unaware):
    """Two days on, the second host has no copy. The first is cut off, and isn't running."""
    a, b = unaware
    push_late(postgres, a, b)
    b.client.empty_trash()
    fleet.sql("UPDATE memoryd.items SET since = since - %s", 2 * DAY)
    postgres.stop()
    a.start().let_pass(2 * DAY)
    a.stop()
    return a


def come_back(fleet, postgres, a):
    a.stop()
    postgres.start()
    a.start().client.sync()
    fleet.sync()


def test_the_erasing_host_keeps_the_new_words(fleet, postgres, overdue):
    come_back(fleet, postgres, overdue)
    assert kept(overdue) == LEFT and len(overdue.log("conflict.kept")) == 3
    assert [path for each in fleet.hosts for path in holding(each.state, "zebra")] == []
    assert overdue.files("coder") == {} and "green tea" not in fleet.dump()
    assert overdue.client.check(read_data=True).problems == []


@pytest.mark.parametrize("after", [False, True])
def test_a_kill_loses_none_and_doubles_none(fleet, postgres, overdue, after):
    postgres.start()
    overdue.start(probe=[("pause", ["keep a conflict", after, 2])])
    overdue.await_pause()
    overdue.kill()
    come_back(fleet, postgres, overdue)
    assert kept(overdue) == LEFT and len(overdue.client.conflicts("coder").conflicts) == 3


@pytest.mark.parametrize(
    ("what", "left"),
    [
        ({"text": "green"}, ["notes/m.json", "notes/new.bin"]),
        ({"text": "coffee"}, ["notes/m.json", "notes/m.md"]),
        ({"path": "notes/m.md"}, ["notes/m.json", "notes/new.bin"]),
        ({"path": "notes"}, []),
    ],
    ids=str,
)
def test_what_it_has_erased_since_is_not_kept(fleet, postgres, overdue, what, left):
    overdue.start().client.erase("coder", **what)
    come_back(fleet, postgres, overdue)
    assert kept(overdue) == {path: LEFT[path] for path in left}


def test_nothing_is_kept_of_a_store_that_it_has_erased_since(fleet, postgres, overdue):
    overdue.start().client.erase("coder")
    come_back(fleet, postgres, overdue)
    assert holding(overdue.state, "green tea") == []


@pytest.mark.parametrize("idle", [0, 2 * DAY])
def test_a_writers_copy_stays_in_the_trash_until_it_can_have_heard(fleet, postgres, unaware, idle):
    a, b = unaware
    push_late(postgres, a, b)
    b.restart(prune__trash_grace="1s").let_pass(idle + 60)
    if idle:
        postgres.stop()
    assert b.client.prune().expired == []
    postgres.start()
    b.let_pass(2 * DAY)
    assert b.client.prune().expired == ["coder/default"]


def test_what_a_copy_in_the_trash_has_kept_does_not_expire(fleet, postgres, unaware):
    a, b = unaware
    push_late(postgres, a, b)
    come_back(fleet, postgres, a)
    b.let_pass(100 * DAY)
    assert b.client.prune().expired == []
    assert (kept(a), kept(b)) == ({}, LEFT)
    assert_erased(fleet)
