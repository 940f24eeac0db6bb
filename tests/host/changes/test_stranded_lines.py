"""What a task only moved, and its revert can't put back, is kept in a conflict."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from memoryd import StoreBusy
from tests.host.changes.test_transfer import damage

TEXT = "- first\n- café is open\n- 四\n"
KEPT = "may lose something that was only moved there and can't go back"
AL, BOB = "## Al\n- role: admin\n- tz: PST\n", "## Bob\n- role: admin\n- tz: CET\n"


def as_json(**members):
    return json.dumps(members, indent=2) + "\n"


def sql(path, script):
    with closing(sqlite3.connect(path, uri=True)) as db:
        db.executescript(script)


def play(tasks, first, mover, later):
    for task, files in ("first", first), ("mover", mover), ("later", later):
        tasks.writes(task, files)


def reverted(tasks):
    """The live files and the conflicts."""
    tasks.client.revert("coder", task="mover")
    return tasks.daemon.files("coder"), tasks.daemon.conflicts("coder")


@pytest.mark.parametrize("is_by_id", [False, True])
@pytest.mark.parametrize("end", ["", "\0"], ids=["text", "binary"])
def test_the_reply_names_the_file_and_a_dry_run_keeps_nothing(tasks, end, is_by_id):
    new = {"new.md": f"{TEXT}- mine\n"}
    first, mover = {"old.md": f"{TEXT}- rest\n{end}"}, {"old.md": f"- rest\n{end}", **new}
    play(tasks, first, mover, {"old.md": None})
    which = {"id": tasks.change("mover").id} if is_by_id else {"task": "mover"}
    foreseen = tasks.client.revert("coder", **which, dry_run=True).warnings
    assert tasks.daemon.conflicts("coder") == []
    warnings = tasks.client.revert("coder", **which).warnings
    assert (tasks.daemon.files("coder"), tasks.daemon.conflicts("coder")) == ({}, [new])
    (conflict,) = tasks.client.conflicts("coder").conflicts
    assert foreseen[1:] == [f"new.md {KEPT}, so it would be kept as a conflict."]
    assert len(warnings) == 2 and f"conflicts show coder/default {conflict.id}" in warnings[1]


@pytest.mark.parametrize(
    ("suffix", "old", "rest", "before", "after"),
    [
        ("md", f"- rest\n{BOB}", "- rest\n", AL, AL + BOB),
        ("md", "- rest\n- x\n", "- rest\n", "- y\r\n- z", "- own\r\n- x\r\n- z"),
        ("md", "- rest\n- x\n", "- rest\n", "- y\n", "- y\n  - x\n"),
        ("md", "- rest\n- x\n", "- rest\n", "- y\n", "- y\n- x\n\0"),
        ("md", "- rest\n- x\n", "- rest\n", "- x\n", "- x\n- y\n- x\n"),
        ("md", "- rest\n- 👍\n", "- rest\n", "- y\n", "- y\n- 👍\n"),
        ("md", "- rest\n- x\n\0", "- rest\n\0", "- y\n\0", "- y\n- x\n\0"),
        ("md", "- rest\n:-)\n", "- rest\n", "- y\n", "- y\n:-)\n"),
        ("md", "rest\n§\nx", "rest", "y\n§\nz", "y\n§\nx"),
        ("toml", "r = 1\nb = 2\n", "r = 1\n", "[al]\nn = 1\n", "[al]\nn = 1\n[bo]\nb = 2\n"),
        ("json", as_json(b=2, r=1), as_json(r=1), as_json(n=1), as_json(n=1, own={"b": 2})),
    ],
)
def test_the_file_goes_back_and_is_kept_whole(tasks, suffix, old, rest, before, after):
    source, target = f"old.{suffix}", f"new.{suffix}"
    play(tasks, {source: old, target: before}, {source: rest, target: after}, {source: None})
    assert reverted(tasks) == ({target: before}, [{target: after}])


@pytest.mark.parametrize("indent", [2, 4, None])
def test_also_if_later_work_gave_the_line_a_comma_or_laid_it_out_anew(tasks, indent):
    latest = {"new.json": json.dumps({"n": 1, "b": 2, "late": 1}, indent=indent)}
    play(
        tasks,
        {"old.json": as_json(r=1, b=2), "new.json": as_json(n=1)},
        {"old.json": as_json(r=1), "new.json": as_json(n=1, b=2)},
        {"old.json": None, **latest},
    )
    live, conflicts = reverted(tasks)
    assert (json.loads(live["new.json"]), conflicts) == ({"n": 1, "late": 1}, [latest])


def test_also_if_the_revert_brings_back_a_word_of_the_line(tasks):
    latest = {"new.json": '{"n": 1, "b": 2}'}
    play(
        tasks,
        {"old.json": as_json(r=1, b=2), "new.json": as_json(n=2)},
        {"old.json": as_json(r=1), "new.json": as_json(n=1, b=2)},
        {"old.json": None, **latest},
    )
    live, conflicts = reverted(tasks)
    assert (json.loads(live["new.json"]), conflicts) == ({"n": 2}, [latest])


def test_also_if_the_old_file_is_damaged_in_history(tasks):
    tasks.writes("first", {"old.md": "- rest\n- moved\n"})
    tasks.writes("mover", {"old.md": "- rest\n", "new.md": "- moved\n"})
    damage(tasks.daemon, "UPDATE chunks SET data = CAST('worst' AS BLOB) WHERE length(data) = 15")
    assert reverted(tasks) == ({"old.md": "- rest\n"}, [{"new.md": "- moved\n"}])


def rename(tasks, task, old, new):
    with tasks.begin(task) as lease:
        os.renames(Path(lease.path, old), Path(lease.path, new))


@pytest.mark.parametrize(("old", "later"), [("old", "old/a.md"), ("old/a.md", "old")])
def test_also_if_a_file_and_a_folder_would_have_one_name(tasks, old, later):
    tasks.writes("first", {old: "- moved\n"})
    rename(tasks, "mover", old, "new.md")
    tasks.writes("later", {later: "- later\n"})
    foreseen = tasks.client.revert("coder", task="mover", dry_run=True).warnings
    assert foreseen[0].startswith(f"{old} can't come back, since old is in the way")
    assert reverted(tasks) == ({later: "- later\n"}, [{old: "- moved\n"}])
    (conflict,) = tasks.client.conflicts("coder").conflicts
    tasks.client.resolve_conflict("coder", conflict.id, keep="both")
    assert sorted(tasks.daemon.files("coder").values()) == ["- later\n", "- moved\n"]


@pytest.mark.parametrize("is_restore", [False, True])
def test_the_index_of_a_database_that_goes_is_not_in_the_way(tasks, is_restore):
    tasks.writes("first", first := {"old": "- old\n"})
    snapshot = tasks.client.log("coder").snapshots[0].id
    with tasks.begin("mover", "link") as lease:
        (old := Path(lease.path, "old")).unlink()
        old.mkdir()
        sql(old / "a.db", "PRAGMA journal_mode=WAL; CREATE TABLE t (x)")
        sql(f"file:{old}/a.db?mode=ro", "SELECT * FROM t")
        assert (old / "a.db-shm").exists()
    if is_restore:
        tasks.client.restore("coder", snapshot)
    else:
        tasks.client.revert("coder", task="mover")
    assert tasks.daemon.files("coder") == first


def test_also_if_the_revert_itself_brings_back_both(tasks):
    for path, new in ("old", "a.md"), ("old/b.md", "b.md"):
        tasks.writes("first", {path: f"- {new}\n"})
        rename(tasks, "mover", path, new)
    assert reverted(tasks) == ({"old": "- a.md\n"}, [{"old/b.md": "- b.md\n"}])


def test_a_restore_that_is_blocked_removes_nothing(tasks):
    tasks.daemon.restart(history__max_file_size="1MB")
    tasks.writes("first", {"d/old": "- old\n"})
    snapshot = tasks.client.log("coder").snapshots[0].id
    rename(tasks, "mover", "d/old", "d/new.md")
    tasks.writes("later", {"d/old/large": "x" * 1_100_000})
    before = tasks.daemon.files("coder")
    with pytest.raises(StoreBusy, match="in the way"):
        tasks.client.restore("coder", snapshot)
    assert tasks.daemon.files("coder") == before


def test_other_moves_of_that_file_go_back(tasks):
    first = {"a.md": "- a\n- out\n", "z.md": "- z\n- in\n"}
    moved = {"a.md": "- a\n- in\n- x\n", "z.md": "- z\n- out\n"}
    play(tasks, {"old.md": "- r\n- x\n", **first}, {"old.md": "- r\n", **moved}, {"old.md": None})
    assert reverted(tasks) == (first, [{"a.md": moved["a.md"]}])


def test_no_conflict_is_made_if_what_cant_go_back_was_only_deleted(tasks):
    mover = {"old.md": "- r\n", "new.md": "- own\n"}
    play(tasks, {"old.md": "- r\n- x\n"}, mover, {"old.md": None})
    assert reverted(tasks) == ({}, [])


def test_nor_if_later_work_has_put_the_line_back(tasks):
    first = {"old.md": "- r\n- x\n"}
    play(tasks, first, {"old.md": "- r\n", "new.md": "- x\n"}, first)
    assert reverted(tasks) == (first, [])


def test_nor_if_it_has_deleted_a_line_that_was_alike(tasks):
    end = "## C\n- c\n"
    first, mover = {"old.md": AL + end + BOB}, {"old.md": AL + end, "new.md": BOB}
    play(tasks, first, mover, {"old.md": end})
    assert reverted(tasks) == ({"old.md": end + BOB}, [])


def test_nor_for_a_mended_file_beside_a_binary_one_that_stays(tasks):
    play(
        tasks,
        {"old.md": f"{TEXT}\0", "cache.bin": "\0one"},
        {"old.md": None, "new.md": f"{TEXT}- own\n", "cache.bin": "\0two"},
        {"cache.bin": "\0three"},
    )
    assert reverted(tasks) == ({"old.md": f"{TEXT}\0", "cache.bin": "\0three"}, [])


def test_a_renamed_binary_file_is_kept_if_its_old_name_is_taken(tasks):
    play(tasks, {"a.bin": "\0one"}, {"a.bin": None, "b.bin": "\0one"}, {"a.bin": "\0two"})
    assert reverted(tasks) == ({"a.bin": "\0two"}, [{"b.bin": "\0one"}])


@pytest.mark.parametrize("then", ["", "INSERT INTO notes VALUES ('own')"])
def test_so_is_a_database_also_if_it_was_added_to(tasks, tmp_path, then):
    sql(file := tmp_path / "made.db", "CREATE TABLE notes (text)")
    made = file.read_bytes()
    sql(file, then)
    play(tasks, {"a.db": made}, {"a.db": None, "b.db": file.read_bytes()}, {"a.db": "\0two"})
    renamed = {"b.db": tasks.daemon.files("coder")["b.db"]}
    assert reverted(tasks) == ({"a.db": "\0two"}, [renamed])


def test_so_is_what_a_revert_had_moved_back(tasks):
    tasks.writes("first", {"a.md": "- a\n- x\n", "b.md": "- b\n"})
    tasks.writes("mover", {"a.md": "- a\n", "b.md": "- b\n- x\n"})
    revert = tasks.client.revert("coder", task="mover").change
    tasks.writes("later", {"b.md": None})
    tasks.client.revert("coder", revert)
    assert tasks.daemon.conflicts("coder") == [{"a.md": "- a\n- x\n"}]


def test_an_erasure_reaches_the_conflict(tasks):
    mover = {"old.md": "- r\n", "new.md": "- x\n- a secret\n"}
    play(tasks, {"old.md": "- r\n- x\n"}, mover, {"old.md": None})
    reverted(tasks)
    tasks.client.erase(store="coder", text="a secret")
    (kept,) = tasks.daemon.conflicts("coder")
    assert "- x\n" in kept["new.md"] and "secret" not in kept["new.md"]
