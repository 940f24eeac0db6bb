import shutil
import sqlite3
from contextlib import closing

import pytest

from memoryd import StorageFailed
from tests.support.files import tree


def test_a_folder_that_is_not_ours_is_reported_and_left_alone(daemon):
    daemon.seed("coder", {"a": "1"})
    strangers = {
        f"{place}/x/notes": "mine" for place in ("stores/agents/coder", "trash", "staging", "top")
    }
    tree(daemon.state, strangers)
    printed = daemon.command("check", "--repair", status=1).stdout
    assert printed.count("isn't memoryd's") == 4
    assert tree(daemon.state).items() >= strangers.items()


def test_repair_makes_the_catalog_agree_with_the_stores(daemon):
    for store in ("gone", "moved"):
        daemon.seed(store, {"a": "1"})
    shutil.rmtree(daemon.folder("gone"))
    tree(daemon.folder("copied") / "files", {"a": "12"})
    (daemon.state / "trash/agents").mkdir()
    daemon.folder("moved").parent.rename(daemon.state / "trash/agents/moved")
    assert len(daemon.client.check().problems) == len(daemon.client.check().problems) == 3
    assert len(daemon.client.check(repair=True).repaired) == 3
    assert (daemon.names(), daemon.client.check().problems) == (["copied/default"], [])


def test_repair_replaces_a_catalog_that_was_damaged_while_in_use(daemon, home):
    lease = daemon.client.mount("coder", home)
    with closing(sqlite3.connect(daemon.state / "catalog.db")) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        db.executescript(
            "PRAGMA writable_schema=1; UPDATE sqlite_master SET rootpage=2 WHERE name='replies'"
        )
        db.execute("PRAGMA schema_version=999")
    assert daemon.client.check().problems[0].problem == "the catalog is damaged"
    assert daemon.client.check(repair=True).problems == []
    assert (daemon.restart().leases(), daemon.names()) == ([lease.lease], ["coder/default"])


def test_only_read_data_finds_rotten_content_which_is_never_restored(daemon):
    daemon.seed("coder", {"a": "precious"})
    first = daemon.client.log("coder").snapshots[0].id
    daemon.seed("coder", {"a": "newer"})
    daemon.stop()
    path = daemon.folder("coder") / "store.db"
    path.write_bytes(path.read_bytes().replace(b"precious", b"precioux"))
    assert daemon.start().client.check().problems == []
    assert "digests" in daemon.client.check(read_data=True).problems[0].problem
    with pytest.raises(StorageFailed, match="digest"):
        daemon.client.restore("coder", first)
    assert daemon.files("coder") == {"a": "newer"}
    assert daemon.client.check(read_data=True, repair=True).repaired
    daemon.seed("coder", {"a": "precious"})
    assert daemon.command("cat", "coder", "latest", "a").stdout == "precious"
