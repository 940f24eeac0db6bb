"""Cuts the power after a record is added, and prints what survived. Needs a mount namespace."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.crash.power_cut import Disk
from tests.records.samples import texts
from tests.support.daemon import Daemon


def survivors(root, *, syncing, new_store):
    disk = Disk(root)
    daemon = Daemon(root, disk.path / "state")
    facts = daemon.client.store("@alice").facts
    with disk.mounted():
        daemon.start(probe=[("never_sync", ())] * (not syncing))
        try:
            if not new_store:
                facts.forget(facts.add("earlier").id)
            subprocess.run(["sync", "--file-system", disk.path], check=True)
            facts.add("acknowledged", expires_in=3600)
            disk.cut_power()
        finally:
            daemon.kill()
    with disk.mounted():
        daemon.start(probe=[("reboot", ())])
        try:
            problems = [each.problem for each in daemon.client.check(read_data=True).problems]
            found = [] if problems else texts(facts.all())
            daemon.let_pass(3601)
            return {"facts": found, "expired": daemon.client.expire().records, "problems": problems}
        finally:
            daemon.kill()


if __name__ == "__main__":
    assert os.readlink("/proc/self/ns/mnt") != os.readlink(f"/proc/{os.getppid()}/ns/mnt")
    results = []
    for new_store in True, False:
        (root := Path(sys.argv[1], f"{sys.argv[2]}-{len(results)}")).mkdir()
        results.append(survivors(root, syncing=sys.argv[2] == "sync", new_store=new_store))
        (root / "image").unlink()
    print(json.dumps(results))
