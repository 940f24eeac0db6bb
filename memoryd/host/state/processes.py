"""Processes, told apart from later ones with the same pid."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from memoryd.model.errors import InvalidArgument


@dataclass(frozen=True)
class Process:
    """Its start is in ticks since boot, since psutil's `create_time` moves with the date."""

    pid: int
    boot_id: str
    start: int

    @classmethod
    def find(cls, pid: int, boot_id: str) -> "Process":
        if (start := _start(pid)) is None:
            raise InvalidArgument(
                f"the daemon sees no running process {pid}. Give a live pid, or a TTL."
            )
        return cls(pid, boot_id, start)

    def is_alive(self, boot_id: str) -> bool:
        try:
            return boot_id == self.boot_id and _start(self.pid) == self.start
        except OSError:
            return True  # Doubt keeps.

    def program(self) -> str | None:
        with suppress(psutil.Error):
            return psutil.Process(self.pid).name()
        return None


def _start(pid: int) -> int | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            fields = file.read(4096).rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    state, threads, start = fields[0], int(fields[17]), int(fields[19])
    # A process whose first thread has left shows as a zombie while its others run.
    return None if state in b"ZX" and threads <= 1 else start


def as_we_see(pid: int, caller: int) -> int:
    """Our number for the process that the caller knows as `pid`, in its own PID namespace."""
    with suppress(OSError):
        callers = _pids(caller)
        if len(callers) == 1:
            return pid
        if callers[-1] == pid:
            return caller
        namespace = os.readlink(f"/proc/{caller}/ns/pid")
        for other in psutil.pids():
            with suppress(OSError):
                if _pids(other)[-1] == pid and os.readlink(f"/proc/{other}/ns/pid") == namespace:
                    return other
    raise InvalidArgument(f"the daemon can't see the caller's process {pid}. Use a TTL instead.")


def _pids(pid: int) -> list[int]:
    line = Path(f"/proc/{pid}/status").read_bytes().partition(b"\nNSpid:")[2].partition(b"\n")[0]
    return [int(each) for each in line.split()] or [pid]


def writers_below(folder: str) -> dict[str, str]:
    """The files there that a process we can see has open for writing, and who has each."""
    found = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            for file in process.open_files():
                if file.path.startswith(f"{folder}/") and file.mode != "r":
                    found[file.path[len(folder) + 1 :]] = f"{process.name()} (pid {process.pid})"
    return found
