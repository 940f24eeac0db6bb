"""Renewing the lease of a command that the daemon can't see.

It takes a process of its own, since the command goes on if `run` is killed.
"""

import os
import signal
import time
from contextlib import suppress

from memoryd.cli import api
from memoryd.cli.calls import send
from memoryd.client.connection import Connection
from memoryd.model.errors import MemorydError

TTL = 60
_RENEWAL = 10


class Keeper:
    """A forked process that renews a lease until it is stopped, or another process has ended."""

    def __init__(self, socket: str, lease: str, holder: int) -> None:
        self._pid = os.fork()
        if self._pid == 0:
            try:
                os.setsid()
                for name in os.listdir("/proc/self/fd"):  # Or a reader of our output would wait.
                    with suppress(OSError):
                        os.close(int(name))
                _renew_while_alive(Connection(socket, None), lease, holder)
            finally:
                os._exit(0)

    def stop(self) -> None:
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)


def _renew_while_alive(connection: Connection, lease: str, pid: int) -> None:
    process = os.open(f"/proc/{pid}", os.O_RDONLY)  # A later one with its pid has another folder.
    while _is_alive(process):
        with suppress(MemorydError):  # The release says what has become of it.
            send(connection, api.host.Renew(lease=lease))
        time.sleep(_RENEWAL)


def _is_alive(process: int) -> bool:
    """One that has ended has no root, even if nobody has waited for it."""
    try:
        os.readlink("root", dir_fd=process)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
