"""An import, an export, a fork, a backup or a restore keeps everything, or says what it doesn't."""

import gzip
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from memoryd import InvalidArgument, InvalidSource, LimitExceeded, Step, StorageFailed, StoreBusy
from tests.support import needs
from tests.support.busy import BUSY_WORK, keep_busy
from tests.support.files import tree
from tests.support.git import git
from tests.support.samples import TURN, lines, rex, texts

WORKING = "working_memory.json"


def unpacked(archive):
    (folder := archive.with_suffix("")).mkdir()
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return folder


@pytest.mark.parametrize("way", ["export", "fork", "backup", "import"])
def test_a_file_that_is_renamed_while_it_is_copied_is_not_missed(daemon, second, home, way):
    client, file = daemon.client, daemon.root / "out.tar"
    daemon.seed("coder", {"old.md": "only copy"})
    tree(home, {"old.md": "only copy"})
    request = {
        "export": lambda: client.export("coder", file),
        "fork": lambda: client.fork("coder", "new"),
        "backup": lambda: client.backup(file),
        "import": lambda: client.import_("new", home),
    }[way]
    source = home if way == "import" else daemon.folder("coder") / "files"
    with daemon.paused("copy files in use", request) as done:
        (source / "old.md").rename(source / "new.md")
    assert done.result().warnings == []
    if way in ("fork", "import"):
        assert daemon.files("new") == {"new.md": "only copy"}
    else:
        second.command(*(["import"] if way == "export" else ["backup", "--restore"]), file)
        assert second.files("coder") == {"new.md": "only copy"}


def test_a_file_that_is_renamed_while_its_folder_is_listed_is_not_missed(daemon):
    daemon.seed("coder", {"old.md": "only copy"})
    files = daemon.folder("coder") / "files"
    daemon.probe("pause", "pack a store's files", False, 1)
    with ThreadPoolExecutor() as pool:
        done = pool.submit(daemon.client.fork, "coder", "new")
        daemon.await_pause()
        daemon.probe("pause", "list a folder", True, 1)
        daemon.probe("resume")
        daemon.await_pause()
        (files / "old.md").rename(files / "new.md")
        daemon.probe("resume")
    assert (done.result().warnings, daemon.files("new")) == ([], {"new.md": "only copy"})


@pytest.mark.parametrize("way", ["export", "fork", "backup", "import"])
def test_a_file_that_dodges_every_listing_fails_the_copy(daemon, home, way):
    tree(home, notes := {"a/z.md": "only copy", "a/1.md": "one", "b/2.md": "two"})
    daemon.seed("coder", notes)
    client, file = daemon.client, daemon.root / "out.tar"
    source = home if way == "import" else daemon.folder("coder") / "files"
    daemon.probe("dodge", str(source / "a"), str(source / "b"), "z.md")
    request = {
        "export": lambda: client.export("coder", file),
        "fork": lambda: client.fork("coder", "new"),
        "backup": lambda: client.backup(file),
        "import": lambda: client.import_("new", home),
    }[way]
    with pytest.raises(StorageFailed if way == "backup" else StoreBusy, match="keep being moved"):
        request()
    assert (daemon.names(), file.exists()) == (["coder/default"], way == "backup")


@pytest.mark.parametrize("work", BUSY_WORK)
def test_a_task_that_is_only_busy_fails_no_copy(daemon, work):
    daemon.seed("coder", notes := {"a/1.md": "one", "b/2.md": "two"})
    keep_busy(daemon, daemon.folder("coder") / "files", work)
    daemon.client.fork("coder", "new")
    daemon.probe("rest")
    assert daemon.files("new").items() >= notes.items()


def test_a_folder_that_a_file_replaces_during_a_copy_is_copied_as_it_ends_up(daemon):
    daemon.seed("coder", {"d/z.md": "only copy", "gone.md": "old"})
    files = daemon.folder("coder") / "files"
    fork = partial(daemon.client.fork, "coder", "new")
    with daemon.paused("copy files in use", fork, after=True) as done:
        (files / "d").rename(files / "e")
        (files / "gone.md").unlink()
        tree(files, {"d": "tea"})
    assert (done.result().warnings, daemon.files("new")) == (
        [],
        {"d": "tea", "e/z.md": "only copy"},
    )


