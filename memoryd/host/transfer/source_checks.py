"""The checks that a source must pass before an import takes any of it in."""

import os
import re
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memoryd import fs
from memoryd.host.state.disk import Space
from memoryd.host.stores import intake_checks
from memoryd.host.transfer import foreign, settings
from memoryd.model.errors import InvalidArgument, InvalidName, InvalidSource
from memoryd.model.names import StoreName, fold
from memoryd.model.records.formats.fields import Parsed
from memoryd.model.secrets import Secret
from memoryd.model.settings import Limits
from memoryd.store import archive
from memoryd.store.changes import secrets
from memoryd.store.records import receive
from memoryd.store.records.table import Records

_MARKED = re.compile(rb'"(sensitive": ?true|expires": ?")')

_ARCHIVE_LEVELS = 3
"""How far below an archive's top a store's own paths may begin."""


@dataclass
class ArchiveLimits:
    """Counts an archive's members as it is unpacked, and refuses the first that is too much."""

    _limits: Limits
    _space: Space
    _count: int = 0
    _size: int = 0

    def admit(self, member: tarfile.TarInfo) -> None:
        self._count += 1
        self._size += member.size
        count = self._count - 1  # The folder `files` is ours, and not the source's.
        intake_checks.check_limits("the archive", count, self._size, self._limits)
        depth = self._limits.migration_depth
        if member.name.count("/") > depth + _ARCHIVE_LEVELS:
            raise intake_checks.too_much("the archive", f"{depth} levels", "depth")
        self._space.require(member.size)


def refuse_records_among_notes(folder: fs.Folder, entries: list[fs.Entry]) -> None:
    """As a note, a file of records would show those that are sensitive, and keep the expiring."""
    for entry in (each for each in entries if each.is_file):
        above, name = os.path.split(entry.path)
        if name == archive.MANIFEST:
            with folder.child(above) as inner:
                if archive.is_unpacked(inner):
                    raise InvalidSource(f"{inner.path} is an export. Import that by itself.")
        is_ours = name in ("records.jsonl", "revisions.jsonl")
        if is_ours and _MARKED.search(folder.read(entry.path, foreign.MOST_BYTES)):
            raise InvalidSource(
                f"{folder.join(entry.path)} has records that are sensitive or expire. Move it "
                "out of the folder, and import it by itself."
            )


def secrets_in(staged: fs.Folder | None, parsed: Parsed | None) -> Iterator[Secret]:
    if staged:
        with staged.child("files", create=True) as files:
            yield from secrets.of_files(files, list(fs.walk(files)))
    if parsed:
        yield from filter(None, map(secrets.of_record, parsed.records))


def within_bounds(table: Records, parsed: Parsed) -> tuple[Parsed, list[str]]:
    """What `settings.narrowed` returns. Raises if the records would then pass a bound."""
    if parsed.format == "episodic":  # Such a state is valid only within its own capacities.
        receive.check_room(table, parsed)
    narrowed, left = settings.narrowed(table, parsed)
    receive.check_room(table, narrowed)
    return narrowed, left


def require_name(name: StoreName | None) -> StoreName:
    if name is None:
        raise InvalidArgument("this source names no store. Name the store to import it into.")
    return name


def refuse_case_clashes(names: Sequence[StoreName]) -> None:
    spellings: dict[str, str] = {}
    for parts in (str(name).split("/") for name in names):
        for prefix in ("/".join(parts[: count + 1]) for count in range(len(parts))):
            if (other := spellings.setdefault(fold(prefix), prefix)) != prefix:
                raise InvalidName(f"{prefix} and {other} differ only by case. Rename one.")
