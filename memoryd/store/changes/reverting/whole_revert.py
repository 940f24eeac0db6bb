"""Taking back steps in what can't be merged: a binary file, a database or a `.git` folder.

Its files rest on one another, as a log does on its database and a tag on its commit. So it goes
back only if nobody else has changed any of it since the first of those steps.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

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
        last, state = max(ids), dict(first)
        for is_own, run in groupby((e for e in steps if e.id <= last), lambda e: e.id in ids):
            before = dict(state)
            for step in run:
                if is_own and state[step.path] not in (step.before, step.after):
                    return None
                state[step.path] = step.after
            if not (is_own or self._is_unchanged(before, state)):
                return None
        if not self._is_still(state, first, [step for step in steps if step.id > last]):
            return None
        paths = {step.path for step in own}
        return {p: file for p, file in first.items() if p in paths or not _is_new_object(p, first)}

    def _is_still(self, state: State, target: State, later: Sequence[Step]) -> bool:
        """A revert that was cut off has taken some files to the target already."""
        now = {path: self._now.get(path) for path in state}
        if all(now[p] in (state[p], target[p]) or _is_new_object(p, state) for p in state):
            return True
        latest = {step.path: step for step in later}
        undone = {p: e.before for p, e in latest.items() if now[p] == target[p]}
        return self._is_unchanged(state, now) or self._is_unchanged(state, now | undone)

    def _with_others(self, own: Sequence[Step]) -> list[Step]:
        """Oldest first, without those that only repeat part of one of these.

        Tasks that worked in place together each have the steps of that time.
        """
        later = files.steps_after(self._db, min(each.id for each in own), self._name)
        others = (e for e in later if groups.group_of(e.path, self._header) == self._name)
        ids, found = {step.id for step in own}, []
        leads_to: dict[str, File | None] = {}
        for step in sorted({*others, *own}, key=attrgetter("id"), reverse=True):
            if step.id in ids or leads_to.get(step.path, step.after) == step.after:
                found.append(step)
                if step.id in ids or step.path in leads_to:
                    leads_to[step.path] = step.before
        return found[::-1]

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