def test_an_unpacked_export_imports_as_its_archive(daemon, client, store):
    daemon.seed("@alice", {"a.md": "note"})
    store.facts.add("PIN 4821", sensitive=True)
    client.export("@alice", file := daemon.root / "alice.tar")
    before = tree(folder := unpacked(file))
    assert client.import_("@copy", folder).format == "archive"
    assert (daemon.files("@copy"), tree(folder)) == ({"a.md": "note"}, before)
    assert texts(client.store("@copy").facts.all()) == ["[sensitive]"]
    tree(folder, {"files/a.md": "edited"})
    with pytest.raises(InvalidSource, match=r"files/a\.md"):
        client.import_("@other", folder)


def test_a_folder_with_a_manifest_of_its_own_is_a_plain_folder(daemon, home):
    tree(home, files := {"manifest.json": json.dumps({"format": 1, "files": {}}), "a.md": "a"})
    daemon.client.import_("coder", home)
    assert daemon.files("coder") == files


def test_the_stores_of_a_whole_host_are_never_imported_into_one(daemon, second):
    daemon.seed("@ann", {"a.md": "Ann's"})
    daemon.client.backup(file := daemon.root / "all.tar")
    for source in unpacked(file), daemon.state:
        with pytest.raises(InvalidSource, match="backup"):
            second.client.import_("@bob", source)
    assert second.names() == []


def test_a_tar_file_that_is_not_an_export_is_refused_with_advice(daemon, home):
    tree(home, {"a.md": "a"})
    shutil.make_archive(daemon.root / "notes", "gztar", home)
    (daemon.root / "records.gz").write_bytes(gzip.compress(lines({"text": "a"}).encode()))
    for name in "notes.tar.gz", "records.gz":
        with pytest.raises(InvalidSource, match="npack it"):
            daemon.client.import_("coder", daemon.root / name)


@pytest.mark.parametrize(
    "name", ["Sensitive", "is_sensitive", "private", "expires_at", "expire_at", "expiresAt"]
)
def test_a_misspelled_mark_is_refused_by_name(daemon, name):
    (file := daemon.root / "in.jsonl").write_text(lines({"text": "PIN 4821", name: True}))
    with pytest.raises(InvalidSource, match=f"line 1: .*{name}"):
        daemon.client.import_("@alice", file)


def test_two_rex_users_folders_never_meet_in_a_store_called_memory(daemon, home):
    tree(home, {f"ann/memory/{WORKING}": rex(TURN)})
    with pytest.raises(InvalidArgument, match="Name the store"):
        daemon.client.import_(None, home / "ann")
    assert daemon.names() == []


def test_notes_beside_rex_files_are_reported(daemon, home):
    tree(home, {WORKING: rex(TURN), "MEMORY.md": "a note"})
    [warning] = daemon.client.import_("coder", home).warnings
    assert "MEMORY.md" in warning


def test_multicas_unfinished_migration_is_no_profile(daemon, home):
    tree(home / "hermes-state/a", {"default/a.md": "1", ".default.migrating-12/a.md": "half"})
    [warning] = daemon.client.import_(None, home).warnings
    assert (".default.migrating-12" in warning, daemon.names()) == (True, ["a/default"])


def test_a_store_that_fills_during_an_import_is_not_pushed_past_its_bound(daemon, store):
    (file := daemon.root / "in.json").write_text(rex(*[TURN] * 60))
    with daemon.paused("merge an import", lambda: daemon.client.import_("@alice", file)) as done:
        store.batch([Step("add", text=str(n), layer="working") for n in range(60)])
    assert isinstance(done.exception(), LimitExceeded)


