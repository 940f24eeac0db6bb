"""Parting the hub's files at an erased path into old and late, by the ages that they bear."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import chain

from memoryd.model import credits, groups
from memoryd.model.changes import key_of, lines_of, text_in
from memoryd.model.erasing import composed
from memoryd.model.erasing.digest import Erasure
from memoryd.model.erasing.remainder import OldWords
from memoryd.store.changes.sightings import word_dates
from memoryd.store.changes.sightings.first_dates import places_of
from memoryd.store.changes.sightings.noting import Earlier
from memoryd.sync.erasure_order import Order
from memoryd.sync.items import Item


@dataclass
class LateParts:
    """What has no date, and a line that has no author, count as old."""

    _files: Mapping[str, Item]
    _earlier: Mapping[str, Earlier]
    _old: set[str] = field(default_factory=set)
    _old_families: set[str] = field(default_factory=set)
    _edited: dict[str, set[int]] = field(default_factory=dict)

    def mark_old(self, order: Order) -> None:
        """Call it for each erasure of a path, before `late`."""

        def is_early(date: float) -> bool:
            return not order.may_be_late(date)

        for path, earlier in self._earlier.items():
            count = _erased_places(order.erasure, path)
            was_had = order.erasure.former_mark(path) in order.erasure.had
            if count and (was_had or any(map(is_early, self._dates_at(path).values()))):
                self._old_families.add(groups.family_of(path))
            for lines in earlier.lines[:count]:
                self._old.update(key for key, date in lines.items() if is_early(date))
            for key, dates in (each for words in earlier.words[:count] for each in words.items()):
                self._edited.setdefault(key, set()).update(word_dates.early_words(dates, is_early))

    def late(self, erasure: Erasure) -> dict[str, Item]:
        """What is left of the files at its path. Their backups go."""
        found: dict[str, Item] = {}
        texts: dict[str, bytes] = {}
        for group, paths in groups.grouped(self._files, self._header).items():
            text = text_in(self._files[group].chunks()) if paths == [group] else None
            if text is not None:
                texts[group] = text
            elif self._is_unrelated(group, paths):
                found |= {path: self._files[path] for path in paths}
        in_order = [self._old_lines(path, text) for path, text in texts.items()]
        words = OldWords(set(chain(*in_order)), in_order, texts.values(), {}, self._edited)
        for path, text in texts.items():
            if rest := words.remainder(text, ()):
                found[path] = replace(self._files[path], data=rest)
        return {path: item for path, item in found.items() if _erased_places(erasure, path)}

    def _header(self, path: str) -> bytes:
        return next(iter(self._files[path].chunks())) if path in self._files else b""

    def _dates_at(self, path: str) -> Mapping[str, float]:
        return next(iter(self._earlier[path].lines), {})

    def _is_unrelated(self, group: str, paths: list[str]) -> bool:
        """For what can't be cut: whether it has a new name, and is no copy of anything old."""
        telling = list(filter(groups.is_git_object, paths)) or paths
        is_known = all(self._old.issuperset(self._dates_at(path)) for path in telling)
        if is_known or groups.family_of(group) in self._old_families:
            return False
        return not any(self._is_moved_commit(group, path) for path in telling)

    def _is_moved_commit(self, git: str, path: str) -> bool:
        """Whether it is an old one, or an old pack, and no old repository has it any more."""
        name = path.removeprefix(git)
        if not groups.has_commits(path, self._header(path)):
            return False
        is_old = not self._old.isdisjoint(chain(*self._earlier[path].lines))
        return is_old and not any(each + name in self._files for each in self._old_families)

    def _old_lines(self, path: str, text: bytes) -> list[bytes]:
        late = self._dates_at(path).keys() - self._old
        authors = credits.decode(self._files[path].authors, len(lines := lines_of(text)))
        pairs = zip(lines, authors, strict=True)
        return [line for line, author in pairs if not (author and key_of(line) in late)]


def _erased_places(erasure: Erasure, path: str) -> int:
    """How many of `places_of` the file it takes."""
    if (top := erasure.path([path])) is None:
        return 0
    names = (groups.family_of(place.removesuffix("/")) for place in places_of(path))
    return sum(groups.covers(composed(top), composed(name)) for name in names)
