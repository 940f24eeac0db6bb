"""The authors of the lines that a change removed, by which they are known if they come back."""

import json
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self

from memoryd.model import changes
from memoryd.model.changes import Gone

_NO_PATH = ""
_STOOD = "stood:"


@dataclass
class Removed:
    """One change's, as the column `changes.known` holds them."""

    _by_path: dict[str, Gone]
    """By a path's key, since its name may be erased."""
    _stood: dict[str, Gone]
    """Of a revert or a restore: the authors that every copy of a line had, where some remain."""

    @classmethod
    def from_json(cls, text: str | None) -> Self:
        saved = dict(json.loads(text or "{}"))
        if not all(isinstance(each, dict) for each in saved.values()):
            saved = {_NO_PATH: saved}  # An earlier form, which didn't say where each line stood.
        stood = {e.removeprefix(_STOOD): saved.pop(e) for e in [*saved] if e.startswith(_STOOD)}
        return cls({mark: _as_lists(each) for mark, each in saved.items()}, stood)

    def as_json(self) -> str | None:
        saved = {mark: _shortened(gone) for mark, gone in self._by_path.items() if gone}
        stood = {_STOOD + mark: each for mark, each in self._stood.items() if each}
        return json.dumps(saved | stood) if saved or stood else None

    @cached_property
    def anywhere(self) -> Gone:
        return changes.together(self._by_path.values())

    def at(self, path: str) -> Gone:
        there, unplaced = self._by_path.get(_mark(path), {}), self._by_path.get(_NO_PATH)
        return unplaced | there if unplaced else there

    def stood_at(self, path: str) -> Gone:
        return self._stood.get(_mark(path), {}) if self._stood else {}

    def authors(self) -> Iterator[int]:
        every = chain(self._by_path.values(), self._stood.values())
        return chain.from_iterable(each for gone in every for each in gone.values())

    def add(self, path: str, gone: Gone) -> None:
        changes.gather(self.anywhere, gone)
        changes.gather(self._by_path.setdefault(_mark(path), {}), gone)

    def add_stood(self, path: str, stood: Gone) -> None:
        self._stood[_mark(path)] = stood | self.stood_at(path)

    def only(self, paths: Collection[str], keys: Collection[str]) -> "Removed":
        marks = {_NO_PATH, *map(_mark, paths)}

        def kept(by_path: dict[str, Gone]) -> dict[str, Gone]:
            at_paths = (each for each in by_path.items() if each[0] in marks)
            return {mark: {k: e for k, e in gone.items() if k in keys} for mark, gone in at_paths}

        return Removed(kept(self._by_path), kept(self._stood))


def _mark(path: str) -> str:
    return changes.key_of(os.fsencode(path))


def _as_lists(saved: dict[str, Any]) -> Gone:
    return {key: each if isinstance(each, list) else [each] for key, each in saved.items()}


def _shortened(gone: Gone) -> dict[str, int | list[int]]:
    return {key: each if len(set(each)) > 1 else each[0] for key, each in gone.items()}
