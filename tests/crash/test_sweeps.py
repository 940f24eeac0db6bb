"""A kill, a full disk and an I/O error at every changing operation of each kind of request."""

import ast
import os
from contextlib import suppress

import pytest

from memoryd import CannotErase, NoSuchStore
from tests.crash.reading import snapshots
from tests.support import faults, probes
from tests.support.daemon import DAY
from tests.support.files import holding, tree
from tests.support.needs import PROJECT

each_fault = pytest.mark.parametrize("kind", faults.KINDS)

OLD = {"MEMORY.md": "old\n", "topics/go.md": "go\n"}
NEW = {"MEMORY.md": "new\n", "later.md": "later\n"}
SECRET = "the pin is 4471"


def rewrite(daemon, files):
    with daemon.client.mount("coder", home := daemon.home()):
        replace(home / "memories", files)


def replace(folder, files):
    for path in tree(folder).keys() - files.keys():
        (folder / path).unlink()
    tree(folder, files)


def history(daemon):
    return list(snapshots(daemon.client, "coder").values())


def sweep(root, kind, prepare, act, verify):
    """With the same steps on every run, so that timing can't hide one from the faults."""

    def steadily(daemon):
        daemon.probe("skip", "notice writes")  # The watcher's snapshots.
        daemon.probe("skip", "trust a file's stamp")
        return prepare(daemon)

    faults.sweep(root, kind, steadily, act, verify)


@each_fault
@pytest.mark.parametrize("stored", [None, OLD], ids=["new", "existing"])
def test_mount(tmp_path, kind, stored):
    def prepare(daemon):
        if stored:
            daemon.seed("coder", stored)
        return daemon.home()

    def verify(daemon, home, acknowledged):
        if acknowledged:
            assert len(daemon.leases()) == 1
            assert (home / "memories").resolve() == daemon.folder("coder") / "files"
        daemon.client.mount("coder", home, request_id="once")
        assert len(daemon.leases()) == 1
        assert tree(home / "memories") == daemon.files("coder") == (stored or {})
        assert os.listdir(home) == ["memories"]

    def act(_, client, home):
        client.mount("coder", home, request_id="once")

    sweep(tmp_path, kind, prepare, act, verify)


@each_fault
@pytest.mark.parametrize("stored", [None, OLD], ids=["first", "later"])
def test_snapshot(tmp_path, kind, stored):
    def prepare(daemon):
        if stored:
            daemon.seed("coder", stored)
        lease = daemon.client.mount("coder", home := daemon.home())
        replace(home / "memories", NEW)
        return {"lease": lease.lease}

    def act(_, client, task):
        task["warnings"] = client.release(task["lease"]).warnings

    def verify(daemon, task, acknowledged):
        before = [stored] if stored else []
        assert daemon.files("coder") == NEW
        if acknowledged:
            assert daemon.leases() == []
            assert history(daemon) == [NEW, *before] or "snapshot" in task["warnings"][0]
        daemon.client.release(task["lease"])
        assert daemon.leases() == []
        daemon.client.mount("coder", daemon.home())
        assert history(daemon) == [NEW, *before]

    sweep(tmp_path, kind, prepare, act, verify)


@each_fault
def test_restore(tmp_path, kind):
    def prepare(daemon):
        rewrite(daemon, OLD)
        rewrite(daemon, NEW)
        return daemon.client.log("coder").snapshots[-1].id

    def act(_, client, id):
        return client.restore("coder", id, request_id="once")

    def verify(daemon, id, acknowledged):
        files = daemon.files("coder")
        if acknowledged:
            assert files == OLD
        elif kind == "kill":
            assert files in (OLD, NEW)
        assert files.items() <= OLD.items() | NEW.items()
        undo = act(daemon, daemon.client, id).undo
        assert daemon.files("coder") == OLD
        assert NEW in history(daemon)
        if kind == "kill":
            assert snapshots(daemon.client, "coder")[undo] == NEW

    sweep(tmp_path, kind, prepare, act, verify)


@each_fault
@pytest.mark.parametrize("format", ["archive", "folder"])
def test_import(tmp_path, stopped, kind, format):
    stored, arriving = {"MEMORY.md": "old\n"}, NEW
    tree(folder := tmp_path / "source", arriving)
    source = folder
    if format == "archive":
        stopped.start().seed("other", arriving)
        stopped.client.export("other", source := tmp_path / "other.tar")

    def is_merged(daemon):
        merged = daemon.files("coder") == arriving | stored
        return merged and daemon.conflicts("coder") == [{"MEMORY.md": "new\n"}]

    def act(_, client, __):
        client.import_("coder", source)

    def verify(daemon, _, acknowledged):
        assert daemon.files("coder") in (stored, arriving | stored)
        assert is_merged(daemon) or not acknowledged
        act(daemon, daemon.client, None)
        assert is_merged(daemon)
        assert tree(folder) == arriving

    sweep(tmp_path, kind, lambda daemon: daemon.seed("coder", stored), act, verify)


