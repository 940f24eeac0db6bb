"""io.memoryd.Admin: erasing, moving and checking stores."""

from dataclasses import KW_ONLY, field, replace
from typing import Annotated, Literal

from memoryd.model.api import Path, Reply_co, Request, RequestId, struct
from memoryd.model.api.host import Migration, StoreInfo


class AdminRequest(Request[Reply_co]):
    """Erases, exports, imports, backs up and checks stores."""

    interface = "io.memoryd.Admin"


@struct
class Erasure:
    """What an erasure took from one location."""

    store: str
    place: Annotated[str, "Such as store, files, history or conflicts."]
    path: str | None
    count: Annotated[int, "How many files, lines, entries or versions go."]


@struct
class MatchingLine:
    """A line that an erasure would take."""

    store: str
    place: str
    path: str | None
    text: Annotated[str | None, "Shortened if it is long. Null for a sensitive record."]


NOT_REACHED = (
    "forks of this store",
    "exports and backups",
    "the agent's other profiles",
    "what a running task has already read",
)


@struct
class Erased:
    """What an erasure took, and what it couldn't reach."""

    store: str
    erased: list[Erasure]
    leases: Annotated[list[str], "The leases that were ended."]
    not_reached: list[str]
    dry_run: bool
    lines: Annotated[list[MatchingLine], "Only in a dry run: the first 50, each once."] = field(
        default_factory=list
    )
    more_lines: bool = False
    other_case: Annotated[int, "Lines and records that match only if case is ignored."] = 0
    needs_force: Annotated[bool, "Whether a store that has a match is leased."] = False


@struct
class Erase(AdminRequest[Erased]):
    """Destroy a store and its conversations, or a path in them, or the lines that hold a text."""

    action = "erase from {store}"
    store: str
    _: KW_ONLY
    path: str | None = None
    text: str | None = None
    ignore_case: Annotated[bool, "Match the text in any case."] = False
    force: Annotated[bool, "Go ahead although the store is leased."] = False
    dry_run: bool = False
    request_id: RequestId = None

    def to_remember(self, reply: Erased) -> Erased:
        return _without_names(reply)


def _without_names(reply: Erased) -> Erased:
    """Those of files may be part of what was erased."""
    erased = [replace(each, path=None) for each in reply.erased]
    not_reached = [each for each in reply.not_reached if each in NOT_REACHED]
    if len(not_reached) < len(reply.not_reached):
        not_reached.append("more, which a dry run names")
    return replace(reply, erased=erased, not_reached=not_reached, lines=[])


@struct
class EraseAll(AdminRequest[Erased]):
    """Destroy the lines that hold a text in every store, also in those that only the hub has."""

    action = "erase from every store"
    text: str
    _: KW_ONLY
    ignore_case: Annotated[bool, "Match the text in any case."] = False
    force: Annotated[bool, "Go ahead although a store that has a match is leased."] = False
    dry_run: bool = False
    request_id: RequestId = None

    def to_remember(self, reply: Erased) -> Erased:
        return _without_names(reply)


@struct
class Match:
    """A line that holds a text."""

    store: str
    trashed: bool
    place: Annotated[str, "Such as files, records, history, conflicts or held changes."]
    path: str | None
    text: Annotated[str | None, "Shortened if it is long. Null in a binary file or a file's name."]


@struct
class Matches:
    """Where a text is."""

    matches: Annotated[list[Match], "The first 1,000."]
    more: bool
    warnings: Annotated[list[str], "What couldn't be searched."]


@struct
class Grep(AdminRequest[Matches]):
    """Find a text wherever an erasure would. It doesn't count as use."""

    action = "search the stores"
    text: str
    prefix: Annotated[str, "Only the stores whose names start so."] = ""
    _: KW_ONLY
    ignore_case: bool = False
    sensitive: Annotated[bool, "Also search sensitive records, and show them."] = False


@struct
class Renamed:
    """The stores that were renamed."""

    stores: Annotated[dict[str, str], "The new names, by the old."]
    warnings: list[str]


