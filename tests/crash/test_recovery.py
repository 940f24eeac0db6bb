"""Work that fails part of the way, and what a retry or a later start makes of it."""

import pytest

from memoryd import AlreadyExists, NoDaemon, NotFound, StorageFailed
from tests.support.daemon import Daemon

OLD, NEW = {"a.md": "old", "b.md": "old"}, {"a.md": "new", "c.md": "new"}


def test_an_erasure_that_a_start_cannot_finish_never_takes_later_memory(daemon):
    daemon.seed("coder", OLD)
    destroy = "memoryd.host.stores:Stores.destroy"
    with daemon.paused(destroy, lambda: daemon.impatient.erase("coder")) as erasure:
        daemon.kill()
    assert isinstance(erasure.exception(), NoDaemon)
    daemon.start(probe=[("refuse", (destroy, "EIO"))])
    assert len(daemon.log("request.unfinished")) == 1
    daemon.seed("coder", NEW)
    daemon.restart()
    assert daemon.files("coder") == OLD | NEW


def test_a_finished_erasure_that_stays_pending_is_not_repeated(daemon):
    daemon.seed("coder", OLD)
    daemon.probe("refuse", "memoryd.host.intents:Intents._forget", "EIO")
    with pytest.raises(StorageFailed):
        daemon.client.erase("coder")
    daemon.seed("coder", NEW)
    daemon.restart()
    assert daemon.files("coder") == NEW


def test_a_restore_that_fails_half_way_says_how_to_undo_it(daemon):
    daemon.seed("coder", OLD)
    daemon.seed("coder", NEW)
    new, old = (each.id for each in daemon.client.log("coder").snapshots)
    daemon.probe("refuse", "memoryd.store.live:place", "EIO")
    with pytest.raises(StorageFailed, match=f"memoryd restore coder/default {new}"):
        daemon.client.restore("coder", old)
    daemon.restart().client.restore("coder", new)
    assert daemon.files("coder") == OLD | NEW


def test_too_short_an_id_is_called_so(daemon):
    daemon.seed("coder", OLD)
    with pytest.raises(NotFound, match="at least 4"):
        daemon.client.restore("coder", daemon.client.log("coder").snapshots[0].id[:3])


@pytest.fixture
def fresh(tmp_path):
    """A second daemon, with no stores."""
    (root := tmp_path / "fresh").mkdir()
    yield (daemon := Daemon(root).start())
    daemon.kill()


def test_a_backup_that_fails_half_way_in_can_be_restored_again(daemon, fresh, tmp_path):
    daemon.seed("first", OLD)
    daemon.seed("second", NEW)
    daemon.client.backup(backup := tmp_path / "all.tar")
    adopt = "memoryd.host.stores:Stores.adopt"
    with fresh.paused(adopt, lambda: fresh.client.restore_backup(backup), after=True) as failed:
        fresh.probe("refuse", adopt, "EIO", 1)
    assert isinstance(failed.exception(), StorageFailed)
    fresh.client.restore_backup(backup)
    assert (fresh.files("first"), fresh.files("second")) == (OLD, NEW)
    with pytest.raises(AlreadyExists):
        fresh.client.restore_backup(backup)


def test_one_deep_folder_does_not_spoil_a_backup(daemon, fresh, tmp_path):
    daemon.seed("coder", deep := {"d/" * 198 + "a.md": "deep"})
    daemon.client.backup(tmp_path / "all.tar")
    fresh.client.restore_backup(tmp_path / "all.tar")
    assert fresh.files("coder") == deep
