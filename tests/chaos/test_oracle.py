"""The oracle notices each way of breaking the promise."""

import pytest

from tests.chaos.oracle import Fate, Oracle
from tests.support.files import tree


@pytest.fixture
def oracle(daemon):
    return Oracle(daemon)


@pytest.fixture
def line(daemon, oracle):
    """An acknowledged line, in a host that passes every check."""
    line = oracle.new(1, 0, "coder/default", "notes.md", "seeded")
    other = oracle.new(2, 0, "@alice", "notes.md", "seeded")
    for each in line, other:
        daemon.seed(each.owner, {each.path: each.text})
    oracle.acknowledge([line, other])
    oracle.check_stores()
    oracle.check_bytes()
    return line


@pytest.mark.parametrize(
    ("store", "path", "times", "complaint"),
    [
        ("coder", "notes.md", 0, "lost"),
        ("coder", "notes.md", 2, "doubled"),
        ("@alice", "other.md", 1, "mixed up"),
    ],
)
def test_a_line_out_of_place_is_noticed(daemon, oracle, line, store, path, times, complaint):
    tree(daemon.folder(store) / "files", {path: line.text * times})
    with pytest.raises(AssertionError, match=complaint):
        oracle.check_stores()


def test_a_readonly_tasks_line_in_a_store_is_noticed(oracle, line):
    line.fate = Fate.DROPPED
    with pytest.raises(AssertionError, match="readonly"):
        oracle.check_stores()


def test_an_erased_line_that_only_history_has_is_noticed(daemon, oracle, line):
    daemon.seed("coder", {"notes.md": "Something else\n"})
    oracle.erase([line])
    oracle.check_stores()
    with pytest.raises(AssertionError, match="erased"):
        oracle.check_bytes()


@pytest.mark.parametrize("state", ["held", "rejected", "reverted"])
def test_a_live_line_whose_change_is_not_live_is_noticed(oracle, line, state):
    line.state = state
    with pytest.raises(AssertionError, match=state):
        oracle.check_stores()


@pytest.mark.parametrize("tasks", [["2"], ["1", "2"], []])
def test_a_wrong_or_unsure_author_of_a_copys_line_is_noticed(line, tasks):
    line.is_from_a_copy = True
    line.check_blame(["1"])
    with pytest.raises(AssertionError, match="blamed"):
        line.check_blame(tasks)
