"""Taking back steps in what can't be merged: a binary file, a database or a `.git` folder.

Its files rest on one another, as a log does on its database and a tag on its commit. So it goes
back only if nobody else has changed any of it since the first of those steps.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from memoryd.model import groups
from memoryd.store import blobs
from memoryd.store.changes import files
from memoryd.store.changes.files import File, Step
from memoryd.store.database import Database
from memoryd.store.merge import readers
from memoryd.store.store import Store

State = Mapping[str, File | None]


@dataclass(frozen=True)
class Group:
    """One such file or group, with its live files."""

    _store: Store
    _db: Database
    _name: str
    _now: Mapping[str, File]
    _header: groups.Header

    def without(self, own: Sequence[Step]) -> State | None:
        """What its paths become without these steps. None if it has been changed since."""
        steps, ids = self._with_others(own), {step.id for step in own}
        first: dict[str, File | None] = dict(self._now)
        first |= {step.path: step.before for step in reversed(steps)}
        last = max(ids)
        state = dict(first)
        for is_own, run in groupby((e for e in steps if e.id <= last), lambda e: e.id in ids):
            before = dict(state)
            for step in run:
                if state[step.path] not in (step.before, step.after):
                    return None
                state[step.path] = step.after
            if not (is_own or self._is_unchanged(before, state)):
                return None
        # A revert that was cut off leaves some of each.
        is_half_done = all(
            self._now.get(path) in (state[path], first[path]) or _is_new_object(path, state)
            for path in state
        )
        if not (is_half_done or self._is_unchanged(state, self._now)):
            return None
        paths = {step.path for step in own}
        return {p: file for p, file in first.items() if p in paths or not _is_new_object(p, first)}

    def _with_others(self, own: Sequence[Step]) -> list[Step]:
        """Oldest first. Tasks that worked in place together each have the same steps."""
        shared = {(step.path, step.before, step.after) for step in own}
        others = [
            step
            for step in files.steps_after(self._db, min(each.id for each in own), self._name)
            if groups.group_of(step.path, self._header) == self._name
            and (step.path, step.before, step.after) not in shared
        ]
        return sorted({step.id: step for step in (*others, *own)}.values(), key=lambda e: e.id)

    def _is_unchanged(self, old: State, new: State) -> bool:
        """But for what a reader does, and for objects that no ref or index names."""
        old = {path: file for path, file in old.items() if file}
        new = {path: file for path, file in new.items() if file and not _is_new_object(path, old)}
        if old == new:
            return True

        def read(path: str) -> bytes:
            return blobs.raw_content(self._db, file.blob) if (file := new[path]) else b""

        before, after = self._digests(old), self._digests(new)
        left = readers.as_left(self._store, self._db, self._name, before, after, read)
        return before != after and left == after

    def _digests(self, state: State) -> dict[str, str]:
        return {p: blobs.digest(self._db, e.blob) or "" for p, e in state.items() if e}


def _is_new_object(path: str, old: State) -> bool:
    return groups.is_git_object(path) and old.get(path) is None
