"""Working out `word_dates` for the lines that a snapshot, a source or an erasure has changed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, product

from memoryd.model import groups
from memoryd.model.changes import Actor, key_of, lines_of
from memoryd.model.erasing.descent import Dates, Replaced, earliest
from memoryd.model.erasing.readings import Older
from memoryd.model.erasing.words import RUN, Cores, Words, bare, words_of
from memoryd.store.changes.files import Step, text_of
from memoryd.store.changes.sightings import first_dates, keys, table, word_dates
from memoryd.store.changes.sightings.first_dates import places_of
from memoryd.store.database import Database
from memoryd.store.merge.bases import HUB, Bases

_MOST_BYTES = 256_000
"""Of the lines that are compared at one time, which costs some microseconds for each word."""
_MOST_SOUGHT = 200
"""Of the lines that leave one file, each of which is sought in all the rest of it."""


class Edits:
    """Gathers the lines that go and come at one time, since an edit may be in another file."""

    def __init__(self, db: Database, older: Older) -> None:
        self._db, self._older = db, older
        self._gone: dict[str, list[bytes]] = defaultdict(list)
        self._came: dict[str, list[bytes]] = defaultdict(list)
        self._made: set[bytes] = set()
        self._interrupted: list[tuple[Step, Step]] = []
        self._room = _MOST_BYTES

    def add_texts(self, path: str, old: bytes, new: bytes) -> None:
        if not (new.startswith(old) and old.endswith(b"\n")):
            self.add(path, lines_of(old), lines_of(new))

    def add(
        self, path: str, old: Sequence[bytes], new: Sequence[bytes], actors: Sequence[Actor] = ()
    ) -> None:
        """A merge has also replaced those of its actor's lines that it joined to ours."""
        gone, came = _lacking(old, new), _lacking(new, old)
        theirs = self._lines_of(actors[0], path) if actors and gone and came else []
        if joined := _lacking(theirs, [*old, *new]):
            self._made.update(_lacking(came, theirs))
        self._take(path, gone + joined, came + _quoting(gone, old, new))

    def add_interrupted(self, earlier: Step, step: Step) -> None:
        """A snapshot may have met the file while its task had written only the start of it."""
        self._interrupted.append((earlier, step))

    def _take_interrupted(self, earlier: Step, step: Step) -> None:
        """Not if that start had a whole new line, or each later append would count again."""
        old, part, new = (
            text_of(self._db, each) or b"" for each in (earlier.before, step.before, step.after)
        )
        if new.startswith(part) and not new.startswith(old):
            lines, whole = lines_of(old), lines_of(part[: part.rfind(b"\n") + 1])
            if not _lacking(whole, lines):
                self._take(step.path, _lacking(lines, lines_of(new)), [])

    def add_made(self, path: str, old: Sequence[bytes], new: Sequence[bytes]) -> None:
        """For new lines that have no words but those of the old ones."""
        self._made.update(came := _lacking(new, old))
        self._take(path, _lacking(old, new), came)

    def _lines_of(self, actor: Actor, path: str) -> list[bytes]:
        bases = Bases(self._db, HUB if actor.cause == "sync" else actor.source)
        return lines_of(bases.raw_text(path) or b"")

    def _take(self, path: str, gone: list[bytes], came: list[bytes]) -> None:
        size = sum(map(len, chain(gone, came)))
        if size <= self._room and not groups.in_git(path):
            self._room -= size
            self._gone[path] += gone
            self._came[path] += came

    def note(self) -> None:
        """Once the lines that went have their sightings."""
        while self._interrupted:  # They get only the room that is left.
            self._take_interrupted(*self._interrupted.pop())
        gone, came = (Counter(chain(*each.values())) for each in (self._gone, self._came))
        replaced = {
            path: [e for e in each if gone[e] > came[e]] for path, each in self._gone.items()
        }
        new = {path: [e for e in each if e not in gone] for path, each in self._came.items()}
        if any(replaced.values()) and any(new.values()):
            self._note(replaced, {path: lines for path, lines in new.items() if lines})

    def _note(self, replaced: Mapping[str, list[bytes]], new: Mapping[str, list[bytes]]) -> None:
        sources, made = self._by_place(replaced, list(new)), set(map(words_of, self._made))
        found: dict[tuple[str, str], Dates] = {}
        cores: dict[str, Cores] = {}
        for path, lines in new.items():
            words, known = list(map(words_of, lines)), list(map(key_of, lines))
            for place, file in filter(sources.__contains__, product(places_of(path), (None, path))):
                every = sources[place, file].dates_of(words, made)
                for key, dates in zip(known, every, strict=True):
                    found[place, key] = earliest(dates, found.get((place, key), []), self._older)
            if own := sources.get((path, path)):
                cores |= dict(zip(known, own.cores_of(words), strict=True))
        word_dates.add(self._db, found, self._older, cores)

    def _by_place(
        self, replaced: Mapping[str, list[bytes]], paths: list[str]
    ) -> dict[tuple[str, str | None], Replaced]:
        """At the places of those paths: for any file there, or only for the one that they left."""
        wanted, older = keys.of_lines(chain(*replaced.values())), self._older
        firsts = first_dates.of_keys(self._db, paths, wanted, older)
        edited = word_dates.Known(table.edited(self._db, wanted), older)
        places = {place for path in paths for place in places_of(path)}
        found: dict[tuple[str, str | None], Replaced] = defaultdict(lambda: Replaced(older))
        for path, lines in replaced.items():
            words, known = list(map(words_of, lines)), list(map(key_of, lines))
            short = [
                (n, *at)
                for n, key in enumerate(known)
                for at in _short(words[n], edited.cores(key))
            ]
            for place in places.intersection(places_of(path)):
                dates = [
                    edited.of_words(place, key, len(each), firsts[place])
                    for key, each in zip(known, words, strict=True)
                ]
                if place != path:
                    found[place, None].add(words, dates)
                if place == path or short:
                    found[place, path].add(words, dates)
                for line, its_dates in zip(words, dates, strict=True):
                    found[place, path].add_own(line, its_dates)
                for n, start, end in short:
                    found[place, path].add_short(words[n][start:end], dates[n][start:end])
        return found


def _short(words: Words, cores: Cores) -> Cores:
    """The line itself if it is short, and its cores."""
    every = {(0, len(words)), *cores}
    return {(start, end) for start, end in every if 0 < len(words[start:end]) < RUN}


def _quoting(gone: Sequence[bytes], old: Sequence[bytes], new: Sequence[bytes]) -> list[bytes]:
    """The lines that stay and have one which goes, since an edit may add first and delete later."""
    if not 0 < len(gone) <= _MOST_SOUGHT:
        return []
    text = b"\n".join(new).lower()
    long = (bare(line) for line in gone if len(words_of(line)) >= RUN)
    if not (quoted := [each for each in long if each in text]):
        return []
    stayed = set(old).intersection(new)
    return [line for line in stayed if any(each in line.lower() for each in quoted)]


def _lacking(lines: Sequence[bytes], others: Iterable[bytes]) -> list[bytes]:
    """Those of the lines that aren't among the others."""
    known = set(others) if lines else set()
    return [line for line in lines if line not in known]
