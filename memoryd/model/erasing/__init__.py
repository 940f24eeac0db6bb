"""What an erasure matches: a path here, a text in `text`, and either by its digest in `digest`."""

import posixpath
import unicodedata

from memoryd.model.errors import InvalidArgument
from memoryd.model.groups import Header, sidecar_of

BLANK = "(erased)"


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


def composed(path: str) -> str:
    """One spelling for names that look the same. macOS, for one, writes é as e and an accent."""
    return unicodedata.normalize("NFC", path)


def goes_with(path: str, erased: str, *headers: Header) -> bool:
    """Whether erasing that path takes this one: as part of it, its backup or its sidecar."""
    spelled, erased = composed(path), composed(erased)
    if not spelled.startswith(erased):
        return False
    if f"{spelled}/".startswith((f"{erased}/", f"{erased}.bak/", f"{erased}.bak.")):
        return True
    return composed(sidecar_of(path, *headers) or "") == erased
