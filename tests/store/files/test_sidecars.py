"""A file is a database's sidecar by its header or the database's, and never by its name."""

from pathlib import Path

import pytest

from memoryd.model import groups
from tests.support.files import DATABASE, tree

each_note = pytest.mark.parametrize(
    ("main", "note"), [("x", "x-wal"), ("notes.md", "notes.md-journal"), ("x", "x-shm")]
)


@pytest.mark.parametrize(
    ("files", "path", "group"),
    [
        ({"work": b"notes", "work-journal": b"notes"}, "work-journal", "work-journal"),
        ({"work": DATABASE.encode(), "work-journal": b""}, "work-journal", "work"),
        ({"a-wal": b"\x37\x7f\x06\x82"}, "a-wal", "a"),
        ({"a-journal": b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"}, "a-journal", "a"),
        ({"a-shm": b"\x37\x7f\x06\x82"}, "a-shm", "a-shm"),
        ({}, "-wal", "-wal"),
        ({}, "a/.git/x-wal", "a/.git"),
    ],
)
def test_the_header_decides_the_group(files, path, group):
    assert groups.group_of(path, lambda each: files.get(each, b"")) == group


@pytest.mark.parametrize("name", ["work-journal", "work-wal", "work-shm", "work-notes"])
def test_a_restore_leaves_a_file_that_has_outgrown_history(stopped, name):
    daemon = stopped.start(history__max_file_size="1kB")
    daemon.seed("coder", {name: "small", "work": "old"})
    first = daemon.client.log("coder").snapshots[0].id
    daemon.seed("coder", {name: "x" * 2000, "work": "new"})
    restored = daemon.client.restore("coder", first)
    assert daemon.files("coder") == {name: "x" * 2000, "work": "old"}
    assert restored.warnings == [f"{name} isn't covered by history, and is as it was."]
    daemon.client.restore("coder", restored.undo)
    assert daemon.files("coder") == {name: "x" * 2000, "work": "new"}


def test_a_restore_leaves_a_file_that_history_has_come_to_ignore(daemon):
    daemon.seed("coder", {"phase2_workspace_diff.md": "old"})
    first = daemon.client.log("coder").snapshots[0].id
    daemon.seed("coder", {}, runtime="codex")
    tree(daemon.folder("coder") / "files", new := {"phase2_workspace_diff.md": "in no snapshot"})
    assert "isn't covered" in daemon.client.restore("coder", first).warnings[0]
    assert daemon.files("coder") == new


@each_note
def test_restoring_one_path_leaves_the_note_beside_it(daemon, main, note):
    daemon.seed("coder", {main: "old", note: "old"})
    first = daemon.client.log("coder").snapshots[0].id
    daemon.seed("coder", {main: "new", note: "new"})
    daemon.client.restore("coder", first, path=main)
    assert daemon.files("coder") == {main: "old", note: "new"}


@each_note
def test_a_note_migrates_and_is_resolved_by_itself(daemon, home, main, note):
    daemon.seed("coder", {main: "ours"})
    tree(home / "memories", {main: "theirs", note: "note"})
    with daemon.client.mount("coder", home) as lease:
        (conflict,) = lease.migration.conflicts
    assert (conflict.files, lease.migration.added) == ([main], [note])
    daemon.client.resolve_conflict("coder", conflict.id, keep="conflict")
    assert daemon.files("coder") == {main: "theirs", note: "note"}


@each_note
def test_a_note_merges_by_lines_and_its_loss_is_warned_of(daemon, main, note):
    daemon.seed("coder", {main: "x" * 500, note: ""})
    for lease in [daemon.client.mount("coder", daemon.home(), mode="copy") for _ in range(2)]:
        tree(Path(lease.path), {note: f"{lease.lease}\n"})
        lease.release()
    assert len(daemon.files("coder")[note].splitlines()) == 2
    lease = daemon.client.mount("coder", daemon.home())
    tree(Path(lease.path), {note: ""})
    assert f"{note} in coder/default was emptied" in lease.release().warnings[0]


def test_a_note_in_the_way_of_an_arriving_database_stays_live_under_another_name(daemon, home):
    daemon.seed("coder", {"work-journal": "dear diary"})
    tree(home / "memories", {"work": DATABASE})
    added = daemon.client.mount("coder", home).migration.added
    assert [daemon.files("coder")[path] for path in added] == ["dear diary", DATABASE]
    assert "work-journal" not in daemon.files("coder")
