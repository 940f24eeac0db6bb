"""What stood at an erased path in time, and what the erasures of one sync take from each other."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field

from memoryd.model.changes import key_of
from memoryd.model.erasing.digest import Erasure
from memoryd.model.erasing.remainder import EditedWords, PartlyOld
from memoryd.store.erase.late.past import ErasedPast


@dataclass
class OldContent:
    """One erasure's, in all of a family's stores. See `ErasedPast`."""

    lines: set[bytes] = field(default_factory=set)
    in_order: list[list[bytes]] = field(default_factory=list)
    keys: set[str] = field(default_factory=set)
    mixed: set[str] = field(default_factory=set)
    partly: PartlyOld = field(default_factory=dict)
    edited: dict[str, EditedWords] = field(default_factory=dict)
    borrowed: set[bytes] = field(default_factory=set)
    """Those of the lines that are another erasure's."""
    texts: Sequence[Erasure] = ()
    """The erasures of texts that came in the same sync."""

    def add(self, past: ErasedPast) -> None:
        self._add(past.lines, past.in_order(), past.keys, past.edited)
        self.partly |= past.partly

    def borrow(self, other: "OldContent", besides: Set[str]) -> None:
        """A task may have moved its lines here. Those with the keys `besides` went there."""

        def only(lines: Iterable[bytes]) -> list[bytes]:
            return [line for line in lines if not (besides and key_of(line) in besides)]

        edited = (each for each in other.edited.items() if each[0] not in besides)
        lines = only(other.lines)
        self._add(lines, map(only, other.in_order), other.keys - besides, edited)
        self.borrowed.update(lines)
        self.partly |= other.partly
        self.mixed |= other.mixed

    def _add(
        self,
        lines: Iterable[bytes],
        in_order: Iterable[list[bytes]],
        keys: Set[str],
        edited: Iterable[tuple[str, EditedWords]],
    ) -> None:
        self.lines.update(lines)
        self.in_order += in_order
        self.keys |= keys
        for key, words in edited:
            self.edited[key] = words.joined(self.edited.get(key, words))
