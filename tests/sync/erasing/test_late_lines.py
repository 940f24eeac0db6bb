"""Which lines stood at a path by the time that another host erased it."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support import postgres, release
from tests.support.files import holding, tree
from tests.support.waiting import eventually
from tests.sync.unheard import (
    OLD,
    UNSENT,
    assert_erased,
    erase_and_leave,
    hear,
    kept,
    meet,
    thin_and_hear,
)

pytestmark = [postgres.needed, pytest.mark.xdist_group("erasing")]
CHAT = "coder/default/chat"


def test_a_long_tasks_moves_go_by_their_own_times(fleet, postgres, unaware):
    a, b = unaware
    b.restart(history__keep_last=1).seed("coder", {"early.md": UNSENT, "late.md": "a bicycle\n"})
    with b.client.mount("coder") as lease:
        top = Path(lease.path)
        (top / "early.md").rename(top / "notes/early.md")
        tree(top, {"late.md": "a bicycle\nwith a bell\n"})
        b.client.diff("coder")
        a.client.erase("coder", path="notes")
        (top / "late.md").rename(top / "notes/late.md")
        (top / "notes/m.md").rename(top / "out.md")
        tree(top, {"out.md": f"{OLD}green tea\n", "notes/early.md": f"{UNSENT}sleeps late\n"})
        b.client.diff("coder")
        (top / "out.md").rename(top / "notes/m.md")
    meet(fleet, postgres, b, a)
    assert_erased(fleet)
    assert kept(b) == {
        "notes/early.md": "sleeps late\n",
        "notes/late.md": "a bicycle\nwith a bell\n",
        "notes/m.md": "green tea\n",
    }


def test_what_a_long_task_only_passed_through_is_dated_too(fleet, postgres, unaware):
    a, b = unaware
    b.restart(history__keep_last=1).seed("coder", {"early.md": UNSENT, "late.md": "a bicycle\n"})
    with b.client.mount("coder") as lease:
        top = Path(lease.path)
        (top / "early.md").rename(top / "notes/early.md")
        tree(top, {"late.md": "a bicycle\nwith a bell\n"})
        tree(top / "notes", {"x.bin": "zebra\0foal", "cut.md": "zebra foal\n", "y.md": "okapi\n"})
        b.client.diff("coder")
        a.client.erase("coder", path="notes")
        moves = {"late.md": "notes/m.md", "notes/y.md": "out.md"}
        moves |= {f"notes/{name}": f"notes/then-{name}" for name in ("early.md", "x.bin")}
        for old, new in moves.items():
            (top / old).rename(top / new)
        tree(top / "notes", {"cut.md": "", "pasted.md": "green tea\nzebra foal\n"})
    hear(postgres, a, b)
    assert [each["paths"] for each in b.log("erasure.unsure")] == [["out.md"]]
    b.client.erase("coder", path="out.md")
    fleet.sync()
    assert_erased(fleet)
    assert kept(b) == {"notes/m.md": "a bicycle\nwith a bell\n", "notes/pasted.md": "green tea\n"}
    assert holding(b.state, "x.bin") == []


def test_a_write_that_is_found_late_goes_by_its_files_time(fleet, postgres, unaware):
    a, b = unaware
    b.seed("coder", {"drafts/d.md": "a zebra in a draft\n"})
    b.restart(probe=[("skip", ["notice writes"])])
    modes = "review", "copy", "link"
    leases = {mode: b.client.mount("coder", b.home(), mode=mode) for mode in modes}
    for mode, lease in leases.items():
        tree(Path(lease.path), {f"notes/{mode}.md": f"zebra by {mode}\n"})
    os.rename(f"{leases['copy'].path}/drafts", f"{leases['copy'].path}/notes/drafts")
    a.client.erase("coder", path="notes")
    for name in "notes/passing.tmp", "passing.tmp":
        Path(leases["review"].path, name).touch()
        Path(leases["review"].path, name).unlink()
    b.restart()
    eventually(lambda: b.client.changes("coder", state="held").changes and b.log("store.merged"))
    for mode, lease in leases.items():
        tree(Path(lease.path), {f"notes/{mode}.md": f"zebra by {mode}\ngreen tea\n"})
        lease.release()
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {f"notes/{mode}.md": "green tea\n" for mode in modes}


def test_a_folder_that_took_the_place_of_its_like_is_new(fleet, postgres, unaware):
    a, b = unaware
    b.restart(probe=[("skip", ["notice writes"])])
    top = Path(b.client.mount("coder", b.home(), mode="copy").path)
    tree(top / "draft", {"m.md": OLD, "new.md": "green tea\n"})
    a.client.erase("coder", path="notes")
    before = top.stat()
    shutil.rmtree(top / "notes")
    (top / "draft").rename(top / "notes")
    os.utime(top, ns=(before.st_atime_ns, before.st_mtime_ns))
    hear(postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {"notes/new.md": "green tea\n"}


def test_what_comes_back_from_the_hub_is_still_this_hosts(fleet, postgres):
    a, b, c = fleet.host(), fleet.host(), fleet.host()
    body = "".join(f"zebra number {number}\n" for number in range(5))
    pet = {"pet": "zebra", "legs": 3, "home": "savanna"}
    a.seed("coder", {"draft.md": body, "notes/m.json": json.dumps(pet)})
    a.client.sync()
    b.client.sync("coder")
    with a.client.mount("coder") as lease:
        os.rename(f"{lease.path}/draft.md", f"{lease.path}/notes/m.md")
        tree(Path(lease.path), {"notes/m.json": json.dumps(pet | {"legs": 4, "foal": "zebras"})})
    a.client.sync()
    postgres.stop()
    a.client.erase("coder", path="notes")
    a.stop()
    late = {"notes/m.json": json.dumps(pet | {"drink": "tea"}), "notes/x.md": "a bell\n"}
    b.seed("coder", late | {"draft.md": f"{body}green tea\n"})
    postgres.start()
    b.restart().client.sync()
    with c.restart().client.mount("coder") as lease:
        os.rename(f"{lease.path}/notes/x.md", f"{lease.path}/notes/y.md")
    for host in c, b:
        host.client.sync()
    a.start().client.sync()
    fleet.sync()
    assert_erased(fleet)
    assert '"drink": "tea"' in (sides := kept(b)).pop("notes/m.json")
    assert sides == {"notes/m.md": "green tea\n", "notes/y.md": "a bell\n"}


def test_a_fork_knows_its_sources_dates(fleet, postgres, unaware):
    a, b = unaware
    b.seed(gone := f"{CHAT}2", {"notes/own.md": UNSENT, "notes/own.bin": "zebra\0foal"})
    a.client.erase("coder", path="notes")
    b.seed(gone, {"notes/own.bin": "zebra\0foal, edited"})
    b.seed("coder", {"notes/new.md": "green tea\n"})
    b.client.fork("coder", CHAT)
    b.client.fork(gone, f"{CHAT}3")
    b.client.erase(gone)
    b.seed(CHAT, edited := {"notes/new.md": "green tea\na bell\n"})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {"notes/new.md": "green tea\n"} and b.conflicts(CHAT) == [edited]


def test_an_erasure_in_between_changes_no_lines_age(fleet, postgres, unaware):
    a, b = unaware
    b.restart(probe=[("skip", ["notice writes"])])
    early = json.dumps({"seen": "one more zebra", "pin": "4711"})
    with b.client.mount("coder") as lease:
        tree(Path(lease.path), {"notes/early.md": UNSENT, "notes/early.json": early})
        a.client.erase("coder", path="notes")
    values = {"pet": "zebra", "legs": "four", "drink": "tea", "pin": "4711"}
    b.seed("coder", {"notes/m.json": json.dumps(values)})
    with b.client.mount("coder", task="tidy") as lease:
        os.unlink(f"{lease.path}/notes/early.md")
    b.client.erase("coder", text="4711")
    b.client.revert("coder", task="tidy")
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert '"drink": "tea"' in kept(b)["notes/m.json"]


def test_what_came_with_no_hub_is_old_and_a_name_that_was_free_is_new(fleet, postgres, unaware):
    a, b = unaware
    with b.client.mount("coder") as lease:
        os.unlink(f"{lease.path}/notes/m.bin")
    del b.env["MEMORYD_HUB__URL"]
    b.restart(history__keep_last=1, history__keep_changes="0.01s")
    b.seed("coder", {"notes/early.md": UNSENT, "notes/early.bin": "blank\0"})
    b.restart(hub__url=fleet.url)
    a.client.erase("coder", path="notes")
    b.seed("coder", {"notes/m.bin": "blank\0"})
    b.seed("coder", {"notes/early.md": f"{UNSENT}green tea\n", "notes/m.bin": "tea\0"})
    b.seed("coder", {"notes/early.md": f"{UNSENT.rstrip()} train\ngreen tea\na bell\n"})
    for text in "one\n", "":
        b.seed("coder", {"notes/other.md": text})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {
        "notes/early.md": "(erased) train\ngreen tea\na bell\n",
        "notes/m.bin": "tea\0",
    }


@pytest.mark.parametrize("gap", ["no hub", "a backup"])
def test_a_line_that_was_pushed_stays_new_over_a_gap(fleet, postgres, unaware, gap):
    a, b = unaware
    erase_and_leave(postgres, a)
    b.restart().client.backup(backup := fleet.root / "all.tar")
    b.seed("coder", new := {"notes/new.md": "green tea\n"})
    b.client.sync()
    b.stop()
    if gap == "no hub":
        del b.env["MEMORYD_HUB__URL"]
        b.start().seed("coder", {"other.md": "one\n"})
        with b.restart(hub__url=fleet.url).client.mount("coder") as lease:
            os.unlink(f"{lease.path}/other.md")
    else:
        shutil.rmtree(b.state)
        b.start().client.restore_backup(backup)
    b.client.sync()
    a.start().client.sync()
    fleet.sync()
    assert_erased(fleet)
    assert kept(b) == new


@release.needed
def test_what_the_first_release_wrote_goes_by_its_history(fleet, postgres):
    a, b = fleet.host(), fleet.stopped_host()
    a.seed("coder", {"notes/m.md": OLD})
    a.client.sync()
    postgres.stop()
    erase_and_leave(postgres, a)
    with release.running(b):
        b.seed("coder", new := {"notes/new.md": "green tea\n"})
        b.client.sync()
    meet(fleet, postgres, a.start(), b.start())
    assert_erased(fleet)
    assert kept(b) == new


def test_thinning_forgets_neither_a_free_name_nor_a_long_line(fleet, postgres, unaware):
    a, b = unaware
    long = " ".join(f"zebra{number}" for number in range(9_000))
    b.restart(history__keep_last=1).seed("coder", {"pin.md": "4711\n"})
    with b.client.mount("coder") as lease:
        top = Path(lease.path)
        (top / "notes/m.bin").unlink()
        tree(top, {"notes/passing.md": f"{long}\n"})
        b.client.diff("coder")
        (top / "notes/passing.md").unlink()
    b.seed("coder", {"elsewhere.md": f"{long}\n"})
    with b.client.mount("coder") as lease:
        os.unlink(f"{lease.path}/elsewhere.md")
    a.client.erase("coder", path="notes")
    b.seed("coder", {"notes/m.bin": "coffee\0"})
    with b.client.mount("coder") as lease:
        os.unlink(f"{lease.path}/notes/m.bin")
    b.seed("coder", {"notes/m.bin": "tea\0"})
    b.client.erase("coder", path="pin.md")
    b.seed("coder", {"notes/back.md": f"{long}\ngreen tea\n"})
    meet(fleet, postgres, a, b)
    assert kept(b) == {"notes/m.bin": "tea\0", "notes/back.md": "green tea\n"}


@pytest.mark.parametrize("name", ["a.md", "z.md"])
def test_an_old_line_that_grew_on_its_way_to_another_file_is_known(fleet, postgres, unaware, name):
    a, b = unaware
    b.restart(history__keep_last=1, history__keep_changes="0.01s")
    a.client.erase("coder", path="notes")
    b.seed("coder", {"notes/m.md": "", f"notes/{name}": f"{OLD.rstrip()} and a mane\n"})
    a.stop()
    postgres.start()
    b.restart().client.sync()
    thin_and_hear(fleet, a, b)
    assert_erased(fleet)
    assert kept(b) == {f"notes/{name}": "(erased) and a mane\n"}


def test_lines_are_dated_while_a_host_runs_without_its_hub(fleet, postgres, unaware):
    a, b = unaware
    del b.env["MEMORYD_HUB__URL"]
    b.restart(history__keep_last=1, history__keep_changes="0.01s")
    b.seed("coder", {"notes/early.md": UNSENT})
    with b.client.mount("coder", b.home(), mode="copy") as lease:
        tree(Path(lease.path), {"notes/copy.md": "a zebra in a copy\n"})
    a.client.erase("coder", path="notes")
    b.seed("coder", {"notes/early.md": f"{UNSENT}green tea\n"})
    b.seed("coder", {"notes/copy.md": "a zebra in a copy\na bell\n"})
    for text in "one\n", "":
        b.seed("coder", {"notes/other.md": text})
    meet(fleet, postgres, a, b.restart(hub__url=fleet.url))
    assert_erased(fleet)
    assert kept(b) == {"notes/early.md": "green tea\n", "notes/copy.md": "a bell\n"}


@pytest.mark.parametrize("is_one_task", [False, True])
def test_so_they_are_on_a_host_that_has_never_had_one(fleet, is_one_task):
    a, b = fleet.host(), fleet.stopped_host()
    a.seed("coder", {"notes/m.md": OLD})
    del b.env["MEMORYD_HUB__URL"]
    b.start(history__keep_last=1, history__keep_changes="0.01s")
    lease = b.client.mount("coder", b.home())
    tree(Path(lease.path), {"notes/e.md": f"{UNSENT}a zebra ran off\n", "notes/e.bin": "zebra\0"})
    b.client.blame("coder") if is_one_task else lease.release()
    a.client.erase("coder", path="notes")
    with lease if is_one_task else b.client.mount("coder", b.home()) as lease:
        later = {"e.md": f"{UNSENT}a zebra ran off to tea\nmilk\n", "e.bin": "zebra\0two"}
        tree(Path(lease.path, "notes"), later)
    for text in "one\n", "two\n", "three\n":
        b.seed("coder", {"notes/other.md": text})
    b.restart(hub__url=fleet.url)
    fleet.sync()
    assert_erased(fleet)
    assert kept(b) == {"notes/e.md": "(erased) to tea\nmilk\n", "notes/other.md": "three\n"}


def test_json_that_has_grown_loses_its_old_values_and_can_still_be_cut(fleet, postgres, unaware):
    a, b = unaware
    old = [f"zebra number {number}" for number in range(3_000)]
    b.restart(history__keep_last=1, history__keep_changes="0.01s")
    b.seed("coder", {"notes/big.json": json.dumps({"facts": old})})
    a.client.erase("coder", path="notes")
    a.client.erase("coder", text="pin 4711")
    b.seed("coder", {"notes/big.json": json.dumps({"facts": [*old, "green tea", "pin 4711"]})})
    for text in "one\n", "two\n", "":
        b.seed("coder", {"notes/other.md": text})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert json.loads(kept(b)["notes/big.json"]) == {
        "(erased)": ["(erased)"] * 3_000 + ["green tea"]
    }


def test_a_short_history_changes_the_age_of_no_live_file(fleet, postgres, unaware):
    a, b = unaware
    b.restart(history__keep_last=1, history__keep_changes="0.01s")

    def rewrite(name, text):
        with b.client.mount("coder") as lease:
            os.unlink(f"{lease.path}/{name}")
        b.seed("coder", {name: text})

    b.seed("coder", {"notes/again.bin": "zebra\0again", "pin.md": "4711\n"})
    rewrite("notes/again.bin", "zebra\0again")
    erase_and_leave(postgres, a)
    b.restart()
    for old, new in "ml", "ln":
        b.seed("coder", {f"notes/{old}.bin": f"zebra\0as {old}"})
        with b.client.mount("coder") as lease:
            os.rename(f"{lease.path}/notes/{old}.bin", f"{lease.path}/notes/{new}.bin")
    edited = {"notes/n.bin": "zebra\0edited", "notes/again.bin": "zebra\0again, edited"}
    b.seed("coder", edited | {"notes/m.md": f"{OLD.rstrip()} and a mane\n", "notes/new": "tea\0"})
    for _ in range(2):
        rewrite("notes/again.bin", edited["notes/again.bin"])
    b.client.sync()
    thin_and_hear(fleet, a, b)
    assert_erased(fleet)
    assert kept(b) == {"notes/m.md": "(erased) and a mane\n", "notes/new": "tea\0"}


def test_old_words_go_on_past_a_lines_end_in_a_file_that_had_gone(fleet, postgres, unaware):
    a, b = unaware
    for text in "an okapi came\nby at noon\n", "":
        b.seed("coder", {"notes/p.md": text})
    a.client.erase("coder", path="notes")
    b.seed("coder", {"notes/n.md": "Yes, okapi came by at\n"})
    meet(fleet, postgres, a, b)
    assert kept(b) == {"notes/n.md": "Yes, (erased)\n"}
