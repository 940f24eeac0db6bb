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


def cut_power(root, how, program="tests.crash.power_cut"):
    private = ["unshare", "--mount", "--propagation", "private"]
    done = subprocess.run(
        [*private, sys.executable, "-m", program, root, how],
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


def test_an_acknowledged_record_survives_with_its_expiry(tmp_path):
    """In a new store, and in one that exists."""
    sound = {"facts": ["acknowledged"], "expired": 1, "problems": []}
    assert cut_power(tmp_path, "sync", "tests.records.power_cut") == [sound, sound]
    unsynced = cut_power(tmp_path, "never", "tests.records.power_cut")
    assert [each["facts"] for each in unsynced] == [[], []]
