"""A change that is held until someone decides."""

import re
from pathlib import Path

import pytest

from memoryd import Client, HomeBusy, InvalidArgument, StaleRevision
from tests.chaos.tasks import remove
from tests.support.daemon import DAY
from tests.support.files import DATABASE, holding, tree
from tests.support.waiting import eventually


@pytest.mark.parametrize("ending", ["succeeds", "fails", "is killed"])
def test_nothing_is_live_until_it_is_approved(daemon, tasks, holder, ending):
    tasks.adds("first", "- old")
    lease = tasks.begin("new", "review", pid=holder.pid, task_socket=True)
    tasks.append(lease, "- unchecked")
    Client(lease.socket).store("coder").facts.add("unchecked fact")
    if ending == "is killed":
        holder.kill()
        eventually(lambda: not daemon.leases())
    else:
        assert lease.release(failed=ending == "fails").held == tasks.change("new").id
    daemon.restart()
    tasks.adds("other", "- later")
    store, change = daemon.client.store("coder"), tasks.change("new")
    assert (tasks.lines(), list(store.search("unchecked"))) == (["- old", "- later"], [])
    assert (change.state, daemon.client.status().held_changes) == ("held", 1)
    assert re.search(r"^memoryd_held_changes\S* 1.0$", daemon.client.metrics().text, re.M)
    diff = daemon.client.show_change("coder", change.id).diff
    assert ("+- unchecked\n" in diff, '+text: "unchecked fact"' in diff) == (True, True)
    daemon.client.approve("coder", change.id)
    assert tasks.blame() == [("- old", "first"), ("- later", "other"), ("- unchecked", "new")]
    assert ([each.text for each in store.facts.all()], daemon.client.status().held_changes) == (
        ["unchecked fact"],
        0,
    )
    assert [len(daemon.log(f"change.{each}")) for each in ("held", "approved")] == [1, 1]
    daemon.client.revert("coder", change.id)
    assert (tasks.lines(), list(store.facts.all())) == (["- old", "- later"], [])


def test_an_approval_is_refused_if_the_task_has_written_since_it_was_shown(daemon, tasks):
    daemon.probe("skip", "notice writes")
    lease = tasks.begin("new", "review")
    tasks.append(lease, "- harmless")
    id = tasks.change("new").id
    seen = daemon.client.show_change("coder", id).change.version
    tasks.append(lease, "- slipped in")
    with pytest.raises(StaleRevision):
        daemon.client.approve("coder", id)
    daemon.client.show_change("coder", id)
    with pytest.raises(StaleRevision):
        daemon.client.approve("coder", id, version=seen)
    daemon.client.approve("coder", id)
    tasks.append(lease, "- afterwards")
    held = lease.release().held
    assert (tasks.lines(), held not in (None, id)) == (["- harmless", "- slipped in"], True)
    with pytest.raises(InvalidArgument, match="is live"):
        daemon.client.approve("coder", id)


def test_what_was_rejected_doesnt_come_with_a_later_approval(daemon, tasks):
    tasks.adds("first", "- old")
    lease = tasks.begin("new", "review")
    tasks.append(lease, "- bad")
    assert daemon.client.reject("coder", tasks.change("new").id).change.state == "rejected"
    tasks.append(lease, "- good")
    daemon.client.approve("coder", lease.release().held)
    assert tasks.lines() == ["- old", "- good"]


def test_deletions_and_binary_files_are_held_too(daemon, tasks):
    tasks.writes("first", {"a.md": "a\n", "image": b"\0old"})
    held = tasks.writes("new", {"a.md": None, "image": b"\0new"}, "review").held
    assert daemon.files("coder") == {"a.md": "a\n", "image": "\0old"}
    daemon.client.approve("coder", held)
    assert daemon.files("coder") == {"image": "\0new"}


def test_a_task_that_takes_its_edit_back_has_nothing_held(tasks):
    tasks.adds("first", "- old")
    lease = tasks.begin("new", "review")
    tasks.append(lease, "- draft")
    assert tasks.change("new").paths == ["MEMORY.md"]
    Path(lease.path, "MEMORY.md").write_text("- old\n")
    assert (lease.release().held, tasks.client.changes(state="held").changes) == (None, [])


def test_the_homes_own_files_dont_go_live_under_review(daemon, home):
    tree(home / "memories", {"planted.md": "x"})
    lease = daemon.client.mount("new-agent", home, mode="review")
    assert (tree(home / "memories"), len(lease.warnings)) == ({}, 1)
    lease.release()
    assert (daemon.files("new-agent"), tree(home / "memories")) == ({}, {"planted.md": "x"})


def test_a_task_can_go_on_with_its_own_held_records_and_its_scratch(daemon, tasks):
    facts = daemon.client.store("coder").facts
    old = facts.add("old").id
    lease = tasks.begin("new", "review", task_socket=True)
    own = Client(lease.socket).store("coder")
    own.facts.update(own.facts.add("draft").id, "final")
    own.facts.forget(own.facts.add("passing").id)
    own.facts.forget(old)
    own.scratch("plan").set("step", 1)
    assert (own.scratch("plan").get("step"), [each.text for each in facts.all()]) == (1, ["old"])
    daemon.client.approve("coder", lease.release().held)
    assert [each.text for each in facts.all()] == ["final"]