@struct
class Rename(AdminRequest[Renamed]):
    """Rename a store with its conversations. Two names with no profile rename a whole agent."""

    action = "rename {store}"
    store: str
    new: str
    _: KW_ONLY
    request_id: RequestId = None


@struct
class Archived:
    """An archive that was written or restored."""

    file: str
    stores: int
    files: int
    bytes: int
    warnings: list[str]
    records: Annotated[int | None, "For an export."] = None


@struct
class Export(AdminRequest[Archived]):
    """Write a store, without its history, to a tar archive; or its records in another format."""

    action = "export {store}"
    store: str
    file: Annotated[Path, "For rex, a folder."]
    _: KW_ONLY
    format: Literal["tar", "jsonl", "episodic", "rex"] = "tar"


@struct
class ImportedStore:
    """What an import added to one store."""

    store: str
    migration: Migration
    records_added: int = 0
    records_skipped: int = 0


@struct
class Imported:
    """What an import read, and which stores it went to."""

    format: str
    stores: list[ImportedStore]
    warnings: list[str]


@struct
class Import(AdminRequest[Imported]):
    """Merge an archive, a folder or a file of records in. It is safe to repeat."""

    action = "import {source}"
    store: Annotated[str | None, "May be left out if the source names its stores."]
    source: Path
    _: KW_ONLY
    runtime: Annotated[str | None, "Whose files a plain folder holds."] = None


@struct
class Forked(StoreInfo):
    """The new store, and what it didn't get."""

    warnings: list[str] = field(default_factory=list)


@struct
class Fork(AdminRequest[Forked]):
    """Make a new store with a copy of this one's memory, but not its snapshots or its pin."""

    action = "fork {store}"
    store: str
    new: str
    _: KW_ONLY
    request_id: RequestId = None

    def to_remember(self, reply: Forked) -> Forked:
        """Its warnings may name the source's files, where no erasure of those would look."""
        again = f"The first reply had warnings, so this fork may lack something of {self.store}."
        return replace(reply, warnings=[again] if reply.warnings else [])


@struct
class Backup(AdminRequest[Archived]):
    """Write every store, with its history, and the trash to a tar archive."""

    action = "back up to {file}"
    file: Path


@struct
class RestoreBackup(AdminRequest[Archived]):
    """Fill a daemon that has no stores from a backup."""

    action = "restore the backup {file}"
    file: Path
    _: KW_ONLY
    request_id: RequestId = None


@struct
class Problem:
    """One thing that a check found wrong."""

    store: str | None
    path: str
    problem: str


@struct
class Checked:
    """What a check found and repaired."""

    stores: int
    problems: list[Problem]
    repaired: list[Problem]
    notes: list[str]


@struct
class Check(AdminRequest[Checked]):
    """Compare the catalog, the stores and their history. Only `repair` changes anything."""

    action = "check"
    _: KW_ONLY
    read_data: Annotated[bool, "Also verify every digest in history."] = False
    repair: bool = False


@struct
class Finding:
    """One thing that may keep an agent from using its memory."""

    path: str
    problem: str
    fixable: bool
    fixed: bool


@struct
class Diagnosis:
    """What the doctor found."""

    findings: list[Finding]


@struct
class Doctor(AdminRequest[Diagnosis]):
    """Find what makes an agent silently forget: in a store, in a home, or in every store."""

    action = "finish the examination"
    store: str | None = None
    _: KW_ONLY
    home: Path | None = None
    fix: Annotated[bool, "Mend what is safe to, after a snapshot."] = False


@struct
class SyncedStore:
    """What one store exchanged with the hub."""

    store: str
    pulled: Annotated[int, "Files and records."]
    pushed: int
    conflicts: int
    warnings: Annotated[list[str], "What was not sent, or not applied."] = field(
        default_factory=list
    )


@struct
class Synced:
    """The stores that were synced."""

    stores: list[SyncedStore]


@struct
class Sync(AdminRequest[Synced]):
    """Exchange changes with the hub now: of one store, or of all that this host has."""

    action = "sync"
    store: str | None = None
    unsure: Annotated[
        Literal["erase", "keep"] | None,
        "What to do with the matches of an erasure that may be older or newer than the store.",
    ] = None
