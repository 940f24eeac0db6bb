"""Who wrote a heading, when its task also moves files that have the same one."""

from itertools import permutations
from pathlib import Path

import pytest

from tests.host.changes.playing import play
from tests.support.files import tree

A, B, NEW = "# Notes\n- a\n", "# Notes\n- b\n", "# Notes\n- new\n"
MOVES = {
    "one file": {"a.md": None, "d/a.md": A},
    "two files": {"a.md": None, "b.md": None, "d/a.md": A, "d/b.md": B},
    "edited": {"a.md": None, "b.md": None, "x.md": A + "- x\n", "y.md": "# Notes\n- y\n- b\n"},
    "rotated": {"a.md": "- anew\n", "old.md": A},
}


@pytest.fixture
def tasks(tasks):
    tasks.writes("a", {"a.md": A})
    tasks.writes("b", {"b.md": B})
    return tasks


@pytest.mark.parametrize("mode", ["copy", "link"])
@pytest.mark.parametrize("moves", MOVES.values(), ids=MOVES)
def test_a_new_file_takes_no_author_from_renamed_ones(tasks, mode, moves):
    tasks.writes("mover", moves | {"n.md": NEW}, mode)
    assert tasks.blame("n.md") == [("# Notes", "mover"), ("- new", "mover")]
    for path in (each for each in moves if "# Notes" in (moves[each] or "")):
        assert tasks.blame(path)[0] == ("# Notes", "a" if "- a" in moves[path] else "b")
    tasks.client.revert("coder", task="mover")
    assert tasks.daemon.files("coder") == {"a.md": A, "b.md": B}
    assert [tasks.blame(f"{task}.md")[0] for task in "ab"] == [("# Notes", e) for e in "ab"]


@pytest.mark.parametrize("order", list(permutations(["a.md", "d/a.md", "n.md"])), ids=" ".join)
def test_so_it_is_wherever_snapshots_fall(tasks, order):
    with tasks.begin("mover", "link") as lease:
        for path in order:
            if path == "a.md":
                Path(lease.path, path).unlink()
            else:
                tree(Path(lease.path), {path: NEW if path == "n.md" else A})
            tasks.client.blame("coder")
    assert [tasks.blame(each)[0][1:] for each in ("d/a.md", "n.md")] == [("a",), ("mover",)]


def test_nor_does_a_file_that_is_added_to(tasks):
    tasks.writes("c", {"c.md": "# Notes\n- c\n"})
    tasks.writes("mover", MOVES["two files"] | {"c.md": "# Notes\n- c\n" + NEW})
    assert [each[1] for each in tasks.blame("c.md")] == ["c", "c", "mover", "mover"]


def test_a_line_that_several_files_had_is_like_a_heading(tasks):
    play(tasks, ("p", {"p.md": "s p"}), ("q", {"q.md": "s q"}))
    play(tasks, ("mover", {"p.md": None, "q.md": None, "x.md": "s p", "y.md": "s q", "n.md": "s"}))
    assert [tasks.blame(f"{name}.md")[0][1:] for name in "xyn"] == [("p",), ("q",), ("mover",)]


def test_a_heading_that_no_other_file_accounts_for_was_moved(tasks):
    tasks.writes("mover", {"a.md": None, "b.md": None, "d/a.md": A, "n.md": NEW})
    assert "mover" not in tasks.blame("n.md")[0]


def test_lines_that_are_archived_and_also_sorted_into_other_files_keep_their_authors(tasks):
    tasks.writes("mover", {"a.md": None, "archive.md": A, "topic.md": "# Topic\n- a\n"})
    assert tasks.blame("topic.md") == [("# Topic", "mover"), ("- a", "a")]
