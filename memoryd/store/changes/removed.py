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


@dataclass
class Removed:
    """One change's, as the column `changes.known` holds them."""

    _by_path: dict[str, Gone]
    """By a path's key, since its name may be erased."""

    @classmethod
    def from_json(cls, text: str | None) -> Self:
        saved = dict(json.loads(text or "{}"))
        if not all(isinstance(each, dict) for each in saved.values()):
            saved = {_NO_PATH: saved}  # An earlier form, which didn't say where each line stood.
        return cls({mark: _as_lists(each) for mark, each in saved.items()})

    def as_json(self) -> str | None:
        saved = {mark: _shortened(gone) for mark, gone in self._by_path.items() if gone}
        return json.dumps(saved) if saved else None

    @cached_property
    def anywhere(self) -> Gone:
        return changes.together(self._by_path.values())

    def at(self, path: str) -> Gone:
        there, unplaced = self._by_path.get(_mark(path), {}), self._by_path.get(_NO_PATH)
        return unplaced | there if unplaced else there

    def authors(self) -> Iterator[int]:
        return chain.from_iterable(e for gone in self._by_path.values() for e in gone.values())

    def add(self, path: str, gone: Gone) -> None:
        changes.gather(self.anywhere, gone)
        changes.gather(self._by_path.setdefault(_mark(path), {}), gone)

    def only(self, paths: Collection[str], keys: Collection[str]) -> "Removed":
        marks = {_NO_PATH, *map(_mark, paths)}
        kept = (each for each in self._by_path.items() if each[0] in marks)
        return Removed({mark: {k: e for k, e in gone.items() if k in keys} for mark, gone in kept})


def _mark(path: str) -> str:
    return changes.key_of(os.fsencode(path))


def _as_lists(saved: dict[str, Any]) -> Gone:
    return {key: each if isinstance(each, list) else [each] for key, each in saved.items()}


def _shortened(gone: Gone) -> dict[str, int | list[int]]:
    return {key: each if len(set(each)) > 1 else each[0] for key, each in gone.items()}
