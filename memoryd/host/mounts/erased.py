"""Keeping what was erased during a copy's life out of its later merges.

An erasure cuts the copy's files, but a task may save what it had read before, and a home may have
been out of reach. So the copy keeps the erasure's digest, and each merge is filtered by it.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

from memoryd import fs
from memoryd.host.mounts.copy_table import Copy
from memoryd.model.erasing.content import Content
from memoryd.model.erasing.digest import Erasure
from memoryd.model.runtimes import Runtime
from memoryd.store.erase.plan import MOST_CUT, Selection
from memoryd.store.files import read

_ALSO = {"path": ", even what the task wrote there afterwards"}


@dataclass
class Filtered:
    """What is left of the files that were staged for a merge."""

    paths: list[str]
    warnings: list[str] = field(default_factory=list)
    held: dict[str, str] = field(default_factory=dict)
    """Those that must stay in the home, each with a sentence that doesn't repeat the text."""


class ErasureFilter:
    """Applies a copy's erasures to its staged files.

    Finding a text by its digest is slow, so once it is known it is kept, in memory alone, until the
    copy goes.
    """

    def __init__(self) -> None:
        self._known: dict[str, dict[str, Selection]] = {}

    def learn(self, copy: Copy, erasure: Erasure, selection: Selection) -> None:
        self._known.setdefault(copy.id, {})[erasure.id] = selection

    def forget(self, copy: Copy) -> None:
        self._known.pop(copy.id, None)

    def apply(self, copy: Copy, staged: fs.Folder, paths: Collection[str]) -> Filtered:
        result, store = Filtered(list(paths)), copy.lease.store
        for erasure in copy.erasures:
            for selection in self._selections(copy, erasure, staged, result.paths):
                if _filter(selection, copy.lease.runtime, staged, result):
                    also = _ALSO.get(selection.scope, "")
                    result.warnings.append(
                        f"A {selection.scope} was erased from {store} after this copy was made. "
                        f"What the copy still had of it is left out{also}."
                    )
        return result

    def _selections(
        self, copy: Copy, erasure: Erasure, staged: fs.Folder, paths: list[str]
    ) -> list[Selection]:
        if known := self._known.get(copy.id, {}).get(erasure.id):
            return [known]
        found = Selection.behind(erasure, (Content(p, partial(staged.chunks, p)) for p in paths))
        if found and erasure.canonical:
            self.learn(copy, erasure, found[0])
        return found


def _filter(selection: Selection, runtime: Runtime, staged: fs.Folder, result: Filtered) -> bool:
    """Returns whether anything was dropped."""
    header, text, is_dropped = read.header_of(staged), selection.text, False
    for path in list(result.paths):
        if selection.takes(path, runtime, header):
            result.paths.remove(path)
            is_dropped = True
        elif selection.is_in_name(path):
            result.held[path] = "has a file with an erased text in its name"
        elif text and text.is_in(Content(path, partial(staged.chunks, path))):
            found = staged.stat(path)
            if found and (cut := selection.cut(path, staged.read(path, MOST_CUT + 1), runtime)):
                staged.unlink(path)
                staged.write(path, [cut.content], mode=found.st_mode, mtime_ns=found.st_mtime_ns)
                is_dropped = True
            else:
                result.held[path] = f"has an erased text in {path}, from which it can't be cut"
    return is_dropped
