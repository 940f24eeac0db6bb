"""Work that fails part of the way, and what a retry or a later start makes of it."""

from contextlib import suppress

import pytest

from memoryd import NoDaemon, NoSuchStore, StorageFailed
from tests.support.files import holding

OLD, NEW = {"a.md": "old", "b.md": "old"}, {"a.md": "new", "c.md": "new"}


def test_an_erasure_that_a_start_cannot_finish_never_takes_later_memory(daemon):
    daemon.seed("coder", OLD)
    destroy = "destroy a store"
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
    daemon.probe("refuse", "forget a pending request", "EIO")
    with pytest.raises(StorageFailed):
        daemon.client.erase("coder")
    daemon.seed("coder", NEW)
    daemon.restart()
    assert daemon.files("coder") == NEW


def test_a_restore_that_fails_half_way_says_how_to_undo_it(daemon):
    daemon.seed("coder", OLD)
    daemon.seed("coder", NEW)
    new, old = (each.id for each in daemon.client.log("coder").snapshots)
    daemon.probe("refuse", "put a file in place", "EIO")
    with pytest.raises(StorageFailed, match=f"memoryd restore coder/default {new}"):
        daemon.client.restore("coder", old)
    daemon.restart().client.restore("coder", new)
    assert daemon.files("coder") == OLD | NEW


def test_erasing_again_removes_what_a_failed_erasure_left_in_staging(daemon):
    daemon.seed("coder", {"a.md": "zebra"})
    daemon.probe("refuse", "remove a tree", "EIO", 2)
    with pytest.raises(StorageFailed):
        daemon.client.erase("coder")
    with suppress(NoSuchStore):
        daemon.client.erase("coder")
    assert holding(daemon.state, "zebra") == []
