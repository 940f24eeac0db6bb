"""Displaced files as a location: the old inodes of live files, which tasks may still append to."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from memoryd.fs import in_use
from memoryd.fs.shrink import shrink
from memoryd.model.erasing.content import Content
from memoryd.store.database import Database
from memoryd.store.erase.plan import Location, Plan
from memoryd.store.erase.tree import may_have_writer
from memoryd.store.files import displaced
from memoryd.store.files.displaced import Displaced
from memoryd.store.files.read import Seen
from memoryd.store.store import Store


@dataclass
class DisplacedFiles(Location):
    """What is collected of each is blanked in place, so a task's later lines still become live.

    It comes after the live files, since cutting those displaces them.
    """

    covers = ("store/displaced", "store.db/displaced")
    store: Store

    def _rows(self) -> list[Displaced]:
        if not self.store.has_database():
            return []
        with self.store.database() as db:
            return list(displaced.every(db))

    def _chunks(self, row: Displaced) -> Iterator[bytes]:
        with (
            suppress(FileNotFoundError),
            self.store.folder() as top,
            top.child(displaced.FOLDER) as folder,
        ):
            yield from folder.chunks(row.name)

    def _contents_of(self, row: Displaced) -> tuple[Content, Content]:
        on_disk = Content(row.path, partial(self._chunks, row))
        return on_disk, Content.of(row.collected.text or b"", row.path)

    def contents(self) -> Iterator[Content]:
        return (content for row in self._rows() for content in self._contents_of(row))

    def plan(self, plan: Plan) -> None:
        place = "replaced files"
        for row in self._rows():
            is_taken = plan.is_named(row.path) or _has_old_name(plan, row)
            if is_taken or any(plan.search(place, each) for each in self._contents_of(row)):
                plan.report(place, row.path, 1)
        if plan.erased:
            plan.steps.append(partial(self._remove, plan))
        if plan.same.new_names:
            plan.after_tables.append(partial(self._remove, plan))

    def _remove(self, plan: Plan) -> None:
        text = plan.selection.text
        for row in self._rows():
            with self.store.database() as db:
                if plan.takes(row.path) or (plan.is_named(row.path) and not self._is_live(row)):
                    self._discard(plan, db, row)
                elif _has_old_name(plan, row):
                    if displaced.begins_with(displaced.content(self.store, row), row.collected):
                        displaced.blank(self.store, db, row)
                    elif row.path in plan.same.new_names:  # It is kept whole, as a conflict.
                        displaced.set_collected(db, row, Seen(0, "", None))
                        plan.doubt(f"a task's newest {row.path}", row.path)
                    else:
                        self._discard(plan, db, row)
                elif text and any(map(text.is_in, self._contents_of(row))):
                    content = displaced.content(self.store, row)
                    if displaced.begins_with(content, row.collected):
                        displaced.blank(self.store, db, self._cut_rest(plan, row, content))
                    else:
                        self._cut_rewritten(plan, db, row)

    def _discard(self, plan: Plan, db: Database, row: Displaced) -> None:
        with displaced.open_folder(self.store) as folder:
            if may_have_writer(folder, row.name):
                plan.warn_writers(None)
        if plan.late:
            with self.store.staging() as staged:
                staged.write(row.path, self._chunks(row), sync=False)
                if staged.digest(row.path) != row.collected.digest:
                    plan.late.keep(staged, None)
        displaced.discard(self.store, db, row)

    def _is_live(self, row: Displaced) -> bool:
        with self.store.files() as files:
            return files.is_file(row.path)

    def _cut_rest(self, plan: Plan, row: Displaced, content: bytes) -> Displaced:
        """Cut what isn't collected yet, such as a half-written line. The room that this frees joins
        the collected part, so the file keeps its length and gains no blank lines."""
        rest = content[row.collected.size :]
        if not ((text := plan.selection.text) and text.is_in(Content.of(rest, row.path))):
            return row
        if (cut := plan.cut(row.path, rest)) is None:
            plan.stuck.append(f"what a task has added to {row.path} holds it, and can't be cut")
            return row
        size = len(content) - len(cut.content)
        with displaced.open_folder(self.store) as folder:
            in_use.overwrite(folder, row.name, [b"\n" * size, cut.content])
        return replace(row, collected=replace(row.collected, size=size))

    def _cut_rewritten(self, plan: Plan, db: Database, row: Displaced) -> None:
        """A task's save has yet to be merged. So the text is cut from it and from its base."""
        text, (on_disk, _) = plan.selection.text, self._contents_of(row)

        def shorten(content: bytes) -> bytes | None:
            cut = plan.cut(row.path, content)
            return cut.content if cut else None

        with displaced.open_folder(self.store) as folder:
            if text and text.is_in(on_disk) and shrink(folder, row.name, shorten) is None:
                plan.stuck.append(f"a task's newest {row.path} holds it, and can't be cut")
        base = None if row.collected.text is None else shorten(row.collected.text)
        # With no base, no digest matches, and the save is kept whole as a conflict.
        displaced.set_collected(
            db, row, Seen(0, "", None) if base is None else Seen.of_chunks([base])
        )


def _has_old_name(plan: Plan, row: Displaced) -> bool:
    same = plan.same
    return row.path in same.former and (
        row.path not in same.live or row.collected.digest in same.digests
    )
