"""History's size follows the change, and sharing hides neither damage nor an erased text."""

import random
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from memoryd import NotFound, StorageFailed
from tests.store.history.test_history import cat, snapshots
from tests.support.files import holding
from tests.support.samples import log_lines
from tests.support.waiting import eventually


def state_size(daemon):
    """Without the reserve, which is there before any store and never grows."""
    size = 0
    with suppress(FileNotFoundError):
        for path in daemon.state.rglob("*"):
            if path != daemon.state / "reserve":
                size += path.lstat().st_size
        return size
    return state_size(daemon)


def await_snapshot(daemon, count):
    def is_taken():
        with suppress(NotFound):
            return len(snapshots(daemon)) >= count

    eventually(is_taken)


def database(rows):
    generator = random.Random(1)
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, data)")
        db.executemany(
            "INSERT INTO t VALUES (NULL, ?)", [(generator.randbytes(1000),) for _ in range(rows)]
        )
        db.commit()
        return db.serialize()


def append(path, turn):
    with path.open("a") as file:
        file.write(f"turn {turn} ".ljust(99, ".") + "\n")


def insert_line(path, turn):
    lines = path.read_bytes().splitlines(keepends=True)
    lines.insert(turn * 997, b"inserted in turn %d\n" % turn)
    (new := path.parent.parent / "new").write_bytes(b"".join(lines))
    new.replace(path)


def insert_row(path, turn):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("INSERT INTO t VALUES (NULL, ?)", [f"turn {turn}"])


CASES = {
    "append": (lambda: log_lines(3_000_000), append, 10),
    "insertion": (lambda: log_lines(3_000_000), insert_line, 4),
    "row": (lambda: database(29_000), insert_row, 12),
}


@pytest.mark.parametrize("mode", ["link", "copy"])
@pytest.mark.parametrize("case", CASES)
def test_small_changes_to_a_large_file_leave_at_most_three_times_its_size(daemon, home, case, mode):
    make, change, turns = CASES[case]
    daemon.seed("coder", {"large": (first := make())})
    with daemon.client.mount("coder", home, mode=mode) as lease:
        path = Path(lease.env["MEMORYD_MEMORY_DIR"], "large")
        for turn in range(turns):
            count = len(snapshots(daemon))
            change(path, turn)
            await_snapshot(daemon, count + 1)
            eventually(lambda: state_size(daemon) <= 3 * len(first))
        last = path.read_bytes()
    assert state_size(daemon) <= 3 * len(first)
    assert len(snapshots(daemon)) > turns
    assert cat(daemon, "latest", "large") == last
    daemon.client.restore("coder", snapshots(daemon)[-1].id)
    assert (daemon.folder("coder") / "files/large").read_bytes() == first


def test_copies_share_their_bases_with_history(daemon):
    daemon.seed("coder", {"log": (log := log_lines(3_000_000))})
    for _ in range(5):
        daemon.client.mount("coder", daemon.home(), mode="copy")
    assert state_size(daemon) <= 3 * len(log)


def test_the_limit_on_history_counts_a_shared_piece_once(stopped):
    daemon, log = stopped.start(history__max_size="700kB"), log_lines(500_000)
    for turn in range(5):
        daemon.seed_whole("coder", {"log": log + b"turn %d\n" % turn})
    assert len(snapshots(daemon)) == 5
    for seed in 1, 2:
        daemon.seed_whole("coder", {"log": log_lines(500_000, seed)})
    assert len(snapshots(daemon)) == 2


def test_a_damaged_piece_is_found_and_never_used_for_a_new_version(daemon):
    log = b"precious\n" + log_lines(200_000)
    daemon.seed("coder", {"log": log})
    daemon.stop()
    path = daemon.folder("coder") / "store.db"
    path.write_bytes(path.read_bytes().replace(b"precious", b"precioux"))
    (daemon.folder("coder") / "files/log").write_bytes(log + b"more\n")
    daemon.start().seed("coder", {})
    assert cat(daemon, "latest", "log") == log + b"more\n"
    assert "1 of its versions" in daemon.client.check(read_data=True).problems[0].problem
    with pytest.raises(StorageFailed, match="digest"):
        daemon.client.restore("coder", snapshots(daemon)[-1].id)


def test_a_copy_whose_base_is_damaged_loses_no_line(daemon, home):
    daemon.seed("coder", {"log": (log := b"precious\n" + log_lines(200_000))})
    lease = daemon.client.mount("coder", home, mode="copy")
    daemon.seed("coder", {"log": log + b"theirs\n"})
    daemon.stop()
    with closing(sqlite3.connect(daemon.folder("coder") / "store.db")) as db, db:
        db.execute("UPDATE pieces SET data = CAST(replace(data, 'precious', 'ours') AS BLOB)")
    (home / "memories/log").write_bytes(log.replace(b"precious", b"ours"))
    daemon.start()
    lease.release()
    kept = "".join(each["log"] for each in (daemon.files("coder"), *daemon.conflicts("coder")))
    assert {"ours", "theirs"} <= set(kept.splitlines())


@pytest.mark.parametrize("mode", ["link", "copy"])
def test_a_text_that_spans_two_pieces_is_erased_from_every_version(daemon, home, mode):
    log = log_lines(400_000)
    daemon.seed("coder", {"log": log})
    with closing(sqlite3.connect(daemon.folder("coder") / "store.db")) as db:
        (left,), (right,) = db.execute("SELECT data FROM pieces WHERE id IN (9, 10) ORDER BY id")
    halves = left.decode().splitlines()[-1], right.decode().splitlines()[0]
    for turn in range(3):
        daemon.seed("coder", {"log": log + b"turn %d\n" % turn})
    with daemon.client.mount("coder", home, mode=mode):
        daemon.client.erase("coder", text=" ".join(halves), force=True)
        assert [holding(daemon.state, half) for half in halves] == [[], []]
    left = log.replace("{}\n{}\n".format(*halves).encode(), b"")
    assert cat(daemon, snapshots(daemon)[-1].id, "log") == left
    assert cat(daemon, "latest", "log") == left + b"turn 2\n"
    assert daemon.client.check(read_data=True).problems == []


def test_erasing_a_path_takes_its_own_pieces_and_leaves_those_of_another_file(daemon):
    log = log_lines(200_000)
    daemon.seed("coder", {"kept": log, "private": log + b"swordfish\n" + log_lines(100_000, 1)})
    daemon.client.erase("coder", path="private")
    assert holding(daemon.state, "swordfish") == []
    assert cat(daemon, "latest", "kept") == log