def test_an_erasure_reaches_what_is_held_and_leaves_the_rest(daemon, tasks):
    tasks.adds("first", "- zebra, live")
    lease = tasks.begin("new", "review", task_socket=True)
    tasks.append(lease, "- zebra, held\n- kept")
    Client(lease.socket).store("coder").facts.add("a zebra")
    held = lease.release().held
    daemon.client.erase("coder", text="zebra")
    assert holding(daemon.state, "zebra") == []
    daemon.client.approve("coder", held)
    assert (tasks.blame(), list(daemon.client.store("coder").facts.all())) == (
        [("- kept", "new")],
        [],
    )


def test_a_rejected_file_doesnt_come_with_a_later_line_of_it(daemon, tasks):
    tasks.append(lease := tasks.begin("new", "review"), "- rejected")
    daemon.client.reject("coder", tasks.change("new").id)
    tasks.append(lease, "- approved")
    daemon.client.approve("coder", lease.release().held)
    assert tasks.lines() == ["- approved"]


@pytest.mark.parametrize("mode", ["copy", "link", "review"])
def test_what_may_be_the_next_tasks_is_not_given_to_a_lapsed_one(daemon, tasks, holder, mode):
    tasks.adds("first", "- old")
    lapsed = tasks.begin("lapsed", mode, pid=holder.pid)
    holder.kill()
    eventually(lambda: not daemon.leases())
    remove(folder := Path(lapsed.home, "memories"))
    tree(folder, {"seed.md": "seed\n"})
    if mode == "review":
        with pytest.raises(HomeBusy):
            daemon.client.mount("coder", lapsed.home)
    else:
        daemon.client.mount("coder", lapsed.home)
        assert tasks.blame("seed.md") == [("seed",)]
    assert daemon.client.changes("coder", task="lapsed").changes == []


def test_a_store_with_a_held_change_is_not_pruned(daemon, tasks):
    held = tasks.adds("new", "- unchecked", "review").held
    daemon.let_pass(400 * DAY)
    assert [each.reason for each in daemon.client.prune().verdicts] == ["has 1 held change"]
    daemon.client.reject("coder", held)
    daemon.let_pass(400 * DAY)
    assert daemon.client.prune().pruned == ["coder/default"]


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_change_that_was_held_for_long_outlives_its_decision(daemon, tasks, decision):
    with tasks.begin("new", "review", task_socket=True) as lease:
        Client(lease.socket).store("coder").facts.add("unchecked")
    daemon.let_pass(100 * DAY)
    getattr(daemon.client, decision)("coder", tasks.change("new").id)
    tasks.adds("other", "- later")
    assert tasks.change("new").records == 1


def test_a_conversation_and_a_users_records_are_held_and_named(daemon, tasks):
    options = {"runtime": "hermes", "conversation": "chat"}

    def turns():
        with tasks.begin("next", "link", **options) as lease:
            return tree(daemon.folder("coder/default/chat") / "files"), lease.resume

    lease = tasks.begin("new", "review", task_socket=True, user="@al", user_write=True, **options)
    Path(lease.home, "state.db").write_text(f"{DATABASE}unchecked")
    Client(lease.socket).store("@al").facts.add("unchecked")
    released = lease.release()
    held = {each.store: each.id for each in daemon.client.changes(state="held").changes}
    assert (sorted(held), released.held) == (["@al", "coder/default/chat"], None)
    assert all(id in " ".join(released.warnings) for id in held.values())
    assert turns() == ({}, False)
    daemon.client.approve("coder/default/chat", held["coder/default/chat"])
    assert turns() == ({"state.db": f"{DATABASE}unchecked"}, True)


def test_no_text_or_mode_is_hidden_from_the_diff(daemon, tasks):
    tasks.writes("first", {"MEMORY.md": "old\n", "run.sh": "old\n"})
    long = {f"A{number}": str(number) * 3_000_000 for number in range(3)}
    short = {"MEMORY.md": "old\none\n\0", "wide.md": "two\n".encode("utf-16")}
    with tasks.begin("new", "review") as lease:
        tree(Path(lease.path), long | short | {"run.sh": "three\n", "new.sh": ""})
        Path(lease.path, "run.sh").chmod(0o755)
        Path(lease.path, "new.sh").chmod(0o755)
    shown = daemon.client.show_change("coder", tasks.change("new").id).diff.splitlines()
    assert {"+one", "+\\x00", "+two", "+three"} <= set(shown)
    assert [line for line in shown if line.startswith("The ")] == [
        "The change to 'A2' is too long to show",
        "The new file 'new.sh' is executable",
        "The mode of 'run.sh' changed from 644 to 755",
    ]


def test_a_change_that_an_erasure_has_emptied_no_longer_waits(daemon, tasks):
    tasks.adds("first", "- old")
    tasks.adds("new", "- zebra", "review")
    daemon.client.erase("coder", text="zebra")
    assert daemon.client.changes(state="held").changes == []
    assert daemon.client.status().held_changes == 0
    daemon.let_pass(400 * DAY)
    assert daemon.client.prune().pruned == ["coder/default"]


def test_no_rejected_line_comes_with_a_file_whose_deletion_has_expired(daemon, tasks):
    with tasks.begin("long", "link") as running:
        tasks.append(running, "- old")
        tasks.writes("tidy", {"MEMORY.md": None})
        daemon.let_pass(100 * DAY)
        tasks.adds("other", "- other", path="other.md")
    assert daemon.client.changes("coder", task="tidy").changes == []
    with tasks.begin("new", "review") as lease:
        tasks.append(lease, "- bad")
        daemon.client.reject("coder", tasks.change("new").id)
        tasks.append(lease, "- good")
    daemon.client.approve("coder", daemon.client.changes(state="held").changes[0].id)
    assert tasks.blame() == [("- good", "new")]
