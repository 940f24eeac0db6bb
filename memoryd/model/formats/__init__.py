"""Formats of memory files. Each merges, cuts for an erasure, splits into passages and diagnoses.

`format_of` is the one place that tells which format a file has. To add a format, subclass `Lines`
and choose it there.
"""

import posixpath

from memoryd.model.formats.base import Binary, Cut, Format
from memoryd.model.formats.config import Toml, Yaml
from memoryd.model.formats.entries import DeclaredEntries, Entries, MarkdownEntries
from memoryd.model.formats.json_text import Json, JsonLines, UnnamedJson
from memoryd.model.formats.markup import Markup
from memoryd.model.formats.rows import Rows
from memoryd.model.formats.text import Lines, Markdown, Org, Script, Settings
from memoryd.model.merge import is_text
from memoryd.model.runtimes import Runtime
from memoryd.model.shipped_runtimes import HERMES

__all__ = ["Cut", "Format", "format_of", "is_named_as_text", "merge"]

_SCRIPTS = ".py", ".sh", ".bash", ".js", ".mjs", ".ts", ".rb", ".pl", ".go", ".rs", ".sql"
_BY_SUFFIX: dict[str, type[Lines]] = {
    **dict.fromkeys(_SCRIPTS, Script),
    **dict.fromkeys((".xml", ".html", ".htm", ".xhtml", ".svg", ".opml", ".plist"), Markup),
    **dict.fromkeys((".ini", ".cfg", ".env", ".properties"), Settings),
    ".csv": Rows,
    ".tsv": Rows,
    ".md": Markdown,
    ".markdown": Markdown,
    ".mdc": Markdown,
    ".mdx": Markdown,
    ".org": Org,
    ".json": Json,
    ".jsonl": JsonLines,
    ".ndjson": JsonLines,
    ".toml": Toml,
    ".yaml": Yaml,
    ".yml": Yaml,
}


def format_of(runtime: Runtime, path: str, content: bytes = b"") -> Format:
    """With no content, the format that the name promises."""
    as_text = _as_text(runtime, path, content)
    return Binary(as_text) if b"\0" in content else as_text


def is_named_as_text(path: str) -> bool:
    return posixpath.splitext(path)[1].lower() in (".txt", *_BY_SUFFIX)


def _as_text(runtime: Runtime, path: str, content: bytes) -> Format:
    declared = runtime.limits if runtime.merge == "entries" else {}
    if path in declared:
        return DeclaredEntries(declared[path])
    original = path.partition(".bak.")[0]
    suffix = posixpath.splitext(original)[1] or posixpath.basename(original)  # As for `.env`.
    named = _BY_SUFFIX.get(suffix.lower(), Lines)
    if named not in (Lines, Markdown):
        return named()
    # A store that no runtime has claimed may still plainly be Hermes's.
    if runtime == Runtime() and path in HERMES.limits and "\n§".encode() in content:
        return Entries(HERMES.limits[path])
    if original in declared:
        return Entries()
    if Entries.are_in(content):
        may_be_hermes = runtime == Runtime() and original in HERMES.limits
        return Entries() if named is Lines or may_be_hermes else MarkdownEntries()
    if named is Lines and content.startswith(b"<?xml"):
        return Markup()
    if named is Lines and UnnamedJson.may_be(content):
        return UnnamedJson()
    return named() if path == original else Lines()  # No agent loads a backup.


def merge(
    runtime: Runtime, path: str, base: bytes | None, ours: bytes, theirs: bytes
) -> tuple[bytes, str | None]:
    """What should be live, and why theirs must be kept as a conflict too, if it must.

    `base` is None if the two have no common past.
    """
    if ours in (base, theirs):
        return theirs, None
    if theirs == (base or b""):
        return ours, None
    # A side that is down to one entry shows no sign between entries.
    format = format_of(runtime, path, next(filter(Entries.are_in, (base or b"", theirs)), ours))
    if runtime.merge == "whole" or not all(map(is_text, (base or b"", ours, theirs))):
        format = Binary(format)
    return format.merge(base, ours, theirs)
