"""Finding an erased file at the hub, where another host has pushed it under a new name.

The file is gone from this host by the time the hub hears of its erasure. So the waiting erasure has
a sketch of it: salted digests of its content and of its lines. The hub never stores those.
"""

import os
from collections.abc import Collection, Sequence
from functools import partial

from memoryd.model import merge
from memoryd.model.erasing import goes_with, traces
from memoryd.model.erasing.digest import Erasure, Sketch
from memoryd.model.groups import in_git
from memoryd.store.merge import successors
from memoryd.store.merge.bases import Bases
from memoryd.store.merge.successors import File
from memoryd.sync.items import FILE, Item

_MOST_LINES = 20_000
"""Past that many in all, a file is known only as a whole."""


def of(erasure: Erasure, top: str, at_hub: Bases) -> list[Sketch]:
    """Of the files at that path, as this host last had them from the hub."""
    sketches, room = [], _MOST_LINES
    for path, base in at_hub.all().items():
        if goes_with(path, top) and not in_git(path):
            lines = _lines(erasure, text := at_hub.raw_text(path))
            if lines or text is None:  # Unrelated files share `{}`.
                room -= len(lines)
                name, digest = erasure.former_mark(path), erasure.former_mark("", base.digest)
                sketches.append(Sketch(name, digest, lines if room >= 0 else []))
    return sketches


def new_names(erasure: Erasure, items: Sequence[Item], known: Collection[str]) -> list[str]:
    """`known` are the paths that this host has or has had from the hub."""
    files = {os.fsdecode(each.key): each for each in items if each.kind == FILE}
    sketches = {each.name: each for each in erasure.sketches}
    erased = {
        path: File(sketch.digest, partial(_as_text, sketch.lines))
        for path in files
        if (sketch := sketches.get(erasure.former_mark(path)))
    }
    present = {path: item for path, item in files.items() if item.data is not None}
    if not erased or all(path in known for path in present):
        return []
    now = {
        path: File(erasure.former_mark("", item.digest() or ""), partial(_sketched, erasure, item))
        for path, item in present.items()
    }
    return sorted(successors.of_erased(erased, now, known).values())


def _lines(erasure: Erasure, text: bytes | None) -> list[str]:
    return [erasure.former_mark(line)[:12] for _, line in traces.lines(text or b"")]


def _sketched(erasure: Erasure, item: Item) -> bytes | None:
    content = item.content if item.size <= merge.MAX_SIZE else None
    return _as_text(_lines(erasure, content)) if content and merge.is_text(content) else None


def _as_text(lines: list[str]) -> bytes:
    """Likeness goes by pairs of words. With a filler between them, each line counts by itself."""
    return "".join(f"{line} . " for line in lines).encode()
