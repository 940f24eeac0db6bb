"""Which binary files stood at a path by the time that another host erased it."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import postgres
from tests.support.files import tree
from tests.sync.unheard import assert_erased, erase_and_leave, kept, meet, return_in_turn

pytestmark = [postgres.needed, pytest.mark.xdist_group("erasing")]


def test_an_empty_file_that_goes_passes_no_age_on(fleet, postgres, unaware):
    a, b = unaware
    a.client.erase("coder", path="notes")
    b.seed("coder", {"notes/m.md": "", "notes/new.db": "tea\0", "notes/new.db-wal": ""})
    for name in "m.md", "new.db-wal":
        with b.client.mount("coder") as lease:
            os.unlink(f"{lease.path}/notes/{name}")
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {"notes/new.db": "tea\0"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"notes/x": "zebra\0foal"}, {"notes/x": "tea\0"}),
        (
            {
                "notes/.git/HEAD": "zebra\n",
                "notes/.git/objects/00/1": "a",
                "notes/.git/objects/00/2": "\0",
            },
            {"notes/.git/HEAD": "tea\n", "notes/.git/objects/00/3": "tea\0"},
        ),
    ],
    ids=["file", "repository"],
)
def test_another_hosts_old_file_does_not_age_a_new_one_of_its_name(
    fleet, postgres, unaware, old, new
):
    (a, b), c = unaware, fleet.host()
    b.seed("coder", old)
    a.client.erase("coder", path="notes")
    a.stop()
    c.seed("coder", new)
    return_in_turn(fleet, postgres, a, b, c)
    assert_erased(fleet)
    assert kept(c) == new


@pytest.mark.parametrize(
    ("fate", "names"), [("deleted", ["x"]), ("moved", [".git/HEAD", ".git/objects/00/1"])]
)
def test_an_old_file_that_comes_to_a_name_which_a_new_one_has_left_stays_old(
    fleet, postgres, unaware, fate, names
):
    (a, b), c = unaware, fleet.host()
    b.seed("coder", {f"notes/r/{name}": "zebra\0foal" for name in names})
    a.client.erase("coder", path="notes")
    a.stop()
    own = {name.replace("00/1", "00/2"): "tea\0" for name in names}
    c.seed("coder", {f"notes/r/{name}": text for name, text in own.items()})
    with c.client.mount("coder") as lease:
        os.rename(f"{lease.path}/notes/r", f"{lease.path}/notes/s")
        if fate == "deleted":
            shutil.rmtree(f"{lease.path}/notes/s")
    c.stop()
    postgres.start()
    b.restart().client.sync()
    c.start().client.sync()
    for number in "34":
        c.seed("coder", {f"notes/r/{names[-1].replace('1', number)}": f"zebra\0foal {number}"})
    a.start().client.sync()
    fleet.sync()
    assert_erased(fleet)
    moved = {f"notes/s/{name}": text for name, text in own.items()}
    assert kept(c) == (moved if fate == "moved" else {})


def test_a_new_file_that_began_like_an_old_one_may_be_edited_elsewhere(fleet, postgres, unaware):
    a, b = unaware
    start = {"x": "blank\0", ".git/HEAD": "ref: main\n", ".git/objects/00/1": "blank\0"}
    b.seed("coder", {f"notes/old/{name}": text for name, text in start.items()})
    erase_and_leave(postgres, a)
    b.restart().seed("coder", {f"notes/new/{name}": text for name, text in start.items()})
    b.client.sync()
    late = {"notes/new/x": "tea\0", "notes/new/.git/objects/00/2": "tea\0"}
    (c := fleet.host()).seed("coder", late)
    a.start().client.sync()
    fleet.sync()
    assert late.items() <= kept(c).items()


def test_a_new_binary_file_may_take_the_name_of_an_old_text(fleet, postgres, unaware):
    a, b = unaware
    b.restart(history__keep_last=1, history__keep_changes="0.01s")
    a.client.erase("coder", path="notes")
    with b.client.mount("coder") as lease:
        os.unlink(f"{lease.path}/notes/m.md")
    b.seed("coder", (new := {"notes/m.md": "tea\0"}) | {"pin.md": "4711\n"})
    b.client.erase("coder", path="pin.md")
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == new


def test_a_binary_file_that_was_deleted_in_time_may_still_be_edited(fleet, postgres, unaware):
    a, b = unaware
    names = "in time", "later", "copied"
    b.seed("coder", {f"notes/{name}": f"zebra\0{name}" for name in names} | {"pin.md": "4711\n"})
    copy = b.client.mount("coder", b.home(), mode="copy")
    for name in names:
        with b.client.mount("coder", task=name) as lease:
            os.unlink(f"{lease.path}/notes/{name}")
    b.client.revert("coder", task="in time")
    b.client.erase("coder", path="pin.md", force=True)
    a.client.erase("coder", path="notes")
    b.client.revert("coder", task="later")
    b.seed("coder", {f"notes/{name}": f"zebra\0{name}, edited" for name in names[:2]})
    tree(Path(copy.path), {"notes/copied": "zebra\0copied, edited"})
    copy.release()
    meet(fleet, postgres, a, b)
    assert_erased(fleet)


def test_a_binary_file_that_won_a_conflict_takes_its_age_along(fleet, postgres, unaware):
    a, b = unaware
    for host in a, b:
        host.seed("coder", {"notes/m.bin": f"zebra\0by {host.root.name}"})
    meet(fleet, postgres, a, b)
    postgres.stop()
    a.client.erase("coder", path="notes")
    with b.client.mount("coder") as lease:
        os.rename(f"{lease.path}/notes/m.bin", f"{lease.path}/notes/n.bin")
    b.seed("coder", {"notes/n.bin": "zebra\0edited"})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)


@pytest.mark.parametrize("step", [0, 60])
def test_a_binary_file_brings_its_age_to_another_host(fleet, postgres, unaware, step):
    (a, b), c = unaware, fleet.host()
    b.seed("coder", {"notes/early.bin": "zebra\0foal"})
    a.client.erase("coder", path="notes")
    a.stop()
    b.seed("coder", {"notes/early.bin": "zebra\0foal, edited", "notes/new.bin": "tea\0"})
    for seconds, date_only in (step, False), (-step, True):
        c.let_pass(seconds, date_only=date_only)
        c.seed("other", {"m.md": f"{seconds}\n"})
    postgres.start()
    b.restart().client.sync()
    late = {"notes/new.bin": "tea\0hot", "notes/new.md": "green tea\n"}
    c.restart().seed("coder", late | {"notes/early.bin": "zebra\0again"})
    a.start().client.sync()
    fleet.sync()
    assert late.items() <= kept(c).items()
    if not step:
        assert_erased(fleet)


def test_a_repository_with_a_commit_takes_its_age_along(fleet, postgres, unaware):
    a, b = unaware
    b.seed("coder", {f"notes/r/.git/{e}": "zebra\0" for e in ("HEAD", "objects/00/1", "refs/a")})
    b.seed("coder", {f"notes/q/.git/{e}": "common\0" for e in ("HEAD", "objects/01/1")})
    a.client.erase("coder", path="notes")
    with b.client.mount("coder") as lease:
        objects = Path(lease.path, "notes/r/.git/objects")
        (objects / "00").rename(objects / "pack")
    with b.client.mount("coder") as lease:
        for old, new in "rs", "qt":
            os.rename(f"{lease.path}/notes/{old}", f"{lease.path}/notes/{new}")
    b.seed("coder", {f"notes/{name}/.git/objects/00/2": "tea\0" for name in "st"})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert [each.path for each in b.client.conflicts("coder").conflicts] == ["notes/t/.git"]
