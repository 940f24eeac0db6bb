"""Renaming a store, and retiring one."""

from pathlib import Path

import pytest

from memoryd import AlreadyExists, InvalidArgument, InvalidName, NoSuchStore, StoreBusy
from tests.support.daemon import DAY
from tests.support.faults import KINDS, sweep
from tests.support.files import holding, tree
from tests.support.waiting import eventually

LONG = "\u00e9" * 100
PARTS = "default", "default/T-1", "old"


def agent(daemon, name="coder"):
    for part in PARTS:
        daemon.seed(f"{name}/{part}", {"diagnosis.md": part}, task="41")
    daemon.client.put_trash(f"{name}/old")
    return daemon


@pytest.mark.parametrize("new", ["backend", "Coder", LONG])
def test_a_whole_agent_keeps_all_that_it_had(daemon, new):
    client = agent(daemon).client
    daemon.seed("coder-2", {})
    client.pin("coder")
    client.store("coder").facts.add("Likes tea")
    daemon.seed("coder", {"held.md": "Waits"}, mode="review")
    log, trashed = client.log("coder").snapshots, client.trash().stores[0].trashed
    daemon.let_pass(DAY)
    assert client.rename("coder", new).stores == {f"coder/{e}": f"{new}/{e}" for e in PARTS}

    client = daemon.restart().client
    assert set(daemon.names()) == {f"{new}/default", f"{new}/default/T-1", "coder-2/default"}
    assert [(e.store, e.trashed) for e in client.trash().stores] == [(f"{new}/old", trashed)]
    assert client.show(new).pinned and client.log(new).snapshots == log
    assert client.blame(new, "diagnosis.md").lines[0].tasks == ["41"]
    assert client.store(new).facts.all()[0].text == "Likes tea"
    (held,) = client.changes(state="held").changes
    client.approve(held.store, held.id)
    assert daemon.files(new) == {"diagnosis.md": "default", "held.md": "Waits"}
    assert client.events(new).events[0].event == "store.created"
    assert client.check(read_data=True).problems == []


def test_an_erasure_under_the_new_name_reaches_what_the_catalog_had_of_the_old(daemon):
    daemon.seed("coder", {"a": "1"})
    first = daemon.client.log("coder").snapshots[0].id
    daemon.seed("coder", {"diagnosis.md": "x"}, mode="copy")
    daemon.client.restore("coder", first)
    daemon.client.rename("coder/default", "other/work")
    daemon.client.erase("other/work")
    assert holding(daemon.state, "diagnosis") == []


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("nobody", "a", NoSuchStore),
        ("coder", "coder", AlreadyExists),
        ("coder", "taken", AlreadyExists),
        ("coder/default", "coder/old", AlreadyExists),
        ("coder/default", "taken/x", AlreadyExists),
        ("coder", "TAKEN", InvalidName),
        ("coder/default", "Coder/default", InvalidName),
        ("coder", "@coder", InvalidArgument),
    ],
)
def test_a_rename_that_would_join_two_owners_is_refused(daemon, old, new, error):
    agent(daemon).seed("taken/x/T-9", {})
    before = daemon.names()
    with pytest.raises(error):
        daemon.client.rename(old, new)
    assert daemon.names() == before


@pytest.mark.parametrize("mode", ["link", "copy"])
def test_it_waits_for_a_task_and_takes_what_a_lapsed_one_left(daemon, home, holder, mode):
    lease = daemon.client.mount("coder", home, mode=mode, pid=holder.pid)
    tree(Path(lease.path), {"a": "1"})
    with pytest.raises(StoreBusy, match="leased"):
        daemon.client.rename("coder", "backend")
    holder.kill()
    eventually(lambda: not daemon.leases())
    tree(Path(lease.path), {"late": "2"})
    daemon.client.rename("coder", "backend")
    assert lease.release().unsaved == []
    assert (daemon.files("backend"), daemon.names()) == (
        {"a": "1", "late": "2"},
        ["backend/default"],
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_fault_leaves_all_of_an_agent_under_one_name(tmp_path, kind):
    def verify(daemon, _, acknowledged):
        (name,) = {each.partition("/")[0] for each in daemon.names() + daemon.trashed()}
        assert name == "backend" or not acknowledged
        assert (len(daemon.names()), daemon.trashed()) == (2, [f"{name}/old"])
        assert daemon.files(name) == {"diagnosis.md": "default"}
        assert daemon.client.events(name).events[0].event == "store.created"

    def act(daemon, client, _):
        client.rename(LONG, "backend")

    sweep(tmp_path, kind, lambda daemon: agent(daemon, LONG), act, verify)


def test_a_store_is_retired_with_its_conversations_unless_something_keeps_it(daemon):
    client = agent(daemon).client
    with client.mount("coder/default/T-1", daemon.home()), pytest.raises(StoreBusy):
        client.put_trash("coder")
    client.pin("coder")
    with pytest.raises(InvalidArgument, match="pinned"):
        client.put_trash("coder")
    client.unpin("coder")
    assert len(daemon.names()) == 2
    assert "is destroyed in 13d" in daemon.command("trash", "put", "coder").stdout
    assert (daemon.names(), len(daemon.trashed())) == ([], 3)
    client.restore_trash("coder")
    assert daemon.files("coder") == {"diagnosis.md": "default"}


def test_it_says_when_the_new_name_has_another_policy(stopped):
    daemon = stopped.configure('[[policy]]\nstores = "kept*"\nretention = "0"')
    daemon.seed("kept", {"a.md": "x"})
    assert daemon.client.rename("kept", "kept2").warnings == []
    assert "another retention" in daemon.command("rename", "kept2", "plain").stderr


@pytest.mark.parametrize(("old", "new"), [("@alice", "@alicia"), ("@bob", "@carol")])
def test_a_user_that_a_task_reaches_by_its_socket_keeps_that_name(daemon, old, new):
    """Or the task's writes would miss its user's store, or it would reach another user's."""
    client = daemon.client
    client.store(old).facts.add("Likes tea")
    with (
        client.mount("coder", task_socket=True, user="@alice"),
        client.mount("coder", task="41", task_socket=True, user="@carol"),
        pytest.raises(StoreBusy, match="by its socket"),
    ):
        client.rename(old, new)
    assert client.rename(old, new).stores == {old: new}
