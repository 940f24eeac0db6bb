"""Blame and reverts, where several tasks have written the same line."""

import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.host.changes.playing import play, text
from tests.support.files import tree
from tests.support.waiting import eventually


@pytest.mark.parametrize("later", [["- first\n"], ["- first\n- other\n", "- other\n"]])
def test_a_line_that_a_reverted_task_wrote_again_is_its_first_authors(tasks, later):
    tasks.adds("first", "- first")
    for each in "- other\n", *later:
        tasks.writes("bad", {"MEMORY.md": each})
    assert tasks.client.revert("coder", task="bad").warnings == []
    assert tasks.blame() == [("- first", "first")]


@pytest.mark.parametrize(
    "later", [["- z"], ["- first", "- x"], ["- x", "- first"], ["- first", "- first"], []]
)
def test_a_line_that_a_reverted_task_repeated_stands_once(tasks, later):
    tasks.adds("first", "- first")
    for lines in ["- first", "- x", "- first"], later:
        tasks.writes("bad", {"MEMORY.md": "".join(f"{line}\n" for line in lines)})
    assert tasks.client.revert("coder", task="bad").warnings == []
    assert tasks.blame() == [("- first", "first")]


@pytest.mark.parametrize("order", [("bad", "good"), ("good", "bad")])
@pytest.mark.parametrize("name", ["a.md", "z.md"])
def test_a_line_that_went_from_two_files_returns_as_the_other_tasks(daemon, tasks, order, name):
    for task in order:
        tasks.adds(task, "- same", path=name if task == "bad" else "m.md")
    tasks.writes("bad", {name: None, "m.md": None, "other.md": "- other\n"})
    assert tasks.client.revert("coder", task="bad").warnings == []
    assert (daemon.files("coder"), tasks.blame("m.md")) == (
        {"m.md": "- same\n"},
        [("- same", "good")],
    )


def test_a_line_that_was_learned_again_and_removed_comes_back(tasks):
    tasks.adds("first", "- start")
    for task, remover in ("bad", "tidy"), ("good", "bad"):
        tasks.adds(task, "- fact")
        tasks.writes(remover, {"MEMORY.md": "- start\n"})
    tasks.client.revert("coder", task="bad")
    assert tasks.blame() == [("- start", "first"), ("- fact", "good")]


@pytest.mark.parametrize("mode", ["copy", "link"])
def test_lines_that_are_alike_keep_their_authors_through_a_rename_and_a_revert(daemon, tasks, mode):
    for task in "abc":
        tasks.adds(task, f"- {task}\n- done")
    blame = tasks.blame()
    tasks.writes("mover", {"MEMORY.md": None, "new.md": daemon.files("coder")["MEMORY.md"]}, mode)
    assert tasks.blame("new.md") == blame
    tasks.writes("wiper", {"new.md": "- wiped\n"}, mode)
    tasks.client.revert("coder", task="wiper")
    assert tasks.blame("new.md") == blame


@pytest.mark.parametrize("mode", ["copy", "link"])
@pytest.mark.parametrize("pauses", [False, True])
def test_files_that_are_renamed_together_keep_their_own_authors(daemon, tasks, mode, pauses):
    for task in "abc":
        tasks.adds(task, f"# Notes\n- {task}", path=f"{task}.md")
    with tasks.begin("mover", mode) as lease:
        tree(Path(lease.path), {f"new/{e}": text for e, text in daemon.files("coder").items()})
        if pauses:
            eventually(lambda: len(daemon.files("coder")) == 6)
            tasks.client.blame("coder")
        for task in "abc":
            Path(lease.path, f"{task}.md").unlink()
    for task in "abc":
        assert tasks.blame(f"new/{task}.md") == [("# Notes", task), (f"- {task}", task)]


