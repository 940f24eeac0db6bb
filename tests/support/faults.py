"""Trying a request with a fault at each of its changing operations in turn."""

import shutil

from memoryd import DiskFull, NoDaemon, StorageFailed
from tests.support.daemon import Daemon

KINDS = ["kill", "ENOSPC", "EIO"]


def sweep(root, kind, prepare, act, verify):
    """For each fault point: `prepare`, `act` with the fault, restart, and `verify`.

    `act(daemon, client, prepared)` makes the request. `verify(daemon, prepared, acknowledged)`
    runs after the restart. Returns the number of fault points.
    """
    expected = {"kill": NoDaemon, "ENOSPC": DiskFull, "EIO": StorageFailed}[kind]
    nth, happened = 0, True
    while happened:
        nth += 1
        (scratch := root / str(nth)).mkdir()
        daemon = Daemon(scratch).start()
        try:
            prepared = prepare(daemon)
            daemon.probe("fail_at", nth, kind)
            try:
                act(daemon, daemon.impatient, prepared)
                acknowledged, happened = True, daemon.probe("disarm")
            except expected:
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
    assert nth > 1, "no fault was injected"
    print(f"{nth - 1} fault points")
    return nth - 1
