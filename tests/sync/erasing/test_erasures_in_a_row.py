"""A late write meets several erasures. Its writer and an overdue host must keep the same words."""

from pathlib import Path

import pytest

from tests.support import postgres
from tests.support.files import holding, tree
from tests.sync.unheard import OLD, deliver, erase_and_leave, go_on_until_overdue, kept

pytestmark = [postgres.needed, pytest.mark.xdist_group("erasing")]

either_way = pytest.mark.parametrize("is_overdue", [False, True], ids=["in time", "overdue"])
NEW = "an okapi came by at noon\n"
PETS = '{"pet": "zebra", "legs": "four", "cup": "4711", "drink": "green tea"}'
PETS_LEFT = '{"(erased)": "(erased)", "(erased)": "(erased)", "drink": "green tea"}'


def erase_in_turn(postgres, a, *erasures):
    """The first host is cut off for these, and then stopped."""
    postgres.stop()
    a.restart() if a.process else a.start()
    for each in erasures:
        a.client.erase("coder", **each)
    a.stop()
    postgres.start()


def write(daemon, *steps):
    for files in steps:
        daemon.seed_whole("coder", files)
        daemon.client.sync()


def move(daemon, old, new):
    with daemon.client.mount("coder", home := daemon.home()):
        (home / "memories" / old).rename(home / "memories" / new)


@either_way
@pytest.mark.parametrize(("order", "gap"), [(1, " "), (-1, " "), (-1, "\n")])
def test_a_text_goes_whole_though_some_words_are_old(
    fleet, postgres, unaware, order, gap, is_overdue
):
    a, b = unaware
    b.seed("coder", {"notes/p.md": "the door has a pin\n"})
    erase_in_turn(postgres, a, *[{"text": "pin 4711"}, {"path": "notes"}][::order])
    write(b.restart(), {"notes/p.md": f"the door has a pin{gap}4711\ntea\n"})
    assert kept(deliver(fleet, postgres, a, b, is_overdue=is_overdue)) == {"notes/p.md": "tea\n"}


@pytest.mark.parametrize("mode", ["copy", "link"])
def test_a_text_leaves_the_next_path_the_old_words_of_an_unsaved_edit(fleet, mode):
    a, b = fleet.host(), fleet.host()
    write(a, {"notes/m.md": "the zebra is being treated, pin 4711\n"})
    b.client.sync("coder")
    with b.client.mount("coder", b.home(), mode=mode) as lease:
        a.client.erase("coder", text="4711")
        a.client.erase("coder", path="notes")
        tree(Path(lease.path), {"notes/m.md": "the zebra is being treated, pin 9999\n"})
        b.client.sync()
    assert kept(b) == {"notes/m.md": "(erased) 9999\n"}


@either_way
def test_a_new_line_stays_that_was_copied_and_then_edited(fleet, postgres, unaware, is_overdue):
    a, b = unaware
    erase_and_leave(postgres, a)
    write(b.restart(), {"notes/n.md": NEW}, {"private/p.md": NEW})
    write(b, edited := {"notes/n.md": NEW.replace("noon", "noon today")})
    erase_in_turn(postgres, a, {"path": "private"})
    assert kept(deliver(fleet, postgres, a, b.restart(), is_overdue=is_overdue)) == edited


@either_way
def test_an_insertion_keeps_no_old_words_beside_it(fleet, postgres, unaware, is_overdue):
    a, b = unaware
    b.seed("coder", {"notes/p.md": "- Al has HIV and lives in Leeds\n"})
    erase_in_turn(postgres, a, {"path": "notes"})
    write(b.restart(), {"notes/p.md": "- Al has HIV, likes tea, and lives in Leeds\n"})
    keeper = deliver(fleet, postgres, a, b, is_overdue=is_overdue)
    assert kept(keeper) == {"notes/p.md": "- (erased), likes tea, (erased)\n"}


@either_way
@pytest.mark.parametrize("order", [1, -1], ids=["text first", "text last"])
def test_a_line_that_is_cut_keeps_its_new_words(fleet, postgres, unaware, order, is_overdue):
    a, b = unaware
    erase_in_turn(postgres, a, *[{"text": "4711"}, {"path": "notes"}][::order])
    write(b.restart(), {"notes/m.json": PETS})
    keeper = deliver(fleet, postgres, a, b, is_overdue=is_overdue)
    assert kept(keeper) == {"notes/m.json": PETS_LEFT}


@either_way
@pytest.mark.parametrize("is_pushed_again", [False, True])
def test_so_it_does_if_its_writer_has_cut_it(fleet, postgres, unaware, is_pushed_again, is_overdue):
    a, b = unaware
    erase_and_leave(postgres, a)
    write(b.restart(), {"notes/m.json": PETS})
    b.client.erase("coder", text="4711")
    more = "\n" if is_pushed_again else ""
    write(b, {"notes/m.json": b.files("coder")["notes/m.json"] + more})
    keeper = deliver(fleet, postgres, a, b, is_overdue=is_overdue)
    assert kept(keeper) == {"notes/m.json": PETS_LEFT + more}


@either_way
def test_an_old_line_that_is_cut_stays_old(fleet, postgres, unaware, is_overdue):
    a, b = unaware
    erase_in_turn(postgres, a, {"text": "four"}, {"path": "notes"})
    b.restart()
    assert kept(deliver(fleet, postgres, a, b, is_overdue=is_overdue)) == {}


@either_way
def test_a_path_that_is_erased_again_after_a_text_loses_what_came_between(
    fleet, postgres, unaware, is_overdue
):
    a, b = unaware
    erase_and_leave(postgres, a)
    write(b.restart(), {"notes/n.md": NEW})
    erase_in_turn(postgres, a, {"text": "walnut"}, {"path": "notes"})
    write(b.restart(), {"notes/n.md": f"{NEW}tea\nwalnut\n"})
    assert kept(deliver(fleet, postgres, a, b, is_overdue=is_overdue)) == {"notes/n.md": "tea\n"}


