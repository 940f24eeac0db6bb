"""A task that writes a file while the daemon replaces it loses nothing."""

import os
import subprocess
from pathlib import Path

import pytest

from memoryd import MemorydError
from tests.support import faults
from tests.support.daemon import DAY
from tests.support.files import tree
from tests.support.waiting import eventually


def linked(daemon, files):
    """A running link task, and its file `log`."""
    daemon.seed("coder", files)
    lease = daemon.client.mount("coder", daemon.home(), ttl_seconds=1000 * DAY)
    return lease, Path(lease.path) / "log"


def copied(daemon, change):
    """A copy in which `log` has these words added, or with None is deleted."""
    lease = daemon.client.mount("coder", daemon.home(), mode="copy", ttl_seconds=600)
    if change is None:
        (Path(lease.path) / "log").unlink()
    else:
        append(Path(lease.path) / "log", change)
    return lease


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


def lines(daemon):
    return sorted(daemon.files("coder")["log"].splitlines())


def assert_tidy(daemon):
    assert daemon.conflicts("coder") == daemon.client.check(read_data=True).problems == []
    assert not (daemon.folder("coder") / "displaced").exists()


@pytest.fixture
def unwatched(daemon):
    """So that the test alone decides when merges happen."""
    daemon.probe("skip", "notice writes")
    return daemon


@pytest.mark.parametrize("twist", ["none", "restart", "catalog lost"])
def test_lines_of_a_child_that_outlives_its_lease_go_live(daemon, home, holder, twist):
    daemon.seed("coder", {"log": "old\n"})
    daemon.client.mount("coder", home, pid=holder.pid)
    with open(home / "memories/log", "ab", buffering=0) as file:
        copied(daemon, "merged\n").release()
        holder.kill()
        eventually(lambda: not daemon.client.leases().leases)
        if twist == "catalog lost":
            daemon.kill()
            for each in daemon.state.glob("catalog.db*"):
                each.unlink()
        if twist != "none":
            daemon.restart()
        for line in "first", "second":
            file.write(f"{line}\n".encode())
            eventually(lambda line=line: line in lines(daemon))
    eventually(lambda: not (daemon.folder("coder") / "displaced").exists())
    assert lines(daemon) == ["first", "merged", "old", "second"]


@pytest.mark.parametrize("mode", ["ab", "r+b"])
@pytest.mark.parametrize("filesystem", ["exchanges", "can't exchange"])
def test_lines_written_through_a_long_lived_descriptor_go_live_as_the_task_runs(
    daemon, mode, filesystem
):
    if filesystem == "can't exchange":
        daemon.probe("refuse", "rename", "EINVAL")
    lease, log = linked(daemon, {"log": "first\n"})
    expected = ["first"]
    with open(log, mode, buffering=0) as file:
        file.seek(0, os.SEEK_END)
        for number in range(2):
            copied(daemon, f"copy {number}\n").release()
            expected.append(f"copy {number}")
            for _ in range(2):  # The same line twice is two lines.
                file.write(b"ok\n")
                expected.append("ok")
                eventually(lambda: lines(daemon) == sorted(expected))
        assert daemon.client.check().problems == []
        file.write(b"last\n")
    assert lease.release().warnings == []
    assert lines(daemon) == sorted([*expected, "last"])
    assert_tidy(daemon)


