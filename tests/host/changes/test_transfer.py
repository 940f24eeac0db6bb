"""Changes in backups, exports and forks, and what `check` finds in them."""

from contextlib import closing

import pytest

from memoryd import StorageFailed
from memoryd.store import schema
from tests.host.changes.conftest import Tasks


@pytest.fixture
def tasks(tasks):
    tasks.adds("1", "first")
    tasks.adds("2", "second", "link")
    tasks.adds("3", "held", "review")
    return tasks


def damage(daemon, sql):
    daemon.stop()
    with closing(schema.open_database(f"{daemon.folder('coder')}/store.db")) as db:
        db.read("PRAGMA foreign_keys=OFF")
        with db.write() as connection:
            assert connection.execute(sql).rowcount
    daemon.start()


def problems(tasks, **options):
    return [each.problem for each in tasks.client.check(read_data=True, **options).problems]


def test_a_backup_keeps_changes_held_ones_and_authors(tasks, second, tmp_path):
    lease = tasks.begin("4", "link")
    tasks.daemon.probe("skip", "notice writes")
    tasks.append(lease, "just written")
    tasks.client.backup(tmp_path / "backup.tar")
    second.client.restore_backup(tmp_path / "backup.tar")
    assert second.client.status().held_changes == 1

    restored = Tasks(second.restart())
    assert restored.blame() == [("first", "1"), ("second", "2"), ("just written", "4")]
    assert restored.client.changes("coder").changes == tasks.client.changes("coder").changes
    restored.client.approve("coder", restored.change("3").id)
    restored.client.revert("coder", task="2")
    assert sorted(restored.blame()) == [("first", "1"), ("held", "3"), ("just written", "4")]
    assert problems(restored) == []


def test_a_fork_keeps_authors_and_names_the_held_changes_that_it_leaves(tasks):
    (warning,) = tasks.client.fork("coder", "other").warnings
    assert "leaves out 1 held change" in warning
    assert tasks.daemon.files("other") == {"MEMORY.md": "first\nsecond\n"}
    tasks.daemon.seed("other", {"MEMORY.md": "first\nsecond\nthird\n"}, task="4")
    lines = tasks.client.blame("other").lines
    assert [(e.tasks, e.host) for e in lines] == [(["1"], None), (["2"], None), (["4"], None)]
    assert [each.tasks for each in tasks.client.changes("other").changes] == [["4"]]
    assert tasks.change("3").state == "held"


def test_an_export_and_its_import_name_the_held_changes_that_they_leave(tasks, tmp_path):
    for format in "jsonl", "tar":
        (warning,) = tasks.client.export("coder", tmp_path / format, format=format).warnings
        assert "leaves out 1 held change" in warning
    (warning,) = tasks.client.import_("other", tmp_path / "tar").warnings
    assert "the source had 1 held change" in warning
    lines = tasks.client.blame("other").lines
    assert [(each.text, each.tasks) for each in lines] == [("first", []), ("second", [])]
    assert [each.cause for each in tasks.client.changes("other").changes] == ["import"]


def test_check_names_a_held_change_that_is_damaged_until_it_is_rejected(tasks):
    id = tasks.change("3").id
    damage(
        tasks.daemon, "UPDATE chunks SET data = x'41' WHERE blob = (SELECT blob FROM held_files)"
    )
    problem = f"held change {id} has a damaged file and can't be approved; reject it"
    assert problems(tasks, repair=True) == problems(tasks) == [problem]
    with pytest.raises(StorageFailed):
        tasks.client.approve("coder", id)
    tasks.client.reject("coder", id)
    assert (problems(tasks), tasks.lines()) == ([], ["first", "second"])


def test_a_revert_brings_back_nothing_that_is_damaged(tasks):
    id = tasks.change("2").id
    damage(tasks.daemon, "UPDATE chunks SET data = CAST('worst' AS BLOB) WHERE length(data) = 6")
    assert f"change {id} has a damaged file, which a revert leaves as it is" in problems(tasks)
    assert "is damaged in history" in tasks.client.revert("coder", id).warnings[0]
    assert (tasks.lines(), tasks.change("2").state) == (["first", "second"], "live")
    assert problems(tasks, repair=True) == problems(tasks) == []


@pytest.mark.parametrize(
    "sql",
    ["UPDATE blame SET runs = '[[1, 9]]'", "UPDATE blame SET runs = '['", "DELETE FROM authors"],
)
def test_authors_that_do_not_fit_are_found_and_forgotten(tasks, sql):
    damage(tasks.daemon, sql)
    assert problems(tasks) == ["the authors of one of its files don't fit the lines"]
    assert problems(tasks, repair=True) == problems(tasks) == []
    assert tasks.blame() == [("first",), ("second",)]


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        ("UPDATE changed_files SET after = 99", "changed_files refers to rows that are missing"),
        ("UPDATE changes SET tasks = '['", "its list of changes can't be read"),
        ("INSERT INTO changed_records VALUES (1, 'x', NULL, '{')", "can't be read"),
    ],
)
def test_check_finds_a_damaged_row(tasks, sql, problem):
    damage(tasks.daemon, sql)
    (found,) = problems(tasks)
    assert problem in found
