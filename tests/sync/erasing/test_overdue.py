"""An erasure reaches the hub so late that the writer of newer lines may have let its copy go."""

import re

import pytest

from memoryd import CannotErase, MemorydError
from memoryd.model.erasing.dating import word_ages_in
from tests.support import postgres
from tests.support.daemon import DAY
from tests.support.files import holding
from tests.sync.unheard import (
    OLD,
    assert_erased,
    deliver,
    erase_and_leave,
    go_on_until_overdue,
    kept,
)

pytestmark = [postgres.needed, pytest.mark.xdist_group("erasing")]

LATE = {
    "notes/m.md": f"{OLD}green tea\n",
    "notes/m.json": '{"pet": "zebra", "legs": "four", "cup": "4711"}',
    "notes/m.bin": "zebra\0two",
    "notes/new.bin": "coffee\0",
}
LEFT = {
    "notes/m.md": "green tea\n",
    "notes/m.json": '{"(erased)": "(erased)", "(erased)": "(erased)", "cup": "4711"}',
    "notes/new.bin": "coffee\0",
}


def push_late(postgres, a, b):
    erase_and_leave(postgres, a)
    b.restart().seed("coder", LATE)
    b.client.sync()
    b.command("trash", "put", "coder")


@pytest.fixture
def overdue(fleet, postgres, unaware):
    """Two days on, the second host has no copy. The first is cut off, and isn't running."""
    a, b = unaware
    push_late(postgres, a, b)
    b.client.empty_trash()
    fleet.sql("UPDATE memoryd.items SET since = since - %s", 2 * DAY)
    postgres.stop()
    a.start().let_pass(2 * DAY)
    a.stop()
    return a


def come_back(fleet, postgres, a):
    a.stop()
    postgres.start()
    a.start().client.sync()
    fleet.sync()


def test_the_erasing_host_keeps_the_new_words(fleet, postgres, overdue):
    come_back(fleet, postgres, overdue)
    assert kept(overdue) == LEFT and len(overdue.log("conflict.kept")) == 3
    assert [path for each in fleet.hosts for path in holding(each.state, "zebra")] == []
    assert overdue.files("coder") == {} and "green tea" not in fleet.dump()
    assert overdue.client.check(read_data=True).problems == []


@pytest.mark.parametrize("after", [False, True])
def test_a_kill_loses_none_and_doubles_none(fleet, postgres, overdue, after):
    postgres.start()
    overdue.start(probe=[("pause", ["keep a conflict", after, 2])])
    overdue.await_pause()
    overdue.kill()
    come_back(fleet, postgres, overdue)
    assert kept(overdue) == LEFT and len(overdue.client.conflicts("coder").conflicts) == 3


@pytest.mark.parametrize(
    ("what", "left"),
    [
        ({"text": "green"}, ["notes/m.json", "notes/new.bin"]),
        ({"text": "coffee"}, ["notes/m.json", "notes/m.md"]),
        ({"path": "notes/m.md"}, ["notes/m.json", "notes/new.bin"]),
        ({"path": "notes"}, []),
    ],
    ids=str,
)
def test_what_it_has_erased_since_is_not_kept(fleet, postgres, overdue, what, left):
    overdue.start().client.erase("coder", **what)
    come_back(fleet, postgres, overdue)
    assert kept(overdue) == {path: LEFT[path] for path in left}


def test_nothing_is_kept_of_a_store_that_it_has_erased_since(fleet, postgres, overdue):
    overdue.start().client.erase("coder")
    come_back(fleet, postgres, overdue)
    assert holding(overdue.state, "green tea") == []


@pytest.mark.parametrize("idle", [0, 2 * DAY])
def test_a_writers_copy_stays_in_the_trash_until_it_can_have_heard(fleet, postgres, unaware, idle):
    a, b = unaware
    push_late(postgres, a, b)
    b.restart(prune__trash_grace="1s").let_pass(idle + 60)
    if idle:
        postgres.stop()
    pruned = b.client.prune()
    assert pruned.expired == []
    assert ("hasn't synced" if idle else "within a day") in pruned.verdicts[0].reason
    postgres.start()
    b.let_pass(2 * DAY)
    assert b.client.prune().expired == ["coder/default"]


def test_what_a_copy_in_the_trash_has_kept_does_not_expire(fleet, postgres, unaware):
    a, b = unaware
    push_late(postgres, a, b)
    come_back(fleet, postgres, a)
    b.let_pass(100 * DAY)
    assert b.client.prune().expired == []
    assert (kept(a), kept(b)) == ({}, LEFT)
    assert_erased(fleet)


EARLIER = [{"text": "green tea"}, {"path": "drinks.md"}, {}]


