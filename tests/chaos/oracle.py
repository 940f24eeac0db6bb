"""What must be true of every line that was ever written, and the checks that it is.

Each line is unique, and names the store that owns it. So wherever one turns up, in a file, a
record or the raw bytes of a database, its fate says whether it may be there.
"""

import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

ID = re.compile(rb"ln\d{12}z")
SQLITE = b"SQLite format 3\0"


class Fate(Enum):
    PENDING = "not acknowledged yet, so it may be in its store or not"
    KEPT = "acknowledged, so it is live exactly once, or in a conflict"
    DELETED = "deleted on purpose, though history or a merge may still have it"
    DROPPED = "a readonly task's, so it is in no store"
    ERASED = "erased, so it is nowhere"


@dataclass(eq=False)
class Line:
    id: str
    owner: str
    path: str | None
    """Its file in the store, or None for a record."""
    origin: str
    """How it was written, for the report."""
    fate: Fate = Fate.PENDING
    is_written: bool = False
    """False while a thread is still about to write it."""
    state: str = "live"
    """That of its change. A line that is held, rejected or reverted must not be live."""
    is_from_a_copy: bool = False
    is_stray: bool = False
    """Whether it went straight into the store after its lease, when nothing tells whose it is."""
    unwanted_by: set[str] = field(default_factory=set)
    """The tasks that have deleted it under review."""

    @property
    def writer(self):
        return str(int(self.id[2:8]))

    def check_blame(self, tasks):
        assert self.writer in tasks or not tasks or self.is_stray, f"{self} is blamed on {tasks}"
        assert len(tasks) == 1 or not self.is_from_a_copy, f"a copy's {self} is blamed on {tasks}"

    @property
    def text(self):
        """With more words in common, two files could pass for one that was renamed."""
        return f"- {self.id} of {self.owner}\n"

    def __str__(self):
        return f"{self.id} ({self.owner}, {self.path or 'a record'}, {self.origin})"


def ids_in(file):
    """The ids in a file's bytes. In a database each counts once, as stale rows may repeat it."""
    with suppress(FileNotFoundError, NotADirectoryError):
        content = file.read_bytes()
        found = [each.decode() for each in ID.findall(content)]
        return list(set(found)) if content.startswith(SQLITE) else found
    return []


def ids_below(folder):
    """Each id below a folder, with the file that it is in."""
    for parent, _, names in os.walk(folder):
        for file in (Path(parent, name) for name in names):
            if file.is_file():
                yield from ((id, file) for id in ids_in(file))


class Oracle:
    def __init__(self, daemon):
        self.daemon = daemon
        self.lines = {}
        self.acknowledged = 0
        self._by_owner = {}
        """The lines that aren't erased."""

    def new(self, writer, number, owner, path, origin, fate=Fate.PENDING):
        """A line that is about to be written. Any thread may ask for one."""
        line = Line(f"ln{writer:06}{number:06}z", owner, path, origin, fate)
        self.lines[line.id] = line
        self._by_owner.setdefault(owner, {})[line.id] = line
        return line

    def owners(self, store):
        """A store and its conversations."""
        return [each for each in list(self._by_owner) if f"{each}/".startswith(f"{store}/")]

    def of(self, owner):
        return list(self._by_owner.get(owner, {}).values())

    def live_of(self, owner):
        """Those whose changes are live."""
        return [line for line in self.of(owner) if line.state == "live"]

    def acknowledge(self, lines):
        for line in lines:
            if line.fate is Fate.PENDING:
                line.fate = Fate.KEPT
                self.acknowledged += 1

    def delete(self, lines):
        for line in lines:
            if line.fate in (Fate.PENDING, Fate.KEPT):
                line.fate = Fate.DELETED

    def forget_removed_authors(self):
        """After an expiry or an erasure, a line that a restore brings back may have none."""
        for line in list(self.lines.values()):
            if line.fate is Fate.DELETED or line.state == "reverted":
                line.is_from_a_copy = False

    def erase(self, lines):
        for line in lines:
            line.fate = Fate.ERASED
            del self._by_owner[line.owner][line.id]

    def check_stores(self):
        """Every acknowledged line is in its store, and no store shows a line that it shouldn't."""
        for owner in list(self._by_owner):
            lost = self.lost(owner)
            assert not lost, f"{len(lost)} lost, the first of them {lost[0]}"

    def lost(self, owner):
        folder = self.daemon.folder(owner)
        in_place = folder.exists()
        if not in_place:
            folder = self.daemon.folder(owner, "trash")
        live = Counter(self._allowed(owner, ids_below(folder / "files")))
        conflicts = set(self._allowed(owner, ids_below(folder / "conflicts")))
        for line in (self.lines[id] for id in live):
            assert line.state == "live", f"{line.state}, but {line} is live"
        kept = [line for line in self.live_of(owner) if line.fate is Fate.KEPT]
        if in_place:
            live.update(self._allowed(owner, self._records(owner)))
        elif folder.exists():  # To read its records would bring it back from the trash.
            kept = [line for line in kept if line.path]
        doubled = [line for line in kept if live[line.id] > 1]
        assert not doubled, f"{len(doubled)} doubled, the first of them {doubled[0]}"
        return [line for line in kept if not (live[line.id] or line.id in conflicts)]

    def _records(self, owner):
        for record in self.daemon.client.store(owner).facts.all():
            yield ID.search(record.text.encode())[0].decode(), f"the records of {owner}"

    def _allowed(self, owner, found):
        for id, where in found:
            line = self.lines[id]
            assert line.owner == owner, f"mixed up: {line} is in {where}"
            assert line.fate is not Fate.DROPPED, f"a readonly task's {line} is in {where}"
            assert line.fate is not Fate.ERASED, f"erased, but {line} is in {where}"
            yield id

    def check_home(self, task):
        """A task that has just begun sees only its own store's lines."""
        for path in task.paths:
            file = task.file(path)
            for id in self._allowed(task.owner_of(path), ((id, file) for id in ids_in(file))):
                line = self.lines[id]
                assert line.state == "live", f"{line.state}, but {line} is in {file}"

    def check_bytes(self):
        """No byte of the state folder is an erased line, or another owner's in a store's folder."""
        for id, file in ids_below(self.daemon.state):
            line = self.lines[id]
            assert line.fate is not Fate.ERASED, f"erased, but {line} is in {file}"
        for owner in list(self._by_owner):
            for area in "stores", "trash":
                list(self._allowed(owner, ids_below(self.daemon.folder(owner, area))))

    def check_daemon(self):
        problems = self.daemon.client.check(read_data=True).problems
        assert not problems, f"check found {problems}"
        log = self.daemon.log_path.read_bytes()
        assert b"traceback" not in log.lower(), f"a traceback is in {self.daemon.log_path}"
        assert not ID.search(log), f"a line of memory is in {self.daemon.log_path}"
