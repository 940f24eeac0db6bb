"""Who wrote a heading, when its task also moves files that have the same one."""

import os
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


def rename(lease, name):
    os.renames(Path(lease.path, name), Path(lease.path, "d", name))


@pytest.mark.parametrize("order", list(permutations(["a.md", "b.md", "n.md"])), ids=" ".join)
def test_so_it_is_wherever_snapshots_fall(tasks, order):
    with tasks.begin("mover", "link") as lease:
        for name in order:
            tree(Path(lease.path), {name: NEW}) if name == "n.md" else rename(lease, name)
            tasks.client.blame("coder")
    found = [tasks.blame(each)[0][1:] for each in ("d/a.md", "d/b.md", "n.md")]
    assert found == [("a",), ("b",), ("mover",)]


@pytest.mark.parametrize("later", ["rewrites it", "overlaps"])
def test_a_later_rename_leaves_what_another_task_has_done_meanwhile(tasks, later):
    with tasks.begin("mover", "link") as lease:
        rename(lease, "a.md")
        tree(Path(lease.path), {"n.md": NEW})
        if later == "overlaps":
            tasks.writes("other", {"o.md": "- o\n"}, "link")
        else:
            tasks.writes("deleter", {"n.md": None})
            tasks.writes("other", {"n.md": "# Notes\n- other\n"})
        before = tasks.blame("n.md")
        rename(lease, "b.md")
    assert tasks.blame("n.md") == before
    assert before[0] == ("# Notes", "mover" if later == "overlaps" else "other")


def test_a_heading_that_moves_within_its_file_keeps_its_author(tasks):
    tasks.writes("c", {"c.md": "# Notes\n- c\n- d\n- e\n"})
    tasks.writes("mover", MOVES["one file"] | {"c.md": "- c\n- d\n- e\n# Notes\n" + NEW})
    assert tasks.blame("c.md")[3] == ("# Notes", "c")


@pytest.mark.parametrize("name", ["d/t.md", "u.md"])
def test_a_renamed_file_of_nothing_but_headings_keeps_its_authors(tasks, name):
    tasks.writes("t", {"t.md": "# Title\n## Facts\n"})
    more = {"t.md": None, name: "# Title\n## Facts\n- x\n", "d/a.md": A + "## Facts\n"}
    tasks.writes("mover", MOVES["one file"] | more)
    assert [each[1] for each in tasks.blame(name)] == ["t", "t", "mover"]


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


def test_so_do_those_of_a_renamed_file_that_others_had_too(tasks):
    play(tasks, ("p", {"p.md": "h p"}), ("t", {"t.md": "h s"}), ("q", {"q.md": "s q"}))
    moved = {"d/p.md": "h p s", "d/q.md": "h s q", "u.md": "h s x"}
    play(tasks, ("mover", dict.fromkeys(["p.md", "t.md", "q.md"]) | moved))
    assert all("t" in each for each in tasks.blame("u.md")[:2])


def test_a_new_file_with_the_name_of_one_that_was_moved_whole_is_new(tasks):
    tasks.writes("mover", {"a.md": None, "old.md": A, "z/a.md": NEW})
    assert tasks.blame("z/a.md")[0] == ("# Notes", "mover")


def test_a_stub_that_was_moved_and_filled_accounts_for_its_heading(tasks):
    tasks.writes("t", {"t.md": "# Todo\n"})
    tasks.writes("mover", {"t.md": None, "d/t.md": "# Todo\n- x\n", "n.md": "# Todo\n- y\n"})
    assert [tasks.blame(each)[0][1:] for each in ("d/t.md", "n.md")] == [("t",), ("mover",)]
