"""Every event that the daemon logs. Names are public; fields never hold memory content."""

from enum import Enum

_PASSING = "daemon", "settings", "request", "connection", "library", "watch", "hub", "prune"


class Event(Enum):
    """Everything that the daemon logs, each with its level and meaning."""

    DAEMON_STARTED = "daemon.started", "info", "The daemon is answering on its socket."
    DAEMON_STOPPED = "daemon.stopped", "info", "It finished the requests in flight, and stopped."
    SETTING_UNKNOWN = "settings.unknown", "warning", "A `MEMORYD_` variable isn't a setting."
    START_FAILED = "daemon.start_failed", "error", "The daemon could not start, and says why."
    RELOADED = "settings.reloaded", "info", "The settings were read again."
    RELOAD_REFUSED = "settings.refused", "error", "A reload found a fault; the old settings stay."
    DISK_LOW = "disk.low", "warning", "The disk is low on space, so migrations are refused."
    OVERSIZED = "store.oversized", "warning", "A store grew past `limits.store_size`."
    REQUEST_REFUSED = "request.refused", "warning", "A request got an error, which is named."
    OVERLOADED = "daemon.overloaded", "warning", "The system refused a descriptor, so clients wait."
    CONNECTION_DROPPED = (
        "connection.dropped",
        "warning",
        "A client was another user's, stalled, or passed a limit.",
    )
    FAULT = "daemon.fault", "error", "A request or a background job failed unexpectedly."
    LIBRARY = "library.message", "warning", "A library that memoryd uses logged a warning."
    CATALOG_REBUILT = "catalog.rebuilt", "warning", "The index was rebuilt from the stores."
    DATABASE_SET_ASIDE = "database.set_aside", "error", "A damaged database was set aside."
    STORE_CREATED = "store.created", "info", "A store was used for the first time."
    MOUNTED = "store.mounted", "info", "A task got a lease on a store."
    MIGRATED = "store.migrated", "info", "Memories that a home held went into the store."
    MERGED = "store.merged", "info", "Changes in a task's copy went into the store."
    MENDED = "store.mended", "info", "`doctor --fix` mended files."
    SUSPECT = (
        "store.suspect",
        "warning",
        "A mount or release saw something for `doctor` to look at.",
    )
    MIGRATION_UNFINISHED = (
        "migration.unfinished",
        "warning",
        "Something that was set aside in a home isn't in the store yet. It is tried again.",
    )
    RENEWED = "lease.renewed", "debug", "A lease's time started again."
    LEASE_ENDED = (
        "lease.ended",
        "info",
        "A lease ended; see `reason`, and after a release `failed`.",
    )
    LEASE_RELEASED = (
        "lease.released",
        "info",
        "One that had ended was released, and `failed` was added to its kept `lease.ended`.",
    )
    UNSAVED = "lease.unsaved", "warning", "A home holds files that aren't kept; a release says why."
    DETACHED = "home.detached", "info", "A home got a real folder in place of a link."
    CONFLICT_KEPT = "conflict.kept", "warning", "Content that could not be merged was kept."
    CONFLICT_RESOLVED = "conflict.resolved", "info", "Someone decided a conflict."
    CHANGE_HELD = "change.held", "info", "A task wrote something that now waits for approval."
    CHANGE_APPROVED = "change.approved", "info", "A held change went live."
    CHANGE_REJECTED = "change.rejected", "info", "A held change was turned down."
    CHANGE_REVERTED = "change.reverted", "info", "A change, or a task's work, was taken back."
    PINNED = "store.pinned", "info", "A store was exempted from pruning."
    UNPINNED = "store.unpinned", "info", "A store may be pruned again."
    PRUNED = "store.pruned", "info", "A store went to the trash: it was idle, or was put there."
    RENAMED = "store.renamed", "info", "A store got this name; it `was` another."
    EDITED = "store.edited", "info", "Someone changed a file with `edit`."
    UNREADABLE = "store.unreadable", "warning", "Part of a store can't be read, so it is kept."
    PRUNE_FINISHED = "prune.finished", "info", "A prune pass ended, with its counts and bytes."
    TRASH_RESTORED = "trash.restored", "info", "A store came back from the trash."
    TRASH_DESTROYED = "trash.destroyed", "info", "A store in the trash expired or was emptied out."
    SHRANK = "store.shrank", "warning", "A task emptied or halved its memory; `undo` mends that."
    SNAPSHOT_FAILED = "snapshot.failed", "warning", "History lacks the latest change."
    RESTORED = "store.restored", "info", "Files were put back as they were in a snapshot."
    ERASED = "store.erased", "info", "A store, a path or a text was erased. The text isn't logged."
    ERASURE_UNSURE = (
        "erasure.unsure",
        "warning",
        "A file, or with `.` a store, may hold what a host erased. It stays until erased too.",
    )
    UNFINISHED = (
        "request.unfinished",
        "error",
        "A start could not finish a request that was cut off.",
    )
    EXPORTED = "store.exported", "info", "A store was written to a file."
    IMPORTED = "store.imported", "info", "An archive or a folder was merged into a store."
    FORKED = "store.forked", "info", "A store was copied to a new one."
    BACKED_UP = "backup.written", "info", "Every store was written to an archive."
    BACKUP_RESTORED = "backup.restored", "info", "The stores were read from a backup."
    REPAIRED = "check.repaired", "info", "`check --repair` mended a problem."
    FORGOTTEN = "records.forgotten", "info", "Records were forgotten or cleared."
    EXPIRED = "records.expired", "info", "A store's expired records were deleted."
    CONFIGURED = "records.configured", "info", "A store's bounds or switches were set."
    PULLED = "store.pulled", "info", "Other hosts' changes were merged in."
    PUSHED = "hub.pushed", "info", "A store's changes went to the hub."
    HUB_UNREACHABLE = "hub.unreachable", "warning", "The hub can't be used. Changes wait for it."
    HUB_REACHED = "hub.reached", "info", "The hub can be used again."
    HUB_PRUNED = "hub.pruned", "info", "Stores past `hub.retention` were removed from the hub."
    SYNC_FAILED = "hub.sync_failed", "error", "One store could not be synced. It is tried again."
    WATCH_FAILED = "watch.failed", "warning", "A leased store can't be watched, and is polled."

    def __init__(self, label: str, level: str, meaning: str) -> None:
        self.label = label
        self.level = level
        self.meaning = meaning
        is_passing = label.partition(".")[0] in _PASSING and label != "request.unfinished"
        self.is_lasting = level != "debug" and not is_passing and label != "lease.released"
        """Whether `memoryd events` keeps it: all that changed a store, a lease or a home."""