@pytest.mark.parametrize("has_copy", [True, False])
@pytest.mark.parametrize("earlier", EARLIER, ids=str)
def test_what_the_writer_had_heard_of_takes_none_of_its_words(
    fleet, postgres, unaware, earlier, has_copy
):
    a, b = unaware
    if not has_copy:
        a.command("trash", "put", "coder")
    a.client.erase("coder", path="notes")
    a.client.empty_trash()
    a.stop()
    postgres.start()
    b.restart().seed("coder", {"drinks.md": "green tea\n"})
    b.client.erase("coder", **earlier)
    b.client.sync()
    b.seed("coder", new := {"notes/new.md": "green tea again\n"})
    go_on_until_overdue(fleet, postgres, a, b).sync()
    assert kept(a) == new


@pytest.mark.parametrize("earlier", EARLIER, ids=str)
def test_a_newer_store_is_still_spared_an_earlier_erasure(fleet, postgres, earlier):
    b = fleet.host()
    b.seed("coder", {"other.md": "green tea\n"})
    b.client.erase("coder", **earlier)
    b.client.sync()
    postgres.stop()
    a = fleet.host()
    a.seed("coder", {"drinks.md": "green tea again\n", "notes/m.md": OLD})
    erase_and_leave(postgres, a)
    b.restart().seed("coder", new := {"notes/new.md": "coffee\n"})
    go_on_until_overdue(fleet, postgres, a, b).sync()
    assert (a.files("coder")["drinks.md"], kept(a)) == ("green tea again\n", new)


def test_a_paused_machine_keeps_the_new_words_and_none_that_it_had(fleet, postgres, unaware):
    a, b = unaware
    erase_and_leave(postgres, a)
    b.restart().seed("coder", LATE)
    go_on_until_overdue(fleet, postgres, a, b, is_paused=True).sync()
    assert kept(a) == LEFT and holding(a.state, "zebra") == []


def erase_on_both(postgres, a, b, lines, text):
    """The second host erases a text from those lines, and only then writes at the erased path."""
    erase_and_leave(postgres, a)
    b.restart().seed("coder", {"other.md": lines})
    b.client.erase("coder", text=text)
    b.seed("coder", LATE)


def test_an_erasure_that_is_stuck_here_holds_up_none_of_this_hosts(fleet, postgres, unaware):
    a, b = unaware
    a.seed("coder", {"x.bin": "walnut\0"})
    erase_on_both(postgres, a, b, "walnut\nsecret\n", "walnut")
    client = go_on_until_overdue(fleet, postgres, a, b)
    assert not any("the hub, " in e for e in client.erase("coder", text="secret").not_reached)
    assert "zebra" not in fleet.dump() and "secret" not in fleet.dump()
    with pytest.raises(CannotErase, match="can't be cut out"):
        client.sync()
    client.erase("coder", path="x.bin")
    client.sync()
    assert kept(a) == LEFT


def test_an_erasure_that_was_stuck_here_takes_nothing_newer(fleet, postgres, unaware):
    a, b = unaware
    a.seed("coder", {"x.bin": "black coffee\0"})
    erase_on_both(postgres, a, b, "coffee\n", "coffee")
    client = go_on_until_overdue(fleet, postgres, a, b)
    with pytest.raises(CannotErase, match="can't be cut out"):
        client.sync()
    client.erase("coder", path="x.bin")
    client.sync()
    assert kept(a) == LEFT


@pytest.mark.parametrize("earlier", EARLIER, ids=str)
def test_nor_does_one_that_needed_a_decision(fleet, postgres, earlier):
    (b := fleet.host()).seed("coder", {"drinks.md": "green tea\n"})
    b.client.erase("coder", **earlier)
    b.client.sync()
    postgres.stop()
    (c := fleet.host()).seed("coder", {"drinks.md": "green tea\n", "notes/m.md": OLD})
    c.client.backup(backup := c.root / "all.tar")
    c.stop()
    (a := fleet.host()).client.restore_backup(backup)
    erase_and_leave(postgres, a)
    b.restart().seed("coder", new := {"notes/new.md": "green tea again\n"})
    with pytest.raises(CannotErase, match="--unsure"):
        go_on_until_overdue(fleet, postgres, a, b).sync()
    a.command("sync", "coder", "--unsure", "erase")
    assert kept(a) == new and not a.files("coder").get("drinks.md")


@pytest.mark.parametrize("line", [f"As I said, {OLD}", f"- {OLD.strip().upper()} (as I said)\n"])
def test_a_line_that_was_first_added_and_then_deleted_has_been_edited(
    fleet, postgres, unaware, line
):
    a, b = unaware
    erase_and_leave(postgres, a)
    b.restart()
    for text in OLD + line, line:
        b.seed("coder", {"notes/m.md": text})
    go_on_until_overdue(fleet, postgres, a, b).sync()
    assert "I said" in kept(a)["notes/m.md"] and "zebra" not in kept(a)["notes/m.md"].lower()


