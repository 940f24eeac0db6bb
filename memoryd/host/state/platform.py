"""What this machine offers. It is asked once, at the start, and nothing else guesses.

What memoryd can't do without stops the start with its name. The rest has one alternative each.
"""

import os
import resource
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass

from memoryd.fs import linux
from memoryd.model.errors import CannotStart

SQLITE = 3, 36
BOOT_ID = "/proc/sys/kernel/random/boot_id"
_SQLITE_PARTS = {"FTS5": "CREATE VIRTUAL TABLE t USING fts5 (a)", "JSON": "SELECT json('1')"}


@dataclass(frozen=True)
class Platform:
    """What differs between the machines on which memoryd runs."""

    has_pidfds: bool
    """Without them, a holder's exit is seen at the next sweep."""
    descriptors: int

    # The shares of the descriptors. What is left is for the work itself.

    @property
    def connections(self) -> int:
        return max(self.descriptors * 3 // 8, 1)

    @property
    def pidfds(self) -> int:
        return self.descriptors // 8 if self.has_pidfds else 0

    @property
    def task_sockets(self) -> int:
        return self.descriptors // 4

    @property
    def removed_databases(self) -> int:
        return self.descriptors // 16

    @classmethod
    def ask(cls) -> "Platform":
        _require_sqlite()
        if lacking := linux.lacking():
            raise CannotStart(f"this C library has no {lacking[0]}. Use glibc 2.28 or later.")
        for path in BOOT_ID, "/proc/self/stat", "/proc/self/fd":
            if not os.access(path, os.R_OK):
                raise CannotStart(
                    f"{path} can't be read. Mount all of /proc, or upgrade a sandbox that lacks it."
                )
        return cls(_has_pidfds(), resource.getrlimit(resource.RLIMIT_NOFILE)[0])


def _require_sqlite() -> None:
    ours = f"this Python has SQLite {sqlite3.sqlite_version}"
    if sqlite3.sqlite_version_info < SQLITE:
        raise CannotStart(f"{ours}, and memoryd needs {SQLITE[0]}.{SQLITE[1]} or later.")
    with closing(sqlite3.connect(":memory:")) as db:
        if not hasattr(db, "serialize"):
            raise CannotStart(f"{ours}, but was built for an older one. Use another Python.")
        for name, sql in _SQLITE_PARTS.items():
            try:
                db.execute(sql)
            except sqlite3.OperationalError:
                raise CannotStart(f"{ours} without {name}. Use one that has it.") from None


def _has_pidfds() -> bool:
    """Python lacks the call if it was built for an old kernel, and a sandbox may refuse it."""
    with suppress(AttributeError, OSError):
        os.close(os.pidfd_open(os.getpid()))
        return True
    return False
