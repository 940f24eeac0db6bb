"""Keeping apart the conversations of agents that take turns in one home.

A program's transcripts quote its memory, and the next agent could resume or search them. So a note
in the home says whose they are. When another store comes they wait aside, until their own is back.
"""

import json
from contextlib import suppress

from memoryd import fs
from memoryd.model.names import StoreName
from memoryd.model.runtimes import TRANSCRIPTS, Runtime
from memoryd.programs.strays import matching


def begin(home: fs.Folder, name: str, runtime: Runtime, store: StoreName) -> None:
    """Set another store's transcripts aside, and bring this store's back."""
    owner, identities = _note(home, name)
    if owner == store.key:
        return
    if owner:
        for path in _found(home, runtime):
            # One that was made anew since that task ended is the runner's, for this task.
            if identities is None or home.has_identity(identities.get(path), path):
                fs.move_tree(home, path, f"{TRANSCRIPTS}/{owner}/{path}")
    _write_note(home, name, store.key, None)
    if home.is_folder(aside := f"{TRANSCRIPTS}/{store.key}"):
        with home.child(aside) as folder:
            waiting = _found(folder, runtime)
        if not any(map(home.stat, waiting)):  # A database must never meet another's log.
            for path in waiting:
                fs.move_tree(home, f"{aside}/{path}", path)


def end(home: fs.Folder, name: str, runtime: Runtime, store: StoreName) -> None:
    """Note which transcripts this store leaves in the home."""
    if found := _found(home, runtime):
        _write_note(home, name, store.key, {path: home.identity(path) for path in found})
    elif home.is_folder(TRANSCRIPTS):
        home.unlink(_note_path(name))
        home.rmdir(TRANSCRIPTS)


def _found(folder: fs.Folder, runtime: Runtime) -> list[str]:
    """A link is a conversation's store, which its lease looks after."""
    paths = (path for pattern in runtime.transcripts for path in matching(folder, pattern))
    return [path for path in paths if not folder.link_target(path)]


def _note_path(name: str) -> str:
    return f"{TRANSCRIPTS}/{name.replace('/', '_')}.json"


def _note(home: fs.Folder, name: str) -> tuple[str | None, dict[str, str] | None]:
    """The store's key, and what it left. That isn't known if its `run` was killed."""
    with suppress(OSError, ValueError, TypeError):
        owner, identities = json.loads(home.read(_note_path(name)))
        if str(owner).isalnum():
            return owner, identities and dict(identities)
    return None, None


def _write_note(home: fs.Folder, name: str, key: str, identities: dict[str, str] | None) -> None:
    home.unlink(new := f"{_note_path(name)}.new")
    home.write(new, [json.dumps([key, identities]).encode()])
    home.publish(new, home, _note_path(name), replace=True)