@pytest.mark.parametrize(
    ("quote", "left"),
    [
        (f"- {OLD.strip()}, and so we have tea\n", "- (erased), and so we have tea\n"),
        ("Tea! The zebra\nhas ten\nstripes\n", "Tea! (erased)\n"),
    ],
    ids=["in a line", "wrapped"],
)
@pytest.mark.parametrize("is_deleted_first", [False, True])
def test_so_has_one_that_is_quoted_in_another_file(
    fleet, postgres, unaware, quote, left, is_deleted_first
):
    a, b = unaware
    erase_and_leave(postgres, a)
    b.restart()
    steps = [{"notes/n.md": quote}, {"notes/m.md": "coffee\n"}]
    for files in steps[:: -1 if is_deleted_first else 1]:
        b.seed("coder", files)
        b.client.sync()
    go_on_until_overdue(fleet, postgres, a, b).sync()
    assert kept(a) == {"notes/n.md": left, "notes/m.md": "coffee\n"}


PARTS = [
    ("I think zebra has ten stripes\n", "I think (erased)\n"),
    ("Zebra has ten stripes\ntea\n", "tea\n"),
    ("zebra has ten feet\n", "zebra has ten feet\n"),
    ("Oh, zebra has\nten stripes, tea\n", "Oh, (erased)\n(erased), tea\n"),
    ("has ten stripes\ntea\n", "tea\n"),
]


def each_apart(cases, name):
    """A file for each case, in its own folder and with its own words, since a fleet is slow."""
    return {
        f"notes/{n}/{name}": re.sub(r"\b(?!erased)\w+", rf"\g<0>x{n}", text)
        for n, text in enumerate(cases)
    }


@pytest.mark.parametrize("name", ["m.md", "n.md"])
def test_part_of_a_line_goes_too_if_it_is_half_of_the_new_one(fleet, postgres, unaware, name):
    (a, b), old = unaware, each_apart([OLD] * len(PARTS), "m.md")
    b.seed("coder", old)
    erase_and_leave(postgres, a)
    b.restart()
    quotes = each_apart([quote for quote, _ in PARTS], name)
    for files in old, dict.fromkeys(old, ""):
        b.seed("coder", files | {path: files.get(path, "") + quotes[path] for path in quotes})
        b.client.sync()
    go_on_until_overdue(fleet, postgres, a, b).sync()
    assert kept(a) == each_apart([left for _, left in PARTS], name)


def test_so_does_part_of_a_paragraph(fleet, postgres, unaware):
    a, b = unaware
    b.seed("coder", {"notes/p.md": "an okapi came\nby at noon\n"})
    erase_and_leave(postgres, a)
    b.restart()
    for files in {"notes/n.md": "Yes, okapi came by at\n"}, {"notes/p.md": ""}:
        b.seed("coder", files)
        b.client.sync()
    go_on_until_overdue(fleet, postgres, a, b).sync()
    assert kept(a) == {"notes/n.md": "Yes, (erased)\n"}


HISTORIES = {
    "past lines with no word": (
        "an okapi\n],\n[\n{\ncame by\n",
        ["an okapi\n],\n[\n{\ncame by\nYes, an okapi came by\n", "Yes, an okapi came by\n"],
        "Yes, (erased)\n",
    ),
    "part of a quotation": (
        "an okapi came by at noon\n",
        ["Yes, an okapi came by\n", "Yes, an okapi came by\nokapi came\ntea\n"],
        "Yes, (erased)\ntea\n",
    ),
    "a short line edited again": (
        "pin 4711\n",
        ["pin 4711 is for the door\n", "try pin 4711 at the gate\n", "pin 4711 has expired\n"],
        "(erased) has expired\n",
    ),
    "a short line edited and repeated": (
        "pin 4711\n",
        ["pin 4711 is for the door\n", "pin 4711 is for the door\nGive nobody pin 4711 now\n"],
        "(erased) is for the door\nGive nobody (erased) now\n",
    ),
    "a short line that was repeated in an edit": (
        "pin 4711\n",
        [
            "pin 4711, I say, pin 4711\n",
            "let nobody learn pin 4711 from us\n",
            "pin 4711 is void\n",
        ],
        "(erased) is void\n",
    ),
    "a short line that grew by a word": (
        "pin 4711\n",
        ["pin 4711 works\n", "pin 4711 works at the gate\n", "pin 4711 has expired\n"],
        "(erased) has expired\n",
    ),
    "a short line that comes back after its edit has gone": (
        "pin 4711\n",
        ["pin 4711 is for the door\n", "tea\n", "tea\nGive nobody pin 4711 now\n"],
        "tea\nGive nobody (erased) now\n",
    ),
    "a short line that goes after a longer one has come": (
        "pin 4711\n",
        ["pin 4711\nGive nobody pin 4711 now, not ever\n", "Give nobody pin 4711 now, not ever\n"],
        "Give nobody (erased) now, not ever\n",
    ),
    "a run of words that ends in a line which stays": (
        "an okapi came by at noon\n",
        ["tea\nat\n", "tea\nokapi came by\nat\n"],
        "tea\n",
    ),
    "a word that was wrapped to the next line is no short line": (
        "an okapi came to the\n",
        ["an okapi came to\nthe big lake\n", "the big lake\n", "feed the cat\nand the dog\n"],
        "feed the cat\nand the dog\n",
    ),
    "the end of a wrapped quotation is no short line": (
        "an okapi came to the\n",
        ["an okapi came to\nthe lake\n", "an okapi came to\nthe lake\nfeed the cat\n"],
        "(erased) lake\nfeed the cat\n",
    ),
}


