import os
import shutil
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from memoryd import HomeBusy, StoreBusy
from tests.support.files import holding, tree
from tests.support.waiting import eventually


def test_erasing_a_path_takes_a_databases_log_but_not_notes_with_such_a_name(daemon, home):
    with daemon.client.mount("coder", home):
        tree(home / "memories", {"work.md": "zebra", "work.md-journal": "notes"})
        with closing(sqlite3.connect(home / "memories/log", isolation_level=None)) as db:
            db.executescript("PRAGMA journal_mode=PERSIST; CREATE TABLE t AS SELECT 'zebra'")
            db.execute("DELETE FROM t")
    assert "log-journal" in daemon.files("coder")
    for path in "work.md", "log":
        daemon.client.erase("coder", path=path)
    assert daemon.files("coder") == {"work.md-journal": "notes"}
    assert holding(daemon.state, "zebra") == []


def unwatched(daemon):
    """From here on, a running task's writes are merged only when its lease ends."""
    daemon.probe("skip", "notice writes")


def lapse(daemon, holder):
    holder.kill()
    eventually(lambda: not daemon.leases())


@pytest.mark.parametrize("selection", [{"text": "zebra"}, {"path": "zebra.md"}], ids=str)
@pytest.mark.parametrize("mode", ["link", "copy", "readonly", "direct"])
def test_with_no_match_no_force_is_needed_and_nothing_is_touched(daemon, home, mode, selection):
    daemon.seed("coder", {"a.md": "keep\n"})
    lease = daemon.client.mount("coder", home, mode=mode)
    folder, history = Path(lease.env["MEMORYD_MEMORY_DIR"]), daemon.client.log("coder").snapshots

    erased = daemon.client.erase("coder", **selection)

    assert (erased.erased, erased.leases, len(daemon.leases())) == ([], [], 1)
    assert daemon.client.log("coder").snapshots == history
    assert tree(folder, {"zebra.md": "zebra"}) == {"a.md": "keep\n", "zebra.md": "zebra"}
    assert not lease.release().erased
    assert ("zebra.md" in daemon.files("coder")) == (mode != "readonly")


@pytest.mark.parametrize(("text", "left"), [("absent", "new\nzebra\n"), ("zebra", "new\n")])
def test_a_lapsed_copy_keeps_what_it_has_not_merged(daemon, home, holder, text, left):
    daemon.seed("coder", {"a.md": "keep\n"})
    lease = daemon.client.mount("coder", home, mode="copy", pid=holder.pid)
    lapse(daemon, holder)
    tree(home / "memories", {"late.md": "new\nzebra\n"})
    daemon.client.erase("coder", text=text)
    assert (home / "memories/late.md").read_text() == left
    lease.release()
    assert daemon.files("coder") == {"a.md": "keep\n", "late.md": left}


@pytest.mark.parametrize("mode", ["link", "copy", "readonly", "direct"])
def test_a_lease_goes_on_and_loses_only_the_matches(daemon, home, mode):
    daemon.seed("coder", {"a.md": "keep\nzebra\n"})
    unwatched(daemon)
    lease = daemon.client.mount("coder", home, mode=mode)
    folder = Path(lease.env["MEMORYD_MEMORY_DIR"])
    tree(folder, {"a.md": "keep\nzebra\nmine\n", "b.md": "a zebra\nnew\n"})
    with pytest.raises(StoreBusy, match="--force"):
        daemon.client.erase("coder", text="zebra")
    plan = daemon.client.erase("coder", text="zebra", dry_run=True)

    erased = daemon.client.erase("coder", text="zebra", force=True)

    assert (plan.needs_force, erased.erased, erased.leases) == (True, plan.erased, [])
    assert tree(folder) == (left := {"a.md": "keep\nmine\n", "b.md": "new\n"})
    assert holding(daemon.state, "zebra") == []
    released = lease.release()
    assert (released.erased, released.warnings) == (False, [])
    assert daemon.files("coder") == ({"a.md": "keep\n"} if mode == "readonly" else left)
    assert daemon.client.check(read_data=True).problems == []


def test_a_copy_that_is_released_during_an_erasure_keeps_its_other_lines(daemon, home):
    daemon.seed("coder", {"a.md": "zebra\n"})
    unwatched(daemon)
    lease = daemon.impatient.mount("coder", home, mode="copy")
    tree(home / "memories", {"a.md": "zebra\nmine\n"})
    erase = partial(daemon.client.erase, "coder", text="zebra", force=True)
    with ThreadPoolExecutor() as pool, daemon.paused("erase on this host", erase) as erasing:
        releasing = pool.submit(lease.release)
        daemon.probe("resume")
    assert (erasing.result().leases, releasing.result().erased) == ([], False)
    assert daemon.files("coder") == {"a.md": "mine\n"}


