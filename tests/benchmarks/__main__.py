"""`make bench`: every row, or those of the groups named in ARGS. See docs/performance.md."""

import shutil
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import host, merging, recall, records, tasks

GROUPS = {
    each.__name__: each
    for each in (
        host.mounting,
        host.migrating,
        host.crowded,
        host.at_scale,
        host.lasting,
        tasks.writing,
        tasks.copying,
        tasks.leasing,
        tasks.blaming,
        merging.merging,
        records.recording,
        records.growing,
        recall.recalling,
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - GROUPS.keys():
        sys.exit(f"there is no group {min(unknown)}. Use any of: {', '.join(GROUPS)}.")
    for peer in ("rsync", "find", "systemd-tmpfiles"):
        if not shutil.which(peer):
            sys.exit(f"the benchmarks run beside {peer}. Install it.")
    for name in sys.argv[1:] or GROUPS:
        with tempfile.TemporaryDirectory() as scratch:
            GROUPS[name](Path(scratch))
