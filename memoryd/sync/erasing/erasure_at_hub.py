"""What an erasure takes from the hub's own items. No I/O."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from memoryd.model import records
from memoryd.model.erasing import dating, goes_with, settings
from memoryd.model.erasing.content import Content
from memoryd.model.erasing.cut_dates import after_cut
from memoryd.model.erasing.digest import Erasure
from memoryd.model.erasing.sources import Marks
from memoryd.model.erasing.text import Text, said_in
from memoryd.model.formats import format_of
from memoryd.model.groups import in_git
from memoryd.model.runtimes import Runtime
from memoryd.store.changes.sightings.ancestry import keys_of_places
from memoryd.sync.items import FILE, RECORD, SETTINGS, Item


def at_path(erasure: Erasure, items: Sequence[Item]) -> list[Item]:
    """The files at the erased path or below it, and their backups."""
    files = {os.fsdecode(each.key): each for each in items if each.kind == FILE}
    if (top := erasure.path(files)) is None:
        return []

    def header(path: str) -> bytes:
        return next(iter(files[path].chunks())) if path in files else b""

    return [item for path, item in files.items() if goes_with(path, top, header)]


def with_text(
    erasure: Erasure, items: Sequence[Item], runtime: Runtime
) -> tuple[list[Item], list[Item]]:
    """The items that have the text in their names, and what is left of others that hold it."""
    texts = erasure.texts(_searchable(items))
    named, changed = [], []
    for item in items:
        if any(text.is_in_string(_name(item)) for text in texts):
            named.append(item)
            continue
        left = item
        for text in texts:
            if left.data and (rest := _without(text, left, runtime)) != left.content:
                left = replace(left, data=rest)
        if left != item:
            authors = after_cut(item.authors, item.content or b"", left.content or b"")
            changed.append(replace(_with_expiry(left), authors=authors))
    return named, changed


def without_lost_places(
    files: Mapping[bytes, str | None], marks: Marks
) -> Iterator[tuple[bytes, str]]:
    """Of all the files' `authors`, those that tell of a place at which the hub has no name."""
    if moved := {key: authors for key, authors in files.items() if authors}:
        places = keys_of_places(map(os.fsdecode, files))
        for key, authors in moved.items():
            left = dating.only_with_sources_at(authors, places, marks)
            told = dating.ancestry_in(left)
            if told and (ancestry := told[1].only_at(places)) != told[1]:
                left = dating.with_ancestry(left, told[0], ancestry)
            if left != authors:
                yield key, left


def _name(item: Item) -> str:
    """Its key, if a user chose that. An id that we drew may have a text's digits by chance."""
    key = os.fsdecode(item.key)
    if item.kind == RECORD:
        return "".join(records.own_id(key))
    return key if item.kind == FILE else ""


def _searchable(items: Sequence[Item]) -> Iterator[Content]:
    for item in items:
        yield Content.of_string(_name(item))
        if item.kind == RECORD and item.content:
            yield Content.of_string(said_in(records.from_json(item.content.decode())))
        elif item.kind == FILE and item.data:
            yield Content(os.fsdecode(item.key), item.chunks)
        elif item.kind == SETTINGS and item.content:
            yield from settings.contents(item.content)


def _with_expiry(item: Item) -> Item:
    if item.kind != RECORD or not item.content:
        return item
    return replace(item, expires=records.from_json(item.content.decode()).expires)


def _without(text: Text, item: Item, runtime: Runtime) -> bytes | None:
    """What is left of an item. What can't be cut goes whole."""
    path, content = os.fsdecode(item.key), item.content or b""
    if item.kind == FILE and text.is_in(Content.of(content, path)):
        if in_git(path):
            return None
        cut = format_of(runtime, path, content).cut(content, text)
        return cut.content if cut else None
    if item.kind == RECORD and text.is_in_record(record := records.from_json(content.decode())):
        left = text.left_of(record)
        return records.to_json(left).encode() if left else None
    return settings.without(text, content) if item.kind == SETTINGS else content
