"""Trying a request with a fault at each of its changing operations in turn."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from memoryd import DiskFull, NoDaemon, StorageFailed, StoreBusy
from tests.support.daemon import Daemon

KINDS = ["kill", "ENOSPC", "EIO"]
_SHARES = {"kill": (1, 6), "ENOSPC": (2, 18), "EIO": (6, 18), "pause": (1, 10)}


def sweep(root, kind, prepare, act, verify):
    """For each fault point: `prepare`, `act` with the fault, restart, and `verify`.

    `act(daemon, client, prepared)` makes the request. `verify(daemon, prepared, acknowledged)`
    runs after the restart.
    """
    # No sync has to reach a disk for these faults, and in memory the sweep is much quicker.
    with tempfile.TemporaryDirectory(
        dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else root
    ) as at:
        _sweep(Path(at), kind, prepare, act, verify)


def _points(kind):
    """All of them, or with `FEWER_FAULTS` a share for each kind, which the others don't try."""
    first, stride = _SHARES[kind] if os.environ.get("FEWER_FAULTS") else (1, 1)
    return range(first, sys.maxsize, stride)


def _sweep(root, kind, prepare, act, verify):
    expected = {"kill": NoDaemon, "ENOSPC": DiskFull, "EIO": StorageFailed, "pause": StoreBusy}
    points = _points(kind)
    for nth in points:
        (scratch := root / str(nth)).mkdir()
        daemon = Daemon(scratch).start()
        try:
            prepared = prepare(daemon)
            daemon.probe("fail_at", nth, kind)
            try:
                act(daemon, daemon.impatient, prepared)
                acknowledged, happened = True, daemon.probe("disarm")
            except expected[kind]:
                acknowledged, happened = False, True
            daemon.restart()
            try:
                verify(daemon, prepared, acknowledged)
                assert daemon.log("daemon.fault") == []
                assert daemon.client.check(read_data=True).problems == []
                assert list((daemon.state / "pending").iterdir()) == []
                assert list((daemon.state / "staging").iterdir()) == []
            except BaseException as error:
                error.add_note(f"with {kind} at operation {nth}")
                raise
        finally:
            daemon.kill()
        shutil.rmtree(scratch)
        if not happened:
            break
    assert nth > points.start, "no fault was injected"
    print(f"{nth - 1} fault points")
