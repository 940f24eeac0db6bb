"""Taking in the deletion of a text that a revert has removed on another host.

An edit outlasts a deletion, and would keep the reverted lines with it. So where there is an edit,
or may yet be one, those lines are first taken out as if the file had been emptied.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from memoryd import fs
from memoryd.model import formats, merge
from memoryd.model.api.host import Migration
from memoryd.model.changes import Actor, text_in
from memoryd.store.changes import table
from memoryd.store.files import read
from memoryd.store.files.edit import Editor
from memoryd.store.merge import successors
from memoryd.store.merge.bases import Bases
from memoryd.store.merge.conflicts import Origin
from memoryd.store.merge.successors import File
from memoryd.store.merge.three_way import Merge, MergeOptions
from memoryd.sync.items import REVERTED, Item


def empty(editor: Editor, bases: Bases, sent: Mapping[str, Item], origin: Origin) -> Migration:
    """It is a change of its own, or the deletion would seem to have taken those lines."""
    reverted = [path for path, item in sent.items() if item.data is None and item.mode == REVERTED]
    if not (reverted := _not_renamed(bases, reverted, sent)):
        return Migration()
    hosts = {sent[path].host for path in reverted}
    actor = Actor(table.new_id(), "sync", host=hosts.pop() if len(hosts) == 1 else None)
    editor = replace(editor, actor=actor)
    with editor.store.staging() as staged, editor.changing() as files:
        paths = [path for path in reverted if _is_due(editor, files, bases, path)]
        for path, base in bases.among(paths).items():
            staged.write(path, [], mode=base.mode | 0o400)
        merging = Merge(editor, files, bases, origin, MergeOptions(last=True, deletions=True))
        merging.apply(staged, paths, [])
    return merging.result


def _not_renamed(bases: Bases, gone: Collection[str], sent: Mapping[str, Item]) -> list[str]:
    """An edit must follow a file that has a new name, and needs its base for that."""
    lost = {p: File(base.digest, partial(bases.text, p)) for p, base in bases.among(gone).items()}
    if not lost:
        return []
    new = {
        path: File(item.digest() or "", partial(_text_of, item))
        for path, item in sent.items()
        if item.data and not bases.get(path)
    }
    return sorted(lost.keys() - successors.find(lost, new, {}).sure.keys())


def _text_of(item: Item) -> bytes | None:
    return text_in(item.chunks()) if item.size <= merge.MAX_SIZE else None


def _is_due(editor: Editor, files: fs.Folder, bases: Bases, path: str) -> bool:
    """An edit that can't stand without those lines keeps them, as after any other deletion."""
    base, ours = bases.text(path), None
    with suppress(OSError):  # The deletion says what is wrong with it.
        ours = read.see(files, path)
    if not (base and ours and ours.text):
        return False
    if ours.text == base:
        return bases.is_shared(path)
    _, clash = formats.merge(editor.runtime, path, base, ours.text, b"")
    return not clash
