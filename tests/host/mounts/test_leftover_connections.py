"""A connection outlives its database in a home, and would use the log of the next owner's."""

import fcntl
import os
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
import pytest

from memoryd import HomeBusy
from tests.support import needs
from tests.support.databases import leave_half_folded, leave_in_log, rows_of, sound_rows
from tests.support.faults import sweep
from tests.support.files import tree
from tests.support.git import store_with_a_commit


def make(folder, row):
    leave_in_log(path := Path(folder, "m.db"), f"CREATE TABLE t AS SELECT '{row}'")
    rows_of(path)
    return path


def connect(path, access):
    return closing(sqlite3.connect(f"file:{path}?mode={access}", uri=True, timeout=0))


@pytest.fixture(autouse=True)
def owners(daemon):
    for name in "alice", "bob":
        with daemon.client.mount(name) as lease:
            make(lease.path, name)


def assert_spares_bob(daemon, home, db):
    with daemon.client.mount("bob", home, mode="copy") as lease:
        leave_in_log(Path(lease.path, "m.db"), "INSERT INTO t VALUES ('secret')")
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            db.execute("SELECT * FROM t")
        with suppress(sqlite3.DatabaseError):
            db.executescript("INSERT INTO t VALUES ('stray'); PRAGMA wal_checkpoint(TRUNCATE)")
    assert sound_rows(daemon.folder("bob") / "files/m.db") == ["bob", "secret"]


@pytest.mark.parametrize(
    ("mode", "access"), [("readonly", "rw"), ("readonly", "ro"), ("copy", "ro"), ("review", "ro")]
)
def test_one_to_a_released_copy_is_locked_out(daemon, home, mode, access):
    lease = daemon.client.mount("alice", home, mode=mode)
    with connect(Path(lease.path, "m.db"), access) as db:
        lease.release()
        assert_spares_bob(daemon, home, db)


def test_so_is_a_reader_of_one_that_was_migrated(daemon, home):
    (home / "memories").mkdir()
    with connect(make(home / "memories", "carol"), "ro") as db:
        daemon.client.mount("carol", home).release()
        assert_spares_bob(daemon, home, db)
    assert rows_of(daemon.folder("carol") / "files/m.db") == ["carol"]


def test_a_homes_own_isnt_moved_aside_while_it_is_open(daemon, home):
    (home / "memories").mkdir()
    path = make(home / "memories", "carol")
    with connect(path, "rw"), pytest.raises(HomeBusy, match=r"has .*m\.db open"):
        daemon.client.mount("bob", home, mode="readonly")
    assert (rows_of(path), daemon.leases()) == (["carol"], [])


@needs.program("git")
@pytest.mark.parametrize("where", ["m.db", ".git/tool.db"])
@pytest.mark.parametrize("ends", ["at once", "with its log folded in", "after the release"])
def test_a_commit_that_comes_just_before_the_lock_is_kept(daemon, home, where, ends):
    files = store_with_a_commit(daemon)
    lease = daemon.client.mount("coder", home, mode="copy")
    leave_in_log(path := Path(lease.path, where), "CREATE TABLE t AS SELECT 'one'")
    with (
        ExitStack() as stack,
        daemon.paused("keep readers from a database", lease.release) as reply,
    ):
        if ends == "after the release":
            db = stack.enter_context(connect(path, "rw"))
            db.execute("INSERT INTO t VALUES ('two')")
            stack.callback(db.commit)
            stack.callback(reply.result)
        else:
            leave_in_log(path, "INSERT INTO t VALUES ('two')")
            assert ends == "at once" or rows_of(path)
    lease.release()
    kept = [rows_of(each) for each in files.parent.glob(f"conflicts/*/files/{where}")]
    assert ["one", "two"] in [sound_rows(files / where), *kept]


@needs.root
def test_another_users_database_leaves_nothing_of_ours_in_its_home(daemon, small_disk):
    (home := small_disk / "home").mkdir()
    lease = daemon.client.mount("carol", home, mode="copy")
    make(lease.path, "carol").chmod(0o666)
    os.chown(Path(lease.path, "m.db"), 1234, 1234)
    lease.release()
    held = [each.path for each in psutil.Process(daemon.process.pid).open_files()]
    assert (os.listdir(home), [each for each in held if str(home) in each]) == ([], [])


def test_an_open_lock_file_refuses_no_mount(daemon, home):
    tree(home, {"memories/MEMORY.md": "own\n", "memories/MEMORY.md.lock": ""})
    with open(home / "memories/MEMORY.md.lock"):
        daemon.client.mount("bob", home, mode="readonly", runtime="hermes").release()
    assert (home / "memories/MEMORY.md").read_text() == "own\n"


def test_a_kill_leaves_no_conversation_in_a_home_without_its_log(tmp_path):
    rows = [bytes(9000), "old"]

    def prepare(daemon):
        leave_half_folded((home := daemon.home()) / "state.db", "zeroblob(9000)", "'old'")
        return home

    def mount(client, home):
        return client.mount("coder", home, runtime="hermes", conversation="c", request_id="once")

    def act(daemon, client, home):
        try:
            mount(client, home)
        finally:
            if (path := home / "state.db").exists() and not path.is_symlink():
                assert (home / "state.db-wal").exists()

    def verify(daemon, home, acknowledged):
        mount(daemon.client, home)
        assert [e.name for e in home.iterdir() if "state.db" in e.name] == ["state.db"]
        assert sound_rows(home / "state.db") == rows

    sweep(tmp_path, "kill", prepare, act, verify)


def with_many_names(folder, stack):
    path = make(folder, "carol")
    for number in range(11):
        os.link(path, folder / f"{number}.db")


def with_two_names_in_a_repository(folder, stack):
    (git := folder / ".git").mkdir()
    os.link(make(git, "carol"), git / "other.db")


def with_a_locked_empty_file(folder, stack):
    (folder / "LOCK").touch()
    fcntl.lockf(stack.enter_context((folder / "LOCK").open()), fcntl.LOCK_SH)


def with_a_reader(folder, stack):
    with connect(folder / "m.db", "rwc") as db:
        db.executescript("CREATE TABLE t (x); INSERT INTO t VALUES (1), (2), (3)")
    stack.enter_context(connect(folder / "m.db", "ro")).executescript("BEGIN; SELECT * FROM t")


@pytest.mark.parametrize("mode", ["link", "copy"])
@pytest.mark.parametrize(
    "fill",
    [with_many_names, with_two_names_in_a_repository, with_a_locked_empty_file, with_a_reader],
)
def test_what_nobody_can_write_leaves_the_home(daemon, home, mode, fill):
    with ExitStack() as stack:
        if mode == "link":
            (home / "memories").mkdir()
            fill(home / "memories", stack)
        with daemon.client.mount("carol", home, mode=mode):
            if mode == "copy":
                fill(home / "memories", stack)
        assert os.listdir(home) == []
    assert daemon.files("carol")