@pytest.mark.parametrize("mode", ["link", "copy"])
@pytest.mark.parametrize("opened", ["a", "r+"])
def test_a_descriptor_that_a_task_has_open_keeps_working(daemon, home, mode, opened):
    daemon.seed("coder", {"a.md": "zebra one\nkeep\n"})
    with daemon.client.mount("coder", home, mode=mode), open(home / "memories/a.md", opened) as log:
        log.seek(0, os.SEEK_END)
        print("before", file=log, flush=True)
        daemon.client.erase("coder", text="zebra", force=True)
        assert holding(daemon.state, "zebra") == holding(home, "zebra") == []
        print("after", file=log, flush=True)
    assert daemon.files("coder") == {"a.md": "keep\nbefore\nafter\n"}


@pytest.mark.parametrize("mode", ["link", "copy"])
def test_no_line_is_lost_that_a_task_appends_during_erasures(daemon, home, mode):
    daemon.seed("coder", {"a.md": "".join(f"zebra {n}.\n" for n in range(12))})
    written, done = [], threading.Event()

    def append():
        while not done.wait(0.001):
            written.append(f"line {len(written)}")
            with open(home / "memories/a.md", "a") as log:
                print(written[-1], file=log)

    with daemon.client.mount("coder", home, mode=mode), ThreadPoolExecutor() as pool:
        appending = pool.submit(append)
        try:
            for n in range(12):
                daemon.client.erase("coder", text=f"zebra {n}.", force=True)
        finally:
            done.set()
        appending.result()
    assert sorted(daemon.files("coder")["a.md"].splitlines()) == sorted(written)
    assert holding(daemon.state, "zebra") == []


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("selection", [{"text": "ZEBRA", "ignore_case": True}, {"path": "z.md"}])
def test_a_task_that_saves_what_it_had_read_brings_nothing_back(daemon, home, selection, restart):
    daemon.seed("coder", {"z.md": "zebra\n"})
    lease = daemon.client.mount("coder", home, mode="copy")
    daemon.client.erase("coder", **selection, force=True)
    if restart:
        daemon.restart()
    tree(home / "memories", {"z.md": "zebra\n", "b.md": "mine\n"})
    assert "is left out" in " ".join(daemon.client.release(lease.lease).warnings)
    assert (daemon.files("coder")["b.md"], holding(daemon.state, "zebra")) == ("mine\n", [])


def test_an_erased_text_that_cannot_be_cut_from_a_copy_stays_in_its_home(daemon, home):
    daemon.seed("coder", {"a.md": "zebra\n"})
    lease = daemon.client.mount("coder", home, mode="copy")
    daemon.client.erase("coder", text="zebra", force=True)
    tree(home / "memories", {"b.bin": "\0zebra", "zebra.md": "x", "c.md": "mine"})
    assert lease.release().unsaved
    assert daemon.files("coder") == {"a.md": "", "c.md": "mine"}
    assert (home / "memories/b.bin").exists() and (home / "memories/zebra.md").exists()


def test_a_moved_home_is_named_and_its_unmerged_match_never_arrives(daemon, home, holder):
    daemon.seed("coder", {"a.md": "keep\n"})
    daemon.client.mount("coder", home, mode="copy", pid=holder.pid)
    lapse(daemon, holder)
    tree(home / "memories", {"b.md": "zebra\nmine\n"})
    moved = home.rename(home.with_name("moved"))
    assert str(home) in str(daemon.client.erase("coder", text="zebra").not_reached)
    daemon.client.mount("coder", moved)
    assert daemon.files("coder") == {"a.md": "keep\n", "b.md": "mine\n"}


def test_files_that_may_be_a_later_tasks_are_named_and_not_cut(daemon, home, holder):
    daemon.seed("coder", {"a.md": "zebra\n"})
    daemon.client.mount("coder", home, mode="copy", pid=holder.pid)
    lapse(daemon, holder)
    shutil.rmtree(home / "memories")
    bobs = tree(home / "memories", {"bob.md": "Bob's zebra\n"})
    assert "later task's" in str(daemon.client.erase("coder", text="zebra").not_reached)
    assert tree(home / "memories") == bobs


def test_a_replaced_link_is_saved_without_the_match_before_its_lease_is_ended(daemon, home):
    daemon.seed("coder", {"a.md": "keep\nzebra\n"})
    intact = daemon.client.mount("coder", daemon.home())
    lease = daemon.client.mount("coder", home)
    (home / "memories").unlink()
    tree(home / "memories", {"a.md": "keep\nzebra\n", "b.md": "zebra\nmine\n"})
    assert daemon.client.erase("coder", text="zebra", force=True).leases == [lease.lease]
    assert daemon.files("coder") == {"a.md": "keep\n", "b.md": "mine\n"}
    assert (daemon.conflicts("coder"), intact.release().erased) == ([], False)
    assert "An erasure ended this lease" in " ".join(lease.release().warnings)


