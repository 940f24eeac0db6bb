"""Keeping what was erased during a copy's life out of its later merges.

An erasure cuts the copy's files, but a task may save what it had read before, and a home may have
been out of reach. So the copy keeps the erasure's digest, and each merge is filtered by it. At an
erased path only what the files held is left out, and a file that can't be judged stays in the home.

Files are filtered on their way into staging, so that a kill leaves nothing erased there.
"""

import os
import posixpath
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from memoryd import fs
from memoryd.host.mounts.copies.table import Copy
from memoryd.model.erasing import BLANK, traces
from memoryd.model.erasing.content import Content
from memoryd.model.erasing.digest import Erasure
from memoryd.model.erasing.traces import Traces
from memoryd.model.formats import format_of
from memoryd.model.groups import Header, database_of, in_git
from memoryd.model.runtimes import Runtime
from memoryd.store.erase.plan import MOST_CUT, Selection

_TAKE_OUT = "That file isn't kept. Take the text out, or remove the file, and release again."
_RENAME = "That file isn't kept. Give it another name to keep it, or remove it, and release again."


class ErasureFilter:
    """Knows what each copy's erasures stand for.

    Finding a text by its digest is slow, so once it is known it is kept, in memory alone, until the
    copy goes.
    """

    def __init__(self) -> None:
        self._known: dict[str, dict[str, Selection]] = {}

    def learn(self, copy: Copy, erasure: Erasure, selection: Selection) -> None:
        self._known.setdefault(copy.id, {})[erasure.id] = selection

    def forget(self, copy: Copy) -> None:
        self._known.pop(copy.id, None)

    def is_in_name(self, copy: Copy, path: str) -> bool:
        """Whether a task has put an erased text in a file's name, which nothing may then record."""
        return any(
            selection.is_in_name(path)
            for erasure in copy.erasures
            if erasure.scope == "text"
            for selection in self.selections(copy, erasure, Content.of(b"", path))
        )

    def shown(self, copy: Copy, path: str) -> str:
        """A path for a message: as much of its start as has no erased text."""
        start = path
        while start and self.is_in_name(copy, start):
            start = posixpath.dirname(start)
        return path if start == path else posixpath.join(start, BLANK)

    def selections(self, copy: Copy, erasure: Erasure, content: Content) -> list[Selection]:
        if known := self._known.get(copy.id, {}).get(erasure.id):
            return [known]
        found = Selection.behind(erasure, [content])
        if found and erasure.canonical:
            self.learn(copy, erasure, found[0])
        return found


@dataclass
class Sieve:
    """Applies a copy's erasures to the files of one merge."""

    _filter: ErasureFilter
    _copy: Copy
    _header: Header
    """Of the home's files, by their paths in the store."""
    _scratch: str
    warnings: list[str] = field(default_factory=list)
    held: dict[str, str] = field(default_factory=dict)
    """The files that must stay in the home, each with advice that doesn't repeat the text."""

    @contextmanager
    def sift(self, path: str, chunks: Iterable[bytes]) -> Iterator[Iterable[bytes] | None]:
        """What may be staged of a file, or None if it is left out."""
        self.held.pop(path, None)
        if not (self._copy.erasures or path in self._copy.paddings):
            yield chunks
            return
        # The task may change its file between our look and our copy. This one has no name.
        with tempfile.TemporaryFile(dir=self._scratch) as spool:
            spool.writelines(chunks)
            spool.flush()
            left = self._left_of(Content(path, partial(_chunks_of, spool.fileno())))
            yield left.read() if left else None

    def _left_of(self, content: Content) -> Content | None:
        copy = self._copy
        if self._filter.is_in_name(copy, content.path):
            self.held[content.path] = f"has a file with an erased text in its name. {_TAKE_OUT}"
            return None
        if sizes := copy.paddings.get(content.path):
            content = _without_padding(content, sizes)
        for erasure in copy.erasures:
            for selection in self._filter.selections(copy, erasure, content):
                if selection.path is None:
                    left = self._without_text(selection, content)
                else:
                    old = copy.traces.get(erasure.id, Traces(erasure.salt))
                    left = self._without_old_lines(selection, old, content)
                if left is not content and content.path not in self.held:
                    self._warn(selection)
                if left is None:
                    return None
                content = left
        return content

    def _warn(self, selection: Selection) -> None:
        warning = (
            f"A {selection.scope} was erased from {self._copy.lease.store} after this copy was "
            "made. What the copy still had of it is left out."
        )
        if warning not in self.warnings:
            self.warnings.append(warning)

    def _without_text(self, selection: Selection, content: Content) -> Content | None:
        path, runtime = content.path, self._copy.lease.runtime
        if not (selection.text and selection.text.is_in(content)):
            return content
        if cut := selection.cut(path, _start(content, MOST_CUT + 1), runtime):
            return Content.of(cut.content, path)
        self.held[path] = f"has an erased text in {path}, from which it can't be cut. {_TAKE_OUT}"
        return None

    def _without_old_lines(
        self, selection: Selection, old: Traces, content: Content
    ) -> Content | None:
        path, runtime = content.path, self._copy.lease.runtime
        if not selection.takes(path, runtime, self._header):
            return content
        data = _start(content, traces.MOST_BYTES + 1)
        if not data and database_of(path, self._header):  # Alone it would pass for a note.
            return None
        left = b"" if old.has_file(content) else _new_part(old, runtime, path, data)
        if left is None:
            self.held[path] = f"has {path}, which may hold what was erased there. {_RENAME}"
        if left == data:
            return content
        return Content.of(left, path) if left else None


def _chunks_of(fd: int) -> Iterator[bytes]:
    for start in range(0, os.fstat(fd).st_size, fs.CHUNK):
        yield os.pread(fd, fs.CHUNK, start)


def _start(content: Content, size: int) -> bytes:
    data = bytearray()
    for chunk in content.read():
        data += chunk
        if len(data) >= size:
            break
    return bytes(data[:size])


def _without_padding(content: Content, sizes: list[int]) -> Content:
    data = _start(content, MOST_CUT + 1)
    if len(data) > MOST_CUT or b"\0" in data:
        return content
    padding = {b"\n".rjust(size) for size in sizes}
    lines = data.splitlines(keepends=True)
    return Content.of(b"".join(line for line in lines if line not in padding), content.path)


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
