"""What hosts write to each other at an erased path, before any of them has heard."""

import json
import os
from pathlib import Path

import pytest

from tests.support import postgres
from tests.support.files import holding
from tests.sync.unheard import OLD, assert_erased, erase_and_leave, kept, meet, return_in_turn

pytestmark = [postgres.needed, pytest.mark.xdist_group("erasing")]


def test_what_two_hosts_build_on_each_other_afterwards_is_kept(fleet, postgres, unaware):
    (a, b), pet = unaware, {"pet": "zebra", "legs": "four"}
    erase_and_leave(postgres, a)
    (c := fleet.host()).client.sync("coder")
    b.restart().seed("coder", {"notes/new.md": "we drink green tea\n", "notes/new.bin": "tea\0"})
    with b.client.mount("coder") as lease:
        os.rename(f"{lease.path}/notes/m.bin", f"{lease.path}/notes/n.bin")
    b.seed("coder", {"notes/n.bin": "zebra\0, edited"})
    b.seed("coder", {"notes/m.json": json.dumps(pet | {"drink": "coffee"})})
    b.seed("coder", {"notes/m.md": OLD.replace("ten", "eleven")})
    b.client.sync()
    edits = {"new.md": "we drink green tea with lemon\n", "new.bin": "tea\0and lemon"}
    edits["m.md"] = OLD
    edits["m.json"] = json.dumps(pet | {"drink": "coffee", "ride": "bicycle"})
    c.seed("coder", {f"notes/{name}": text for name, text in edits.items()})
    for host in c, b:
        host.client.sync()
    a.start().client.sync()
    fleet.sync()
    assert_erased(fleet)
    assert '"drink": "coffee"' in (of_b := kept(b)).pop("notes/m.json")
    assert of_b == {"notes/new.md": "we drink green tea (erased)\n"}
    assert '"ride": "bicycle"' in (of_c := kept(c)).pop("notes/m.json")
    assert of_c == {"notes/new.md": "(erased) with lemon\n", "notes/new.bin": edits["new.bin"]}


@pytest.mark.parametrize("how", ["renamed", "forgotten", "forgotten, and again"])
def test_a_line_that_another_host_edited_keeps_its_words(fleet, postgres, unaware, how):
    a, b = unaware
    erase_and_leave(postgres, a)
    b.restart(history__keep_last=1, history__keep_changes="1d" if how == "renamed" else "0.01s")
    b.seed("coder", {"notes/new.md": "we drink green tea\n", "pin.md": "4711\n"})
    b.client.sync()
    with (c := fleet.host()).client.mount("coder") as lease:
        file = Path(lease.path, "notes/new.md")
        if how == "renamed":
            file = file.rename(file.with_name("drinks.md"))
        file.write_text("we drink green tea with lemon\n")
    for host in c, b:
        host.client.sync()
    for text in "one\n", "two\n":
        b.seed("coder", {"pin.md": text})
    b.client.erase("coder", path="pin.md")
    if "again" in how:
        b.restart(history__keep_changes="1d")
        c.seed("coder", {"notes/new.md": "we drink green tea with lemon and ice\n"})
        for host in c, b:
            host.client.sync()
    a.start().client.sync()
    fleet.sync()
    assert_erased(fleet)
    assert kept(b)[f"notes/{file.name}"].startswith("we drink green tea")


def edit_on_a_third_host(fleet, postgres, unaware, late, edited):
    """After an erasure that neither has heard of, one host's line is edited by another."""
    a, b = unaware
    erase_and_leave(postgres, a)
    b.restart().seed("coder", {"notes/new.md": late})
    b.client.sync()
    (c := fleet.host()).seed("coder", {"notes/new.md": edited})
    for host in c, b:
        host.client.sync()
    return c


def test_a_line_of_two_hosts_is_old_for_a_second_erasure(fleet, postgres, unaware):
    a, b = unaware
    line = "one more zebra ran off\n"
    c = edit_on_a_third_host(fleet, postgres, unaware, "one more zebra\n", line)
    for host in c, b:
        host.stop()
    postgres.stop()
    a.start().client.erase("coder", path="notes")
    b.start().seed("coder", {"notes/new.md": f"{line}green tea\n"})
    meet(fleet, postgres, a, b, c.start())
    assert_erased(fleet)
    assert kept(b) == {"notes/new.md": "green tea\n"}


