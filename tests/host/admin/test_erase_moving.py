"""A task renames or saves a file while an erasure is looking for it."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest

from memoryd import CannotErase
from tests.support.busy import BUSY_WORK, keep_busy
from tests.support.files import holding, tree


@pytest.mark.parametrize("mode", ["link", "copy"])
@pytest.mark.parametrize("at", ["search a file to erase from", "cut a file"])
@pytest.mark.parametrize("new", ["b.md", "d/z.md"])
def test_a_text_is_cut_from_a_file_under_its_new_name(daemon, home, mode, at, new):
    lease = daemon.client.mount("coder", home, mode=mode)
    daemon.probe("skip", "notice writes")
    tree(notes := home / "memories", {"z.md": "zebra\ntabs\n"})
    daemon.client.diff("coder")
    erase = partial(daemon.client.erase, "coder", text="zebra", force=True)

    with daemon.paused(at, erase) as reply:
        (notes / new).parent.mkdir(exist_ok=True)
        os.rename(notes / "z.md", notes / new)
    reply.result()

    assert tree(notes) == {new: "tabs\n"}
    lease.release()
    assert (daemon.files("coder"), holding(daemon.state, "zebra")) == ({new: "tabs\n"}, [])


@pytest.mark.parametrize("appended", ["", "more\n"])
def test_a_file_that_leaves_the_erased_path_just_in_time_is_named(daemon, home, appended):
    daemon.seed("coder", {"z.md": "zebra\n"})
    daemon.client.mount("coder", home)
    erase = partial(daemon.client.erase, "coder", path="z.md", force=True)

    with daemon.paused("erase on this host", erase) as reply:
        with open(home / "memories/z.md", "a") as file:
            file.write(appended)
        os.rename(home / "memories/z.md", home / "memories/b.md")

    assert any("erase coder/default --path b.md`" in each for each in reply.result().not_reached)


@pytest.mark.parametrize("at", ["search a file to erase from", "cut a file"])
def test_a_file_that_is_never_where_it_was_listed_fails_the_erasure(daemon, home, at):
    daemon.client.mount("coder", home)
    tree(notes := home / "memories", {"0": "zebra\n"})
    daemon.probe("play", at, [("rename", f"{notes}/{{n}}", f"{notes}/{{next}}")])
    with pytest.raises(CannotErase, match=r"keeps moving.*Erase the text again"):
        daemon.client.erase("coder", text="zebra", force=True)
    daemon.probe("rest")
    daemon.client.erase("coder", text="zebra", force=True)
    assert holding(daemon.state, "zebra") == []


def lease_with_two_folders(daemon, home, mode):
    daemon.probe("skip", "notice writes")
    daemon.client.mount("coder", home, mode=mode)
    tree(notes := home / "memories", {"a/z.md": "zebra\n", "a/1.md": "one", "b/2.md": "two"})
    return partial(daemon.probe, "dodge", str(notes / "a"), str(notes / "b"), "z.md")


@pytest.mark.parametrize("mode", ["link", "copy"])
@pytest.mark.parametrize("how", ["rename", "link", "link, and save over it"])
@pytest.mark.parametrize("what", [{"text": "zebra"}, {"path": "a/z.md"}])
def test_a_file_that_is_never_in_the_folder_being_listed_fails_it(daemon, home, mode, how, what):
    lease_with_two_folders(daemon, home, mode)(how)
    with pytest.raises(CannotErase, match="keeps moving"):
        daemon.client.erase("coder", force=True, **what)


def test_a_search_and_a_dry_run_say_that_a_file_may_have_dodged_them(daemon, home):
    lease_with_two_folders(daemon, home, "link")()
    plan = daemon.client.erase("coder", text="zebra", dry_run=True)
    assert "keeps moving" in plan.not_reached[0]
    assert "keeps moving" in daemon.client.grep("zebra").warnings[0]


@pytest.mark.parametrize("mode", ["link", "copy"])
def test_a_match_that_then_dodges_every_listing_fails_the_erasure(daemon, home, mode):
    dodge, notes = lease_with_two_folders(daemon, home, mode), home / "memories"
    tree(notes, {"still.md": "zebra\ntabs\n"})
    erase = partial(daemon.client.erase, "coder", text="zebra", force=True)
    with daemon.paused("erase on this host", erase) as reply:
        dodge()
    with pytest.raises(CannotErase, match="keeps moving"):
        reply.result()
    assert (notes / "still.md").read_text() == "tabs\n"


@pytest.mark.parametrize("mode", ["link", "copy"])
@pytest.mark.parametrize("work", BUSY_WORK)
def test_a_task_that_is_only_busy_fails_no_erasure(daemon, home, mode, work):
    lease_with_two_folders(daemon, home, mode)
    keep_busy(daemon, notes := home / "memories", work)
    daemon.client.erase("coder", text="zebra", force=True)
    daemon.probe("rest")
    assert holding(daemon.state, "zebra") == holding(notes, "zebra") == []


def test_with_no_watch_to_be_had_an_erasure_needs_folders_that_rest(daemon, home):
    dodge = lease_with_two_folders(daemon, home, "link")
    daemon.probe("refuse", "watch for moves", "ENOSPC")
    dodge()
    with pytest.raises(CannotErase, match="keeps moving"):
        daemon.client.erase("coder", text="zebra", force=True)
    daemon.probe("rest")
    daemon.client.erase("coder", text="zebra", force=True)
    assert holding(daemon.state, "zebra") == []


def test_folders_that_trade_places_while_a_file_is_read_hide_nothing(daemon, home):
    daemon.probe("skip", "notice writes")
    daemon.client.mount("coder", home)
    tree(notes := home / "memories", {"d/z.md": "zebra\ntabs\n", "e/z.md": "tea\n"})

    def trade():
        for old, new in ("d", "f"), ("e", "d"), ("f", "e"):
            os.rename(notes / old, notes / new)

    erase = partial(daemon.client.erase, "coder", text="zebra", force=True)
    with ThreadPoolExecutor() as pool:
        for nth in 2, 3:  # Before d/z.md is read, and before what follows it.
            daemon.probe("pause", "search a file to erase from", False, nth)
        reply = pool.submit(erase)
        for _ in range(2):
            daemon.await_pause()
            trade()
            daemon.probe("resume")
    reply.result()

    assert tree(notes) == {"d/z.md": "tabs\n", "e/z.md": "tea\n"}


@pytest.mark.parametrize("mode", ["link", "copy"])
@pytest.mark.parametrize(("at", "nth"), [("search a file to erase from", 2), ("cut a file", 1)])
def test_a_folder_that_is_renamed_and_renamed_back_hides_nothing(daemon, home, mode, at, nth):
    daemon.probe("skip", "notice writes")
    daemon.client.mount("coder", home, mode=mode)
    tree(notes := home / "memories", {"d/z.md": "zebra\ntabs\n"})
    daemon.probe("pause", at, False, nth)

    with ThreadPoolExecutor() as pool:
        reply = pool.submit(daemon.client.erase, "coder", text="zebra", force=True)
        daemon.await_pause()
        os.rename(notes / "d", notes / "e")
        daemon.probe("pause", "list a folder", False, 1)
        daemon.probe("resume")
        daemon.await_pause()
        os.rename(notes / "e", notes / "d")
        daemon.probe("resume")

    assert [each.count for each in reply.result().erased if each.place != "history"] == [1]
    assert tree(notes) == {"d/z.md": "tabs\n"}


def test_a_file_that_takes_its_folders_name_fails_no_erasure(daemon, home):
    daemon.client.mount("coder", home)
    tree(notes := home / "memories", {"d/z.md": "zebra\ntabs\n"})
    erase = partial(daemon.client.erase, "coder", text="zebra", force=True)

    with daemon.paused("cut a file", erase) as reply:
        os.rename(notes / "d", notes / "e")
        tree(notes, {"d": "tea\n"})
    reply.result()

    assert tree(notes) == {"d": "tea\n", "e/z.md": "tabs\n"}


@pytest.mark.parametrize("is_atomic", [False, True])
@pytest.mark.parametrize(
    "saved",
    [
        "new\nzebra 44z71\nkeep\n",
        "a much longer new line\nzebra 44z71\nkeep\n",
        "zebra 44z71\nkeep\nnew\n",
        "keep\nnew\n",
        "new\n",
    ],
)
def test_a_save_between_an_erasures_read_and_its_swap_is_kept(daemon, home, is_atomic, saved):
    daemon.seed("coder", {"z.md": "zebra 44z71\nkeep\n"})
    lease, note = daemon.client.mount("coder", home), home / "memories/z.md"
    erase = partial(daemon.client.erase, "coder", text="zebra 44z71", force=True)

    with daemon.paused("swap a file in", erase) as reply:
        (written := home / "new" if is_atomic else note).write_text(saved)
        written.rename(note)
    reply.result()

    assert holding(daemon.state, "44z71") == []
    assert lease.release().warnings == []
    assert daemon.files("coder") == {"z.md": saved.replace("zebra 44z71\n", "")}


def test_a_save_that_has_only_truncated_the_file_by_the_erasures_end_is_kept(daemon, home):
    daemon.seed("coder", {"z.md": "zebra\nkeep\n"})
    lease = daemon.client.mount("coder", home)
    erase = partial(daemon.client.erase, "coder", text="zebra", force=True)

    with ExitStack() as stack:
        with daemon.paused("swap a file in", erase) as reply:
            file = stack.enter_context(open(home / "memories/z.md", "w"))
        reply.result()
        file.write("new\nkeep\n")
    lease.release()

    assert (daemon.files("coder"), daemon.conflicts("coder")) == ({"z.md": "new\nkeep\n"}, [])


@pytest.mark.parametrize(
    ("name", "content", "added"),
    [
        ("a.yaml", "- old\n- keep\n", '- ["x", "zebra", "y'),
        ("a.json", '["old", "keep"]\n', '["x", "zebra", "y'),
        ("a.toml", 'a = "old"\nb = 1\n', 'c = ["x", "zebra", "y'),
        ("a.md", "old\nkeep\n", "\0zebra\n"),
    ],
)
def test_an_addition_to_a_replaced_file_that_cannot_be_cut_fails_the_erasure(
    daemon, home, name, content, added
):
    daemon.seed("coder", {name: content})
    lease = daemon.client.mount("coder", home)
    with open(home / "memories" / name, "a") as file:
        daemon.client.erase("coder", text="old", force=True)
        print(added, end="", file=file, flush=True)
        with pytest.raises(CannotErase, match=f"added to {name} holds it"):
            daemon.client.erase("coder", text="zebra", force=True)
        daemon.client.erase("coder", path=name, force=True)
    lease.release()
    assert holding(daemon.state, "zebra") == []