@pytest.mark.parametrize("first", [["new/a.md", "new/b.md", "a.md"], ["a.md", "b.md"]], ids=str)
def test_so_do_they_when_a_snapshot_comes_between(tasks, first):
    play(tasks, ("a", {"a.md": "x a"}), ("b", {"b.md": "x b"}))
    rest = [path for path in ("new/a.md", "new/b.md", "a.md", "b.md") if path not in first]
    with tasks.begin("mover", "link") as lease:
        for paths in first, rest:
            tasks.daemon.stop()
            for path in paths:
                if "/" in path:
                    tree(Path(lease.path), {path: text(f"x {Path(path).stem}")})
                else:
                    Path(lease.path, path).unlink()
            tasks.daemon.start().client.blame("coder")
    for task in "ab":
        assert tasks.blame(f"new/{task}.md") == [("- x", task), (f"- {task}", task)]


@pytest.mark.parametrize("seed", range(4))
def test_a_revert_leaves_just_the_other_tasks_copies_of_a_line(tasks, seed):
    chance = random.Random(seed)
    for path in (f"{number}.md" for number in range(3)):
        slots, owed, bad = dict.fromkeys("stu"), 0, f"bad {path}"
        for task in "first", bad, *chance.choices([bad, bad, "good"], k=4):
            for slot in chance.sample("stu", 0 if task == "first" else chance.choice([1, 2])):
                owed += slots[slot] == "good" and task == bad
                slots[slot] = None if slots[slot] else task
            words = (f"{slot} {slot * 2} {'x' if writer else ''}" for slot, writer in slots.items())
            play(tasks, (task, {path: " ".join(words)}))
            # One step that takes a copy out and puts one in has only moved it.
            authors = iter(each[1] for each in tasks.blame(path) if each[0] == "- x")
            slots = {slot: writer and next(authors) for slot, writer in slots.items()}
        warnings = tasks.client.revert("coder", task=bad).warnings
        left = [each[1] for each in tasks.blame(path) if each[0] == "- x"]
        assert ("good" in left) == bool(owed or "good" in slots.values())
        assert bad not in left or warnings


@pytest.mark.parametrize(
    "steps",
    [
        [("bad", "x s t x"), ("bad", "s t"), ("good", "s t x")],
        [("bad", "s t x"), ("bad", "s t"), ("good", "s t x"), ("bad", "s t x x")],
        [("bad", "s t x"), ("tidy", "s t"), ("good", "s t x"), ("bad", "x s t x")],
        [("bad", "s t x"), ("bad", "s x t"), ("good", "s x t x")],
        [("bad", "x s t x"), ("tidy", "s t"), ("good", "x s t")],
    ],
)
def test_a_copy_that_a_reverted_task_once_had_costs_no_other_tasks_line(tasks, steps):
    play(tasks, ("first", "s t"), *steps)
    tasks.client.revert("coder", task="bad")
    assert sorted(tasks.blame()) == [("- s", "first"), ("- t", "first"), ("- x", "good")]


@pytest.mark.parametrize("name", ["a.json", "z.json"])
def test_files_that_come_back_together_keep_their_own_authors(daemon, tasks, name):
    paths = {"good": "m.json", "bad": name}
    for task, path in paths.items():
        tasks.writes(task, {path: json.dumps({"same": 1, task: 1}, indent=1)})
    tasks.writes("wiper", dict.fromkeys(paths.values()))
    tasks.client.revert("coder", task="wiper")
    for task, path in paths.items():
        assert {each[1] for each in tasks.blame(path)} == {task}
    assert tasks.client.revert("coder", task="bad").warnings == []
    assert list(daemon.files("coder")) == ["m.json"]


def test_a_line_that_its_task_deleted_and_a_restore_brought_back_is_named(tasks):
    play(tasks, ("first", "s"))
    with tasks.begin("bad") as lease:
        tasks.append(lease, "- x")
        assert ("- x", "bad") in tasks.blame()
        then = tasks.client.log("coder").snapshots[0].id
        tree(Path(lease.path), {"MEMORY.md": text("s"), "other.md": text("o")})
    tasks.client.restore("coder", then)
    warnings = tasks.client.revert("coder", task="bad").warnings
    assert "MEMORY.md keeps 1 line that later work moved there." in warnings