@each_fault
@pytest.mark.parametrize("scope", ["store", "path", "text"])
def test_erase(tmp_path, kind, scope):
    before = {"keep.md": "keep\n", "pin.md": f"first\n{SECRET}\n"}
    selection, after = {
        "store": ({}, {}),
        "path": ({"path": "pin.md"}, {"keep.md": "keep\n"}),
        "text": ({"text": SECRET}, {"keep.md": "keep\n", "pin.md": "first\n"}),
    }[scope]
    conflict = {"pin.md": f"{SECRET}\n"}
    tree(source := tmp_path / "source", conflict)

    def prepare(daemon):
        daemon.seed("coder", before)
        daemon.client.import_("coder", source)

    def act(_, client, __):
        client.erase("coder", **selection, request_id="once")

    def is_done(daemon):
        return daemon.files("coder") == after and not holding(daemon.state, SECRET)

    def is_undone(daemon):
        return daemon.files("coder") == before and daemon.conflicts("coder") == [conflict]

    def verify(daemon, _, acknowledged):
        if acknowledged:
            assert is_done(daemon)
        elif kind == "kill":
            assert is_done(daemon) or (is_undone(daemon) and history(daemon) == [before])
        # After an error, a whole store may be gone although its caller wasn't told so.
        with suppress(*([NoSuchStore] if scope == "store" and kind != "kill" else [])):
            act(daemon, daemon.client, None)
        assert is_done(daemon)
        if scope == "store":
            assert daemon.names() == []
        else:
            assert history(daemon) == [after]

    sweep(tmp_path, kind, prepare, act, verify)


@each_fault
def test_erase_in_a_running_copy(tmp_path, kind):
    def prepare(daemon):
        daemon.seed("coder", {"pin.md": f"first\n{SECRET}\nlast\n"})
        lease = daemon.client.mount("coder", home := daemon.home(), mode="copy", ttl_seconds=600)
        return lease, home

    def act(_, client, task):
        try:
            client.erase("coder", text=SECRET, force=True, request_id="once")
        except CannotErase as error:
            assert f"pin.md in {task[1]}" in str(error) and "Erase the text again" in str(error)
            client.erase("coder", text=SECRET, force=True)

    def verify(daemon, task, acknowledged):
        lease, home = task
        if not acknowledged:
            act(daemon, daemon.client, task)
        assert holding(daemon.state, SECRET) + holding(home, SECRET) == []
        with open(f"{lease.path}/pin.md", "a") as file:
            file.write("later\n")
        lease.release()
        lines = daemon.files("coder")["pin.md"].splitlines()
        assert [line for line in lines if line.strip()] == ["first", "last", "later"]

    sweep(tmp_path, kind, prepare, act, verify)


@each_fault
def test_erase_of_a_renamed_file(tmp_path, kind):
    notes = "".join(f"{SECRET}, says note {number}\n" for number in range(6))

    def prepare(daemon):
        rewrite(daemon, {"old.md": notes})
        daemon.client.mount("coder", copy := daemon.home(), mode="copy")
        daemon.client.mount("coder", home := daemon.home())
        replace(home / "memories", {"new.md": notes + "and one more\n"})
        return {"copy": copy}

    def act(_, client, task):
        try:
            erased = client.erase("coder", path="new.md", force=True, request_id="once")
        except CannotErase as error:
            assert f"old.md in {task['copy']}" in str(error)
            erased = client.erase("coder", path="old.md", force=True)  # As it advises.
        task["is_told"] = "a snapshot failed" in " ".join(erased.not_reached)

    def verify(daemon, task, acknowledged):
        if not acknowledged:
            act(daemon, daemon.client, task)
        assert daemon.files("coder") == {}
        left = holding(daemon.state, SECRET) + holding(task["copy"], SECRET)
        assert left == [] or (task["is_told"] and kind != "kill")

    sweep(tmp_path, kind, prepare, act, verify)


@each_fault
def test_expiry(tmp_path, kind):
    def prepare(daemon):
        daemon.seed("due", {"pin.md": SECRET})
        daemon.let_pass(91 * DAY)
        daemon.client.prune()
        daemon.seed("coder", OLD)
        daemon.let_pass(15 * DAY)

    def verify(daemon, *_):
        if daemon.trashed():
            assert tree(daemon.folder("due", "trash") / "files") == {"pin.md": SECRET}
        daemon.client.prune()
        assert daemon.trashed() == holding(daemon.state, SECRET) == []
        assert daemon.files("coder") == OLD

    sweep(tmp_path, kind, prepare, lambda _, client, __: client.prune(), verify)


def test_the_probes_count_every_call_that_changes_a_file():
    changing = {
        *("chmod", "chown", "copy_file_range", "fchmod", "fchown", "fdatasync", "fsync"),
        *("ftruncate", "lchown", "link", "makedirs", "mkdir", "mkfifo", "mknod", "open"),
        *("posix_fallocate", "pwrite", "remove", "removedirs", "rename", "renames", "replace"),
        *("rmdir", "sendfile", "setxattr", "symlink", "truncate", "unlink", "utime", "write"),
    }
    used = {
        node.attr
        for package in ("fs", "store", "host")
        for path in (PROJECT / "memoryd" / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "os"
    }
    assert used & changing == {name for owner, name in probes.CHANGES if owner is os}