@pytest.mark.parametrize("selection", [{"path": "AGENTS.md"}, {"text": "stores"}], ids=str)
@pytest.mark.parametrize("is_lapsed", [False, True])
def test_the_link_to_a_single_file_is_no_match(daemon, home, holder, selection, is_lapsed):
    daemon.seed("coder", {"AGENTS.md": "stores\n"})
    lease = daemon.client.mount("coder", home, runtime="deepagents", mode="link", pid=holder.pid)
    if is_lapsed:
        lapse(daemon, holder)
    assert daemon.client.erase("coder", force=True, **selection).leases == []
    with (home / "AGENTS.md").open("a") as file:
        file.write("later\n")
    assert not lease.release().erased
    assert daemon.files("coder") == {"AGENTS.md": "later\n"}


def test_run_says_that_an_erasure_ended_its_lease(daemon):
    erase = f"MEMORYD_SOCKET={daemon.socket} {sys.executable} -m memoryd erase coder --force --yes"
    said = daemon.command("run", "coder", "--", "sh", "-c", erase).stderr
    assert said.count("erase") + said.count("erasure") == 1


@pytest.mark.parametrize("selection", [{}, {"path": "diagnosis.md"}], ids=str)
def test_no_row_about_a_copy_or_a_lease_keeps_an_erased_name(daemon, home, selection):
    daemon.seed("coder", {"diagnosis.md": "private"}, mode="copy")
    daemon.client.mount("coder", daemon.home(), mode="readonly")
    daemon.client.mount("coder", home, mode="copy")
    daemon.client.erase("coder", **selection, force=True)
    assert holding(daemon.state, "diagnosis") == holding(home, "private") == []


def test_a_handover_that_waits_in_a_home_is_cut_too(daemon, home):
    lease = daemon.client.mount("coder", home)
    (home / "memories").unlink()
    tree(home / "memories", {"a.md": "zebra\nmine\n"})
    with open(home / "memories/a.md", "a"):
        with pytest.raises(HomeBusy):
            lease.release()
        erased = daemon.client.erase("coder", text="zebra", force=True)
        assert ([each.place for each in erased.erased], holding(home, "zebra")) == (
            ["handovers"],
            [],
        )
    daemon.client.release(lease.lease)
    assert daemon.files("coder")["a.md"].split() == ["mine"]


def test_a_cut_in_a_home_never_reaches_a_files_other_names(daemon, home):
    daemon.seed("coder", {"a.md": "keep\n"})
    unwatched(daemon)
    daemon.client.mount("coder", home, mode="copy")
    (outside := home / "outside").write_text("zebra\nmine\n")
    os.link(outside, home / "memories/b.md")
    daemon.client.erase("coder", text="zebra", force=True)
    assert (outside.read_text(), tree(home / "memories")["b.md"]) == ("zebra\nmine\n", "mine\n")


@pytest.mark.parametrize("is_forgotten", [False, True], ids=["known", "by its digest"])
@pytest.mark.parametrize(
    ("what", "saved"),
    [
        ({"text": "zebra"}, {"a.md": "zebra\nnew\n"}),
        ({"text": "zebra"}, {"a.md": "new\n", "b.bin": "\0zebra"}),
        ({"text": "zebra"}, {"a.md": "new\n", "zebra/b.md": "b"}),
        ({"path": "a.md"}, {"a.md": "zebra\nnew\n"}),
    ],
)
def test_a_kill_during_a_stale_saves_merge_leaves_nothing_erased(
    daemon, home, what, saved, is_forgotten
):
    daemon.seed("coder", {"a.md": "zebra\n"})
    daemon.client.mount("coder", home, mode="copy")
    daemon.client.erase("coder", force=True, **what)
    if is_forgotten:
        daemon.restart()
    daemon.probe("pause", "copy files in use", True, 1)
    tree(new := daemon.home(), saved)
    for name in sorted(os.listdir(new), reverse=True):  # What matters comes before the first merge.
        os.rename(new / name, home / "memories" / name)
    daemon.await_pause()
    daemon.kill()
    assert holding(daemon.state, "zebra") == list(daemon.state.rglob("*zebra*")) == []


@pytest.mark.parametrize("kind", ["link", "unreadable folder"])
def test_no_warning_keeps_an_erased_text_that_a_task_puts_in_a_name(daemon, home, kind):
    daemon.seed("coder", {"a.md": "zebra\n"})
    lease = daemon.client.mount("coder", home, mode="copy")
    daemon.client.erase("coder", text="zebra", force=True)
    if kind == "link":
        (home / "memories/zebra.md").symlink_to("a.md")
    else:
        (home / "memories/zebra").mkdir(mode=0)
    assert "memories/(erased)" in " ".join(lease.release().warnings)
    assert holding(daemon.state, "zebra") == []
