"""A host erases two paths, and hears only later that a task took lines from one to the other."""

import re

import pytest

from memoryd.model.erasing.ancestry import key_of_place
from tests.support import postgres
from tests.support.files import holding
from tests.sync.unheard import OLD, deliver, erase_and_leave, go_on_until_overdue, kept

pytestmark = [postgres.needed, pytest.mark.xdist_group("erasing")]

OTHER = "an okapi came by at noon\n"
CASES = {
    "moved": ([{"from": "", "to": f"{OLD}tea\n"}], "tea\n"),
    "copied": ([{"to": f"{OLD}tea\n"}], "tea\n"),
    "copied, then deleted": ([{"to": f"{OLD}tea\n"}, {"from": ""}], "tea\n"),
    "deleted, then written": ([{"from": ""}, {"to": f"{OLD}tea\n"}], "tea\n"),
    "edited on its way": ([{"from": "", "to": f"Oh, {OLD}"}], "Oh, (erased)\n"),
    "edited afterwards": ([{"from": "", "to": OLD}, {"to": f"Oh, {OLD}"}], "Oh, (erased)\n"),
    "quoted in part": ([{"to": "Oh, zebra has ten stripes\n"}, {"from": ""}], "Oh, (erased)\n"),
    "quoted across a line's end": (
        [{"from": "", "to": "Oh, ten stripes and a tail\n"}],
        "Oh, (erased) tail\n",
    ),
    "written there too late": (
        [{"from": OTHER}, {"from": "", "to": f"{OTHER}So, {OTHER}"}],
        f"{OTHER}So, {OTHER}",
    ),
}


def apart(number, text):
    """With words of its own, so that the cases can share a fleet."""
    return re.sub(r"\b(zebra|ten|okapi|at)\b", rf"\g<0>{number}", text)


def files_of(texts):
    folders = {"from": "private", "to": "notes"}
    return {
        f"{folders[side]}/{number}.md": apart(number, text)
        for number, each in enumerate(texts)
        for side, text in each.items()
    }


def erase_both(postgres, a, *, order=("private", "notes")):
    for path in order:
        a.client.erase("coder", path=path)
    a.stop()
    postgres.start()


@pytest.mark.parametrize(
    ("order", "is_overdue"),
    [(("private", "notes"), True), (("notes", "private"), True), (("private", "notes"), False)],
    ids=["source first", "source last", "in time"],
)
def test_a_line_of_one_is_cut_from_the_other(fleet, postgres, unaware, order, is_overdue):
    a, b = unaware
    old = files_of([{"from": f"{OLD}and a mane\n"}] * len(CASES)) | {"private/x.bin": "zebra\0"}
    for host in a, b:  # The hub hasn't got them, nor their names.
        host.seed("coder", old)
    erase_both(postgres, a, order=order)
    b.restart()
    for step in 0, 1:
        files = files_of([each[step] if each[step:] else {} for each, _ in CASES.values()])
        b.seed_whole("coder", files | {"notes/x.bin": "zebra\0", "private/x.bin": ""})
        b.client.sync()
    keeper = deliver(fleet, postgres, a, b, is_overdue=is_overdue)
    assert kept(keeper) == files_of([{"to": left} for _, left in CASES.values()])
    assert holding(a.state, "zebra") == [] and key_of_place("private") not in fleet.dump()


def move(b):
    b.restart().seed_whole("coder", {"private/p.md": "", "notes/n.md": f"{OTHER}tea\n"})
    b.client.sync()


@pytest.fixture
def private(unaware):
    for host in unaware:
        host.seed("coder", {"private/p.md": OTHER})
    return unaware


def test_so_it_is_after_a_host_that_never_saw_its_source_has_edited_it(fleet, postgres, private):
    a, b = private
    erase_both(postgres, a)
    move(b)
    (c := fleet.host()).client.sync("coder")
    c.seed_whole("coder", {"notes/n.md": f"Oh, {OTHER}tea\n", "notes/o.md": f"{OTHER}milk\n"})
    c.client.sync()
    go_on_until_overdue(fleet, postgres, a, b).sync()
    assert kept(a) == {"notes/n.md": "Oh, (erased)\ntea\n", "notes/o.md": "milk\n"}


def test_and_if_only_the_other_erasure_is_overdue(fleet, postgres, private):
    a, b = private
    erase_and_leave(postgres, a)
    move(b)
    go_on_until_overdue(fleet, postgres, a, b, then=lambda: a.client.erase("coder", path="private"))
    a.client.sync()
    assert kept(a) == {"notes/n.md": "tea\n"}


def test_a_line_from_a_path_that_stays_is_kept(fleet, postgres, private):
    a, b = private
    a.seed("coder", {"third.md": "walnut\n"})
    erase_both(postgres, a, order=("third.md", "notes"))
    move(b)
    go_on_until_overdue(fleet, postgres, a, b).sync()
    assert kept(a) == {"notes/n.md": f"{OTHER}tea\n"}


@pytest.mark.parametrize("what", [{"path": "private"}, {"text": "p.md"}], ids=str)
def test_no_key_of_an_erased_name_stays_as_a_source(fleet, what):
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {"private/p.md": OTHER})
    a.seed("coder", {"notes/n.md": f"{OTHER}Oh, {OTHER}", "notes/o.md": f"So, {OTHER}"})
    with a.client.mount("coder", home := a.home()):
        (home / "memories/private/p.md").unlink()
    a.client.sync()
    b.client.sync("coder")
    key = key_of_place("private/p.md")
    assert key in fleet.dump() and holding(a.state, key) and holding(b.state, key)
    a.client.erase("coder", **what)
    fleet.sync()
    assert key not in fleet.dump() and not holding(a.state, key) and not holding(b.state, key)


def rename(daemon, new, more=""):
    with daemon.client.mount("coder", home := daemon.home()):
        old = home / "memories/private/p.md"
        old.write_text(old.read_text() + more)
        old.rename(home / "memories" / new)
    daemon.client.sync()


@pytest.mark.parametrize("is_overdue", [False, True])
def test_a_renamed_file_goes_though_a_text_was_erased_from_it_first(
    fleet, postgres, unaware, is_overdue
):
    a, b = unaware
    postgres.start()
    a.restart().seed("coder", {"private/p.md": f"{OTHER}pin 4711\n"})
    fleet.sync()
    rename(b, "q.md")
    postgres.stop()
    a.client.erase("coder", text="4711")
    erase_both(postgres, a, order=("private/p.md", "notes"))
    b.restart()
    deliver(fleet, postgres, a, b, is_overdue=is_overdue)
    assert a.files("coder") == {} and "okapi" not in fleet.dump()


@pytest.mark.parametrize("what", [{"text": "mallory"}, {"path": "mallory.md"}], ids=str)
def test_a_new_name_is_not_told_if_it_has_been_erased_too(fleet, postgres, what):
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {"private/p.md": OTHER})
    a.client.sync()
    b.client.sync("coder")
    rename(b, "mallory.md", "tea\n")
    b.stop()
    postgres.stop()
    a.client.erase("coder", path="private/p.md")
    a.client.erase("coder", **what)
    postgres.start()
    a.restart().client.sync()
    assert holding(a.state, "mallory") == [] and "mallory" not in str(a.log())