def test_a_word_that_another_host_added_stays_in_other_lines(fleet, postgres, unaware):
    a, b = unaware
    line = "we never drink green tea\n"
    edit_on_a_third_host(fleet, postgres, unaware, "we drink green tea\n", line)
    b.seed("coder", {"notes/new.md": f"{line}never ride at night\n"})
    a.start().client.sync()
    b.client.sync()
    assert kept(b) == {"notes/new.md": "we (erased) drink green tea\nnever ride at night\n"}


@pytest.mark.parametrize(
    ("keep", "name", "way"),
    [
        ("1d", "c.md", "straight"),
        ("0.01s", "todo.md", "cut at the hub"),
        ("0.01s", "c.md", "by a fourth host"),
        ("0.01s", "deep/c.md", "moved, and by a fourth host"),
    ],
)
def test_an_old_line_that_comes_with_an_edit_of_a_new_one_goes(
    fleet, postgres, unaware, keep, name, way
):
    (a, b), c = unaware, fleet.host()
    postgres.start()
    c.restart().client.sync("coder")
    postgres.stop()
    c.seed("coder", {f"notes/{name}": "- the zebra has a foal\n- pin 4711\n"})
    c.stop()
    erase_and_leave(postgres, a)
    b.restart(history__keep_last=1, history__keep_changes=keep)
    b.seed("coder", {"notes/todo.md": "- brew the green tea\n"})
    b.client.sync()
    b.stop()
    if "moved" in way:
        (c.folder("coder") / "files/notes" / name).rename(c.folder("coder") / "files/notes/d.md")
    c.start().client.sync()
    if way == "cut at the hub":
        c.client.erase("coder", text="pin 4711")
    c.client.sync()
    with (editor := fleet.host() if "fourth" in way else c).client.mount("coder") as lease:
        for file in Path(lease.path, "notes").glob("*.md"):
            file.write_text(file.read_text().replace("green tea", "green tea at five") + "\n")
    for host in editor, b.start():
        host.client.sync()
    for text in "one\n", "two\n", "":
        b.seed("coder", {"notes/other.md": text})
    a.start().client.sync()
    fleet.sync()
    assert_erased(fleet)
    assert list(kept(b)) == ["notes/todo.md"]
    assert kept(b)["notes/todo.md"].lstrip().startswith("- brew the green tea")


@pytest.mark.parametrize(
    ("keep", "end", "how"),
    [
        ("0.01s", "", "a clash"),
        ("1d", "\0", "a clash"),
        ("1d", "", "a decided clash"),
        ("1d", "", "put aside"),
        ("0.01s", "\0", "put aside"),
    ],
)
def test_a_write_that_another_host_took_off_the_hub_is_kept_there(
    fleet, postgres, unaware, keep, end, how
):
    (a, b), c = unaware, fleet.host(history__keep_last=1, history__keep_changes=keep)
    a.client.erase("coder", path="notes")
    a.stop()
    if "clash" in how:
        c.seed("coder", {"notes/new": f"black coffee{end}\n"})
    c.stop()
    postgres.start()
    b.restart().seed("coder", {"notes/new": (late := f"green tea{end}\n")})
    b.client.sync()
    with c.start().client.mount("coder") as lease:
        if how == "put aside":
            os.rename(f"{lease.path}/notes/new", aside := fleet.root / "aside")
        for host in c, b:
            host.client.sync()
        assert late not in b.files("coder").values()
        b.stop()
        if how == "put aside":
            aside.rename(f"{lease.path}/notes/new")
    if how == "a decided clash":
        (conflict,) = c.client.conflicts("coder").conflicts
        c.client.resolve_conflict("coder", conflict.id, keep="conflict")
    for text in "one\n", "two\n":
        c.seed("coder", {"pin.md": text})
    c.client.erase("coder", path="pin.md")
    meet(fleet, postgres, c, a.start(), b.start())
    assert_erased(fleet)
    shown = (c.client.show_conflict("coder", e.id) for e in c.client.conflicts("coder").conflicts)
    assert late in [Path(each.folder, "notes/new").read_text() for each in shown]


