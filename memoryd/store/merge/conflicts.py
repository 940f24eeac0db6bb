"""Content that could not be merged, kept beside the store until someone decides.

conflicts/ID/about.json    path, reason, task and time; and the copy or the erasures of its `Origin`
conflicts/ID/files/PATH    the content
conflicts/ID/base/PATH     what both sides came from, if it is a text and that is known
conflicts/resolved/...     see `losing_sides`

Keeping the same thing again changes nothing. An id says nothing of the content, since it outlasts
an erasure: it is random, but for three digits by which a path's conflicts are found.
Two copies never share a conflict, since each replaces its own as its task goes on.
"""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from memoryd import fs
from memoryd.model import merge
from memoryd.model.api.host import Conflict, ConflictDetails
from memoryd.model.erasing.digest import Erasure
from memoryd.model.errors import NotFound
from memoryd.model.merge import diffs
from memoryd.model.units import show_time
from memoryd.store.files import edit
from memoryd.store.merge import losing_sides
from memoryd.store.merge.sides import Sides
from memoryd.store.store import Scan, Store

_ID = re.compile("[0-9a-f]{12}")


@dataclass(frozen=True)
class Origin:
    """Who brought a change, and when."""

    task: str | None
    now: float
    copy: str | None = None
    """The copy of whose file this is the whole version."""
    erasure: str | None = None
    """Another host's, which it came after, and which therefore leaves it."""
    decision: str | None = None
    """If it has lost already, the place among the losing sides that had it."""
    after: tuple[str, ...] = ()
    """Further erasures that leave it. The hub had had them, and this host had yet to."""


class Ancestor(NamedTuple):
    """A conflict's base, under the name that it had, so that an erasure of that name finds it."""

    path: str
    text: bytes | None


def ids(store: Store) -> list[str]:
    try:
        return sorted(filter(_ID.fullmatch, os.listdir(f"{store.path}/conflicts")))
    except FileNotFoundError:
        return []


def find(store: Store, start: str) -> str:
    """The id of the one open conflict that begins so."""
    found = [id for id in ids(store) if start and id.startswith(start)]
    if len(found) != 1:
        why = "several conflicts' ids begin so" if found else "there is no such open conflict"
        raise NotFound(f"{why}. See `memoryd conflicts ls {store.name}`.")
    return found[0]


def keep(
    store: Store,
    staged: fs.Folder,
    group: str,
    paths: Sequence[str],
    reason: str,
    origin: Origin,
    base: Ancestor | None = None,
) -> Conflict:
    """Move durable files out of staging, into a conflict."""
    id = _id_for(store, {path: staged.digest(path) for path in paths}, origin)
    with store.folder() as folder:
        if folder.is_folder(holder := f"conflicts/{id}"):
            folder.sync("conflicts")
        else:
            _write(store, holder, staged, paths, _new_about(group, reason, origin), base)
    return describe(store, id)


def keep_as_lost(
    store: Store, staged: fs.Folder, group: str, paths: Sequence[str], reason: str, origin: Origin
) -> None:
    """The same, for what is left of a losing side. It stays one."""
    assert origin.decision
    holder = f"{losing_sides.beside(origin.decision)}/conflict"
    _write(store, holder, staged, paths, _new_about(group, reason, origin), None)


def _new_about(group: str, reason: str, origin: Origin) -> dict[str, object]:
    marks = {key: e for key, e in {**_marks(origin), "after": origin.after}.items() if e}
    return {"path": group, "reason": reason, "task": origin.task, "time": origin.now, **marks}


def _write(
    store: Store,
    holder: str,
    staged: fs.Folder,
    paths: Sequence[str],
    about: dict[str, object],
    base: Ancestor | None,
) -> None:
    with store.folder() as folder, store.staging() as scratch:
        scratch.write("new/about.json", [json.dumps(about).encode()])
        for path in paths:
            staged.move(path, scratch, f"new/files/{path}")
        written = ["new/about.json", *(f"new/files/{path}" for path in paths)]
        if base and base.text:
            written.append(f"new/base/{base.path}")
            scratch.write(written[-1], [base.text])
        edit.sync_parents(scratch, written)
        scratch.publish("new", folder, holder)


def of_copy(store: Store, copy: str) -> dict[str, list[Conflict]]:
    """The open conflicts that hold its versions, by path."""
    found: dict[str, list[Conflict]] = {}
    for id in ids(store):
        with suppress(OSError, NotFound, LookupError, TypeError):
            if (about := _about(store, f"conflicts/{id}"))["copy"] == copy:
                found.setdefault(about["path"], []).append(describe(store, id))
    return found


def base_of(store: Store, conflict: Conflict) -> Ancestor:
    with _open(store, conflict.id) as folder:
        if folder.is_folder("base"):
            with folder.child("base") as base:
                for entry in Scan.of(base).files:
                    return Ancestor(entry.path, _preview(base, entry.path))
    return Ancestor(conflict.path, None)


def drop(store: Store, id: str) -> None:
    """Destroy one that a later version of the same copy's file has made out of date."""
    with store.folder() as folder, store.staging() as scratch:
        folder.move(f"conflicts/{id}", scratch, "old")
        folder.sync("conflicts")


