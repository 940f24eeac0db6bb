"""An erasure as the hub keeps it: lengths and salted digests, from which only a host that holds
the text or the path can tell what it was."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from memoryd.model import records
from memoryd.model.api.admin import Erase
from memoryd.model.erasing import Text, inside
from memoryd.model.errors import InvalidArgument
from memoryd.model.names import StoreName


@dataclass(frozen=True)
class Mark:
    length: int
    digest: str
    encoding: str


@dataclass(frozen=True)
class Erasure:
    id: str
    store: str
    scope: str
    """store, path or text"""
    salt: str = ""
    marks: list[Mark] = field(default_factory=list)

    @classmethod
    def of(cls, request: Erase) -> Self:
        salt, scope, needles = os.urandom(16), "store", {}
        if request.text is not None:
            scope, needles = "text", Text(request.text).encodings
        elif request.path is not None:
            scope, needles = "path", {os.fsencode(inside(request.path)): "utf-8"}
        marks = [Mark(len(n), hashlib.sha256(salt + n).hexdigest(), e) for n, e in needles.items()]
        store = str(StoreName.parse(request.store))
        return cls(os.urandom(8).hex(), store, scope, salt.hex(), marks)

    def texts(self, contents: Iterable[bytes]) -> set[str]:
        """The spellings of the text that occur in these. It costs a hash for each byte."""
        salt, sha256, found = bytes.fromhex(self.salt), hashlib.sha256, set()
        wanted = {bytes.fromhex(mark.digest): mark for mark in self.marks}
        for content in contents:
            for length in {mark.length for mark in wanted.values()}:
                for start in range(len(content) - length + 1):
                    window = content[start : start + length]
                    if mark := wanted.pop(sha256(salt + window).digest(), None):
                        found.add(window.decode(mark.encoding))
            # The text as it was given leads to every other spelling.
            if given := next(filter(self._is_given, _readings(found)), None):
                return {given}
        return found

    def _is_given(self, text: str) -> bool:
        salt = bytes.fromhex(self.salt)
        with suppress(InvalidArgument):
            digests = {hashlib.sha256(salt + each).hexdigest() for each in Text(text).encodings}
            return digests == {mark.digest for mark in self.marks}
        return False

    def path(self, paths: Iterable[bytes]) -> str | None:
        """The path, if one of these is it, lies below it, or is a backup or a log of it."""
        (mark,) = self.marks
        for start in {path[: mark.length] for path in paths}:
            if hashlib.sha256(bytes.fromhex(self.salt) + start).hexdigest() == mark.digest:
                return os.fsdecode(start)
        return None


def _readings(spellings: Iterable[str]) -> Iterator[str]:
    """Each as it stands, and as what it would mean inside JSON."""
    for each in spellings:
        yield each
        with suppress(ValueError):
            yield json.loads(f'"{each}"')


def said_in(data: str) -> bytes:
    """What a record's JSON says, unescaped, as an erasure here would search it."""
    return "\0".join(records.strings(records.said(records.from_json(data)))).encode()
