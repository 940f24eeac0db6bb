"""Durable, no-follow file operations: the only code that changes files.

A `Folder` is a directory descriptor. Every path given to it is relative, and is resolved one part
at a time without following links, so an agent that swaps a folder for a link can't steer us.
Its methods are single steps and sync nothing unless they say so; callers order them.
"""

from memoryd.fs.folder import CHUNK, Folder, NotRegular, TooLarge, staged_name
from memoryd.fs.tree import (
    MAX_DEPTH,
    Changed,
    Entry,
    TooDeep,
    copy_entries,
    move_tree,
    remove_entry,
    remove_tree,
    sync_files,
    sync_paths,
    walk,
)
from memoryd.fs.trusted import make_folders, move_with_parent, replace_file, replacing

__all__ = [
    "CHUNK",
    "MAX_DEPTH",
    "Changed",
    "Entry",
    "Folder",
    "NotRegular",
    "TooDeep",
    "TooLarge",
    "copy_entries",
    "make_folders",
    "move_tree",
    "move_with_parent",
    "remove_entry",
    "remove_tree",
    "replace_file",
    "replacing",
    "staged_name",
    "sync_files",
    "sync_paths",
    "walk",
]
