"""Names that suggest a copy of an erased file, as an editor or a killed save leaves them.

A name is too little to erase a file by, since `weather.temp.csv` is no copy of `weather`. So these
files stay, and the erasure's reply names them.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from memoryd.model.erasing import composed
from memoryd.model.runtimes import is_staged
from memoryd.model.unfinished import is_temporary

_KEPT_COPIES = ".bak", ".backup", ".old", ".orig"
_MARK = re.compile(r"[\W_]|\Z")


class Lookalikes:
    """What lies beside one of some paths and is named after it, with all that is below that."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._names: dict[str, set[str]] = defaultdict(set)
        self._stems: dict[str, set[str]] = defaultdict(set)
        for path in paths:
            folder, name = posixpath.split(composed(path))
            self._names[folder].add(name)
            self._stems[folder].add(posixpath.splitext(name)[0])

    def __contains__(self, path: str) -> bool:
        if not self._names:
            return False
        parts = composed(path).split("/")
        steps = (("/".join(parts[:depth]), name) for depth, name in enumerate(parts))
        return is_staged(path) or any(self._has(folder, name) for folder, name in steps)

    def _has(self, folder: str, name: str) -> bool:
        if folder not in self._names or name in self._names[folder]:
            return False
        starts = _starts(name)
        if is_temporary(name) or name.endswith(_KEPT_COPIES):
            return bool(starts & self._names[folder] or starts & self._stems[folder])
        # Without an extension a name is an ordinary word, and begins many others.
        return any(posixpath.splitext(each)[1] for each in starts & self._names[folder])


def _starts(name: str) -> set[str]:
    """Each run of whole words that it begins with, with or without marks such as `.#` before."""
    marks = [found.start() for found in _MARK.finditer(name)]
    leading = sum(1 for count, at in enumerate(marks) if count == at)
    return {name[start:end] for start in range(leading + 1) for end in marks if start < end}