def test_a_shell_loop_that_appends_loses_no_line_over_fifty_merges(daemon, tmp_path):
    lease, log = linked(daemon, {"log": ""})
    script = (
        'n=0; until [ -e "$2" ]; do echo "link $n" >> "$1"; n=$((n+1)); sleep .01; done; echo $n'
    )
    command = ["sh", "-c", script, "sh", log, stop := tmp_path / "stop"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as loop:
        try:
            for number in range(50):
                copied(daemon, f"copy {number}\n").release()
        finally:
            stop.touch()
        count = int(loop.stdout.read())
    lease.release()
    expected = [*(f"link {n}" for n in range(count)), *(f"copy {n}" for n in range(50))]
    assert lines(daemon) == sorted(expected)
    assert_tidy(daemon)


def rename_over(log):
    (temporary := log.with_name("new")).write_text("ONE\ntwo\n")
    temporary.rename(log)


@pytest.mark.parametrize(
    ("race", "expected"),
    [
        (lambda log: append(log, "late\n"), "one\ntwo\ncopy\nlate\n"),
        (lambda log: log.write_text("ONE\ntwo\n"), "ONE\ntwo\ncopy\n"),
        (rename_over, "ONE\ntwo\ncopy\n"),
        (Path.unlink, "one\ntwo\ncopy\n"),
    ],
    ids=["append", "rewrite", "rename", "delete"],
)
def test_a_write_between_the_read_and_the_swap_is_merged(unwatched, race, expected):
    lease, log = linked(unwatched, {"log": "one\ntwo\n"})
    with unwatched.paused("swap a file in", copied(unwatched, "copy\n").release) as released:
        race(log)
    released.result()
    lease.release()
    assert unwatched.files("coder") == {"log": expected}
    assert_tidy(unwatched)


def versions_of_log(daemon):
    """Oldest first."""
    ids = [each.id for each in reversed(daemon.client.log("coder").snapshots)]
    return [daemon.command("cat", "coder", id, "log").stdout for id in ids]


@pytest.mark.parametrize("saved", ["one\nown\n", "one\n"])
def test_a_merge_that_a_stale_save_undoes_at_once_is_in_history(unwatched, saved):
    lease, log = linked(unwatched, {"log": "one\n"})
    release = copied(unwatched, "copy\n").release
    with unwatched.paused("swap a file in", release, after=True) as released:
        log.write_text(saved)
    released.result()
    lease.release()
    assert versions_of_log(unwatched) == ["one\n", "one\ncopy\n", saved]
    assert_tidy(unwatched)


def test_a_collected_line_that_a_stale_save_undoes_at_once_is_in_history(unwatched):
    lease, log = linked(unwatched, {"log": "one\n"})
    with open(log, "ab", buffering=0) as file:
        copied(unwatched, "copy\n").release()

        def write_late():
            file.write(b"late\n")
            unwatched.client.diff("coder")

        with unwatched.paused("swap a file in", write_late, after=True):
            log.write_text("one\ncopy\nown\n")
    lease.release()
    assert versions_of_log(unwatched)[-2:] == ["one\ncopy\nlate\n", "one\ncopy\nown\n"]
    assert_tidy(unwatched)


def test_files_that_are_undone_together_share_one_snapshot(unwatched):
    _, log = linked(unwatched, {"log": "one\n", "other": "one\n"})
    copy = copied(unwatched, "one\n")
    append(Path(copy.path) / "other", "copy\n")
    with unwatched.paused("swap a file in", copy.release, after=True, nth=2):
        tree(log.parent, {"log": "one\nown\n", "other": "one\nown\n"})
    assert versions_of_log(unwatched) == ["one\n", "one\none\n", "one\nown\n"]
    merged = unwatched.client.log("coder").snapshots[1].id
    assert unwatched.command("cat", "coder", merged, "other").stdout == "one\ncopy\n"


def test_a_merged_file_that_outgrows_history_at_once_floods_no_history(stopped):
    daemon = stopped.start(history__max_file_size="1kB")
    daemon.probe("skip", "notice writes")
    lease, log = linked(daemon, {"log": "one\n"})
    with daemon.paused("swap a file in", copied(daemon, "copy\n").release, after=True):
        append(log, "x" * 2000)
    lease.release()
    before = daemon.client.log("coder").snapshots
    daemon.client.diff("coder")
    assert daemon.client.log("coder").snapshots == before


def test_a_change_of_mode_after_an_erasure_is_the_tasks(unwatched):
    unwatched.seed("coder", {"log": "one\nzebra\n"}, task="1")
    with unwatched.client.mount("coder", unwatched.home(), task="2") as lease:
        unwatched.client.erase("coder", text="zebra", force=True)
        (Path(lease.path) / "log").chmod(0o700)
    unwatched.command("revert", "coder", "--task", "2")
    assert not (unwatched.folder("coder") / "files/log").stat().st_mode & 0o100


def test_an_append_straight_after_a_merge_makes_no_snapshot_of_its_own(unwatched):
    _, log = linked(unwatched, {"log": "one\n"})
    with unwatched.paused("swap a file in", copied(unwatched, "copy\n").release, after=True):
        append(log, "own\n")
    assert versions_of_log(unwatched) == ["one\n", "one\ncopy\nown\n"]


def test_a_folder_that_takes_the_files_place_at_the_swap_stays_live(unwatched):
    _, log = linked(unwatched, {"log": "one\n"})
    with unwatched.paused("swap a file in", copied(unwatched, "copy\n").release) as released:
        log.unlink()
        tree(log, {"inner": "kept"})
    assert [each.path for each in released.result().migration.conflicts] == ["log"]
    assert unwatched.files("coder") == {"log/inner": "kept"}


@pytest.mark.parametrize("begun", ["before the read", "after the read", "after the swap"])
def test_a_line_that_is_half_written_at_the_swap_is_completed(unwatched, begun):
    lease, log = linked(unwatched, {"log": "one\n"})
    other = copied(unwatched, "copy\n")
    with open(log, "ab", buffering=0) as file:
        file.write(b"half " * (begun == "before the read"))
        with unwatched.paused("swap a file in", other.release):
            file.write(b"half " * (begun == "after the read"))
        file.write(b"half " * (begun == "after the swap") + b"a li")
        unwatched.client.diff("coder")
        assert "a li" not in unwatched.files("coder")["log"]
        file.write(b"ne\nno line end")
        lease.release()
        assert lines(unwatched) == ["copy", "half a line", "no line end", "one"]


def test_a_file_that_a_merge_deletes_comes_back_with_only_the_later_lines(unwatched):
    lease, log = linked(unwatched, {"log": "old\n"})
    with open(log, "ab", buffering=0) as file:
        assert copied(unwatched, None).release().migration.removed == ["log"]
        file.write(b"new\n")
    lease.release()
    assert unwatched.files("coder") == {"log": "new\n"}
    assert_tidy(unwatched)


def test_a_write_to_a_replaced_binary_file_is_a_conflict_that_its_task_is_told_of(unwatched):
    lease, log = linked(unwatched, {"log": "\0old"})
    with open(log, "ab", buffering=0) as file:
        copied(unwatched, " copy").release()
        file.write(b" link")
    unwatched.client.diff("coder")
    assert "conflicts show" in lease.release().warnings[0]
    assert unwatched.files("coder") == {"log": "\0old copy"}
    assert unwatched.conflicts("coder") == [{"log": "\0old link"}]


def test_a_writer_with_no_lease_is_followed_too(daemon):
    daemon.seed("coder", {"log": "one\n"})
    with open(daemon.folder("coder") / "files/log", "ab", buffering=0) as file:
        copied(daemon, "copy\n").release()
        file.write(b"by hand\n")
    daemon.client.mount("coder", daemon.home()).release()
    assert lines(daemon) == ["by hand", "copy", "one"]
    assert_tidy(daemon)


def test_a_forced_restore_keeps_what_the_task_writes_during_and_after_it(unwatched):
    lease, log = linked(unwatched, {"log": "good\n"})
    first = unwatched.client.log("coder").snapshots[-1].id

    def restore():
        return unwatched.client.restore("coder", first, force=True)

    with open(log, "ab", buffering=0) as file:
        file.write(b"bad\n")
        with unwatched.paused("swap a file in", restore):
            file.write(b"during\n")
        file.write(b"after\n")
    lease.release()
    assert unwatched.files("coder") == {"log": "good\nduring\nafter\n"}


@pytest.mark.parametrize("way", ["export", "fork", "backup"])
def test_what_leaves_the_store_has_the_lines_that_were_still_to_collect(
    unwatched, second, tmp_path, way
):
    _, log = linked(unwatched, {"log": "one\n"})
    with open(log, "ab", buffering=0) as file:
        copied(unwatched, "copy\n").release()
        file.write(b"link\n")
        if way == "export":
            unwatched.client.export("coder", tmp_path / "a.tar")
            second.client.import_(None, tmp_path / "a.tar")
        elif way == "backup":
            unwatched.client.backup(tmp_path / "a.tar")
            second.client.restore_backup(tmp_path / "a.tar")
        else:
            unwatched.client.fork("coder", "twin")
    files = unwatched.files("twin") if way == "fork" else second.files("coder")
    assert files == {"log": "one\ncopy\nlink\n"}


def test_a_release_that_cannot_collect_fails_and_its_retry_saves_the_lines(unwatched):
    lease, log = linked(unwatched, {"log": "one\n"})
    with open(log, "ab", buffering=0) as file:
        copied(unwatched, "copy\n").release()
        file.write(b"link\n")
    unwatched.probe("refuse", "put a file in place", "EIO", 1)
    with pytest.raises(MemorydError):
        unwatched.client.release(lease.lease)
    lease.release()
    assert lines(unwatched) == ["copy", "link", "one"]


@pytest.mark.parametrize("kernel", ["tells", "won't tell"])
def test_a_displaced_file_goes_after_a_rest_if_it_is_known_to_be_closed(unwatched, kernel):
    if kernel == "won't tell":
        unwatched.probe("skip", "ask who has a file open")
    lease, _ = linked(unwatched, {"log": "one\n"})
    copied(unwatched, "copy\n").release()
    folder = unwatched.folder("coder") / "displaced"
    assert len(os.listdir(folder)) == 1
    unwatched.let_pass(10)
    unwatched.client.diff("coder")
    assert len(os.listdir(folder)) == (kernel == "won't tell")
    lease.release()
    assert_tidy(unwatched)


def test_a_displaced_file_whose_row_went_with_a_damaged_database_is_kept(unwatched):
    lease, log = linked(unwatched, {"log": "one\n"})
    with open(log, "ab", buffering=0) as file:
        copied(unwatched, "copy\n").release()
        file.write(b"link\n")
    unwatched.stop()
    (unwatched.folder("coder") / "store.db").write_bytes(b"damaged" * 1000)
    unwatched.start()
    assert any("conflicts show" in each for each in lease.release().warnings)
    assert [[*each.values()] for each in unwatched.conflicts("coder")] == [["one\nlink\n"]]


@pytest.mark.parametrize("kind", ["kill", "ENOSPC"])
@pytest.mark.parametrize("change", ["copy\n", None], ids=["replaced", "deleted"])
def test_a_fault_while_lines_are_swapped_and_collected_neither_loses_nor_doubles(
    tmp_path, kind, change
):
    def prepare(daemon):
        daemon.probe("skip", "notice writes")
        daemon.probe("skip", "trust a file's stamp")
        lease, log = linked(daemon, {"log": "one\n"})
        descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
        return {"link": lease, "copy": copied(daemon, change), "open": descriptor}

    def act(_, client, task):
        if "copy" in task:
            client.release(task["copy"].lease)
            del task["copy"]
            os.write(task["open"], b"ok\nok\n")
            os.close(task["open"])
        client.release(task["link"].lease)

    def verify(daemon, task, acknowledged):
        if not acknowledged:
            act(daemon, daemon.client, task)
        assert daemon.files("coder") == {"log": f"one\n{change}ok\nok\n" if change else "ok\nok\n"}
        assert_tidy(daemon)

    faults.sweep(tmp_path, kind, prepare, act, verify)
