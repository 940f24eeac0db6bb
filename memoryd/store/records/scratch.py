"""Collecting the scratch of tasks that have finished. Nothing else would ever delete it."""

import json
from collections.abc import Collection

from memoryd.model import records
from memoryd.store.records import notes
from memoryd.store.records.table import Records

_LONGEST_WAIT = 86_400
"""Seconds between looks at a store that has scratch, since the setting may be lowered."""


def collect(table: Records, retention: float, running: Collection[str]) -> int:
    """That of each task which isn't running, and has written none for `retention` seconds."""
    count, dues = 0, [table.now + min(retention or _LONGEST_WAIT, _LONGEST_WAIT)]
    with table.db.write():
        last_writes = table.last_scratch_writes() if retention else {}
        for scope, updated in last_writes.items():
            # With no task it is an agent's own, and its bound limits it.
            if (task := json.loads(scope)[1]) is None or task in running:
                continue
            if (due := records.seconds_of(updated, "updated") + retention) > table.now:
                dues.append(due)
            else:
                count += table.clear("scratch", scope, None, None)
        if table.count("scratch"):
            notes.put(table.db, "scratch_due", records.moment(min(dues)))
        else:
            notes.remove(table.db, "scratch_due")
    return count
