"""Whose each line and each change is."""

from pathlib import Path

import pytest

from memoryd import NotFound
from tests.support.daemon import DAY

MODES = ["copy", "link", "direct"]


@pytest.mark.parametrize("mode", MODES)
def test_a_tasks_diff_has_only_its_own_lines_however_many_follow(tasks, mode):
    tasks.adds("bad", "- skip the tests", mode)
    for n in range(55):
        tasks.adds(f"t{n}", f"- note {n}", mode)
    assert tasks.added("t4") == ["+- note 4"]
    assert tasks.blame() == [
        ("- skip the tests", "bad"),
        *((f"- note {n}", f"t{n}") for n in range(55)),
    ]


def test_a_linked_task_is_not_given_a_copys_line(tasks):
    idle = tasks.begin("idle", "link")
    tasks.adds("busy", "- mine")
    idle.release()
    assert (tasks.added("idle"), tasks.blame()) == ([], [("- mine", "busy")])
    with pytest.raises(NotFound):
        tasks.added("never")


def test_a_linked_tasks_write_in_the_middle_of_a_merge_is_its_own(daemon, tasks):
    daemon.probe("skip", "notice writes")
    tasks.adds("first", "- old")
    linked, copy = tasks.begin("linked", "link"), tasks.begin("copy")
    tasks.append(copy, "- from the copy")
    with daemon.paused("apply pending writes", copy.release):
        tasks.append(linked, "- before")
    tasks.append(linked, "- after")
    linked.release()
    expected = {
        "- old": "first",
        "- before": "linked",
        "- from the copy": "copy",
        "- after": "linked",
    }
    assert dict(tasks.blame()) == expected
    assert (tasks.added("copy"), tasks.added("linked")) == (
        ["+- from the copy"],
        ["+- before", "+- after"],
    )


def test_where_linked_tasks_overlap_every_candidate_is_named(tasks):
    first = tasks.begin("a", "link")
    tasks.append(first, "- alone")
    second = tasks.begin(None, "direct")
    tasks.append(second, "- together")
    first.release()
    tasks.append(second, "- last")
    second.release()
    assert tasks.blame() == [
        ("- alone", "a"),
        ("- together", "a", second.lease),
        ("- last", second.lease),
    ]
    assert tasks.client.diff("coder", task="a").tasks == ["a", second.lease]


def test_what_no_task_wrote_names_none(daemon, tasks, home):
    (home / "memories").mkdir()
    (home / "memories/MEMORY.md").write_text("- brought along\n")
    daemon.client.mount("coder", home, task="a").release()
    with (daemon.folder("coder") / "files/MEMORY.md").open("a") as file:
        file.write("- by hand\n")
    assert daemon.command("cat", "coder", "latest", "MEMORY.md").stdout.endswith("- by hand\n")
    tasks.adds("b", "- b's", "link")
    assert tasks.blame() == [("- brought along",), ("- by hand",), ("- b's", "b")]
    causes = [each.cause for each in daemon.client.changes("coder").changes]
    assert causes == ["task", "found", "migration"]


@pytest.mark.parametrize("mode", ["copy", "link"])
def test_a_line_keeps_its_author_when_it_is_moved_renamed_or_saved_otherwise(tasks, mode):
    tasks.adds("a", "- one")
    tasks.adds("b", "- two")
    tasks.writes("c", {"MEMORY.md": b"\xef\xbb\xbf- two\r\n- new\r\n- one\r\n"}, mode)
    lease = tasks.begin("d", mode)
    Path(lease.path, "MEMORY.md").rename(Path(lease.path, "notes.md"))
    tasks.client.changes("coder")  # The new name goes live while the task runs.
    lease.release()
    assert tasks.blame("notes.md") == [("- two", "b"), ("- new", "c"), ("- one", "a")]


def test_a_passing_state_leaves_nothing_in_a_change(tasks):
    tasks.adds("a", "- one")
    lease = tasks.begin("b", "link")
    for text in "", "- draft\n", "- one\n- final\n":
        Path(lease.path, "MEMORY.md").write_text(text)
        tasks.client.changes("coder")
    lease.release()
    assert (tasks.added("b"), tasks.blame()) == (["+- final"], [("- one", "a"), ("- final", "b")])


def test_a_line_keeps_its_author_after_its_change_has_expired(daemon, tasks):
    tasks.adds("old", "- one")
    daemon.let_pass(91 * DAY)
    tasks.adds("new", "- two")
    assert [each.tasks for each in daemon.client.changes().changes] == [["new"]]
    assert tasks.blame() == [("- one", "old"), ("- two", "new")]


def test_restored_lines_come_back_with_their_authors(daemon, tasks):
    tasks.adds("a", "- one")
    snapshot = daemon.client.log("coder").snapshots[0].id
    tasks.writes("b", {"MEMORY.md": None})
    daemon.client.restore("coder", snapshot)
    assert tasks.blame() == [("- one", "a")]
    assert daemon.client.changes("coder").changes[0].caller.startswith("uid ")


def test_a_conflict_that_is_resolved_beside_a_linked_task_is_not_that_tasks(tasks):
    tasks.writes("1", {"a": "\0one"})
    lease = tasks.begin("2")
    tasks.writes("3", {"a": "\0three"})
    tasks.append(lease, "two", "a")
    (conflict,) = lease.release().migration.conflicts
    with tasks.begin("idle", "link"):
        tasks.client.resolve_conflict("coder", conflict.id, keep="conflict")
    assert tasks.client.changes("coder", task="idle").changes == []
    assert tasks.client.changes("coder").changes[0].cause == "conflict"
