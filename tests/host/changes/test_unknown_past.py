"""Lines that are older than the record of authors get those that are proven, or none."""

import pytest

from tests.host.changes.conftest import Tasks
from tests.support import release
from tests.support.waiting import eventually


@pytest.fixture
def old(stopped):
    return Tasks(stopped)


def lose_database(daemon, content=b"not a database" * 100):
    daemon.stop()
    database = daemon.folder("coder") / "store.db"
    database.write_bytes(content) if content else database.unlink()
    daemon.start()


@release.needed
@pytest.mark.slow
def test_an_upgrade_gives_lines_only_the_authors_that_snapshots_prove(old, tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/imported.md").write_text("imported\n")
    with release.running(old.daemon) as client:
        old.adds("1", "by link", "link")
        old.adds("2", "by copy")
        old.adds(None, "by a task with no name", "link")
        idle = old.begin("idle", "link")
        old.adds("3", "by a copy beside a link")
        old.adds(None, "by no name beside a link")
        client.import_("coder", tmp_path / "source")
        old.adds("4", "by one of two", "direct")
        idle.release()
        old.append(link := old.begin("5", "link"), "before the upgrade")
        eventually(lambda: client.log("coder").snapshots[0].tasks == ["5"])
        copy = old.begin("6")
    old.append(link, "during the upgrade")
    old.append(copy, "in a copy", "other.md")
    old.daemon.start()
    assert [each.release().warnings for each in (copy, link)] == [[], []]

    assert old.blame() == [
        ("by link", "1"),
        ("by copy", "2"),
        ("by a task with no name",),
        ("by a copy beside a link",),
        ("by no name beside a link",),
        ("by one of two", "idle", "4"),
        ("before the upgrade", "5"),
        ("during the upgrade", "5"),
    ]
    assert (old.blame("imported.md"), old.blame("other.md")) == (
        [("imported",)],
        [("in a copy", "6")],
    )
    assert (old.added("2"), old.client.diff("coder", task="2").warnings) == (["+by copy"], [])
    assert "not all that it wrote is known" in old.client.diff("coder", task="3").warnings[0]
    before = old.lines()
    old.client.revert("coder", old.change("5").id)
    assert old.client.revert("coder", task="1").warnings == []
    assert "isn't known" in old.client.revert("coder", task="idle", dry_run=True).warnings[0]
    assert old.lines() == before[1:-2]
    assert old.client.check(read_data=True).problems == []


@release.needed
@pytest.mark.slow
def test_lines_whose_snapshots_were_thinned_get_no_author(old):
    old.daemon.env["MEMORYD_HISTORY__KEEP_LAST"] = "3"
    with release.running(old.daemon):
        for number in range(8):
            old.adds(str(number), str(number), "link")
    old.daemon.start()
    blamed = old.blame()
    assert (blamed[:4], blamed[-2:]) == ([(n,) for n in "0123"], [("6", "6"), ("7", "7")])
    assert all(line[1:] in ((), line[:1]) for line in blamed)
    assert {each.cause for each in old.client.changes("coder").changes} == {"task"}


@release.needed
@pytest.mark.slow
def test_snapshots_whose_events_are_gone_prove_nothing(old):
    old.daemon.env["MEMORYD_LIMITS__EVENTS"] = "6"
    with release.running(old.daemon):
        for number in range(8):
            old.adds(str(number), str(number), "link")
    old.daemon.start()
    blamed = old.blame()
    assert (blamed[:5], blamed[-1]) == ([(n,) for n in "01234"], ("7", "7"))


@release.needed
@pytest.mark.slow
def test_a_database_that_the_release_set_aside_proves_nothing(old, tmp_path):
    old.daemon.folder("coder").joinpath("files").mkdir(parents=True)
    with release.running(old.daemon):
        lease = old.begin("2", "link")
        (old.daemon.folder("coder") / "store.db").write_text("not a database" * 100)
        old.append(lease, "of anyone")
        lease.release()
    old.daemon.start()
    assert old.blame() == [("of anyone",)]


def test_a_task_that_outlives_the_database_is_not_given_every_line(tasks):
    tasks.adds("1", "old")
    lease = tasks.begin("2", "link")
    lose_database(tasks.daemon)
    tasks.append(lease, "unsure")
    eventually(lambda: tasks.daemon.log("database.set_aside"))
    assert tasks.blame() == [("old",), ("unsure",)]
    tasks.append(lease, "new")
    lease.release()
    assert tasks.blame() == [("old",), ("unsure",), ("new", "2")]
    tasks.client.revert("coder", task="2")
    assert tasks.lines() == ["old", "unsure"]


@pytest.mark.parametrize("mode", ["link", "direct"])
def test_a_task_whose_database_is_deleted_gets_no_old_line(tasks, mode):
    tasks.adds("1", "old")
    lease = tasks.begin("2", mode, ttl_seconds=600)
    lose_database(tasks.daemon, content=None)
    tasks.client.store("coder").facts.add("This makes a new database.")
    assert tasks.blame() == [("old",)]
    tasks.append(lease, "new")
    lease.release()
    assert tasks.blame() == [("old",), ("new", "2")]


def test_files_without_a_database_are_no_change(tasks):
    tasks.adds("1", "old")
    lose_database(tasks.daemon, content=None)
    tasks.adds("2", "new", "link")
    assert tasks.blame() == [("old",), ("new", "2")]
    assert [each.tasks for each in tasks.client.changes("coder").changes] == [["2"]]


def test_held_changes_are_counted_after_a_lost_catalog(tasks):
    tasks.adds("1", "held", "review")
    tasks.daemon.stop()
    for file in tasks.daemon.state.glob("catalog.db*"):
        file.unlink()
    assert tasks.daemon.start().client.status().held_changes == 1


@pytest.mark.parametrize("then", ["nothing", "a restart", "a lost catalog"])
def test_lines_that_a_release_failed_to_record_never_pass_to_a_task_that_stays(daemon, tasks, then):
    tasks.adds("first", "old")
    daemon.restart(probe=[("skip", ("notice writes",))])
    stays, leaves = tasks.begin("stays", "link"), tasks.begin("leaves", "link")
    tasks.append(leaves, "unrecorded")
    daemon.probe("refuse", "record a snapshot", "EIO", 1)
    assert "cannot take a snapshot" in leaves.release().warnings[0]
    if then != "nothing":
        daemon.kill()
        for file in daemon.state.glob("catalog.db*") if then == "a lost catalog" else ():
            file.unlink()
        daemon.start()
    assert tasks.blame() == [("old", "first"), ("unrecorded",)]
    tasks.append(stays, "later")
    stays.release()
    assert tasks.blame()[2:] == [("later", "stays")]
