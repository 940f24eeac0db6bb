"""Keeping what was erased during a copy's life out of its later merges.

An erasure cuts the copy's files, but a task may save what it had read before, and a home may have
been out of reach. So the copy keeps the erasure's digest, and each merge is filtered by it. At an
erased path only what the files held is left out, and a file that can't be judged stays in the home.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

from memoryd import fs
from memoryd.host.mounts.copies.table import Copy
from memoryd.model.erasing import traces
from memoryd.model.erasing.content import Content
from memoryd.model.erasing.digest import Erasure
from memoryd.model.erasing.traces import Traces
from memoryd.model.formats import format_of
from memoryd.model.groups import in_git
from memoryd.model.runtimes import Runtime
from memoryd.store.erase.plan import MOST_CUT, Selection
from memoryd.store.files import read

_TAKE_OUT = "That file isn't kept. Take the text out, or remove the file, and release again."
_RENAME = "That file isn't kept. Give it another name to keep it, or remove it, and release again."


@dataclass
class Filtered:
    """What is left of the files that were staged for a merge."""

    paths: list[str]
    warnings: list[str] = field(default_factory=list)
    held: dict[str, str] = field(default_factory=dict)
    """Those that must stay in the home, each with advice that doesn't repeat the text."""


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
        result, store, runtime = Filtered(list(paths)), copy.lease.store, copy.lease.runtime
        for path in copy.paddings.keys() & set(paths):
            _drop_padding(staged, path, copy.paddings[path])
        for erasure in copy.erasures:
            for selection in self._selections(copy, erasure, staged, result.paths):
                if selection.path is None:
                    is_dropped = _filter_text(selection, runtime, staged, result)
                else:
                    old = copy.traces.get(erasure.id, Traces(erasure.salt))
                    is_dropped = _filter_path(selection, old, runtime, staged, result)
                if is_dropped:
                    result.warnings.append(
                        f"A {selection.scope} was erased from {store} after this copy was made. "
                        "What the copy still had of it is left out."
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


def _drop_padding(staged: fs.Folder, path: str, sizes: list[int]) -> None:
    content = staged.read(path, MOST_CUT + 1)
    if len(content) <= MOST_CUT and b"\0" not in content:
        padding = {b"\n".rjust(size) for size in sizes}
        left = b"".join(line for line in content.splitlines(keepends=True) if line not in padding)
        _rewrite(staged, path, left)


def _filter_text(
    selection: Selection, runtime: Runtime, staged: fs.Folder, result: Filtered
) -> bool:
    """Returns whether anything was dropped."""
    text, is_dropped = selection.text, False
    for path in result.paths:
        if selection.is_in_name(path):
            result.held[path] = f"has a file with an erased text in its name. {_TAKE_OUT}"
        elif text and text.is_in(Content(path, partial(staged.chunks, path))):
            if cut := selection.cut(path, staged.read(path, MOST_CUT + 1), runtime):
                _rewrite(staged, path, cut.content)
                is_dropped = True
            else:
                why = f"has an erased text in {path}, from which it can't be cut"
                result.held[path] = f"{why}. {_TAKE_OUT}"
    return is_dropped


def _filter_path(
    selection: Selection, old: Traces, runtime: Runtime, staged: fs.Folder, result: Filtered
) -> bool:
    """Returns whether anything was dropped."""
    header, is_dropped = read.header_of(staged), False
    for path in [path for path in result.paths if selection.takes(path, runtime, header)]:
        content = staged.read(path, traces.MOST_BYTES + 1)
        if old.has_file(Content(path, partial(staged.chunks, path))):
            left: bytes | None = b""
        else:
            left = _new_part(old, runtime, path, content)
        if left is None:
            result.held[path] = f"has {path}, which may hold what was erased there. {_RENAME}"
        elif left != content:
            is_dropped = True
            if left:
                _rewrite(staged, path, left)
            else:
                result.paths.remove(path)
    return is_dropped


def _new_part(old: Traces, runtime: Runtime, path: str, content: bytes) -> bytes | None:
    """What a file has besides the erased lines. None if that can't be told, or can't be cut."""
    if b"\0" in content or in_git(path) or len(content) > traces.MOST_BYTES:
        return None
    stale = old.old_lines(content)
    is_stale = set(stale)
    new = {line for span, line in traces.lines(content) if span not in is_stale}
    if not new:
        return b"" if stale else content
    if not old.is_complete or old.has_a_value_of(content):
        return None
    if not stale:
        return content
    format = format_of(runtime, path, content)
    cut = format.remove(content, stale) if format.has_free_lines else None
    if cut is None or not new <= {line for _, line in traces.lines(cut.content)}:
        return None
    return cut.content


def _rewrite(staged: fs.Folder, path: str, content: bytes) -> None:
    found = staged.stat(path)
    assert found is not None
    staged.unlink(path)
    staged.write(path, [content], mode=found.st_mode, mtime_ns=found.st_mtime_ns)
