"""What an edit brings back of a file that has gone from the store."""

from pathlib import Path

import pytest

from tests.support.daemon import DAY
from tests.support.waiting import eventually


def reject_so_far(daemon):
    (held,) = eventually(lambda: daemon.client.changes("coder", state="held").changes)
    daemon.client.reject("coder", held.id)


def let_changes_expire(daemon, tasks):
    daemon.let_pass(91 * DAY)
    tasks.adds("other", "- later", path="other.md")


@pytest.mark.parametrize("mode", ["copy", "review"])
def test_an_edit_of_a_file_that_a_revert_removed_brings_back_only_the_edit(daemon, tasks, mode):
    tasks.adds("bad", "- wrong")
    running = tasks.begin("running", mode)
    daemon.client.revert("coder", task="bad")
    tasks.append(running, "- right")
    if held := running.release().held:
        assert "wrong" not in daemon.client.show_change("coder", held).diff
        daemon.client.approve("coder", held)
    assert tasks.blame() == [("- right", "running")]


@pytest.mark.parametrize("mode", ["copy", "review"])
@pytest.mark.parametrize("by", ["age", "size"])
def test_what_was_reverted_stays_out_however_late_the_edit_comes(daemon, tasks, mode, by):
    daemon.restart(history__max_size="1" if by == "size" else "1GB")
    tasks.adds("bad", "- wrong")
    running = tasks.begin("running", mode)
    daemon.client.revert("coder", task="bad")
    daemon.let_pass(91 * DAY if by == "age" else 1)
    for number in range(3):
        tasks.writes("other", {"other.md": f"{number}\n"})
    tasks.append(running, "- right")
    if held := running.release().held:
        daemon.client.approve("coder", held)
    assert tasks.lines() == ["- right"]
    tasks.writes("other", {"other.md": "last\n"})
    assert "revert" not in {each.cause for each in daemon.client.changes("coder").changes}


@pytest.mark.parametrize("step", [0, -60])
def test_an_approval_is_answered_though_history_is_full(daemon, tasks, step):
    daemon.restart(history__max_size="1")
    tasks.adds("first", "- first")
    held = tasks.adds("reviewed", "- second", "review").held
    tasks.writes("tidy", {"MEMORY.md": None, "other.md": "other\n"})
    daemon.let_pass(step, date_only=True)
    assert daemon.client.approve("coder", held).change.state == "live"
    assert tasks.lines() == ["- first", "- second"]


def test_what_was_rejected_stays_out_however_late_the_rest_is_approved(daemon, tasks):
    tasks.writes("other", {"other.md": "first\n"})
    tasks.append(running := tasks.begin("running", "review"), "- wrong")
    reject_so_far(daemon)
    tasks.append(running, "- right")
    held = running.release().held
    let_changes_expire(daemon, tasks)
    daemon.client.approve("coder", held)
    assert tasks.lines() == ["- right"]


def test_what_was_reverted_stays_out_of_a_file_whose_maker_deleted_it(daemon, tasks):
    tasks.append(maker := tasks.begin("maker"), "- first")
    eventually(tasks.lines)
    tasks.adds("bad", "- wrong")
    running = tasks.begin("running")
    daemon.client.revert("coder", task="bad")
    let_changes_expire(daemon, tasks)
    Path(maker.path, "MEMORY.md").unlink()
    maker.release()
    assert tasks.lines() == []
    tasks.append(running, "- right")
    running.release()
    assert tasks.lines() == ["- first", "- right"]


def test_a_deleted_file_that_an_edit_brings_back_has_its_old_authors(daemon, tasks):
    for task in "first", "bad":
        tasks.adds(task, f"- {task}")
    running = tasks.begin("running")
    daemon.client.revert("coder", task="bad")
    tasks.adds("unseen", "- unseen")
    tasks.writes("tidy", {"MEMORY.md": None})
    tasks.append(running, "- new")
    running.release()
    assert tasks.blame() == [("- first", "first"), ("- new", "running")]
    daemon.client.revert("coder", task="running")
    assert tasks.lines() == ["- first"]


def test_what_is_reverted_while_its_file_is_deleted_stays_out(daemon, tasks):
    for task in "first", "bad":
        tasks.adds(task, f"- {task}")
    held = tasks.adds("reviewed", "- right", "review").held
    tasks.writes("tidy", {"MEMORY.md": None, "other.md": "other\n"})
    daemon.client.revert("coder", task="bad")
    let_changes_expire(daemon, tasks)
    daemon.client.approve("coder", held)
    assert tasks.lines() == ["- first", "- right"]


@pytest.mark.parametrize("is_reverted_first", [True, False])
def test_a_reverted_line_that_another_task_wrote_again_comes_back(daemon, tasks, is_reverted_first):
    for task in "first", "bad":
        tasks.adds(task, f"- {task}")
    if is_reverted_first:
        daemon.client.revert("coder", task="bad")
    tasks.writes("doubter", {"MEMORY.md": "- first\n"})
    tasks.adds("sure", "- bad")
    running = tasks.begin("running")
    tasks.writes("tidy", {"MEMORY.md": None, "other.md": "other\n"})
    if not is_reverted_first:
        daemon.client.revert("coder", task="bad")
    tasks.append(running, "- new")
    running.release()
    assert tasks.lines() == ["- first", "- bad", "- new"]


def test_an_approval_brings_back_no_other_file_of_that_name(daemon, tasks):
    tasks.writes("old", {"m.json": '{\n "old": 1\n}\n', "other.md": "other\n"})
    tasks.writes("tidy", {"m.json": None})
    file = Path((running := tasks.begin("running", "review")).path, "m.json")
    file.write_text('{\n "wrong": 1\n}\n')
    reject_so_far(daemon)
    file.write_text('{\n "right": 1,\n "wrong": 1\n}\n')
    edited = file.read_text()
    daemon.client.approve("coder", running.release().held)
    assert "m.json" not in daemon.files("coder")
    assert daemon.conflicts("coder") == [{"m.json": edited}]