def origin_of(store: Store, holder: str) -> Origin:
    """Of a side, open or decided. Its time is 0 if that isn't known."""
    about = _about(store, holder)
    task, time, after = about.get("task"), about.get("time"), about.get("after")
    return Origin(
        task if isinstance(task, str) else None,
        time if isinstance(time, int | float) else 0,
        decision=losing_sides.decision_of(holder),
        after=tuple(after) if isinstance(after, list) else (),
    )


def outlasts(store: Store, holder: str, erasure: Erasure | None) -> bool:
    """Whether a conflict, open or decided, came after that erasure."""
    if erasure is None:
        return False
    return erasure.id in (erasure_of(store, holder), *origin_of(store, holder).after)


def erasure_of(store: Store, holder: str) -> str | None:
    """The id of another host's erasure, if that made the conflict."""
    found = _about(store, holder).get("erasure")
    return found if isinstance(found, str) else None


def has_any_from_erasure(store: Store) -> bool:
    return any(erasure_of(store, f"conflicts/{id}") for id in ids(store))


def _about(store: Store, holder: str) -> dict[str, Any]:
    """Empty if it is missing or damaged."""
    with suppress(FileNotFoundError, ValueError, TypeError), store.folder() as top:
        return dict(json.loads(top.read(f"{holder}/about.json")))
    return {}


def _marks(origin: Origin) -> dict[str, str | None]:
    return {"copy": origin.copy, "erasure": origin.erasure}


def _id_for(store: Store, digests: dict[str, str], origin: Origin) -> str:
    """That of an open conflict with just these files, or else a new one."""
    mark = hashlib.sha256(json.dumps(sorted(digests)).encode()).hexdigest()[:3]
    released = hashlib.sha256(json.dumps(sorted(digests.items())).encode()).hexdigest()[:12]
    for id in ids(store):
        if id.endswith(mark) or id == released:  # Release 0.1 made ids in that way.
            with suppress(OSError), _open(store, id) as folder:
                about = _about(store, f"conflicts/{id}")
                is_its = about and all(
                    about.get(key) == value for key, value in _marks(origin).items()
                )
                with folder.child("files") as kept:
                    has = {each.path: kept.digest(each.path) for each in Scan.of(kept).files}
                if is_its and has == digests:
                    return id
    return os.urandom(5).hex()[:9] + mark


def set_path(store: Store, holder: str, path: str) -> None:
    """Change the path that a conflict, open or decided, says that it is about."""
    with store.folder() as top, store.staging() as staged:
        if about := _about(store, holder):  # If not, `describe` goes by the files.
            about["path"] = path
        staged.write("about.json", [json.dumps(about).encode()])
        staged.publish("about.json", top, f"{holder}/about.json", replace=True)


def describe(store: Store, id: str) -> Conflict:
    with _open(store, id) as folder, folder.child("files") as content:
        scan = Scan.of(content)
        paths = [entry.path for entry in scan.files]
        try:
            about = _about(store, f"conflicts/{id}")
            path, reason, task, time = (about[key] for key in ("path", "reason", "task", "time"))
        except (OSError, LookupError):
            path, reason, task = min(paths, default=""), "its about.json is damaged", None
            time = os.fstat(folder.fd).st_mtime
    return Conflict(id, str(store.name), path, paths, scan.bytes, reason, task, show_time(time))


def compare(store: Store, id: str) -> ConflictDetails:
    conflict = describe(store, id)
    with _open(store, id) as folder, folder.child("files") as content, store.files() as files:
        diff = "".join(
            diffs.unified(path, _preview(files, path), _preview(content, path), "store", "conflict")
            for path in conflict.files
        )
        return ConflictDetails(conflict, content.path, diff)


def sides(editor: edit.Editor, conflict: Conflict) -> Sides | None:
    """None unless it is one file, and both of its sides are text."""
    path = conflict.path
    with _open(editor.store, conflict.id) as folder, editor.store.files() as files:
        live, kept = _preview(files, path) or b"", _preview(folder, f"files/{path}")
    base = base_of(editor.store, conflict).text
    if conflict.files == [path] and kept is not None and all(map(merge.is_text, (live, kept))):
        return Sides(editor.runtime, path, base, live, kept)
    return None


def content_folders(top: fs.Folder, *, bases: bool = False) -> list[tuple[str, str]]:
    """Each folder of kept files below a store's folder, after the folder that holds it.

    The `bases` come first, so that each is dealt with before its conflict may be removed.
    """

    def inside(path: str) -> list[str]:
        if not top.is_folder(path):
            return []
        with top.child(path) as folder:
            return [f"{path}/{name}" for name in folder.names()]

    decided = inside(losing_sides.FOLDER)
    holders = [*inside("conflicts"), *(f"{each}/conflict" for each in decided)]
    found = [(f"{each}/base", f"{each}/base") for each in holders] if bases else []
    found += [(each, f"{each}/files") for each in holders]
    found += [(f"{each}/replaced", f"{each}/replaced") for each in decided]
    return [(holder, content) for holder, content in found if top.is_folder(content)]


def _preview(folder: fs.Folder, path: str) -> bytes | None:
    return folder.read(path, diffs.MAX_SIZE + 1) if folder.is_file(path) else None


def _open(store: Store, id: str) -> fs.Folder:
    if _ID.fullmatch(id) and os.path.isdir(path := f"{store.path}/conflicts/{id}"):
        return fs.Folder.open(path)
    raise NotFound(f"there is no such open conflict. See `memoryd conflicts ls {store.name}`.")
