from pathlib import Path

import pytest

from tests.support import postgres

pytestmark = [postgres.needed, pytest.mark.xdist_group("hub")]


def test_a_pull_loses_no_line_of_a_task_that_has_the_file_open(fleet):
    here, there = fleet.host(), fleet.host()
    here.seed("coder", {"log": "first\n"})
    here.client.sync("coder")
    lease = here.client.mount("coder", here.home())
    with open(Path(lease.path) / "log", "ab", buffering=0) as file:
        there.seed("coder", {"log": "first\npulled\n"})
        fleet.sync()
        assert here.files("coder") == {"log": "first\npulled\n"}
        file.write(b"written later\n")
    lease.release()
    fleet.sync()
    assert here.files("coder") == there.files("coder") == {"log": "first\npulled\nwritten later\n"}
