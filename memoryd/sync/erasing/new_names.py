"""Looking for an erased file at the hub, where another host may have pushed it under a new name.

The file is gone from this host by the time the hub hears of its erasure. So the erasure has
salted digests of its name and of its content.
"""

import os
from collections.abc import Mapping, Sequence

from memoryd.model.erasing import goes_with, traces
from memoryd.model.erasing.digest import Erasure
from memoryd.model.groups import in_git
from memoryd.store.merge.bases import Bases
from memoryd.store.merge.successors import NewNames, since_leaving
from memoryd.sync.items import FILE, Item


def had_at(erasure: Erasure, top: str, at_hub: Bases) -> dict[str, str]:
    """The files at that path, as this host last had them from the hub."""
    return {
        erasure.former_mark(path): erasure.former_mark("", base.digest)
        for path, base in at_hub.all().items()
        if goes_with(path, top) and not in_git(path) and _says_something(at_hub.raw_text(path))
    }


def _says_something(text: bytes | None) -> bool:
    """Unrelated files share `{}`. With no text, it is binary or large."""
    return text is None or any(traces.lines(text))


def among(erasure: Erasure, items: Sequence[Item], known: Mapping[str, str]) -> NewNames:
    """`known` are the digests that this host has had from the hub, by path."""
    files = {os.fsdecode(each.key): each for each in items if each.kind == FILE}
    had = {path: mark for path in files if (mark := erasure.had.get(erasure.former_mark(path)))}
    if not had:
        return NewNames()
    now = {path: digest for path, item in files.items() if (digest := item.digest())}
    digests = {erasure.former_mark("", digest): digest for digest in now.values()}
    return since_leaving({path: digests.get(mark, mark) for path, mark in had.items()}, now, known)
