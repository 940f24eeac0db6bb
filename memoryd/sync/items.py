"""What travels between a host and the hub."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime

from memoryd.model import credits, records
from memoryd.model.changes import lines_of
from memoryd.model.erasing.digest import Erasure
from memoryd.sync.spool import Spooled

FILE, RECORD, SETTINGS = "f", "r", "s"
REVERTED = 1
"""The mode of a text's tombstone, if none of its lines is to outlast another host's edit."""


def digest_of(content: bytes | None) -> str | None:
    return None if content is None else hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Item:
    """One file, one record or a store's settings, as the hub holds it."""

    kind: str
    key: bytes
    """A file's path, or a record's id."""
    data: bytes | Spooled | None
    """None is a tombstone."""
    mode: int = 0
    expires: str | None = None
    host: str | None = None
    """The one that pushed it. A host on release 0.1 gives neither this nor the authors."""
    authors: str | None = None
    """Of a file's lines, as `model.credits` encodes them."""
    since: float | None = None
    """When its oldest part was written. On a host that is by the host's own clock."""

    @property
    def content(self) -> bytes | None:
        """All of it, in memory."""
        return None if self.data is None else bytes(self.data)

    @property
    def size(self) -> int:
        return len(self.data or b"")

    def chunks(self) -> Iterable[bytes]:
        return self.data.chunks() if isinstance(self.data, Spooled) else [self.data or b""]

    def shifted(self, seconds: float) -> "Item":
        """For a clock that is so far ahead."""
        return self if self.since is None else replace(self, since=self.since + seconds)

    def oldest_date(self) -> float:
        """The same as its content tells, by its writers' clocks. It is 0 if that isn't known."""
        if self.kind == RECORD and self.content:
            return datetime.fromisoformat(
                records.from_json(self.content.decode()).created
            ).timestamp()
        if self.kind != FILE or not credits.has_authors(self.authors):
            return 0
        known = credits.decode(self.authors, len(lines_of(self.content or b"")))
        return min((each.at if each else 0 for each in known), default=0)

    def digest(self) -> str | None:
        found = hashlib.sha256()
        for chunk in self.chunks():
            found.update(chunk)
        return None if self.data is None else found.hexdigest()


@dataclass(frozen=True)
class Position:
    """The point in the hub's order of pushes that one host's copy of a store has reached."""

    replica: str = ""
    incarnation: str | None = None
    """The hub draws a new one whenever it may have lost what it held."""
    head: int = 0
    push: str | None = None
    """One that was sent, and may or may not have landed."""
    owed: int | None = None
    """An earlier head to fetch files from, since one that came after it had to wait."""

    @property
    def start(self) -> int:
        return self.head if self.owed is None else min(self.head, self.owed)


@dataclass(frozen=True)
class Scrubbed:
    """The hub's erasures that one host's copy of a store has applied."""

    generation: int | None = None
    """None until the copy has first met the hub."""
    ids: list[str] = field(default_factory=list)
    """A hub that was restored counts generations again, so only these say which they were."""
    began_empty: bool = False
    """Whether it was made only for its conversations' sake, and is yet to catch up."""
    is_own: bool = False
    """Whether it has met the hub, and is known to have had nothing from it that it lacked."""


@dataclass(frozen=True)
class Fetched:
    """The hub's answer to a pull."""

    incarnation: str
    head: int
    generation: int
    runtime: str | None
    erasures: list[Erasure]
    """Those that the copy lacks."""
    related: bool = False
    """Whether the position's past is the hub's too."""
    landed: bool = False
    whole: bool = False
    """Whether `items` are all that the hub has, and not only the changes."""
    items: list[Item] = field(default_factory=list)
