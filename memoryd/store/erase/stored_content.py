"""Reading blobs for an erasure, without searching again what one shares with others.

A match may span pieces, so what is remembered as free of the text is never one piece. It is a
stretch of neighbours, long enough that every match lies wholly in some stretch.
"""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from memoryd.model import cutting, groups
from memoryd.model.erasing import database_pages
from memoryd.model.erasing.content import Content, longest_match
from memoryd.store import blobs, pieces
from memoryd.store.database import Database
from memoryd.store.erase.plan import Selection
from memoryd.store.store import Store


def read_in_steps(store: Store, blob: int) -> Iterator[bytes]:
    """The store's lock may be let go between chunks. A blob that is stored anew meanwhile comes
    again from its start."""
    done: list[blobs.Part] = []
    while True:
        with store.database() as db:
            parts = blobs.parts(db, blob)
        if parts == done:
            return
        for part in parts:
            with store.database() as db:
                chunk = blobs.read_part(db, part)
            yield chunk
        done = parts


@dataclass
class Sieve:
    """Rules out that blobs hold a text. It serves one plan, during which no blob changes."""

    _db: Database
    _selection: Selection
    _free: set[tuple[int, ...]] = field(default_factory=set)

    def may_hold(self, path: str, blob: int) -> bool:
        """False only if the text isn't in it, in any case."""
        text, loose = self._selection.text, self._selection.in_any_case
        if not (text and loose):
            return False
        ids = pieces.ids_of(self._db, blob)
        length = longest_match(max(len(text.canonical), len(loose.canonical)))
        width = length // cutting.SMALLEST + 3
        if len(ids) < width or self._is_read_whole(path, blob):
            return True
        stretches = [tuple(ids[at : at + width]) for at in range(len(ids) - width + 1)]
        unknown = [at for at, stretch in enumerate(stretches) if stretch not in self._free]
        for first, last in pieces.as_runs(unknown):
            excerpt = Content(path, partial(self._read, ids[first : last + width]))
            if loose.is_in(excerpt) or (not text.canonical.isascii() and text.is_in(excerpt)):
                return True
            self._free.update(stretches[first : last + 1])
        return False

    def _is_read_whole(self, path: str, blob: int) -> bool:
        """Whether its bytes have their meaning only together with distant ones."""
        start = blobs.start(self._db, blob, groups.HEADER_SIZE)
        is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return is_wide or groups.in_git(path) or database_pages.is_sqlite(start)

    def _read(self, ids: list[int]) -> Iterator[bytes]:
        yield b"\n"  # Or its first bytes might pass for a file's header.
        for run in pieces.as_runs(ids, blobs.PIECES_IN_A_PART):
            yield pieces.read(self._db, run)
