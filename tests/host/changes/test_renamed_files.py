"""Who wrote the lines of renamed files, where several tasks have written the same line."""

import random
from itertools import permutations
from pathlib import Path

import pytest

from tests.host.changes.playing import play, text
from tests.support.files import tree


@pytest.mark.parametrize("mode", ["copy", "link"])
def test_files_that_are_alike_keep_their_authors_through_a_rename(tasks, mode):
    for task in "ba":
        tasks.adds(task, "- same", path=f"{task}.md")
    moved = {"a.md": None, "b.md": None, "d/a.md": "- same\n", "d/b.md": "- same\n"}
    tasks.writes("mover", moved, mode)
    assert [tasks.blame(f"d/{task}.md") for task in "ab"] == [[("- same", e)] for e in "ab"]


@pytest.mark.parametrize(
    ("names", "blamed"),
    [
        ({"p/n.md": "p2/n.md", "q/n.md": "q2/n.md"}, [("p/n.md", "q/n.md")] * 2),
        ({"a.md": "d/a.md", "b.md": "a2.md"}, [("a.md",), ("b.md",)]),
    ],
    ids=str,
)
def test_identical_files_are_never_blamed_on_the_wrong_task(tasks, names, blamed):
    play(tasks, *((old, {old: "same"}) for old in names))
    play(tasks, ("mover", dict.fromkeys(names) | dict.fromkeys(names.values(), "same")))
    assert [tasks.blame(new) for new in names.values()] == [[("- same", *e)] for e in blamed]
    reply = tasks.client.revert("coder", task=max(names), dry_run=True)
    assert names[max(names)] in " ".join(reply.warnings)
    tasks.client.revert("coder", task="mover")
    assert tasks.daemon.files("coder").keys() == names.keys()
    assert [tasks.blame(old) for old in names] == [[("- same", old)] for old in names]


EDITED = [
    (("s", "s"), {"x.md": "s x", "y.md": "s y"}, [("a", "b")] * 2),
    (("s", "s"), {"x.md": "s x", "y.md": "s"}, [("a", "b")] * 2),
    (("s", "s"), {"d/a.md": "s x", "d/b.md": "s y"}, [("a",), ("b",)]),
    (("s a", "s b"), {"x.md": "s b x", "y.md": "s a y"}, [("b",), ("a",)]),
    (("s a", "s b"), {"x.md": "s b"}, [("b",)]),
    (("s a", "s b"), {"x.md": "s a b"}, [("a",)]),
    (("s", "b s"), {"x.md": "s", "b.md": "b"}, [("a", "b")]),
]


@pytest.mark.parametrize(("old", "new", "blamed"), EDITED, ids=str)
def test_nor_are_files_that_are_renamed_and_edited(tasks, old, new, blamed):
    play(tasks, ("a", {"a.md": old[0]}), ("b", {"b.md": old[1]}))
    play(tasks, ("mover", {"a.md": None, "b.md": None} | new))
    assert [tasks.blame(path)[0] for path in new][: len(blamed)] == [("- s", *e) for e in blamed]
    assert tasks.client.revert("coder", task="b").warnings


@pytest.mark.parametrize(("old", "new", "blamed"), EDITED, ids=str)
def test_so_it_is_wherever_snapshots_meet_that(tasks, old, new, blamed):
    """A task in place makes each file empty and then fills it. Its removals come at any time."""
    for seed in range(8):
        chance = random.Random(seed)
        play(tasks, ("a", {f"{seed}/a.md": old[0]}), ("b", {f"{seed}/b.md": old[1]}))
        steps = [(path, each) for path, words in new.items() for each in ("", words)]
        for path in (each for each in ("a.md", "b.md") if each not in new):
            steps.insert(chance.randint(0, len(steps)), (path, None))
        with tasks.begin("mover", "link") as lease:
            for path, words in steps:
                if words is None:
                    Path(lease.path, str(seed), path).unlink()
                else:
                    tree(Path(lease.path, str(seed)), {path: text(words)})
                if chance.random() < 0.5:
                    tasks.client.blame("coder")
        found = [tasks.blame(f"{seed}/{path}")[0][1:] for path in new][: len(blamed)]
        assert found == blamed, (seed, steps)


@pytest.mark.parametrize("mode", ["copy", "link"])
@pytest.mark.parametrize(
    ("new", "blamed"),
    [({"a.md": None, "x.md": "a b s m"}, "b"), ({"a.md": None, "x.md": "s a b m"}, "a")],
    ids=str,
)
def test_a_renamed_file_that_loses_one_of_two_alike_lines_keeps_the_other(tasks, mode, new, blamed):
    play(tasks, ("a", {"a.md": "s a"}), ("b", {"a.md": "s a b s"}))
    tasks.writes("mover", {path: text(each) for path, each in new.items()}, mode)
    assert ("- s", blamed) in tasks.blame("x.md")


@pytest.mark.parametrize("order", list(permutations(["p", "q", "p2", "q2"])), ids=" ".join)
def test_nor_are_they_when_snapshots_meet_half_of_a_rename(tasks, order):
    play(tasks, ("p", {"p/n.md": "same"}), ("q", {"q/n.md": "same"}))
    with tasks.begin("mover", "link") as lease:
        for folder in order:
            if "2" in folder:
                tree(Path(lease.path, folder), {"n.md": "- same\n"})
            else:
                Path(lease.path, folder, "n.md").unlink()
            tasks.client.blame("coder")
    assert [tasks.blame(f"{task}2/n.md") for task in "pq"] == [[("- same", "p", "q")]] * 2


@pytest.mark.parametrize("mode", ["copy", "link"])
def test_a_rotated_file_takes_no_author_from_one_that_is_deleted_meanwhile(tasks, mode):
    play(tasks, ("bad", {"b.md": "x b"}), ("good", "x g"))
    tasks.writes("mover", {"old.md": text("x g"), "MEMORY.md": text("new"), "b.md": None}, mode)
    assert tasks.blame("old.md") == [("- x", "good"), ("- g", "good")]


def test_a_rotated_file_and_an_identical_one_that_is_deleted_are_both_candidates(tasks):
    play(tasks, ("a", {"a.md": "x"}), ("b", {"b.md": "x"}))
    play(tasks, ("mover", {"a.md": None, "b.md": "new", "n.md": "x"}))
    assert tasks.blame("n.md") == [("- x", "a", "b")]


@pytest.mark.parametrize("mode", ["copy", "link"])
@pytest.mark.parametrize("name", ["2026.md", "old.md"])
def test_a_file_that_is_rotated_keeps_its_authors(tasks, mode, name):
    play(tasks, ("first", "s t"))
    tasks.writes("mover", {name: text("s t"), "MEMORY.md": text("new")}, mode)
    assert tasks.blame(name) == [("- s", "first"), ("- t", "first")]
    assert tasks.blame() == [("- new", "mover")]


def test_files_that_are_swapped_keep_their_authors(tasks):
    play(tasks, ("a", {"a.md": "s"}), ("b", {"b.md": "t"}), ("mover", {"a.md": "t", "b.md": "s"}))
    assert [tasks.blame("a.md"), tasks.blame("b.md")] == [[("- t", "b")], [("- s", "a")]]