@pytest.mark.parametrize("is_overdue", [False, True])
def test_it_keeps_what_the_writer_would(fleet, postgres, unaware, is_overdue):
    a, b = unaware
    olds, edits, lefts = zip(*HISTORIES.values(), strict=True)
    b.seed("coder", each_apart(olds, "p.md"))
    erase_and_leave(postgres, a)
    b.restart()
    for step in range(max(map(len, edits))):
        b.seed_whole("coder", each_apart([each[: step + 1][-1] for each in edits], "p.md"))
        b.client.sync()
    keeper = deliver(fleet, postgres, a, b, is_overdue=is_overdue)
    assert kept(keeper) == each_apart(lefts, "p.md")


def test_a_short_line_that_had_gone_before_the_erasure_takes_no_words(fleet, postgres, unaware):
    a, b = unaware
    for text in "no\n", "no milk\n", "tea\n":
        b.seed_whole("coder", {"notes/p.md": text})
    erase_and_leave(postgres, a)
    b.restart().seed_whole("coder", new := {"notes/p.md": "There is no rush\n"})
    go_on_until_overdue(fleet, postgres, a, b).sync()
    assert kept(a) == new


def test_the_lines_of_a_log_are_no_quotations_of_each_other(fleet):
    a = fleet.host()
    for count in 5, 10:
        a.seed("coder", {"notes/log": "".join(f"the build {n} has run\n" for n in range(count))})
        a.client.sync()
    assert '"words"' not in fleet.dump()


def test_an_old_word_stays_old_through_edits_after_the_date_was_set_back(fleet, postgres, unaware):
    a, b = unaware
    erase_and_leave(postgres, a)
    b.restart().let_pass(-3600, date_only=True)
    for more in "and tea", "and milk":
        b.seed("coder", {"notes/m.md": f"{OLD.strip()} {more}\n"})
    b.client.sync()
    (told,) = fleet.sql("SELECT authors::text FROM memoryd.items WHERE key = 'notes/m.md'")[0]
    (ages,) = word_ages_in(told, [b.files("coder")["notes/m.md"].encode()])[0].values()
    assert ages[0] < ages[5]


def test_a_folder_that_is_unreadable_for_a_while_costs_no_new_words(fleet, postgres, unaware):
    a, b = unaware
    a.seed("coder", {"other/x.md": "walnut\n"})
    erase_on_both(postgres, a, b, "green tea\n", "green tea")
    (folder := a.folder("coder") / "files/other").chmod(0)
    client = go_on_until_overdue(fleet, postgres, a, b)
    with pytest.raises(MemorydError):
        client.sync()
    folder.chmod(0o700)
    client.sync()
    assert kept(a) == LEFT and "zebra" not in fleet.dump()


@pytest.mark.parametrize("has_dates", [True, False])
def test_a_line_with_no_author_is_new_if_it_came_with_a_date(fleet, postgres, unaware, has_dates):
    a, b = unaware
    erase_and_leave(postgres, a)
    b.restart().seed("coder", {"notes/n.md": "tea\n"})
    b.client.sync()
    column = "authors = (authors::jsonb - 'authors')::text" if has_dates else "signed = NULL"
    fleet.sql(f"UPDATE memoryd.items SET {column} WHERE key = 'notes/n.md'")
    text = "tea\n"
    for more in "milk\n", "sugar\n":
        (c := fleet.host()).client.sync("coder")
        c.seed_whole("coder", {"notes/n.md": (text := text + more)})
        c.client.sync()
    go_on_until_overdue(fleet, postgres, a, b).sync()
    assert kept(a) == {"notes/n.md": "tea\n" * has_dates + "milk\nsugar\n"}
