"""Durable, no-follow file operations: the only code that changes files.

A `Folder` is a directory descriptor. Every path given to it is relative, and is resolved one part
at a time without following links, so an agent that swaps a folder for a link can't steer us.
Its methods are single steps and sync nothing unless they say so; callers order them.
"""

from memoryd.fs.folder import Folder, NotRegular, make_folders, replace_file
from memoryd.fs.tree import (
    Changed,
    Entry,
    TooDeep,
    copy_entries,
    remove_tree,
    sync_files,
    sync_paths,
    walk,
)

__all__ = [
    "Changed",
    "Entry",
    "Folder",
    "NotRegular",
    "TooDeep",
    "copy_entries",
    "make_folders",
    "remove_tree",
    "replace_file",
    "sync_files",
    "sync_paths",
    "walk",
]
