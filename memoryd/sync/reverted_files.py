"""Taking in the deletion of a text that a revert has removed on another host.

An edit outlasts a deletion, and would keep the reverted lines with it. So where there is an edit,
or may yet be one, those lines are first taken out as if the file had been emptied.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from memoryd import fs
from memoryd.model import formats
from memoryd.model.api.host import Migration
from memoryd.model.changes import Actor
from memoryd.store.changes import table
from memoryd.store.files import read
from memoryd.store.files.edit import Editor
from memoryd.store.merge.bases import Bases
from memoryd.store.merge.conflicts import Origin
from memoryd.store.merge.three_way import Merge, MergeOptions


def empty(
    editor: Editor, bases: Bases, senders: Mapping[str, str | None], origin: Origin
) -> Migration:
    """`senders` has the host for each path.

    It is a change of its own, or the deletion would seem to have taken those lines.
    """
    if not senders:
        return Migration()
    hosts = set(senders.values())
    actor = Actor(table.new_id(), "sync", host=hosts.pop() if len(hosts) == 1 else None)
    editor = replace(editor, actor=actor)
    with editor.store.staging() as staged, editor.changing() as files:
        paths = [path for path in senders if _is_due(editor, files, bases, path)]
        for path, base in bases.among(paths).items():
            staged.write(path, [], mode=base.mode | 0o400)
        merging = Merge(editor, files, bases, origin, MergeOptions(last=True, deletions=True))
        merging.apply(staged, paths, [])
    return merging.result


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
