"""Which versions were made from a file that stood at a path when another host erased it."""

from collections.abc import Callable, Iterator

from memoryd.model import groups
from memoryd.model.erasing.ancestry import UNSEEN, Ancestry, Form
from memoryd.model.erasing.digest import Erasure
from memoryd.store.changes import authors
from memoryd.store.changes.sightings import shapes
from memoryd.store.changes.sightings.ancestry import Known, Writing
from memoryd.store.changes.sightings.first_dates import places_of
from memoryd.store.changes.sightings.shapes import Shape
from memoryd.store.changes.sightings.table import Made
from memoryd.store.database import Database
from memoryd.store.erase.plan import Timing
from memoryd.store.history.read import History
from memoryd.store.merge.bases import HUB, Bases, sources


class OldFiles:
    """One store's. It reads all that it needs at once, since the erasure destroys that."""

    def __init__(
        self, db: Database, erasure: Erasure | None, timing: Timing, goes: Callable[[str], bool]
    ) -> None:
        self._erasure, self._timing, self._goes = erasure, timing, goes
        self._known = Known(db, timing.older())
        self._had = {row.ancestry.doubt for row in self._known.every() if self._was_had(row.path)}
        live = {path: e.blob for path, e in authors.tracked(db).items() if e and goes(path)}
        self._live = shapes.of(shapes.in_blobs(db, live))
        gaps = head.not_covered if (head := History(db).head()) else {}
        self._live |= {gap: shape for gap in gaps if (shape := self._known.inode_at(gap))}
        self._bases = {
            each.source: shapes.of(shapes.in_bases(each, list(filter(goes, each.all()))))
            for each in (Bases(db, source) for source in sources(db) if source != HUB)
        }

    def form_then(self, shape: Shape, copy: str | None, writing: Writing) -> Form | None:
        """What that version's file was at the time. None if only history can tell.

        One that isn't noted was made from its copy's base, or else from the live file.
        """
        before = (self._bases.get(copy, {}) if copy else self._live).get(shape.path)
        ancestry = self._known.of(shape) or self._known.made_from(before, shape, writing)
        return self._form_of(shape.path, ancestry)

    def has_followed(self, family: str) -> bool:
        """Whether what history didn't cover there was noted by its inode."""
        return any(shapes.is_of_inode(row.parts) for row in self._rows_in(family))

    def forms_in(self, family: str) -> set[Form | None]:
        """The same for all that is noted there."""
        return {self._form_of(row.path, row.ancestry) for row in self._rows_in(family)}

    def _rows_in(self, family: str) -> Iterator[Made]:
        return (row for row in self._known.every() if groups.family_of(row.path) == family)

    def returned(self) -> set[str]:
        """The keys of the old versions that have been elsewhere, and have come back."""
        moved = (row for row in self._known.every() if row.ancestry.stays and self._goes(row.path))
        old = (e for e in moved if self._form_of(e.path, e.ancestry) in ("binary", "text"))
        return {part for row in old for part in row.parts}

    def _form_of(self, path: str, ancestry: Ancestry) -> Form | None:
        """What wasn't read can no more be parted into old and new than a binary file."""
        form = self._noted_form(path, ancestry)
        return "binary" if form == "unread" else form

    def _noted_form(self, path: str, ancestry: Ancestry) -> Form | None:
        erased = [path, *(e for e in places_of(path)[1:] if self._goes(e.removesuffix("/")))]
        form = ancestry.form_at(erased, lambda date: not self._timing.may_be_late(date))
        if form != "none" or not ancestry.doubt:
            return form
        if ancestry.doubt == UNSEEN:
            return None
        # What the hub sent only afterwards may be new, unless the erasing host had it.
        was_had = ancestry.doubt in self._had or self._was_had(path)
        return ancestry.forms[0][1] if was_had else "none"

    def _was_had(self, path: str) -> bool:
        return self._erasure is not None and self._erasure.former_mark(path) in self._erasure.had
