"""Taking back one change, while the rest stays."""

import shlex
from pathlib import Path

import pytest

from memoryd import Client, InvalidArgument, NotFound
from tests.support.daemon import DAY
from tests.support.files import holding


@pytest.mark.parametrize("mode", ["copy", "link"])
@pytest.mark.parametrize("wiped", ["", None], ids=["emptied", "deleted"])
def test_the_printed_undo_outlasts_history_and_keeps_later_work(daemon, tasks, mode, wiped):
    tasks.adds("first", "- old")
    (warning,) = tasks.writes("wiper", {"MEMORY.md": wiped}, mode).warnings
    for n in range(55):
        tasks.adds(f"t{n}", f"- note {n}", mode)
    daemon.command(*shlex.split(warning.rpartition("run: memoryd ")[2]))
    assert tasks.blame() == [("- old", "first"), *((f"- note {n}", f"t{n}") for n in range(55))]


def test_a_dry_run_shows_the_revert_and_changes_nothing(tasks):
    for task in "abc":
        tasks.adds(task, f"- {task}")
    tried = tasks.client.revert("coder", task="b", dry_run=True)
    assert ("-- b\n" in tried.diff, tried.paths, tasks.change("b").state) == (
        True,
        ["MEMORY.md"],
        "live",
    )
    assert tasks.lines() == ["- a", "- b", "- c"]


def test_a_revert_can_be_reverted_and_that_again(tasks):
    for task in "abc":
        tasks.adds(task, f"- {task}")
    first = tasks.client.revert("coder", task="b").change
    assert (tasks.lines(), tasks.change("b").state) == (["- a", "- c"], "reverted")
    with pytest.raises(NotFound, match="reverted"):
        tasks.client.revert("coder", task="b")
    second = tasks.client.revert("coder", first).change
    assert (tasks.blame(), tasks.change("b").state) == ([(f"- {e}", e) for e in "abc"], "live")
    tasks.client.revert("coder", second[:6])
    assert (tasks.lines(), tasks.change("b").state) == (["- a", "- c"], "reverted")


def test_running_tasks_bring_nothing_back_and_lose_nothing(tasks):
    tasks.adds("good", "- good")
    bad = tasks.begin("bad")
    tasks.append(bad, "- bad")
    tasks.client.changes("coder")
    copy, linked = tasks.begin("copy"), tasks.begin("linked", "link")
    with Path(linked.path, "MEMORY.md").open("a") as file:
        tasks.client.revert("coder", task="bad")
        file.write("- linked\n")
    tasks.append(copy, "- copy")
    tasks.append(bad, "- later")
    for lease in copy, linked, bad:
        lease.release()
    assert sorted(tasks.lines()) == ["- copy", "- good", "- later", "- linked"]


def test_what_later_work_changed_stays_and_is_reported(tasks):
    tasks.writes("a", {"MEMORY.md": "- port 1\n", "image": b"\0a"})
    tasks.writes("b", {"MEMORY.md": "- port 2\n- b's\n", "image": b"\0b", "new.md": "b's\n"})
    tasks.writes("c", {"MEMORY.md": "- port 3\n- b's\n", "image": b"\0c"})
    warnings = tasks.client.revert("coder", task="b").warnings
    assert tasks.daemon.files("coder") == {"MEMORY.md": "- port 3\n", "image": "\0c"}
    assert [each.split()[0] for each in sorted(warnings)] == ["MEMORY.md", "image"]


def test_a_line_that_another_task_wrote_too_stays(tasks):
    tasks.adds("first", "- start")
    one, two = tasks.begin("one"), tasks.begin("two")
    for lease in one, two:
        tasks.append(lease, "- same")
        tasks.append(lease, f"- {lease.lease}")
        lease.release()
    tasks.client.revert("coder", task="two")
    assert tasks.lines() == ["- start", "- same", f"- {one.lease}"]


def test_a_line_that_was_removed_and_learned_again_is_the_later_tasks(tasks):
    tasks.adds("first", "- start")
    tasks.adds("a", "- fact")
    tasks.writes("b", {"MEMORY.md": "- start\n"})
    tasks.adds("c", "- fact")
    tasks.client.revert("coder", task="a")
    assert tasks.blame() == [("- start", "first"), ("- fact", "c")]


def test_a_line_that_may_be_another_tasks_goes_only_by_its_changes_id(tasks):
    first = tasks.begin("a", "link")
    tasks.append(first, "- a's")
    second = tasks.begin("b", "link")
    tasks.append(second, "- either's")
    first.release(), second.release()
    (warning,) = tasks.client.revert("coder", task="a").warnings
    assert tasks.lines() == ["- either's"]
    tasks.client.revert("coder", warning.removesuffix(".").split()[-1])
    assert tasks.lines() == []


