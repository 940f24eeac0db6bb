"""A person's edit of one file, merged with whatever tasks have written since they read it."""

from contextlib import suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.host.changes.read import ChangeReader
from memoryd.host.state.context import Context
from memoryd.host.stores import secret_policy
from memoryd.host.stores.merge_report import report
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model import formats, merge, records, secrets
from memoryd.model.api import changes as api
from memoryd.model.api.host import Migration
from memoryd.model.erasing import inside
from memoryd.model.erasing.content import encoded
from memoryd.model.errors import InvalidArgument, StaleRevision, StoreBusy
from memoryd.model.events import Event
from memoryd.model.groups import in_git
from memoryd.model.names import StoreName
from memoryd.store.files import edit, guard, swap
from memoryd.store.files.read import Seen
from memoryd.store.merge import conflicts


@dataclass
class Edits:
    """Makes an edit live as its caller's change. What clashes is kept as a conflict."""

    _context: Context
    _stores: Stores
    _snapshots: Snapshots
    _reader: ChangeReader

    def edit(self, request: api.Edit) -> api.Edited:
        path, theirs = inside(request.path), encoded(request.content)
        base = None if request.base is None else encoded(request.base)
        if in_git(path) or not merge.is_text(theirs) or len(theirs) > merge.MAX_SIZE:
            raise InvalidArgument("only a text file of up to 4 MB can be edited.")
        name = StoreName.parse(request.store)
        warnings = self._secrets(name, path, base or b"", theirs)
        self._reader.catch_up(name)
        with self._stores.using(request.store) as store:
            self._refuse_if_stale(name, request.read_at)
            store.check_usable()
            with self._snapshots.around(store, "edit") as actor:
                editor = self._snapshots.editors.of(store, actor=actor)
                with editor.changing() as files:
                    result = _merge(editor, files, path, base, theirs)
        report(self._context, Event.EDITED, name, result)
        change = actor.source if result.added or result.merged else None
        return api.Edited(str(name), change, result, warnings)

    def _secrets(self, name: StoreName, path: str, base: bytes, theirs: bytes) -> list[str]:
        found = secrets.find(path, secrets.lines_of(theirs), set(secrets.lines_of(base)))
        return secret_policy.admit(self._context, name, found)

    def _refuse_if_stale(self, name: StoreName, read_at: str | None) -> None:
        if not read_at:
            return
        since, events = records.seconds_of(read_at, "read_at"), self._context.events
        if events.has_changed_hands(str(name), since):
            raise StaleRevision(
                "since you read the file, a rename has given that name to another store. Edit it "
                "under its new name, which `memoryd events --kind store.renamed` shows."
            )
        # An erasure in a profile reaches its conversations, and its event names only the profile.
        names = {str(name), str(StoreName(name.parts[:2]))}
        if any(time >= since for each in names for time in events.times_of(each, [Event.ERASED])):
            raise StaleRevision(
                "something was erased from it since you read the file, and your text may still "
                "hold that. Edit it again, and delete any copy of your text."
            )


def _merge(
    editor: edit.Editor, files: fs.Folder, path: str, base: bytes | None, theirs: bytes
) -> Migration:
    for attempt in range(guard.TRIES):
        if blocker := edit.obstacle(files, path):
            raise InvalidArgument(f"{blocker} is in its way, and isn't a regular file.")
        with (
            suppress(fs.Changed, FileNotFoundError),
            guard.guarding(files, path, is_strict=not attempt) as is_safe,
        ):
            return _merge_once(editor, files, path, base, theirs, is_safe)
    raise StoreBusy("a task keeps replacing that file. Try again.")


def _merge_once(
    editor: edit.Editor,
    files: fs.Folder,
    path: str,
    base: bytes | None,
    theirs: bytes,
    is_safe: guard.Guard,
) -> Migration:
    result, found = Migration(), files.stat(path)
    seen, ours = Seen.with_content(files, path) if found else (None, None)
    merged, reason = theirs, None
    if ours is not None:
        # Two that both made the file have nothing as their common past.
        merged, reason = formats.merge(editor.runtime, path, base or b"", ours, theirs)
    elif base is not None:
        reason = "the file was deleted or renamed meanwhile"
    mode = found.st_mode if found else 0o600
    with editor.store.staging() as staged:
        if reason:
            staged.write(path, [theirs], mode=mode)
            origin, ancestor = conflicts.Origin(None, editor.now), conflicts.Ancestor(path, base)
            kept = conflicts.keep(editor.store, staged, path, [path], reason, origin, ancestor)
            result.conflicts.append(kept)
        if merged != ours and (found or not reason):
            staged.write(".merged", [merged], mode=mode)
            swap.replace(editor, files, path, seen, staged, ".merged", is_safe)
            edit.sync_parents(files, [path])
            (result.merged if found else result.added).append(path)
    return result
