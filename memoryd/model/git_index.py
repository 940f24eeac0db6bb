"""What a git index says, without the stamps of files that `git status` refreshes in it.

See gitformat-index(5).
"""

import hashlib
import struct

_HEADER = struct.Struct(">4sII")
_EXTENSION = struct.Struct(">4sI")
_STAMP_SIZE = 40
_MODE = slice(24, 28)
_HAS_MORE_FLAGS = 0x40


def meaning(content: bytes) -> list[bytes]:
    """Equal for two indexes that stage the same. One that we can't read stands for itself."""
    for name in "sha1", "sha256":
        size = hashlib.new(name).digest_size
        if hashlib.new(name, content[:-size]).digest() == content[-size:]:
            try:
                return _parts(content[:-size], size)
            except (ValueError, IndexError, struct.error):
                break
    return [content]


def _parts(content: bytes, id_size: int) -> list[bytes]:
    signature, version, count = _HEADER.unpack_from(content)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError
    parts, at = [], _HEADER.size
    for _ in range(count):
        flags = at + _STAMP_SIZE + id_size
        name = flags + (4 if content[flags] & _HAS_MORE_FLAGS else 2)
        if version == 4:  # A number comes first: how much of the last name this one drops.
            while content[name] & 0x80:
                name += 1
            name += 1
        end = content.index(b"\0", name)
        parts.append(content[at : at + _STAMP_SIZE][_MODE] + content[at + _STAMP_SIZE : end])
        at = end + 1 if version == 4 else at + (end - at + 8) // 8 * 8
    while at < len(content):
        kind, size = _EXTENSION.unpack_from(content, at)
        end = at + _EXTENSION.size + size
        if not kind[:1].isupper():  # Those with a capital are optional, and mostly caches.
            parts.append(content[at:end])
        at = end
    return parts
