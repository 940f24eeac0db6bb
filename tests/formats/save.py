"""Saves today's formats as fixtures: `python -m tests.formats.save NAME ROOT`.

Run it for each release that changes a format, and never change a saved fixture. ROOT is an empty
folder whose path may be published, since events and leases record it.
"""

import subprocess
import sys
import tarfile
from functools import partial
from pathlib import Path

from tests.support.daemon import DAY, Daemon
from tests.support.files import tree
from tests.support.postgres import Postgres

LARGE = "".join(f"Line {number}\n" for number in range(8000))


def populate(daemon):
    daemon.seed("old", {"a": "trashed"})
    daemon.client.sync()
    daemon.let_pass(91 * DAY)
    while not daemon.client.prune().pruned:
        daemon.client.sync()
    daemon.let_pass(-91 * DAY)
    for text in ("first", "first\n§\nsecond"):
        daemon.seed(
            "coder", {"MEMORY.md": text, "deep/é.md": "gofmt\nzebra\n"}, runtime="hermes", task="41"
        )
    tree((home := daemon.home()) / "memories", {"deep/é.md": "other"})
    daemon.client.mount("coder", home, ttl_seconds=600, task="42")
    daemon.client.pin("coder")
    store = daemon.client.store("coder", agent="coder", task="41")
    store.facts.add("Likes coffee", id="drink", tags=["food"])
    store.facts.update("drink", "Likes tea")
    store.facts.add("Door code", id="door", sensitive=True, expires="2999-01-01T00:00:00Z")
    store.working.add("lately")
    store.scratch("e").set("key", [1])
    store.episodes.add("Ann: hello", episode="e", tick=1)
    store.predictions.add({"x": 1}, target_tick=2)
    store.configure(bounds={"working": 7})
    daemon.client.erase("coder", text="zebra", force=True)
    daemon.client.mount(
        "coder", daemon.home(), mode="copy", ttl_seconds=600, task="43", task_socket=True
    )
    daemon.seed("研" * 100, {"a": "long name"})
    populate_changes(daemon)
    daemon.client.sync()


def populate_changes(daemon):
    """What release 0.1 didn't have."""
    for task in "1", "2", "3":
        lines = (f"- Note {number}\n" for number in range(1, int(task) + 1))
        files = {"MEMORY.md": "".join(lines), "log.md": LARGE + task}
        daemon.seed("team", files, task=task, mode="copy")
    daemon.client.revert("team", task="2")
    daemon.seed("team", {"held.md": "- Push to main\n"}, task="4", mode="review")


def interrupt(daemon):
    """Die in an erasure, which waits in `pending/` for a start and in `erasures/` for a hub."""
    erase = partial(daemon.start().impatient.erase, "coder", text="gofmt", force=True)
    with daemon.paused("erase on this host", erase):
        daemon.kill()


def pack_state(daemon, name):
    with tarfile.open(daemon.root / f"{name}.tar", "w") as tar:
        tar.add(daemon.state, ".", filter=lambda each: None if each.name == "./reserve" else each)


if __name__ == "__main__":
    (target := Path(__file__).with_name(sys.argv[1])).mkdir()
    hub = Postgres()
    daemon = Daemon(Path(sys.argv[2])).start(hub__url=(url := hub.new_database()))
    try:
        populate(daemon)
        daemon.client.export("coder", daemon.root / "export.tar")
        daemon.client.backup(daemon.root / "backup.tar")
        dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", url], text=True)
    finally:
        daemon.stop()
        hub.destroy()
    statements = (line for line in dump.splitlines() if line and not line.startswith(("--", "\\")))
    (target / "hub.sql").write_text("\n".join(statements) + "\n")
    pack_state(daemon, "state")
    interrupt(daemon)
    pack_state(daemon, "interrupted")
    for name in ("export", "backup", "state", "interrupted"):
        packed = subprocess.check_output(["gzip", "-9nc", daemon.root / f"{name}.tar"])
        (target / f"{name}.tar.gz").write_bytes(packed)
