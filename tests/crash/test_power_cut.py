"""A power cut straight after a reply, on an ext4 image of the test's own."""

import json
import os
import subprocess
import sys

import pytest

from tests.crash.power_cut import SCENARIOS
from tests.support import needs

pytestmark = [
    needs.root,
    *map(needs.program, ("mkfs.ext4", "mount", "unshare")),
    pytest.mark.skipif(not os.path.exists("/dev/loop-control"), reason="needs loop devices"),
]


def cut_power(root, how):
    private = ["unshare", "--mount", "--propagation", "private"]
    done = subprocess.run(
        [*private, sys.executable, "-m", "tests.crash.power_cut", root, how],
        cwd=needs.PROJECT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_what_was_acknowledged_survives(tmp_path):
    sound = {"as_acknowledged": True, "erased_text": [], "problems": []}
    assert cut_power(tmp_path, "sync") == dict.fromkeys(SCENARIOS, sound)


def test_without_syncs_the_same_cuts_lose_it(tmp_path):
    results = cut_power(tmp_path, "never")
    assert [name for name in SCENARIOS if results[name]["as_acknowledged"]] == []
