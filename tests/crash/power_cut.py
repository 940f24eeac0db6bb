"""Cuts the power under a daemon, and prints what survived. Run in a private mount namespace."""

import fcntl
import json
import os
import sqlite3
import struct
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from memoryd import StorageFailed
from tests.support.daemon import Daemon
from tests.support.databases import rows_of
from tests.support.files import tree

EXT4_IOC_SHUTDOWN, WITHOUT_FLUSHING_THE_LOG = 0x8004587D, 2
OLD = {"MEMORY.md": "old\n", "topics/go.md": "go\n"}
NEW = {"MEMORY.md": "new\n", "later/on.md": "later\n"}
MANY = {f"notes/{number}.md": str(number) for number in range(40)}
LARGE = {"large.md": "x" * 5000}
SECRET = "the pin is 4471"


class Disk:
    def __init__(self, root):
        self.image, self.path = root / "image", root / "disk"
        self.path.mkdir()
        with open(self.image, "xb") as image:
            image.truncate(64 << 20)
        subprocess.run(["mkfs.ext4", "-q", "-b", "4096", self.image], check=True)

    @contextmanager
    def mounted(self):
        # Only a sync may save anything: no timed commits, and no help for careless programs.
        options = "loop,commit=600,noauto_da_alloc"
        subprocess.run(["mount", "-o", options, self.image, self.path], check=True)
        try:
            yield
        finally:
            subprocess.run(["umount", self.path], check=True)

    def cut_power(self):
        fd = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            # The ioctl shuts down whichever filesystem the descriptor is on.
            device = os.fstat(fd).st_dev
            backing = Path(
                f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/loop/backing_file"
            )
            if not (backing.exists() and self.image.samefile(backing.read_text().rstrip("\n"))):
                raise AssertionError(f"{self.path} isn't on the test's own image")
            fcntl.ioctl(fd, EXT4_IOC_SHUTDOWN, struct.pack("I", WITHOUT_FLUSHING_THE_LOG))
        finally:
            os.close(fd)


# Each scenario prepares, yields, makes its last request, and yields a check of what survived.
# All is synced in between, so only the last request's own syncs can save what it did.


def migration(daemon, files=OLD):
    tree((home := daemon.home()) / "memories", files)
    yield
    daemon.client.mount("coder", home)
    yield lambda: daemon.files("coder") == files


def large_migration(daemon):
    return migration(daemon, MANY)


def release(daemon, files=NEW):
    daemon.seed("coder", OLD)
    lease = daemon.client.mount("coder", home := daemon.home())
    yield
    tree(home / "memories", files)
    # Another program's sync commits the journal: the files are now empty on the disk.
    with open(daemon.state.parent / "neighbour", "w") as neighbour:
        os.fsync(neighbour.fileno())
    lease.release()
    yield lambda: daemon.files("coder") == OLD | files


def release_of_the_same_content(daemon):
    return release(daemon, OLD)


def release_of_a_file_too_large_for_history(daemon):
    return release(daemon, LARGE)


def release_whose_snapshot_fails(daemon):
    next(steps := release(daemon))
    daemon.probe("refuse", "record a snapshot", "EIO")
    yield
    yield next(steps)


def restore(daemon):
    daemon.seed("coder", OLD)
    daemon.seed("coder", NEW)
    yield
    daemon.client.restore("coder", daemon.client.log("coder").snapshots[-1].id)
    yield lambda: daemon.files("coder") == OLD


def restore_of_a_database(daemon):
    path = daemon.folder("coder") / "files/m.db"
    for script in "PRAGMA page_size = 512; CREATE TABLE t (x)", "INSERT INTO t VALUES (1)":
        with daemon.client.mount("coder"), closing(sqlite3.connect(path)) as db:
            db.executescript(script)
    yield
    daemon.client.restore("coder", daemon.client.log("coder").snapshots[-1].id)
    yield lambda: rows_of(path) == []


def erase_text(daemon):
    daemon.seed("coder", {"MEMORY.md": f"keep\n{SECRET}\n"})
    yield
    daemon.client.erase("coder", text=SECRET)
    yield lambda: daemon.files("coder") == {"MEMORY.md": "keep\n"}


def erase_path(daemon):
    daemon.seed("coder", OLD | {"pin/pin.md": SECRET})
    yield
    daemon.client.erase("coder", path="pin")
    yield lambda: daemon.files("coder") == OLD


def erase_store(daemon):
    daemon.seed("coder", {"MEMORY.md": SECRET})
    yield
    daemon.client.erase("coder")
    yield lambda: daemon.files("coder") == {}


def first_record(daemon):
    facts = daemon.client.store("@alice").facts
    yield
    facts.add("acknowledged", expires_in=3600)

    def is_there_and_expires():
        with suppress(StorageFailed):
            found = [each.text for each in facts.all()]
            daemon.let_pass(3601)
            return (found, daemon.client.expire().records) == (["acknowledged"], 1)
        return False

    yield is_there_and_expires


def later_record(daemon):
    facts = daemon.client.store("@alice").facts
    facts.forget(facts.add("earlier").id)
    return first_record(daemon)


SCENARIOS = {
    each.__name__: each
    for each in (
        *(migration, large_migration, restore, erase_text, erase_path, erase_store),
        *(release, release_of_the_same_content, release_of_a_file_too_large_for_history),
        *(release_whose_snapshot_fails, first_record, later_record, restore_of_a_database),
    )
}


def survives(root, scenario, *, syncing):
    """Homes are on another filesystem, so a migration's source is gone for good."""
    disk = Disk(root)
    daemon = Daemon(root, disk.path / "state")
    probes = [("skip", ("notice writes",))]
    with disk.mounted():
        daemon.start(
            probe=probes + [("never_sync", ())] * (not syncing), history__max_file_size=4000
        )
        try:
            next(steps := scenario(daemon))
            subprocess.run(["sync", "--file-system", disk.path], check=True)
            is_as_acknowledged = next(steps)
            disk.cut_power()
        finally:
            daemon.kill()
    with disk.mounted():
        daemon.start(probe=[("reboot", ())])
        try:
            return {
                "erased_text": [p for p, text in tree(daemon.state).items() if SECRET in text],
                "problems": [each.problem for each in daemon.client.check(read_data=True).problems],
                "as_acknowledged": is_as_acknowledged(),
            }
        finally:
            daemon.kill()


if __name__ == "__main__":
    assert os.readlink("/proc/self/ns/mnt") != os.readlink(f"/proc/{os.getppid()}/ns/mnt")
    results = {}
    for number, (name, scenario) in enumerate(SCENARIOS.items()):
        (root := Path(sys.argv[1], str(number))).mkdir()
        results[name] = survives(root, scenario, syncing=sys.argv[2] == "sync")
        (root / "image").unlink()
    print(json.dumps(results))
