import os
import sqlite3
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from memoryd import HomeBusy
from tests.support import faults
from tests.support.files import DATABASE, tree

MEMORIES = {"MEMORY.md": "tabs", "topics/deep/go.md": "gofmt"}
SWAP = "swap a folder for its link"


def test_memories_become_a_new_store_with_their_modes_and_times(daemon, home):
    source = home / "memories"
    tree(source, MEMORIES)
    (source / "empty").mkdir()
    modes = {"MEMORY.md": 0o640, "topics/deep/go.md": 0o755, "topics/deep": 0o550, "empty": 0o711}
    for path, mode in modes.items():
        os.utime(source / path, ns=(1, 1_500_000_000_123_456_789))
        (source / path).chmod(mode)

    lease = daemon.client.mount("coder", home)

    assert (lease.created, sorted(lease.migration.added)) == (True, sorted(MEMORIES))
    assert (
        os.readlink(source) == lease.path == str(daemon.state / "stores/agents/coder/default/files")
    )
    assert os.listdir(home) == ["memories"]
    assert daemon.files("coder") == MEMORIES
    for path, mode in modes.items():
        found = (source / path).stat()
        assert (stat.S_IMODE(found.st_mode), found.st_mtime_ns) == (mode, 1_500_000_000_123_456_789)


def test_a_new_store_appears_whole_or_not_at_all(daemon, home):
    tree(home / "memories", MEMORIES)
    create = "create a store"
    with daemon.paused(create, lambda: daemon.client.mount("coder", home)):
        assert not daemon.folder("coder").exists()
        (staged,) = daemon.state.glob("staging/*/store/files")
        inode = staged.stat().st_ino
        assert tree(staged) == MEMORIES
    assert (daemon.folder("coder") / "files").stat().st_ino == inode


def test_a_store_with_content_is_filled_and_never_overwritten(daemon, home):
    daemon.seed("coder", {"same.md": "same", "differs.md": "store's", "only.md": "old"})
    inode = (daemon.folder("coder") / "files").stat().st_ino
    tree(home / "memories", {"same.md": "same", "differs.md": "home's", "new/a.md": "new"})

    migration = daemon.client.mount("coder", home).migration

    assert (migration.added, migration.skipped) == (["new/a.md"], ["same.md"])
    assert [each.path for each in migration.conflicts] == ["differs.md"]
    assert daemon.files("coder") == {
        "same.md": "same",
        "differs.md": "store's",
        "only.md": "old",
        "new/a.md": "new",
    }
    assert daemon.conflicts("coder") == [{"differs.md": "home's"}]
    assert (daemon.folder("coder") / "files").stat().st_ino == inode


def test_a_file_and_a_folder_of_one_name_are_both_kept(daemon, home):
    daemon.seed("coder", {"a": "file", "b/x": "in a folder"})
    tree(home / "memories", {"a/x": "home's a", "b": "home's b"})
    daemon.client.mount("coder", home)
    assert daemon.files("coder") == {"a": "file", "b/x": "in a folder"}
    assert daemon.conflicts("coder") == [{"a/x": "home's a"}, {"b": "home's b"}]


def test_a_store_with_only_a_lock_file_takes_the_memories(daemon, home):
    daemon.seed("coder", {"MEMORY.md.lock": ""})
    tree(home / "memories", {"MEMORY.md": "tabs", "MEMORY.md.lock": ""})
    assert daemon.client.mount("coder", home, runtime="hermes").migration.conflicts == []
    assert daemon.files("coder") == {"MEMORY.md": "tabs", "MEMORY.md.lock": ""}


@pytest.mark.parametrize("existing", [{}, {"MEMORY.md": "store's"}])
def test_keep_sets_everything_aside(daemon, home, existing):
    if existing:
        daemon.seed("coder", existing)
    tree(home / "memories", MEMORIES)
    assert daemon.client.mount("coder", home, on_existing="keep").migration.added == []
    assert daemon.files("coder") == existing
    assert daemon.conflicts("coder") == [{path: text} for path, text in MEMORIES.items()]


def test_four_first_mounts_at_once_all_reach_the_store(daemon):
    homes = [daemon.home() for _ in range(4)]
    for home in homes:
        tree(home / "memories", {f"{home.name}.md": home.name})
    first = lambda: daemon.client.mount("coder", homes[0])  # noqa: E731
    with (
        ThreadPoolExecutor() as pool,
        daemon.paused("create a store", first),
    ):
        others = [pool.submit(daemon.client.mount, "coder", home) for home in homes[1:]]
    assert [each.result().created for each in others] == [False] * 3
    assert daemon.files("coder") == {f"{home.name}.md": home.name for home in homes}


@pytest.mark.parametrize("after_swap", [False, True])
def test_a_file_created_during_migration_is_kept(daemon, home, after_swap):
    tree(home / "memories", MEMORIES)
    cwd = os.open(home / "memories", os.O_RDONLY)
    with daemon.paused(SWAP, lambda: daemon.client.mount("coder", home), after=after_swap) as mount:
        Path(f"/proc/self/fd/{cwd}/late.md").write_text("late")
    os.close(cwd)
    assert "late.md" in mount.result().migration.added
    assert daemon.files("coder") == MEMORIES | {"late.md": "late"}
    assert os.listdir(home) == ["memories"]


