"""What each release wrote still opens, whole. `save.py` made the fixtures."""

import subprocess
from pathlib import Path

import psycopg
import pytest

from tests.formats.save import LARGE
from tests.support import postgres
from tests.support.daemon import DAY

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/state.tar.gz"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def assert_memory(daemon, *, scratch=True):
    store = daemon.client.store("coder", agent="coder", task="41")
    assert store.search("tea")[0].added_by.task == "41"
    assert [(f.id, f.text) for f in store.facts.all()] == [
        ("door", "[sensitive]"),
        ("drink", "Likes tea"),
    ]
    assert store.search("code") == []
    assert [each.text for each in store.search("code", sensitive="show")] == ["Door code"]
    layers = store.stats().layers
    assert ([each.count for each in layers.values()], layers["working"].bound) == (
        [2, 1, scratch, 1, 1],
        7,
    )
    files = {path: text for path, text in daemon.files("coder").items() if ".lock" not in path}
    assert files == {"MEMORY.md": "first\n§\nsecond", "deep/é.md": "gofmt\n"}
    assert daemon.client.check(read_data=True).problems == []


def assert_everything(daemon):
    assert_memory(daemon)
    assert daemon.conflicts("coder") == [{"deep/é.md": "other"}]
    assert (daemon.client.show("coder").pinned, bool(daemon.client.show("old").trashed)) == (
        True,
        True,
    )
    assert daemon.files("研" * 100) == {"a": "long name"}
    assert daemon.client.store("coder").facts.revisions("drink")[1].text == "Likes coffee"
    first = daemon.client.log("coder").snapshots[-1].id
    assert daemon.command("cat", "coder", first, "MEMORY.md").stdout == "first"


def assert_changes(daemon, release):
    if release.name == "0.1":
        return
    blamed = [(each.text, each.tasks) for each in daemon.client.blame("team", "MEMORY.md").lines]
    assert blamed == [("- Note 1", ["1"]), ("- Note 3", ["3"])]
    first = daemon.client.log("team").snapshots[-1].id
    assert daemon.command("cat", "team", first, "log.md").stdout == LARGE + "1"
    (held,) = daemon.client.changes("team", state="held").changes
    daemon.client.approve("team", held.id)
    assert daemon.files("team")["held.md"] == "- Push to main\n"


def unpack(fixture, daemon):
    daemon.state.mkdir()
    subprocess.run(["tar", "--no-same-owner", "-xf", fixture], cwd=daemon.state, check=True)


def test_a_state_folder_opens(stopped, release):
    unpack(release / "state.tar.gz", stopped)
    assert_everything(daemon := stopped.start())
    leases = {each.task: each.mode for each in daemon.client.leases().leases}
    linked = {} if release.name == "0.1" else {"42": "link"}  # In 0.1, the erasure ended it.
    assert leases == linked | {"43": "copy"}
    assert "store.erased" in [each.event for each in daemon.client.events("coder").events]
    assert_changes(daemon, release)


def test_scratch_from_before_an_upgrade_is_collected(stopped, release):
    unpack(release / "state.tar.gz", stopped)
    stopped.start().let_pass(3650 * DAY)
    assert stopped.client.expire().records == 1


def test_a_backup_restores(daemon, release):
    daemon.client.restore_backup(release / "backup.tar.gz")
    assert_everything(daemon)
    assert_changes(daemon, release)


def test_an_export_imports(daemon, release):
    daemon.client.import_(None, release / "export.tar.gz")
    assert_memory(daemon)
    assert daemon.conflicts("coder") == [{"deep/é.md": "other"}]


@postgres.needed
def test_a_hub_serves(stopped, release):
    hub = postgres.Postgres()
    try:
        with psycopg.connect(url := hub.new_database()) as db:
            db.execute((release / "hub.sql").read_text())
        stopped.start(hub__url=url).client.sync("coder")
        assert_memory(stopped, scratch=False)
    finally:
        hub.destroy()


@postgres.needed
def test_an_erasure_that_a_crash_cut_off_is_finished_and_reaches_the_hub(stopped, release):
    unpack(release / "interrupted.tar.gz", stopped)
    (queued,) = (stopped.state / "erasures").iterdir()
    assert stopped.files("coder")["deep/é.md"] == "gofmt\n"
    hub = postgres.Postgres()
    try:
        stopped.start(hub__url=(url := hub.new_database()))
        assert stopped.files("coder")["deep/é.md"] == ""
        stopped.client.sync("coder")
        with psycopg.connect(url) as db:
            ids = [id for (id,) in db.execute("SELECT id FROM memoryd.erasures")]
        assert queued.name.partition("-")[2] in ids
    finally:
        hub.destroy()
