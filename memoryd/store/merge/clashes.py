"""One conflict for each copy and file, however often the task saves that file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from memoryd import fs
from memoryd.model import formats, groups, unfinished
from memoryd.model.api.host import Conflict
from memoryd.store.files import edit
from memoryd.store.merge import conflicts
from memoryd.store.merge.bases import HUB, Bases, small_text


@dataclass
class Clashes:
    """Keeps a source's versions as conflicts, each in the place of its file's earlier one."""

    _editor: edit.Editor
    _bases: Bases
    _origin: conflicts.Origin
    _is_bad_end: bool
    """Whether the task has ended, and not well."""

    @cached_property
    def _copy(self) -> str | None:
        """The hub is none: its next version may be another task's, and lack this one's lines."""
        return None if self._bases.source == HUB else self._bases.source

    @cached_property
    def _earlier(self) -> dict[str, list[Conflict]]:
        return conflicts.of_copy(self._editor.store, self._copy) if self._copy else {}

    def follows(self, staged: fs.Folder, source: str, path: str) -> bool:
        """Whether a staged file is the next version of one in a conflict, and isn't cut off."""
        if not (self._earlier.get(path) and self._bases.get(source)):
            return False
        if not self._is_bad_end:
            return True
        old, new = self._bases.text(source), small_text(staged, source)
        if old is not None and new is not None:
            return not unfinished.has_lost_its_end(old, new)
        stats = map(staged.stat, (source, *groups.sidecar_names(source)))
        size = sum(found.st_size for found in stats if found)
        return all(size >= each.bytes for each in self._earlier[path])

    def lasting_reason(self, path: str, live: bytes, theirs: bytes) -> str | None:
        """Why the next version is a conflict still. None if all that it changes is live."""
        base = self._first_base(path).text or b""
        if formats.merge(self._editor.runtime, path, base, live, theirs) == (live, None):
            return None
        return self._earlier[path][0].reason

    def _first_base(self, path: str) -> conflicts.Ancestor:
        """The text from which the two sides parted."""
        return conflicts.base_of(self._editor.store, self._earlier[path][0])

    def keep(
        self,
        staged: fs.Folder,
        group: str,
        paths: Sequence[str],
        reason: str,
        base: conflicts.Ancestor | None = None,
        *,
        follows: bool,
    ) -> Conflict:
        origin = replace(self._origin, copy=self._copy)
        base = self._first_base(group) if follows else base
        kept = conflicts.keep(self._editor.store, staged, group, paths, reason, origin, base)
        if follows:
            self.drop(group, besides=kept.id)
        return kept

    def drop(self, path: str, besides: str | None = None) -> None:
        for each in self._earlier.pop(path):
            if each.id != besides:
                conflicts.drop(self._editor.store, each.id)
