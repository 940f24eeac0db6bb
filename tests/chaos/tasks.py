"""The tasks, and what they and their runner do to the files in a home."""

import itertools
import shutil
import sqlite3
import threading
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import Popen

from tests.chaos.oracle import Fate, Line, Oracle, ids_in

CONVERSATION = "state.db"
_IN_MEMORIES = {
    path: f"memories/{path}" for path in ("AGENTS.md", "DREAMS.md", "memory/log.md", "notes.md")
}
FILES = {
    "generic": _IN_MEMORIES,
    "hermes": _IN_MEMORIES,
    "openclaw": {"DREAMS.md": "DREAMS.md", "memory/log.md": "memory/log.md"},
    "deepagents": {"AGENTS.md": "AGENTS.md"},
}
"""For each runtime, where the store's files are in a home. They overlap, so that tasks meet."""


@dataclass(eq=False)
class Task:
    oracle: Oracle
    number: int
    store: str
    runtime: str
    mode: str
    home: Path | None
    holder: Popen | None = None
    """With none, a TTL holds its lease."""
    lease: str | None = None
    conversation: str | None = None
    """The conversation's store."""
    is_live: bool = False
    """Whether the daemon should list its lease."""
    may_have_ended: bool = False
    """Set before its lease is made to end under its writers."""
    is_erased: bool = False
    """Whether an erasure took its whole store, or ended its lease."""
    may_be_forgotten: bool = False
    """Whether the daemon has had a reason to forget its lease."""
    in_store: list[Line] = field(default_factory=list)
    """What it wrote straight into the store. That is all live by the time the task is over."""
    in_home: list[Line] = field(default_factory=list)
    """What it wrote in a copy, or in place of a link."""
    writers: list["Writer"] = field(default_factory=list)
    _numbers: itertools.count = field(default_factory=itertools.count)

    def __str__(self):
        state = ", no longer leased" if self.lease and not self.is_live else ""
        home = f" in {self.home.name}" if self.home else ""
        return f"task {self.number} ({self.store}, {self.runtime}, {self.mode}{home}{state})"

    @property
    def text_paths(self):
        return list(FILES[self.runtime])

    @property
    def paths(self):
        return self.text_paths + ([CONVERSATION] if self.conversation else [])

    def owner_of(self, path):
        return self.conversation if path == CONVERSATION else self.store

    def file(self, path):
        if self.mode == "direct":
            return self.oracle.daemon.folder(self.store) / "files" / path
        return self.home / FILES[self.runtime].get(path, path)

    def top(self, path):
        """The link, folder or file at the top of the home that a file is reached through."""
        return self.home / self.file(path).relative_to(self.home).parts[0]

    def reaches_store(self, path):
        return self.mode == "direct" or self.top(path).is_symlink()

    def has_in_place_of_a_link(self, lines):
        real = [p for p in self.text_paths if self.mode == "link" and not self.reaches_store(p)]
        found = {id for path in real for id in ids_in(self.file(path))}
        return any(line.id in found for line in lines)

    def new_line(self, path, how):
        fate = Fate.DROPPED if self.mode == "readonly" else Fate.PENDING
        origin = f"{how} by {self}"
        line = self.oracle.new(
            self.number, next(self._numbers), self.owner_of(path), path, origin, fate
        )
        line.state = "held" if self.mode == "review" else "live"
        line.is_from_a_copy = self.mode in ("copy", "review") and self.is_live
        return line

    def deletes(self, lines):
        """From its home. Under review, a live line stays until that is approved."""
        for line in lines:
            if self.mode == "review":
                line.unwanted_by.add(str(self.number))
            if self.mode in ("copy", "link") or line.state in ("held", "rejected"):
                self.oracle.delete([line])

    def append(self, path, how="appended"):
        line, file = self.new_line(path, how), self.file(path)
        written = self.in_store if self.reaches_store(path) else self.in_home
        if path == CONVERSATION:
            with closing(sqlite3.connect(file, timeout=30)) as db, db:
                db.execute("CREATE TABLE IF NOT EXISTS messages (text)")
                db.execute("INSERT INTO messages VALUES (?)", (line.text,))
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("a") as out:
                out.write(line.text)
        line.is_written = True
        line.is_stray = written is self.in_store and not self.is_live
        written.append(line)

    def stop_writers(self):
        while self.writers:
            self.writers.pop().stop()

    def end_processes(self):
        self.stop_writers()
        self.end_holder()

    def end_holder(self):
        if self.holder:
            self.holder.kill()
            self.holder.wait()


class Writer(threading.Thread):
    """A thread that appends to a live file under no lock, while the steps go on."""

    PAUSE = 0.004
    LINES = 400

    def __init__(self, task, path, *, keeps_open):
        super().__init__(daemon=True)
        self.task, self.path, self._keeps_open = task, path, keeps_open
        self._stopping = threading.Event()
        self._error = None

    def run(self):
        try:
            self._write()
        except OSError as error:
            # An erasure that ends its lease takes its link.
            if not (self.task.may_have_ended and isinstance(error, FileNotFoundError)):
                self._error = error

    def _write(self):
        file = self.task.file(self.path)
        file.parent.mkdir(exist_ok=True)
        if self._keeps_open:
            with file.open("ab", buffering=0) as out:
                for _ in self._ticks():
                    self._put(out, "written through an open descriptor")
        else:
            for _ in self._ticks():
                with file.open("ab", buffering=0) as out:
                    self._put(out, "appended with >>")

    def _ticks(self):
        """Ever slower, so that a writer lasts for many steps without filling the store."""
        for number in range(self.LINES):
            yield
            if self._stopping.wait(self.PAUSE * (1 + number // 50)):
                return

    def _put(self, out, how):
        line = self.task.new_line(self.path, how)
        line.is_stray = True
        out.write(line.text.encode())
        line.is_stray = self.task.may_have_ended
        line.is_written = True
        self.task.in_store.append(line)

    def stop(self):
        self._stopping.set()
        self.join()
        assert self._error is None, f"{self.task} could not write: {self._error}"


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def clear(home, pattern):
    for path in list(home.glob(pattern)):
        remove(path)