def test_a_file_changed_during_the_copy_is_copied_again(daemon, home):
    tree(home / "memories", {"a.md": "one"})
    write = "write a file"
    with daemon.paused(write, lambda: daemon.client.mount("coder", home), after=True):
        (home / "memories/a.md").write_text("one two")
    assert (daemon.files("coder"), daemon.conflicts("coder")) == ({"a.md": "one two"}, [])


def test_a_file_appended_to_after_the_copy_is_kept(daemon, home):
    tree(home / "memories", {"a.md": "one"})
    with (
        daemon.paused(SWAP, lambda: daemon.client.mount("coder", home)),
        open(home / "memories/a.md", "a") as file,
    ):
        file.write(" two")
    assert daemon.conflicts("coder") == [{"a.md": "one two"}]


def test_a_file_opened_during_migration_puts_the_source_back_whole(daemon, home):
    tree(home / "memories", MEMORIES)
    with daemon.paused(SWAP, lambda: daemon.client.mount("coder", home)) as mount:
        file = open(home / "memories/MEMORY.md", "a")  # noqa: SIM115
    with file:
        assert isinstance(mount.exception(), HomeBusy)
        file.write(" and more")
    assert not (home / "memories").is_symlink()
    assert tree(home) == {f"memories/{path}": text for path, text in MEMORIES.items()} | {
        "memories/MEMORY.md": "tabs and more"
    }


def test_home_and_store_may_be_on_different_filesystems(daemon):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as home:
        if os.stat(home).st_dev == daemon.state.stat().st_dev:
            pytest.skip("needs a second filesystem")
        tree(Path(home, "memories"), MEMORIES)
        daemon.client.mount("coder", home)
        assert daemon.files("coder") == tree(Path(home, "memories")) == MEMORIES


def test_any_file_name_migrates(daemon, home):
    files = {"a b.md": "1", "line\nbreak": "2", os.fsdecode(b"caf\xe9/\xff"): "3", "x" * 255: "4"}
    daemon.seed("coder", dict.fromkeys(files, "store's"))
    for store, target in (("fresh", home), ("coder", daemon.home())):
        tree(target / "memories", files)
        daemon.command("mount", store, target)
    assert daemon.files("fresh") == files
    assert {k: v for each in daemon.conflicts("coder") for k, v in each.items()} == files
    assert r"line\nbreak" in daemon.command("conflicts").stdout


def test_a_large_migration_is_whole(daemon, home):
    files = {f"d{n % 7}/{n}.md": str(n) for n in range(300)} | {"big": "x" * 3_000_000}
    tree(home / "memories", files)
    assert daemon.client.mount("coder", home).migration.bytes == sum(map(len, files.values()))
    assert daemon.files("coder") == files


def test_a_live_database_is_refused_and_a_closed_one_keeps_its_log(daemon, home):
    (source := home / "memories").mkdir()
    with closing(sqlite3.connect(source / "notes.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t(x); INSERT INTO t VALUES (1)")
        with pytest.raises(HomeBusy):
            daemon.client.mount("coder", home)
        killed = {path.name: path.read_bytes() for path in source.iterdir()}
    tree(source, killed)
    with closing(sqlite3.connect(f"{daemon.client.mount('coder', home).path}/notes.db")) as db:
        assert db.execute("SELECT x FROM t").fetchall() == [(1,)]


def test_files_that_belong_together_are_never_mixed(daemon, home):
    ours = {"notes.db": "store's", ".git/HEAD": "main", ".git/objects/a": "a"}
    daemon.seed("coder", ours)
    git = {".git/HEAD": "main", ".git/objects/b/b": "b"}
    database = {"notes.db": f"{DATABASE}home's", "notes.db-wal": "log"}
    tree(home / "memories", git | database)
    daemon.client.mount("coder", home)
    assert daemon.files("coder") == ours
    assert not (daemon.folder("coder") / "files/.git/objects/b").exists()
    assert daemon.conflicts("coder") == [git, database]


@pytest.mark.parametrize("kind", faults.KINDS)
@pytest.mark.parametrize("stored", [{}, {"MEMORY.md": "store's"}], ids=["new", "existing"])
def test_a_fault_at_any_step_leaves_source_or_store_whole(tmp_path, kind, stored):
    def prepare(daemon):
        if stored:
            daemon.seed("coder", stored)
        tree((home := daemon.home()) / "memories", MEMORIES)
        return home

    def is_kept(daemon):
        conflicts = [{"MEMORY.md": "tabs"}] if stored else []
        return daemon.files("coder") == MEMORIES | stored and daemon.conflicts("coder") == conflicts

    def verify(daemon, home, acknowledged):
        if acknowledged or (home / "memories").is_symlink():
            assert is_kept(daemon)
        else:
            assert tree(home / "memories") == MEMORIES
        assert daemon.names() == (["coder/default"] if daemon.folder("coder").exists() else [])
        daemon.client.mount("coder", home)
        assert is_kept(daemon)
        assert os.listdir(home) == ["memories"]

    faults.sweep(
        tmp_path, kind, prepare, lambda _, client, home: client.mount("coder", home), verify
    )


def test_hard_links_migrate(daemon, home):
    tree(home / "memories", {"0": "same"})
    for number in range(1, 13):
        (home / f"memories/{number}").hardlink_to(home / "memories/0")
    daemon.client.mount("coder", home)
    assert (len(daemon.files("coder")), os.listdir(home)) == (13, ["memories"])
