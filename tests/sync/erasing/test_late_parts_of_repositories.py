"""Another host erases a file inside a `.git` folder, and this one writes there before it hears."""

from pathlib import Path

import pytest

from tests.support import needs
from tests.support.databases import leave_in_log, sound_rows
from tests.support.files import holding
from tests.support.git import log, store_with_a_commit

pytestmark = needs.program("git")
DATABASE = ".git/tool.db"


def add_a_row(path):
    leave_in_log(path, "INSERT INTO t VALUES ('later')")


def remove(path):
    for each in path.parent.glob(f"{path.name}*"):
        each.unlink()


def make_anew(path):
    leave_in_log(path, "CREATE TABLE t AS SELECT 'later'")


@pytest.mark.parametrize("tasks", [[add_a_row], [remove, make_anew]])
def test_an_old_database_goes_with_its_edits_and_a_new_one_is_kept(fleet, postgres, tasks):
    a, b = fleet.host(), fleet.host()
    files = store_with_a_commit(a)
    with a.client.mount("coder"):
        leave_in_log(files / DATABASE, "CREATE TABLE t AS SELECT 'zebra'")
    a.client.sync()
    b.client.sync("coder")
    postgres.stop()
    a.client.erase("coder", path=DATABASE)
    for task in tasks:
        with b.client.mount("coder", b.home(), mode="copy") as lease:
            task(Path(lease.path, DATABASE))
    a.stop()
    b.stop()
    postgres.start()
    a.start().client.sync()
    b.start()
    fleet.sync()
    assert holding(b.state, "zebra") == []
    conflicts = b.client.conflicts("coder").conflicts
    assert [each.path for each in conflicts] == [DATABASE] * (make_anew in tasks)
    for conflict in conflicts:
        b.client.resolve_conflict("coder", conflict.id, keep="conflict")
        assert sound_rows(b.folder("coder") / "files" / DATABASE) == ["later"]
    assert log(b.folder("coder") / "files") == ["first"]
