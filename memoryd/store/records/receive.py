"""Taking in records from elsewhere. What clashes with the store's own is kept as a conflict."""

import json
import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace

from memoryd.model import records
from memoryd.model.api.host import Conflict
from memoryd.model.api.records import Record
from memoryd.model.errors import InvalidArgument, LimitExceeded
from memoryd.model.records import settings_merge
from memoryd.model.records.formats.fields import Parsed
from memoryd.model.records.layers import LAYERS, StoreSettings
from memoryd.store.merge import conflicts
from memoryd.store.records import revisions
from memoryd.store.records.table import EVEN_EXPIRED, Records
from memoryd.store.store import Store

CLASHES = ".memoryd-records/"
"""A conflict whose path starts so holds a record, and not one of the store's files."""
_SETTINGS = f"{CLASHES}settings.json"
"""This one holds the settings that lost a clash."""


@dataclass
class Received:
    """What became of the records that were taken in."""

    added: int = 0
    skipped: int = 0
    clashes: list[Record] = field(default_factory=list)
    revisions_left_out: int = 0


def rival(table: Records, record: Record) -> Record | None:
    """The store's record with the same id, or the fact or scratch value with the same key."""
    if (found := table.by_id(record.id, EVEN_EXPIRED)) or not LAYERS[record.layer].keyed:
        return found
    return next(iter(table.by_key(record.layer, scope_of(record), record.key, EVEN_EXPIRED)), None)


def _settings(ours: StoreSettings, parsed: Parsed) -> StoreSettings:
    bounds = ours.bounds | parsed.settings.get("bounds", {})
    return replace(ours, **parsed.settings | {"bounds": bounds})


def check_room(table: Records | None, parsed: Parsed) -> None:
    """An import never pushes a record out: not to make room, and not by lowering a bound."""
    ours = table.settings if table else StoreSettings()
    settings = _settings(ours, parsed)
    new = Counter((r.layer, scope_of(r)) for r in parsed.records if not (table and rival(table, r)))
    shared = [(layer, "") for layer in LAYERS if layer != "scratch"]
    for layer, scope in dict.fromkeys([*shared, *new]):
        held, bound = table.count(layer, scope) if table else 0, settings.bound(layer)
        added = new[layer, scope]
        is_theirs = layer in parsed.settings.get("bounds", {})
        if is_theirs and not held:
            continue  # It will be just as it was where it came from.
        if (added or bound != ours.bound(layer)) and 0 < bound < held + added:
            advice = (
                "the source sets that bound, so import it into another store"
                if is_theirs
                else "raise that with `memoryd records configure`"
            )
            whose = " of one caller" if scope else ""
            raise LimitExceeded(
                f"it would make {held + added:,} {layer} records{whose}, past the bound of "
                f"{bound:,}. Nothing was imported; {advice}."
            )


def receive(table: Records, parsed: Parsed) -> Received:
    """All or nothing."""
    result = Received()
    with table.db.write():
        if parsed.settings:
            table.configure(_settings(table.settings, parsed))
        for record in parsed.records:
            if (ours := rival(table, record)) is None:
                table.put(record, scope=scope_of(record), digest=records.repeat_digest(record))
                result.added += 1
            elif _has_seen(table, ours, record, timed=record.id not in parsed.untimed):
                result.skipped += 1
            else:
                result.clashes.append(record)
            if earlier := parsed.revisions.get(record.id):
                left_out = revisions.adopt(table.db, ours or record, record, earlier)
                result.revisions_left_out += left_out
    return result


def _has_seen(table: Records, ours: Record, theirs: Record, *, timed: bool) -> bool:
    """Whether ours says the same, or once did. One that has gone back to an old text is news."""
    is_later = theirs.revision > ours.revision and theirs.updated > ours.updated
    known = [ours] if is_later else [ours, *revisions.of(table.db, ours.id)]
    essence = records.essence(theirs, timed=timed)
    return any(
        records.essence(each, timed=timed) == essence and theirs.expires in (None, each.expires)
        for each in known
    )


def scope_of(record: Record) -> str:
    """Scratch stays with whoever set it, though another may have updated it by its id."""
    return records.scratch_scope(record.added_by) if record.layer == "scratch" else ""


def clash_path(record: Record) -> str:
    return f"{CLASHES}{records.essence(record)[:16]}.json"


def keep_clash(store: Store, record: Record, origin: conflicts.Origin) -> Conflict:
    path = clash_path(record)
    with store.staging() as staged:
        staged.write(path, [f"{records.to_json(record)}\n".encode()])
        reason = "the store has another version of this record"
        return conflicts.keep(store, staged, path, [path], reason, origin)


def keep_settings(
    store: Store, overruled: settings_merge.Values, origin: conflicts.Origin
) -> Conflict:
    with store.staging() as staged:
        staged.write(_SETTINGS, [f"{json.dumps(overruled, indent=2)}\n".encode()])
        reason = f"hosts disagree on {', '.join(overruled)}, and the store has the safer value"
        return conflicts.keep(store, staged, _SETTINGS, [_SETTINGS], reason, origin)


def clashing(store: Store, conflict: Conflict) -> Record | None:
    """None if the conflict is about files, or an erasure has emptied it."""
    if not conflict.path.startswith(CLASHES) or conflict.path == _SETTINGS:
        return None
    with suppress(ValueError, TypeError), store.folder() as folder:
        return records.from_json(
            folder.read(f"conflicts/{conflict.id}/files/{conflict.path}").decode()
        )
    return None


def accept(store: Store, table: Records, conflict: Conflict, *, both: bool) -> None:
    """Make a conflict's record or settings live: in place of the store's, or beside them."""
    if conflict.path == _SETTINGS:
        if both:
            raise InvalidArgument("a setting has one value. Keep the store's or the conflict's.")
        table.configure(_accepted_settings(store, table.settings, conflict))
    elif record := clashing(store, conflict):
        _accept_record(table, record, both=both)


def _accepted_settings(store: Store, ours: StoreSettings, conflict: Conflict) -> StoreSettings:
    try:
        with store.folder() as folder:
            values = json.loads(folder.read(f"conflicts/{conflict.id}/files/{_SETTINGS}"))
        return settings_merge.with_values(ours, values)
    except (ValueError, TypeError):
        raise InvalidArgument(
            "its settings can't be read. Keep the store's, and use `memoryd records configure`."
        ) from None


def _accept_record(table: Records, record: Record, *, both: bool) -> None:
    ours = rival(table, record)
    if ours and both:
        record = replace(
            record, id=os.urandom(8).hex(), key=None if record.layer == "fact" else record.key
        )
    elif ours:
        record = replace(record, id=ours.id, revision=ours.revision + 1, updated=table.moment)
    table.put(record, scope=scope_of(record))