def test_a_line_that_was_moved_within_its_file_is_named(tasks):
    play(tasks, ("first", "s t u"), ("bad", "s t u x"), ("tidy", "x s t u"))
    warnings = tasks.client.revert("coder", task="bad").warnings
    assert warnings == ["MEMORY.md keeps 1 line that later work moved there."]


@pytest.mark.parametrize(
    ("path", "write"),
    [
        ("m.json", lambda names: json.dumps([{"open": 1, "name": e} for e in names], indent=1)),
        ("m.md", lambda names: "".join(f"## {e}\n```\n{e}\n```\n" for e in names)),
    ],
    ids=["json", "markdown"],
)
def test_an_entry_goes_though_another_of_its_task_has_gone_since(daemon, tasks, path, write):
    for task, names in ("good", "ab"), ("bad", "abxy"), ("tidy", "aby"):
        tasks.writes(task, {path: write(names)})
    tasks.client.revert("coder", task="bad")
    assert daemon.files("coder") == {path: write("ab")}


def test_authors_that_were_saved_without_their_paths_still_come_back(daemon, tasks):
    play(tasks, ("first", "s t"), ("wiper", "w"))
    daemon.stop()
    with closing(sqlite3.connect(daemon.folder("coder") / "store.db")) as db, db:
        ((seq, saved),) = db.execute("SELECT seq, known FROM changes WHERE known NOT NULL")
        (by_line,) = json.loads(saved).values()
        db.execute("UPDATE changes SET known = ? WHERE seq = ?", (json.dumps(by_line), seq))
    daemon.start().client.revert("coder", task="wiper")
    assert tasks.blame() == [("- s", "first"), ("- t", "first")]
    assert daemon.client.check(read_data=True).problems == []


@pytest.mark.parametrize(
    "steps",
    [
        [("good", "x"), ("bad", "x x")],
        [("bad", "x"), ("good", "x x")],
        [("good", "s x"), ("bad", "x s x"), ("other", "x s x x")],
        [("bad", "x s"), ("good", "x s x"), ("bad", "x s x t x")],
    ],
)
def test_reverting_a_revert_gives_each_copy_its_author_again(tasks, steps):
    play(tasks, *steps)
    blame = tasks.blame()
    tasks.client.revert("coder", tasks.client.revert("coder", task="bad").change)
    assert tasks.blame() == blame


@pytest.mark.parametrize("other", ["", "u"])
def test_a_running_copy_does_not_bring_back_a_reverted_repeat(tasks, other):
    play(tasks, ("good", "x s t"), ("bad", "x s t x"))
    with tasks.begin("running") as lease:
        play(tasks, ("other", f"{other} x s t x"), ("wiper", {"MEMORY.md": None}))
        tasks.client.revert("coder", task="bad")
        tasks.append(lease, "- new")
    assert tasks.lines() == text(f"{other} x s t new").splitlines()


@pytest.mark.parametrize("tidied", ["x y u s", "x y s u", "u x y s"])
def test_of_a_line_and_its_repeat_the_first_is_left(tasks, tidied):
    play(tasks, ("good", "x y s"), ("bad", "x y s s"))
    with tasks.begin("running") as lease:
        play(tasks, ("other", tidied))
        assert ("- s", "good") in tasks.blame()
        play(tasks, ("wiper", {"MEMORY.md": None}))
        tasks.client.revert("coder", task="bad")
        tree(Path(lease.path), {"MEMORY.md": text("x new y s s")})
    assert tasks.lines().count("- s") == 1


@pytest.mark.parametrize("tidied", ["s n x t", "u s n x t"])
def test_so_it_is_if_the_repeat_stood_above(tasks, tidied):
    play(tasks, ("good", "s x t"), ("bad", "s n x x t"), ("tidy", tidied))
    tasks.client.revert("coder", task="bad")
    assert ("- x", "good") in tasks.blame()


