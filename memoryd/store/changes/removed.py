"""The authors of the lines that a change removed, by which they are known if they come back."""

import json
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self, TypeVar

from memoryd.model import changes
from memoryd.model.changes import Gone, Reassigned

T = TypeVar("T")
_NO_PATH = ""
_REASSIGNED = "reassigned"
_BINARY = "binary"
_UNREAD = "unread"


@dataclass
class Removed:
    """One change's, as the column `changes.known` holds them."""

    _by_path: dict[str, Gone]
    """By a path's key, since its name may be erased."""
    _reassigned: dict[str, Reassigned]
    """Likewise, but only of a revert or a restore."""
    _binary: set[str]
    """The keys of the paths at which it has changed a binary file, which may have had lines."""
    _unread: set[str]
    """Those at which it has deleted a file that was too large for history."""

    @classmethod
    def from_json(cls, text: str | None) -> Self:
        saved = dict(json.loads(text or "{}"))
        marks = set(saved.pop(_BINARY, ())), set(saved.pop(_UNREAD, ()))
        if not all(isinstance(each, dict) for each in saved.values()):
            saved = {_NO_PATH: saved}  # An earlier form, which didn't say where each line stood.
        reassigned = saved.pop(_REASSIGNED, {})
        return cls({mark: _as_lists(each) for mark, each in saved.items()}, reassigned, *marks)

    def as_json(self) -> str | None:
        saved: dict[str, object] = {m: _shortened(e) for m, e in self._by_path.items() if e}
        if reassigned := {mark: each for mark, each in self._reassigned.items() if each}:
            saved[_REASSIGNED] = reassigned
        if self._binary:
            saved[_BINARY] = sorted(self._binary)
        if self._unread:
            saved[_UNREAD] = sorted(self._unread)
        return json.dumps(saved) if saved else None

    @cached_property
    def anywhere(self) -> Gone:
        return changes.together(self._by_path.values())

    def at(self, path: str) -> Gone:
        there, unplaced = self._by_path.get(_mark(path), {}), self._by_path.get(_NO_PATH)
        return unplaced | there if unplaced else there

    def tells_of(self, path: str) -> bool:
        return _mark(path) in self._by_path

    @property
    def has_reassigned(self) -> bool:
        return any(self._reassigned.values())

    def reassigned_at(self, path: str) -> Reassigned:
        return self._reassigned.get(_mark(path), {}) if self._reassigned else {}

    @property
    def has_binary(self) -> bool:
        return bool(self._binary)

    def was_binary(self, path: str) -> bool:
        return _mark(path) in self._binary

    def was_unread(self, path: str) -> bool:
        return _mark(path) in self._unread

    def authors(self) -> Iterator[int]:
        gone = (e for by_key in self._by_path.values() for e in by_key.values())
        pairs = (e for by_key in self._reassigned.values() for e in by_key.values())
        return chain.from_iterable(chain(gone, *pairs))

    def add(self, path: str, gone: Gone) -> None:
        changes.gather(self.anywhere, gone)
        changes.gather(self._by_path.setdefault(_mark(path), {}), gone)

    def add_reassigned(self, path: str, lines: Reassigned) -> None:
        known = self._reassigned.setdefault(_mark(path), {})
        known |= {key: (known.get(key, pair)[0], pair[1]) for key, pair in lines.items()}

    def add_binary(self, path: str) -> None:
        self._binary.add(_mark(path))

    def add_unread(self, path: str) -> None:
        self._unread.add(_mark(path))

    def only(self, paths: Collection[str], keys: Collection[str]) -> "Removed":
        marks = {_NO_PATH, *map(_mark, paths)}

        def kept(by_path: dict[str, dict[str, T]]) -> dict[str, dict[str, T]]:
            at_paths = (each for each in by_path.items() if each[0] in marks)
            return {mark: {k: e for k, e in gone.items() if k in keys} for mark, gone in at_paths}

        binary, unread = self._binary & marks, self._unread & marks
        return Removed(kept(self._by_path), kept(self._reassigned), binary, unread)


def _mark(path: str) -> str:
    return changes.key_of(os.fsencode(path))


def _as_lists(saved: dict[str, Any]) -> Gone:
    return {key: each if isinstance(each, list) else [each] for key, each in saved.items()}


def _shortened(gone: Gone) -> dict[str, int | list[int]]:
    return {key: each if len(set(each)) > 1 else each[0] for key, each in gone.items()}