def test_a_copy_of_a_new_line_stays_if_its_writer_has_deleted_it(fleet, postgres, unaware):
    a, b = unaware
    c = edit_on_a_third_host(fleet, postgres, unaware, *["we drink green tea\n"] * 2)
    c.seed("coder", copy := {"notes/drinks.md": "we drink green tea\n"})
    b.stop()
    os.unlink(b.folder("coder") / "files/notes/new.md")
    meet(fleet, postgres, a.start(), b, c)
    assert_erased(fleet)
    assert copy.items() <= kept(c).items()


@pytest.mark.parametrize("step", [3600, -3600])
def test_an_old_file_that_lost_a_clash_goes_though_the_date_was_set(fleet, postgres, unaware, step):
    (a, b), c = unaware, fleet.host()
    b.seed("coder", {"notes/x": "a zebra has a foal\n", "notes/y": "zebra\0foal"})
    a.client.erase("coder", path="notes")
    a.stop()
    c.seed("coder", new := {"notes/x": "green tea\n", "notes/y": "tea\0"})
    c.let_pass(step, date_only=True)
    c.seed("other", {"m.md": "one\n"})
    return_in_turn(fleet, postgres, a, b, c)
    assert_erased(fleet)
    assert kept(c) == new


def test_a_line_that_a_pull_made_of_two_old_ones_is_old(fleet, postgres, unaware):
    (a, b), pet = unaware, {"pet": "zebra", "legs": "four"}
    b.seed("coder", {"notes/m.json": json.dumps({"mane": "zebra hair"} | pet)})
    for host in a, b:
        host.stop()
    postgres.start()
    (c := fleet.host()).seed("coder", {"notes/m.json": json.dumps(pet | {"foal": "a zebra"})})
    c.client.sync()
    c.stop()
    postgres.stop()
    a.start().client.erase("coder", path="notes")
    a.stop()
    postgres.start()
    b.start().client.sync()
    merged = json.loads(b.files("coder")["notes/m.json"])
    b.seed("coder", {"notes/m.json": json.dumps(merged | {"drink": "green tea"})})
    a.start().client.sync()
    c.start()
    fleet.sync()
    assert_erased(fleet)
    assert "foal" in merged and '"drink": "green tea"' in kept(b)["notes/m.json"]


@pytest.mark.parametrize("name", ["new.md", "m.md"])
def test_a_new_line_that_another_host_put_in_an_old_ones_place_stays(
    fleet, postgres, unaware, name
):
    a, b = unaware
    erase_and_leave(postgres, a)
    b.restart().seed("coder", {f"notes/{name}": "we drink green tea\n", "pin.md": "4711\n"})
    b.client.sync()
    c = fleet.host(history__keep_last=1, history__keep_changes="0.01s")
    for text in OLD, "we drink green tea\n":
        c.seed("coder", {"notes/m.md": text})
        for host in c, b:
            host.client.sync()
    c.stop()
    b.client.erase("coder", path="pin.md")
    a.start().client.sync()
    b.client.sync()
    assert kept(b)[f"notes/{name}"] == "we drink green tea\n"


def test_a_copy_of_an_old_binary_file_that_another_host_moved_goes(fleet, postgres, unaware):
    a, b = unaware
    b.seed("coder", {"notes/x": "zebra\0foal"})
    erase_and_leave(postgres, a)
    b.stop()
    (b.folder("coder") / "files/notes/x").rename(b.folder("coder") / "files/notes/y")
    b.start().client.sync()
    (c := fleet.host()).seed("coder", {"notes/z": "zebra\0foal"})
    a.start().client.sync()
    fleet.sync()
    assert_erased(fleet)
    assert kept(c) == {}


def test_a_folders_name_goes_with_its_last_file(fleet):
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {"zebra/a.md": "a line\n", "other.md": "a line\n"})
    with a.client.mount("coder") as lease:
        os.rename(f"{lease.path}/zebra/a.md", f"{lease.path}/zebra/b.md")
    a.client.sync()
    b.client.sync("coder")
    for name in "ab":
        a.client.erase("coder", path=f"zebra/{name}.md")
    fleet.sync()
    assert [each for each in holding(b.state, "zebra") if "store.db" in each.name] == []
