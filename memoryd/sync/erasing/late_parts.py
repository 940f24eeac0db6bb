"""Parting the hub's files at an erased path into old and late, by the ages that they bear."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, compress, starmap

from memoryd.model import groups
from memoryd.model.changes import key_of, lines_of, text_in
from memoryd.model.erasing import composed
from memoryd.model.erasing.ancestry import Ancestry
from memoryd.model.erasing.digest import Erasure
from memoryd.model.erasing.remainder import EditedWords, OldWords
from memoryd.model.erasing.sources import Source, mark_of
from memoryd.store.changes.sightings import shapes, word_dates
from memoryd.store.changes.sightings.first_dates import places_of
from memoryd.store.changes.sightings.noting import Earlier, told_in
from memoryd.sync.erasing.erasure_order import Order
from memoryd.sync.items import Item


def of(
    files: Mapping[str, Item],
    earlier: Mapping[str, Earlier],
    own: Order,
    due: Sequence[Order],
    done: Sequence[Order],
    texts: Sequence[Erasure],
) -> dict[str, Item]:
    """What is left of the files that the `own` erasure takes.

    It is among those that are `due`, each of which has a say in the files at its own path. Those
    that the hub has `done` tell only of what was taken from their paths. The caller applies the
    erasures of `texts` afterwards.
    """
    by_takers: dict[tuple[bool, ...], set[str]] = defaultdict(set)
    for path in (each for each in files if _erased_places(own.erasure, each)):  # No backup.
        by_takers[tuple(bool(_erased_places(e.erasure, path)) for e in due)].add(path)
    found: dict[str, Item] = {}
    for takers, paths in by_takers.items():
        parts = _Parts(files, earlier, texts)
        for order in compress(due, takers):
            parts.mark_old(order)
        parts.mark_borrowed(own, [*due, *done])
        found |= {path: item for path, item in parts.late().items() if path in paths}
    return found


@dataclass
class _Parts:
    """What has no date counts as old."""

    _files: Mapping[str, Item]
    _earlier: Mapping[str, Earlier]
    _texts: Sequence[Erasure]
    _old: set[str] = field(default_factory=set)
    _going: set[str] = field(default_factory=set)
    """The groups that were made from old content, where one of the two can't be cut."""
    _edited: dict[str, EditedWords] = field(default_factory=dict)

    def mark_old(self, order: Order) -> None:
        """Call it for each erasure that takes the files, before `late`."""
        erasure, is_early = order.erasure, order.is_early
        for group, paths in self._groups.items():
            if self._goes_whole(group, paths, erasure, is_early):
                self._going.add(group)
        for path, earlier in self._earlier.items():
            count = _erased_places(erasure, path)
            if erasure.former_mark("", self._files[path].digest() or "") in erasure.former:
                self._old.update(self._dates_at(path))
            for lines in earlier.lines[:count]:
                self._old.update(key for key, date in lines.items() if is_early(date))
            for key, dates in (each for words in earlier.words[:count] for each in words.items()):
                early = word_dates.early_words(dates, is_early)
                self._add_edited(key, EditedWords(early, earlier.cores.get(key, set())))

    def mark_borrowed(self, own: Order, orders: Sequence[Order]) -> None:
        """What stood at the path of any of these erasures in time."""
        erased = [({*e.erasure.places, mark_of(e.erasure.id)}, e.is_early) for e in orders]
        for path, earlier in self._earlier.items():
            for key, found in earlier.sources.items():
                for source in _not_from(own, found, self._dates_at(path).get(key, math.inf)):
                    if any(starmap(source.was_at, erased)):
                        self._mark(key, source, next(iter(earlier.words), {}).get(key, []))

    def _mark(self, key: str, source: Source, dates: Sequence[float]) -> None:
        """Not the words that stood here first, by these dates, in a line that was edited since."""
        if source.words:
            first = {at for at, date in enumerate(dates) if date < source.since}
            self._add_edited(key, EditedWords(set(range(*source.words)) - first))
        else:
            self._old.add(key)

    def _add_edited(self, key: str, found: EditedWords) -> None:
        self._edited[key] = found.joined(self._edited.get(key, found))

    def _goes_whole(
        self, group: str, paths: list[str], erasure: Erasure, is_early: Callable[[float], bool]
    ) -> bool:
        if not (count := _erased_places(erasure, group)):
            return False
        ancestry = self._ancestries.get(group)
        then = ancestry.form_at(places_of(group)[:count], is_early) if ancestry else "none"
        if then == "none" and (ancestry is None or ancestry.doubt):
            dates = (date for path in paths for date in self._dates_at(path).values())
            if erasure.former_mark(group) in erasure.had or any(map(is_early, dates)):
                then = ancestry.forms[0][1] if ancestry else "text"
        return then == "binary" or (then == "text" and self._text(group) is None)

    def late(self) -> dict[str, Item]:
        """What is left of the files."""
        found: dict[str, Item] = {}
        texts: dict[str, bytes] = {}
        for group, paths in self._groups.items():
            if (text := self._text(group)) is not None:
                texts[group] = text
            elif not (group in self._going or self._is_copy(paths)):
                found |= {path: self._files[path] for path in paths}
        in_order = [self._old_lines(path, text) for path, text in texts.items()]
        old = set(chain(*in_order))
        words = OldWords(old, in_order, texts.values(), {}, self._edited, self._texts)
        for path, text in texts.items():
            if path not in self._going and (rest := words.remainder(text, ())):
                found[path] = replace(self._files[path], data=rest)
        return found

    @cached_property
    def _groups(self) -> dict[str, list[str]]:
        return groups.grouped(self._files, self._header)

    @cached_property
    def _ancestries(self) -> dict[str, Ancestry | None]:
        told, files = told_in(self._earlier), self._files.items()
        every = shapes.of({path: shapes.Content(e.digest, e.chunks) for path, e in files})
        return {path: told.get((groups.family_of(path), e.key)) for path, e in every.items()}

    def _header(self, path: str) -> bytes:
        return next(iter(self._files[path].chunks())) if path in self._files else b""

    def _text(self, group: str) -> bytes | None:
        return text_in(self._files[group].chunks()) if self._groups[group] == [group] else None

    def _dates_at(self, path: str) -> Mapping[str, float]:
        return next(iter(self._earlier[path].lines), {})

    def _is_copy(self, paths: list[str]) -> bool:
        telling = list(filter(groups.is_git_object, paths)) or paths
        return all(self._old.issuperset(self._dates_at(path)) for path in telling)

    def _old_lines(self, path: str, text: bytes) -> list[bytes]:
        late = self._dates_at(path).keys() - self._old - self._earlier[path].undated
        return [line for line in lines_of(text) if key_of(line) not in late]


def _not_from(own: Order, sources: Set[Source], date: float) -> Iterator[Source]:
    """Of a line that has stood at its path since that date. A later copy of it is no source."""
    places = set(own.erasure.places)
    here = [e for e in sources if own.may_be_late(e.since) and places.intersection(e.places)]
    for each in (each for each in sources if each.since < date):
        if not any(first.since < each.since and first.covers(each) for first in here):
            yield each


def _erased_places(erasure: Erasure, path: str) -> int:
    """How many of `places_of` the file it takes."""
    if (top := erasure.path([path])) is None:
        return 0
    names = (composed(place.removesuffix("/")) for place in places_of(path))
    erased = partial(groups.covers, composed(top))
    return sum(erased(name) or erased(groups.owner_of(name)) for name in names)
