"""Parting the hub's files at an erased path into old and late, by the ages that they bear."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain

from memoryd.model import credits, groups
from memoryd.model.changes import key_of, lines_of, text_in
from memoryd.model.erasing import composed
from memoryd.model.erasing.ancestry import Ancestry
from memoryd.model.erasing.digest import Erasure
from memoryd.model.erasing.remainder import EditedWords, OldWords
from memoryd.model.erasing.sources import Sources
from memoryd.store.changes.sightings import shapes, word_dates
from memoryd.store.changes.sightings.first_dates import places_of
from memoryd.store.changes.sightings.noting import Earlier, told_in
from memoryd.sync.erasing.erasure_order import Order
from memoryd.sync.items import Item


@dataclass
class LateParts:
    """What has no date, and a line that has no author, count as old."""

    _files: Mapping[str, Item]
    _earlier: Mapping[str, Earlier]
    _old: set[str] = field(default_factory=set)
    _going: set[str] = field(default_factory=set)
    """The groups that were made from old content, where one of the two can't be cut."""
    _edited: dict[str, EditedWords] = field(default_factory=dict)

    def mark_old(self, order: Order) -> None:
        """Call it for each erasure of a path, before `late`."""

        def is_early(date: float) -> bool:
            return not order.may_be_late(date)

        for group, paths in self._groups.items():
            if self._goes_whole(group, paths, order.erasure, is_early):
                self._going.add(group)
        for path, earlier in self._earlier.items():
            count = _erased_places(order.erasure, path)
            for lines in earlier.lines[:count]:
                self._old.update(key for key, date in lines.items() if is_early(date))
            for key, dates in (each for words in earlier.words[:count] for each in words.items()):
                early = word_dates.early_words(dates, is_early)
                self._add_edited(key, EditedWords(early, earlier.cores.get(key, set())))
            self._mark_borrowed(earlier.sources, set(order.erasure.places), is_early)

    def _mark_borrowed(
        self, sources: Sources, erased: Set[str], is_early: Callable[[float], bool]
    ) -> None:
        for key, found in sources.items():
            for words in (each.words for each in found if each.was_at(erased, is_early)):
                if words:
                    self._add_edited(key, EditedWords(set(range(*words))))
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
        words = OldWords(set(chain(*in_order)), in_order, texts.values(), {}, self._edited)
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
        late = self._dates_at(path).keys() - self._old
        authors = credits.decode(self._files[path].authors, len(lines := lines_of(text)))
        pairs = zip(lines, authors, strict=True)
        return [line for line, author in pairs if not (author and key_of(line) in late)]


def takes(erasure: Erasure, path: str) -> bool:
    """Whether the file is at its path. A backup beside that isn't, and so is never kept."""
    return bool(_erased_places(erasure, path))


def _erased_places(erasure: Erasure, path: str) -> int:
    """How many of `places_of` the file it takes."""
    if (top := erasure.path([path])) is None:
        return 0
    names = (composed(place.removesuffix("/")) for place in places_of(path))
    erased = partial(groups.covers, composed(top))
    return sum(erased(name) or erased(groups.owner_of(name)) for name in names)
