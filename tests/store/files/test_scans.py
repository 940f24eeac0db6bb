import os
from functools import partial
from pathlib import Path

from memoryd import fs
from memoryd.store.files.scans import Scans
from memoryd.store.store import Scan
from tests.support.files import tree


def test_what_was_read_while_the_kernel_dropped_events_is_read_again(tmp_path):
    tree(tmp_path, {"d/z.md": "zebra\n", "0": ""})
    most = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    with fs.Folder.open(tmp_path) as top:
        passes = iter(Scans(partial(Scan.of, top), top, [""], follows_writes=False))
        next(passes)
        (tmp_path / "d/new.md").touch()  # So that the next pass is watched, and reads the folder.
        assert "d/z.md" in [entry.path for entry in next(passes)[1]]

        for number in range(most // 2 + 1):
            os.rename(tmp_path / str(number), tmp_path / str(number + 1))
        os.rename(tmp_path / "d", tmp_path / "e")
        os.rename(tmp_path / "e", tmp_path / "d")

        assert "d/z.md" in [entry.path for entry in next(passes)[1]]
        passes.close()
