"""The catalog as a location. It holds no memory, but replies, error texts and the outcomes
of leases can name files."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from memoryd import fs
from memoryd.host.mounts.end import ENDED_BY_ERASURE
from memoryd.host.state.catalog import Catalog
from memoryd.host.state.context import Context
from memoryd.host.state.leases import Leases
from memoryd.host.state.replies import Replies
from memoryd.model.erasing import BLANK, composed
from memoryd.model.erasing.content import Content
from memoryd.model.erasing.text import Text
from memoryd.model.errors import DiskFull
from memoryd.store.erase.plan import Location, Plan
from memoryd.store.records.receive import CLASHES

_OURS = frozenset(
    """store id lease task home mode runtime snapshot undo time conflict scope place keep
    file new state cause""".split()  # noqa: SIM905
)
"""The keys whose values are never taken from a store's files. Any other text may be."""


@dataclass
class CatalogNames(Location):
    """Blanks the names of files in what the catalog keeps about a store and its conversations.

    The rows stay. Without its reply, a retried import would bring the erased content back.
    """

    covers = ("catalog.db/replies", "catalog.db/events", "catalog.db/leases", "state/catalog.db.*")
    _context: Context
    _root: fs.Folder
    _replies: Replies
    _leases: Leases
    _store: str
    _compacts: bool

    def _is_of_family(self, store: object) -> bool:
        return isinstance(store, str) and f"{store}/".startswith(f"{self._store}/")

    def _blank(self, value: Any, goes: Callable[[str], bool], *, within: bool) -> Any:
        """`within` says whether the value is about the family, unless it names its own store.

        The reply to a decision names that only in its change.
        """
        if isinstance(value, dict):
            about = value["change"] if isinstance(value.get("change"), dict) else value
            within = self._is_of_family(about["store"]) if "store" in about else within
            return {
                key: item if key in _OURS else self._blank(item, goes, within=within)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._blank(item, goes, within=within) for item in value]
        may_name = within and isinstance(value, str) and value != ENDED_BY_ERASURE
        return BLANK if may_name and goes(value) else value

    def _edits(self, goes: Callable[[str], bool]) -> list[Callable[[], None]]:
        edits: list[Callable[[], None]] = []
        for key, reply in self._replies.mentioning(self._store):
            if (left := self._blank(reply, goes, within=False)) != reply:
                edits.append(partial(self._replies.rewrite, key, left))
        for lease, outcome in self._leases.outcomes_of(self._store):
            left = self._blank(outcome, goes, within=True)
            left["unsaved"] = {
                BLANK if goes(path) else path: why for path, why in left.get("unsaved", {}).items()
            }
            if left != outcome:
                edits.append(partial(self._leases.rewrite_outcome, lease, left))
        events = self._context.events
        for id, details in events.details_of(self._store):
            # An event's reason is one of our own phrases.
            given = {key: value for key, value in details.items() if key != "reason"}
            if (left := self._blank(given, goes, within=True)) != given:
                edits.append(partial(events.set_details, id, details | left))
        return edits

    def contents(self) -> list[Content]:
        texts: set[str] = set()

        def note(text: str) -> bool:
            texts.add(text)
            return False

        self._edits(note)
        return [Content.of_string(text, text) for text in texts]

    def plan(self, plan: Plan) -> None:
        selection = plan.selection
        named = selection.text or Text(self._store)
        for name in self._root.names():
            content = Content(name, partial(self._root.chunks, name))
            if name.startswith("catalog.db.") and named.is_in(content):
                plan.report("damaged catalog", name, 1)
                plan.steps.append(partial(self._drop, name))
        if plan.same.former:  # After a crash, nothing may tell of those names any more.
            plan.first_steps.append(partial(self._blank_all, plan))
        plan.steps.append(partial(self._remove, plan))

    def _drop(self, name: str) -> None:
        with self._context.catalog.write():  # So that no repair is using it.
            self._root.unlink(name)
        self._root.sync()

    def _remove(self, plan: Plan) -> None:
        """Always, since rows that have expired still lie in the catalog's pages."""
        self._blank_all(plan)
        if self._compacts:
            plan.not_reached += compact(self._context.catalog)

    def _blank_all(self, plan: Plan) -> None:
        with self._context.catalog.write():
            for edit in self._edits(partial(_goes, plan)):
                edit()


def compact(catalog: Catalog) -> list[str]:
    """Returns what it couldn't reach."""
    try:
        catalog.compact()
    except DiskFull:
        catalog.checkpoint()
        return [
            "names of files in unused parts of catalog.db, which the disk has no room to rewrite; "
            "erase again when it has"
        ]
    return []


def _goes(plan: Plan, text: str) -> bool:
    """The text may be a path in the store, or a message that has one."""
    selection = plan.selection
    if selection.path is None:
        # A record's conflict is named by a digest, and nothing here tells of which record.
        is_digest = selection.text is not None and CLASHES in text
        return selection.everything or is_digest or selection.is_in_name(text)
    names = (composed(each) for each in (selection.path, *plan.same.former))
    mentioned = composed(text)
    return any(
        re.search(rf"(?<![\w.-]){re.escape(name)}(?!\w)", mentioned)
        for name in names
        if name in mentioned
    )