@either_way
@pytest.mark.parametrize("other", ["private/p.md", "notes/p.md"])
@pytest.mark.parametrize("copy", [NEW, f"Oh, {NEW}"])
def test_a_new_line_stays_though_its_copy_is_erased(
    fleet, postgres, unaware, other, copy, is_overdue
):
    a, b = unaware
    erase_and_leave(postgres, a)
    write(b.restart(), {"notes/n.md": NEW}, {other: copy}, {"notes/o.md": NEW})
    erase_in_turn(postgres, a, {"path": other})
    b.restart()
    keeper = deliver(fleet, postgres, a, b, is_overdue=is_overdue)
    assert kept(keeper) == {"notes/n.md": NEW, "notes/o.md": NEW}


@either_way
def test_a_short_line_is_cut_after_it_was_moved_and_edited(fleet, postgres, unaware, is_overdue):
    a, b = unaware
    for host in a, b:
        host.seed("coder", {"private/p.md": "pin 4711\n"})
    erase_in_turn(postgres, a, {"path": "private"}, {"path": "notes"})
    moved = {"private/p.md": "", "notes/n.md": "pin 4711\n"}
    write(b.restart(), moved, {"notes/n.md": "pin 4711 is for the door\n"})
    keeper = deliver(fleet, postgres, a, b, is_overdue=is_overdue)
    assert kept(keeper) == {"notes/n.md": "(erased) is for the door\n"}


def test_a_line_is_cut_though_a_third_host_has_erased_its_source(fleet, postgres, unaware):
    a, b = unaware
    b.seed("coder", {"private/p.md": NEW})
    erase_and_leave(postgres, a)
    b.restart().client.sync()
    write(b, {"private/p.md": "", "notes/n.md": f"{NEW}tea\n"})
    fleet.host().client.erase("coder", path="private")
    go_on_until_overdue(fleet, postgres, a, b).sync()
    assert kept(a) == {"notes/n.md": "tea\n"}


def test_but_not_once_it_has_been_moved_on(fleet, postgres, unaware):
    a, b = unaware
    erase_and_leave(postgres, a)
    write(b.restart(), {"private/p.md": NEW}, {"third.md": NEW})
    b.client.erase("coder", path="private")
    (c := fleet.host()).client.sync("coder")
    write(c, {"third.md": "", "notes/n.md": NEW})
    go_on_until_overdue(fleet, postgres, a, b).sync()
    assert kept(a) == {"notes/n.md": NEW}


@pytest.mark.parametrize("is_text_first", [True, False])
def test_a_rename_that_was_never_sent_is_followed(fleet, postgres, unaware, is_text_first):
    a, b = unaware
    postgres.start()
    write(a.restart(), {"p.md": f"{NEW}pin 4711\n"})
    b.restart().client.sync()
    postgres.stop()
    move(b, "p.md", "q.md")
    b.stop()
    erasures = [{"text": "4711"}, {"path": "p.md"}][:: 1 if is_text_first else -1]
    erase_in_turn(postgres, a, {"path": "notes/m.md"}, *erasures, {"path": "notes"})
    a.start().client.sync()
    b.start()
    fleet.sync()
    assert b.files("coder") == {} and holding(b.state, "okapi") == []


@either_way
@pytest.mark.parametrize("content", [NEW, "okapi\0"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_file_that_shared_an_earlier_name_with_the_erased_one_is_kept(
    fleet, postgres, unaware, when, content, is_overdue
):
    a, b = unaware
    postgres.start()
    lives = [(content, "other.md"), (f"{OLD}and a mane\n", "notes/final.md")]
    for text, name in lives[:: 1 if when == "before" else -1]:
        write(a.restart(), {"draft.md": text})
        b.restart().client.sync()
        move(a, "draft.md", name)
        fleet.sync()
    erase_in_turn(postgres, a, {"path": "notes"})
    b.restart().seed("coder", {"notes/x.md": "tea\n"})
    move(b, "other.md", "notes/other.md")
    keeper = deliver(fleet, postgres, a, b, is_overdue=is_overdue)
    assert kept(keeper) == {"notes/x.md": "tea\n", "notes/other.md": content}


@either_way
def test_the_erased_file_is_known_under_that_name(fleet, postgres, unaware, is_overdue):
    a, b = unaware
    postgres.start()
    write(a.restart(), {"draft.md": NEW})
    b.restart().client.sync()
    postgres.stop()
    move(a, "draft.md", "notes/final.md")
    erase_and_leave(postgres, a)
    move(b.restart(), "draft.md", "notes/other.md")
    write(b, {"notes/x.md": f"{NEW}tea\n"})
    assert kept(deliver(fleet, postgres, a, b, is_overdue=is_overdue)) == {"notes/x.md": "tea\n"}


@either_way
def test_a_line_from_another_erased_path_stays_old_through_a_cut(
    fleet, postgres, unaware, is_overdue
):
    a, b = unaware
    b.seed("coder", {"private/p.json": '{"key": "under the mat", "cup": "4711"}'})
    erase_in_turn(postgres, a, {"text": "4711"}, {"path": "private"}, {"path": "notes"})
    moved = '{"key": "under the mat", "cup": "4711", "drink": "tea"}'
    write(b.restart(), {"private/p.json": "", "notes/n.json": moved})
    keeper = deliver(fleet, postgres, a, b, is_overdue=is_overdue)
    assert kept(keeper) == {"notes/n.json": '{"(erased)": "(erased)", "drink": "tea"}'}
