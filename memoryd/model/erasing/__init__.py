"""What an erasure matches: a path here, a text in `text`, and either by its digest in `digest`."""

import posixpath
import unicodedata

from memoryd.model.errors import InvalidArgument
from memoryd.model.groups import sidecar_names


def inside(path: str) -> str:
    """A path as the user gave it, checked to lie below a store's files."""
    clean = posixpath.normpath(path)
    try:
        unusable = b"\0" in clean.encode(errors="surrogateescape")
    except UnicodeError:
        unusable = True
    if unusable or clean.partition("/")[0] in ("", ".", ".."):
        raise InvalidArgument("a path must lie inside the store, such as topics/go.md.")
    return clean


def is_within(path: str, top: str) -> bool:
    """Whether it is that path, lies below it, or is its database's sidecar."""
    # Beside `work`, a `work-journal` is more likely notes than a database's journal.
    sidecars = sidecar_names(top)[: 3 if posixpath.splitext(top)[1] else 2]
    return path.startswith(f"{top}/") or path in (top, *sidecars)


def composed(path: str) -> str:
    """One spelling for names that look the same. macOS, for one, writes é as e and an accent."""
    return unicodedata.normalize("NFC", path)


def goes_with(path: str, erased: str) -> bool:
    """Whether erasing that path takes this one: as part of it, or as its backup."""
    path, erased = composed(path), composed(erased)
    return is_within(path, erased) or f"{path}.".startswith(f"{erased}.bak.")