@pytest.mark.parametrize(
    ("before", "meanwhile", "halfway", "left"),
    [
        ([("good", "x s"), ("bad", "x s x u x")], [], "x s x u", "x s new"),
        ([("good", "x t")], [("bad", "y t")], "y t y", "x t new"),
    ],
    ids=["its remover took a repeat out", "its remover added a repeat"],
)
def test_no_reverted_line_comes_back_in_a_file_that_went_in_steps(
    tasks, before, meanwhile, halfway, left
):
    play(tasks, *before)
    with tasks.begin("running") as lease:
        play(tasks, *meanwhile)
        with tasks.begin("wiper", "link") as wiper:
            (file := Path(wiper.path, "MEMORY.md")).write_text(text(halfway))
            tasks.blame()
            file.unlink()
        tasks.client.revert("coder", task="bad")
        tasks.append(lease, "- new")
    assert tasks.lines() == text(left).splitlines()


def test_a_repeat_that_went_with_its_neighbour_is_known_by_its_place(tasks):
    play(tasks, ("a", "x a s"), ("b", "x a s s b"), ("tidy", "x s b"))
    assert tasks.blame()[1] == ("- s", "b")


def test_a_reverted_entry_that_stays_out_takes_its_sign_along(tasks):
    def save(lease, entries):
        Path(lease.path, "MEMORY.md").write_text("\n§\n".join(entries.split()))
        lease.release()

    save(tasks.begin("good", runtime="hermes"), "a b")
    save(tasks.begin("bad", runtime="hermes"), "a wrong b")
    running = tasks.begin("running", runtime="hermes")
    save(tasks.begin("other", runtime="hermes"), "a wrong b u")
    with tasks.begin("wiper", runtime="hermes") as lease:
        Path(lease.path, "MEMORY.md").unlink()
    tasks.client.revert("coder", task="bad")
    save(running, "a wrong b new")
    assert "\n".join(tasks.lines()).split("\n§\n")[:2] == ["a", "b"]


def test_entries_that_come_back_are_whole(tasks):
    def save(lease, *names):
        entries = (name if name == "u" else f"Topic {name}\nstatus: ok" for name in names)
        Path(lease.path, "MEMORY.md").write_text("\n§\n".join(entries))
        lease.release()

    save(tasks.begin("good", runtime="hermes"), *"abc")
    running = tasks.begin("running", runtime="hermes")
    save(tasks.begin("other", runtime="hermes"), *"aub")
    with tasks.begin("wiper", runtime="hermes") as lease:
        Path(lease.path, "MEMORY.md").unlink()
    save(running, *"abnc")
    entries = "\n".join(tasks.lines()).split("\n§\n")
    assert sorted(entries) == [*(f"Topic {name}\nstatus: ok" for name in "abn"), "u"]


def test_reverting_a_revert_leaves_a_copy_that_came_since_to_its_author(tasks):
    play(tasks, ("other", {"o.md": "x"}), ("good", "x s t"), ("bad", "x s t x"))
    revert = tasks.client.revert("coder", task="bad").change
    play(tasks, ("tidy", "s t"), ("mover", {"o.md": None, "MEMORY.md": "x s t"}))
    tasks.client.revert("coder", revert)
    assert tasks.blame()[0] == ("- x", "other")


def test_a_line_that_is_copied_and_later_cut_keeps_its_author(daemon, tasks):
    play(tasks, ("first", "s t"))
    with tasks.begin("mover", "link") as lease:
        tree(Path(lease.path), {"old.md": text("s")})
        assert tasks.blame("old.md") == [("- s", "mover")]
        tree(Path(lease.path), {"MEMORY.md": text("t")})
    assert tasks.blame("old.md") == [("- s", "first")]


def test_a_repeat_is_taken_to_stand_below_its_line(tasks):
    bad = "b s x x t", "b s x c x x t", "b s x c x d t"
    play(tasks, ("good", "s x t"), *(("bad", each) for each in bad), ("tidy", "b u s x c d t"))
    assert tasks.client.revert("coder", task="bad").warnings == []
    assert ("- x", "good") in tasks.blame()
