"""A line that was edited after an erasure loses its old words, on a host that has no old line."""

import json
import os
from pathlib import Path

import pytest

from tests.support import postgres
from tests.sync.unheard import (
    assert_erased,
    erase_and_leave,
    go_on_until_overdue,
    kept,
    meet,
    thin_and_hear,
)

pytestmark = [postgres.needed, pytest.mark.xdist_group("erasing")]

FOAL = "the zebra has a foal in the old barn"
SHORT = {"history__keep_last": 1, "history__keep_changes": "0.01s"}


def rename(host, old, new):
    with host.client.mount("coder") as lease:
        os.rename(f"{lease.path}/{old}", f"{lease.path}/{new}")


@pytest.mark.parametrize("mode", ["link", "copy"])
@pytest.mark.parametrize(
    ("edits", "left"),
    [
        ([f"{FOAL} and tea"], "(erased) and tea"),
        ([f"tea: {FOAL}", f"tea: {FOAL} and milk"], "tea: (erased) and milk"),
        ([FOAL.replace("foal", "tea")], "(erased) tea (erased)"),
    ],
    ids=["end", "twice", "middle"],
)
def test_a_copy_of_another_hosts_edit_has_no_old_words(fleet, postgres, unaware, edits, left, mode):
    (a, b), c = unaware, fleet.host()
    b.seed("coder", {"notes/x.md": f"{FOAL}\n"})
    erase_and_leave(postgres, a)
    b.restart()
    for line in edits:
        b.seed("coder", {"notes/x.md": f"{line}\n"}, mode=mode)
    rename(b, "notes/x.md", "notes/y.md")
    b.client.sync()
    c.restart().client.sync("coder")
    c.seed("coder", {"notes/copy.md": f"{edits[-1]}\n"})
    a.start().client.sync()
    fleet.sync()
    assert_erased(fleet)
    assert kept(c)["notes/copy.md"] == kept(b)["notes/y.md"] == f"{left}\n"


@pytest.mark.parametrize("cut", [False, True])
def test_a_short_history_forgets_no_old_value_in_a_line_of_json(fleet, postgres, unaware, cut):
    a, b = unaware
    b.restart(**SHORT).seed("coder", {"notes/x.json": json.dumps([FOAL, "a zebra drinks at noon"])})
    erase_and_leave(postgres, a)
    b.restart(**SHORT)
    for new in ["tea"], ["tea", "4711", "milk"]:
        b.seed("coder", {"notes/x.json": json.dumps([FOAL, *new, "a zebra drinks at noon"])})
    b.client.sync()
    if cut:
        b.client.erase("coder", text="4711")
    thin_and_hear(fleet, a, b)
    assert_erased(fleet)
    left = [each for each in json.loads(kept(b)["notes/x.json"]) if each != "(erased)"]
    assert left == (["tea", "milk"] if cut else ["tea", "4711", "milk"])


@pytest.mark.parametrize("late", [{}, {"drink": "tea"}])
def test_a_line_that_a_forgotten_pull_joined_keeps_only_new_words(fleet, postgres, unaware, late):
    (a, b), c = unaware, fleet.host(**SHORT)
    meet(fleet, postgres, c)
    c.client.sync("coder")
    postgres.stop()
    old = json.loads(b.files("coder")["notes/m.json"])
    b.seed("coder", {"notes/m.json": json.dumps(old | {"foal": "zebra"})})
    c.restart(**SHORT).seed("coder", {"notes/m.json": json.dumps(own := old | {"mare": "zebra"})})
    a.client.erase("coder", path="notes")
    c.seed("coder", {"notes/m.json": json.dumps(own | late)})
    a.stop()
    c.stop()
    postgres.start()
    b.restart().client.sync()
    c.start(**SHORT).client.sync()
    assert {"foal", "mare"} < json.loads(c.files("coder")["notes/m.json"]).keys()
    thin_and_hear(fleet, a, c)
    assert_erased(fleet)
    assert ("tea" in str(kept(c)), "foal" in str(kept(c))) == (bool(late), False)


def test_a_new_line_that_begins_like_the_old_one_it_replaced_stays_whole(fleet, postgres, unaware):
    a, b = unaware
    b.seed("coder", {"notes/x.md": "the user likes to ride a zebra\n"})
    a.client.erase("coder", path="notes")
    b.seed("coder", new := {"notes/x.md": "the user likes to read long books by the open fire\n"})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == new


@pytest.mark.parametrize("written", [None, 0, 7])
def test_a_file_that_was_seen_half_written_keeps_no_old_words(fleet, postgres, unaware, written):
    a, b = unaware
    b.restart(**SHORT).seed("coder", {"notes/x.json": json.dumps([FOAL])})
    erase_and_leave(postgres, a)
    with b.restart(**SHORT).client.mount("coder") as lease:
        file, text = Path(lease.path, "notes/x.json"), json.dumps(["tea", FOAL])
        file.unlink()
        if written is not None:
            file.write_text(text[:written])
        b.client.sync()
        file.write_text(text)
    thin_and_hear(fleet, a, b)
    assert_erased(fleet)
    assert json.loads(kept(b)["notes/x.json"]) == ["tea", "(erased)"]


@pytest.mark.parametrize(
    ("tasks", "left"),
    [
        ([[""], ["invoice 4711 is done\n"]], "invoice 4711 is done\n"),
        ([["", "tea\n", "tea\ndone at 5\n"]], "tea\n(erased) at 5\n"),
        ([["done at 5\n"], ["done at 6\n"]], "(erased) at 6\n"),
        ([["done\ndone at 5\n"], ["done at 5\n"]], "(erased) at 5\n"),
    ],
    ids=["by another task", "by the same", "twice", "added first"],
)
@pytest.mark.parametrize("keep_changes", ["90d", "0.01s"])
def test_a_short_line_lives_on_only_in_what_its_remover_wrote(
    fleet, postgres, unaware, tasks, left, keep_changes
):
    a, b = unaware
    b.seed("coder", {"notes/x.md": "done\n"})
    erase_and_leave(postgres, a)
    b.restart(history__keep_changes=keep_changes)
    for texts in tasks:
        with b.client.mount("coder") as lease:
            for text in texts:
                Path(lease.path, "notes/x.md").write_text(text)
                b.client.sync()
    b.seed("coder", {"other.md": "coffee\n"})
    meet(fleet, postgres, a, b)
    assert kept(b) == {"notes/x.md": left}


def test_so_does_one_that_was_deleted_before_and_is_lost_sight_of(fleet, postgres, unaware):
    a, b = unaware
    b.restart(history__keep_changes="0.01s")
    for text in "pet: zebra\n", "", "pet: zebra\n":
        b.seed("coder", {"notes/x.md": text})
    erase_and_leave(postgres, a)
    b.restart()
    for text in "pet: zebra\0", "pet: zebra and tea\n":
        b.seed("coder", {"notes/x.md": text})
    meet(fleet, postgres, a, b)
    assert kept(b) == {"notes/x.md": "(erased) and tea\n"}


def test_a_short_line_keeps_its_age_when_its_file_is_renamed(fleet, postgres, unaware):
    a, b = unaware
    b.seed("coder", {"notes/x.md": "pet: zebra\n"})
    erase_and_leave(postgres, a)
    with b.restart().client.mount("coder") as lease:
        os.rename(f"{lease.path}/notes/x.md", f"{lease.path}/notes/y.md")
    b.seed("coder", {"notes/y.md": "pet: zebra, and tea\n"})
    go_on_until_overdue(fleet, postgres, a, b).sync()
    assert kept(a) == {"notes/y.md": "(erased), and tea\n"}