def test_a_backup_that_lacks_a_store_leaves_the_last_one_and_says_so_when_restored(daemon, second):
    daemon.seed("bad", {"a.md": "closed"})
    daemon.seed("good", {"a.md": "open"})
    daemon.client.backup(file := daemon.root / "all.tar")
    whole = file.read_bytes()
    (daemon.folder("bad") / "files/a.md").chmod(0)
    with pytest.raises(StorageFailed, match=r"all\.tar\.incomplete"):
        daemon.client.backup(file)
    assert file.read_bytes() == whole
    [warning] = second.client.restore_backup(f"{file}.incomplete").warnings
    assert ("bad/default" in warning, second.names()) == (True, ["good/default"])
    (daemon.folder("bad") / "files/a.md").chmod(0o600)
    daemon.client.backup(file)
    assert [each.name for each in daemon.root.glob("all.tar*")] == ["all.tar"]


def test_a_store_whose_folder_is_gone_is_named_by_a_backup(daemon):
    daemon.seed("gone", {"a.md": "a"})
    shutil.rmtree(daemon.folder("gone"))
    tree(daemon.state / "stores/stray", {"a.md": "whose?"})
    warnings = "\n".join(daemon.client.backup(daemon.root / "all.tar").warnings)
    assert "gone/default" in warnings and "stores/stray" in warnings


def test_a_store_that_has_lost_the_file_with_its_name_is_restored(daemon, second):
    daemon.seed(name := "研" * 100, {"a.md": "a"})
    (daemon.folder(name) / "name").unlink()
    daemon.client.backup(file := daemon.root / "all.tar")
    second.client.restore_backup(file)
    assert second.files(name) == {"a.md": "a"}


def test_a_backup_and_its_restore_warn_of_a_damaged_database(daemon, second, store):
    store.facts.add("tea")
    daemon.stop()
    with open(daemon.folder("@alice") / "store.db", "r+b") as db:
        db.seek(8192)
        db.write(b"\xff" * 40_000)
    daemon.start()
    with pytest.raises(StorageFailed) as failed:
        daemon.client.backup(file := daemon.root / "all.tar")
    warning = str(failed.value)
    assert "check --repair" in warning
    assert "@alice" in second.client.restore_backup(file).warnings[0]


def test_a_backup_names_a_folder_that_is_no_known_store(daemon):
    daemon.seed("coder", {"a.md": "a"})
    tree(stray := daemon.state / "stores/agents/coder/%zz", {"files/b.md": "b"})
    [warning] = daemon.client.backup(daemon.root / "all.tar").warnings
    assert warning == f"{stray} isn't a store whose name is known, and is left out."


def test_a_file_that_moves_during_every_try_at_a_copy_fails_it(daemon):
    daemon.seed("coder", {"0.md": "only copy"})
    files = daemon.folder("coder") / "files"
    step = "rename", f"{files}/{{n}}.md", f"{files}/{{next}}.md"
    daemon.probe("play", "copy files in use", [step])
    with pytest.raises(StoreBusy, match="keep being moved"):
        daemon.client.fork("coder", "new")


@needs.program("git")
def test_a_commit_between_the_listing_and_the_copy_leaves_a_sound_repository(daemon):
    daemon.seed("coder", {"a.md": "one"})
    git(files := daemon.folder("coder") / "files", "init", "-q")
    git(files, "commit", "-q", "--allow-empty", "-m", "first")
    (files / ".git/index.lock").touch()
    for nth in 1, 2:
        daemon.probe("pause", "copy files in use", False, nth)
    with ThreadPoolExecutor() as pool:
        fork = pool.submit(daemon.client.fork, "coder", "new")
        for _ in range(2):  # In the pass that ctimes judge, and in the one that is watched.
            daemon.await_pause()
            (files / ".git/index.lock").unlink(missing_ok=True)
            git(files, "commit", "-q", "--allow-empty", "-m", "next")
            daemon.probe("resume")
    assert fork.result().warnings == []
    git(daemon.folder("new") / "files", "fsck")
    git(daemon.folder("new") / "files", "add", "a.md")
