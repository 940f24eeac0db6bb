"""The two sides of a conflict about one text file, and the ways to join them. It does no I/O.

The file may have changed since the conflict was kept, and what didn't clash went live then. So the
sides are merged twice against their base, with each winning once. The two results differ only
where they clash, and both have all the work that was done since.
"""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from memoryd.model import formats, merge
from memoryd.model.errors import InvalidArgument, StaleRevision
from memoryd.model.formats.json_text import Json
from memoryd.model.formats.text import Lines
from memoryd.model.merge import align
from memoryd.model.merge.endings import Plain
from memoryd.model.runtimes import Runtime
from memoryd.model.trees import json_tree
from memoryd.model.trees.node import Unreadable

_MARKER = re.compile(rb"^(?:<{7}|>{7}|={7}(?=\s*$))", re.MULTILINE)
_WORD = re.compile(rb"[\w\x80-\xff]+")
_INSTEAD = "Edit it with --edit, or keep both."


@dataclass(frozen=True)
class Sides:
    """What is live, what the conflict holds, and what both came from if that is known."""

    runtime: Runtime
    path: str
    base: bytes | None
    live: bytes
    kept: bytes

    @property
    def revision(self) -> str:
        """Changes with either side."""
        digests = (hashlib.sha256(side).digest() for side in (self.live, self.kept))
        return hashlib.sha256(b"".join(digests)).hexdigest()[:32]

    @cached_property
    def _versions(self) -> tuple[bytes, bytes]:
        """The file if the store wins every clash, and if the conflict does."""
        if self.base is None or not self.live:
            return self.live or self.kept, self.kept
        ours, clash = formats.merge(self.runtime, self.path, self.base, self.live, self.kept)
        if not clash:
            return ours, ours
        return ours, formats.merge(self.runtime, self.path, self.base, self.kept, self.live)[0]

    def undoes_other_work(self) -> bool:
        """Whether the conflict's version lacks changes that don't clash with it."""
        return self._versions[1] != self.kept

    def joined(self) -> bytes:
        """With both forms of whatever clashes, as if each side had added its own."""
        ours, theirs = self._versions
        result, reason = formats.merge(self.runtime, self.path, b"", ours, theirs)
        if reason is None and (_words(ours) | _words(theirs)) - _words(result):
            reason = "some of one side would be lost"
        if reason is None and (fault := self._fault(result)):
            reason = f"the result {fault}"
        if reason:
            raise InvalidArgument(f"one file can't hold both sides: {reason}. {_INSTEAD}")
        return result

    def marked(self) -> str | None:
        """With each clash between markers, as git writes them. None unless it is UTF-8."""
        try:
            return self._marked()[0].decode()
        except UnicodeDecodeError:
            return None

    def _marked(self) -> tuple[bytes, int]:
        ours, theirs = (side.splitlines(keepends=True) for side in self._versions)
        end = b"\r\n" if b"\r\n" in self.live else b"\n"
        edits = align.edits(*([line.rstrip(b"\r\n") for line in side] for side in (ours, theirs)))
        lines, position = [], 0
        for edit in edits:
            lines += [*ours[position : edit.start], b"<<<<<<< store", *ours[edit.start : edit.end]]
            lines += [b"=======", *theirs[edit.new_start : edit.new_end], b">>>>>>> conflict"]
            position = edit.end
        ended = (line if line.endswith((b"\r", b"\n")) else line + end for line in lines)
        return b"".join([*ended, *ours[position:]]), len(edits)

    def edited(self, text: str, revision: str | None) -> bytes:
        """A person's own merge, once it is known to be finished and to undo nothing unseen."""
        content = text.encode()
        if revision not in (None, self.revision) and content != self.live:
            raise StaleRevision(f"{self.path} has changed since it was shown. Edit it again.")
        if not merge.is_text(content):
            raise InvalidArgument("the merged text has a NUL in it, or is larger than 4 MB.")
        # The sides may have such lines of their own, as under a Markdown heading.
        marked, clashes = self._marked()
        own = Counter(_MARKER.findall(marked))
        own.subtract(dict.fromkeys(own, clashes))
        if Counter(_MARKER.findall(content)) - +own:
            raise InvalidArgument("the merged text still has conflict markers. Take them out.")
        if (fault := self._fault(content)) and not self._fault(self.live):
            raise InvalidArgument(f"the merged text {fault}. Put that right.")
        return content

    def _fault(self, content: bytes) -> str | None:
        """Why it doesn't parse, as the end of a sentence."""
        format, text = formats.format_of(self.runtime, self.path), Plain.of(content).text
        try:
            if isinstance(format, Lines):
                (json_tree.read if isinstance(format, Json) else format.read)(text)
        except Unreadable as error:
            return str(error)
        except RecursionError:
            return "is nested too deeply"
        return None


def _words(content: bytes) -> Counter[bytes]:
    """Without a BOM, which a merge may add or drop."""
    return Counter(_WORD.findall(content.removeprefix(b"\xef\xbb\xbf")))
