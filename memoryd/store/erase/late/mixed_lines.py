"""The lines in which a pull joined this host's later words to another host's.

What the hub sends counts as old, since its writer keeps what is new in it. But a host that has
edited one of our lines takes our words for old in turn, so only we can keep those.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import filterfalse

from memoryd.model.changes import key_of, lines_of
from memoryd.model.erasing.remainder import OldWords, PartlyOld, added_words, sharing_words
from memoryd.store.changes.sightings import keys
from memoryd.store.erase.late.sighted import Sighted

Edit = tuple[str, list[bytes], list[bytes]]
"""A path, with its lines before and after a pull."""


@dataclass
class MixedLines:
    """Finds them in one store's pulls, and tells which of their words are old."""

    _sighted: Sighted
    found: set[str]
    """Their keys. It adds to these, since a fork has its source's lines but not its pulls."""
    _replaced: set[bytes] = field(default_factory=set)
    pulled: set[str] = field(default_factory=set)
    """The keys of all that the pulls which are still on record have brought."""
    _pulls: list[tuple[Sequence[Edit], set[bytes]]] = field(default_factory=list)
    """Each with the lines that it added, and whose age isn't known."""
    _edits: list[Edit] = field(default_factory=list)
    """Each with this host's lines, and the mixed ones."""

    def add_pull(self, edits: Sequence[Edit], old: Set[bytes]) -> None:
        """Oldest first. `old` are the lines that are known to be so without it."""
        added = {line for _, before, after in edits for line in set(after).difference(before)}
        self.pulled |= keys.of_lines(added)
        in_time = self._sighted.seen_in_time
        self._pulls.append((edits, {line for line in added - old if key_of(line) not in in_time}))

    def find(self, live: Set[str]) -> None:
        """With its change gone, all that a pull brought in place of a later line may be mixed.

        Those come first, since a pull that is still on record may have edited them again.
        """
        self.found |= self._sighted.sent_since_losing_any(live) - self.pulled
        for edits, unknown in self._pulls:
            self._find_in(edits, unknown)

    def _find_in(self, edits: Sequence[Edit], unknown: Set[bytes]) -> None:
        """A line may have been edited on its way to another file, and that take two pulls."""
        own = {line for _, before, _ in edits for line in before if self._is_own(line)}
        self._replaced |= own.difference(*(after for _, _, after in edits))
        for path, before, after in edits:
            if mixed := sharing_words(set(after).difference(before) & unknown, self._replaced):
                self.found |= keys.of_lines(mixed)
                self._edits.append((path, [*own, *self._replaced], mixed))

    def _is_own(self, line: bytes) -> bool:
        return self.is_mixed(key := key_of(line)) or self._sighted.may_be_new(key)

    def is_mixed(self, key: str) -> bool:
        """One that was found for an earlier erasure may be wholly old for this one."""
        return key in self.found and key not in self._sighted.seen_in_time

    def without(self, lines: Iterable[bytes]) -> list[bytes]:
        return [line for line in lines if not (self.found and self.is_mixed(key_of(line)))]

    def old_words(self, old: set[bytes], latest: Mapping[str, list[bytes]]) -> PartlyOld:
        """They are all but those that this host had added.

        A line that has none of those is wholly old, and is added to the others.
        """
        partly = PartlyOld()
        for path, own, mixed in self._edits:
            former = [line for lines in latest.values() for line in lines]
            words = OldWords(old, latest.values(), [text := b"\n".join(own)], partly, {})
            ours = lines_of(words.remainder(text, former))
            shared = sharing_words(mixed, ours)
            partly |= added_words(shared, ours)
            latest[path].extend(theirs := list(filterfalse(set(shared).__contains__, mixed)))
            old.update(theirs)
        return partly
