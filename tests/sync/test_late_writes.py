"""A host writes at a path that another has erased, before it hears of that."""

import os
from pathlib import Path

import pytest

from tests.support import postgres
from tests.support.files import holding, tree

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
    assert kept(b) == new | {"notes/m.md": "likes green tea\n"}
    assert len(b.log("conflict.kept")) == 3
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


@pytest.mark.parametrize("is_between", [True, False])
def test_a_second_erasure_takes_what_came_before_it(fleet, postgres, hosts, is_between):
    a, b = hosts
    steps = [
        lambda: b.seed("coder", {"notes/new.md": "green tea\n"}),
        lambda: a.client.erase("coder", path="notes"),
    ]
    a.client.erase("coder", path="notes")
    for step in steps if is_between else reversed(steps):
        step()
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == ({} if is_between else {"notes/new.md": "green tea\n"})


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


@pytest.mark.parametrize("at", ["erase on this host", "erase from a folder"])
def test_a_kill_loses_nothing_that_was_kept(fleet, postgres, hosts, at):
    a, b = hosts
    a.client.erase("coder", path="notes")
    b.seed("coder", {"notes/m.md": f"{OLD}green tea\n"})
    b.stop()
    postgres.start()
    a.restart().client.sync()
    b.start(probe=[("pause", [at, True, 1])]).await_pause()
    b.restart()
    fleet.sync()
    assert_erased(fleet)
    assert kept(b) == {"notes/m.md": "green tea\n"}
