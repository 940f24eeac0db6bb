"""Processes, told apart from later ones with the same pid."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memoryd.model.errors import UNSEEN_PROCESS, InvalidArgument


@dataclass(frozen=True)
class Process:
    """One process, known by its pid and by its start, in ticks since boot."""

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
        return _name(self.pid)


def _stat(pid: int) -> tuple[bytes, list[bytes]]:
    """Its name, and the fields after that."""
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        before, _, after = file.read(4096).rpartition(b")")
    if len(fields := after.split()) < 20:  # gVisor has nothing to say of one that is ending.
        raise ProcessLookupError
    return before.partition(b"(")[2], fields


def _name(pid: int) -> str | None:
    with suppress(OSError):
        return _stat(pid)[0].decode(errors="replace")
    return None


def _start(pid: int) -> int | None:
    try:
        _, fields = _stat(pid)
    except (FileNotFoundError, ProcessLookupError):
        return None
    state, threads, start = fields[0], int(fields[17]), int(fields[19])
    # A process whose first thread has left shows as a zombie while its others run.
    return None if state in b"ZX" and threads <= 1 else start


def is_in_our_namespace(pid: int) -> bool:
    with suppress(OSError):
        return len(_pids(pid)) == 1
    return False


def as_we_see(pid: int, caller: int) -> int:
    """Our number for the process that the caller knows as `pid`, in its own PID namespace."""
    with suppress(OSError):
        callers = _pids(caller)
        if callers[-1] == pid:
            return caller
        for other in _every_pid():
            with suppress(OSError):
                if _pids(other)[len(callers) - 1 :] == [pid] and _is_beside(other, caller):
                    return other
    raise InvalidArgument(f"{UNSEEN_PROCESS} {pid}. Use a TTL instead.")


def _is_beside(pid: int, caller: int) -> bool:
    """Whether it is in the caller's namespace. Only of our own group may we ask that directly."""
    try:
        return os.readlink(f"/proc/{pid}/ns/pid") == os.readlink(f"/proc/{caller}/ns/pid")
    except PermissionError:
        while pid > 1 and pid != caller:
            pid = int(_stat(pid)[1][1])
        return pid == caller


def _every_pid() -> Iterator[int]:
    return (int(name) for name in os.listdir("/proc") if name.isdecimal())


def _pids(pid: int) -> list[int]:
    line = Path(f"/proc/{pid}/status").read_bytes().partition(b"\nNSpid:")[2].partition(b"\n")[0]
    return [int(each) for each in line.split()] or [pid]


def writers_below(folder: str) -> dict[str, str]:
    """The files there that a process we can see has open for writing, and who has each."""
    found = {}
    for pid in _every_pid():
        with suppress(OSError):
            for link in [f"/proc/{pid}/fd/{number}" for number in os.listdir(f"/proc/{pid}/fd")]:
                with suppress(OSError):
                    # The link's own mode says how the file is open.
                    path, mode = os.readlink(link), os.lstat(link).st_mode
                    if (
                        path.startswith(f"{folder}/")
                        and mode & stat.S_IWUSR
                        and os.path.isfile(path)
                    ):
                        found[path[len(folder) + 1 :]] = f"{_name(pid)} (pid {pid})"
    return found