def test_a_tasks_records_are_taken_back_with_its_lines(tasks):
    facts = tasks.client.store("coder").facts
    changed, forgotten, later = (facts.add(text).id for text in ("old", "dropped", "one"))
    lease = tasks.begin("a", task_socket=True)
    own = Client(lease.socket).store("coder").facts
    own.add("wrong"), own.update(changed, "new"), own.forget(forgotten), own.update(later, "two")
    lease.release()
    facts.update(later, "three")
    assert tasks.change("a").records == 4
    done = tasks.client.revert("coder", task="a")
    assert (sorted(each.text for each in facts.all()), len(done.warnings)) == (
        ["dropped", "old", "three"],
        1,
    )
    tasks.client.revert("coder", done.change)
    assert sorted(each.text for each in facts.all()) == ["new", "three", "wrong"]


def test_a_record_that_an_operator_forgets_stays_in_no_change(tasks):
    added = tasks.client.store("coder", task="a").facts.add("zebra")
    tasks.client.store("coder").facts.forget(added.id)
    assert tasks.client.changes("coder").changes == []


@pytest.mark.parametrize("selection", [{"text": "zebra"}, {"path": "zebra.md"}], ids=str)
def test_no_revert_brings_back_what_was_erased(daemon, tasks, selection):
    path = selection.get("path", "MEMORY.md")
    tasks.writes("a", {path: "- zebra\n", "other.md": "- kept\n"})
    tasks.writes("b", {path: None, "other.md": "- kept\n- b's\n"})
    daemon.client.erase("coder", **selection)
    assert holding(daemon.state, "zebra") == []
    daemon.client.revert("coder", task="b")
    assert (tasks.lines(path), tasks.blame("other.md")) == ([], [("- kept", "a")])


def test_an_erasure_leaves_the_other_lines_their_authors(daemon, tasks):
    for task, line in ("a", "- one"), ("b", "- zebra"), ("c", "- two"):
        tasks.adds(task, line)
    linked = tasks.begin("idle", "link")
    daemon.client.erase("coder", text="zebra", force=True)
    linked.release()
    assert (tasks.blame(), tasks.added("idle")) == ([("- one", "a"), ("- two", "c")], [])


def test_a_revert_needs_one_target(tasks):
    tasks.adds("a", "- one")
    with pytest.raises(InvalidArgument):
        tasks.client.revert("coder")


@pytest.mark.parametrize("then", [None, "writes there", "renames it"])
def test_a_line_in_a_file_that_was_renamed_is_named(daemon, tasks, then):
    tasks.writes("bad", {"a.md": "- wrong\n"})
    tasks.writes("mover", {"a.md": None, "b.md": "- wrong\n"})
    if then == "writes there":
        tasks.adds("bad", "- false", path="b.md")
    elif then:
        tasks.writes("bad", {"b.md": None, "c.md": "- wrong\n"})
    warnings = daemon.client.revert("coder", task="bad").warnings
    assert "b.md keeps 1 line that later work moved there." in warnings
    assert daemon.files("coder") == {"b.md": "- wrong\n"}


def test_a_deleted_entry_that_comes_back_with_its_old_line_is_named(tasks):
    rest = "§\nthe tests\nare slow"
    for task, first in ("first", "the build\nis red\n"), ("bad", "the build\nis green\n"):
        tasks.writes(task, {"MEMORY.md": first + rest})
    tasks.writes("tidy", {"MEMORY.md": rest[2:]})
    warnings = tasks.client.revert("coder", task="bad").warnings
    assert "the build" in tasks.lines()
    assert "MEMORY.md gets back 1 line that later work had removed." in warnings


def test_a_bracket_is_not_taken_for_a_line_that_was_moved(daemon, tasks):
    tasks.writes("bad", {"a.json": '{\n "wrong": 1\n}\n'})
    tasks.writes("other", {"a.json": None, "b.json": '{\n "right": 2\n}\n'})
    assert daemon.client.revert("coder", task="bad").warnings == []


def test_a_line_that_was_moved_to_another_file_is_named(daemon, tasks):
    tasks.writes("bad", {"a.md": "- wrong\n", "b.md": "- false\n"})
    tasks.writes("mover", {"a.md": None, "b.md": "- false\n- wrong\n"}, "link")
    warnings = daemon.client.revert("coder", task="bad").warnings
    assert warnings == ["b.md keeps 1 line that later work moved there."]
    assert daemon.files("coder") == {"b.md": "- wrong\n"}


def test_a_file_that_the_store_has_come_to_ignore_is_left_alone(daemon, tasks):
    tasks.writes("first", {"MEMORY.md.lock": ""})
    tasks.append(tasks.begin("linked", "link"), "- wrong")
    tasks.begin("hermes", runtime="hermes").release()
    daemon.client.revert("coder", task="linked")
    assert (tasks.lines(), "MEMORY.md.lock" in daemon.files("coder")) == ([], True)


def test_a_tasks_lines_whose_change_has_expired_are_named(daemon, tasks):
    tasks.writes("nightly", {"old.md": "one\ntwo\n"})
    daemon.let_pass(91 * DAY)
    tasks.adds("nightly", "new")
    reverted = daemon.client.revert("coder", task="nightly")
    (warning,) = reverted.warnings
    assert warning.startswith("old.md has 2 lines of that task from a change that has expired")
    assert daemon.files("coder") == {"old.md": "one\ntwo\n"}
