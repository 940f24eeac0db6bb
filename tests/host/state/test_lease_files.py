"""A lease, and its claim on a home, outlast the loss of its row."""

import os
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from memoryd import HomeBusy, NoSuchLease, Shared, StorageFailed, StoreBusy
from tests.host.mounts.test_recovery import damage, mend
from tests.support.daemon import DAY
from tests.support.files import holding, tree

FIRST = {"a": "the first owner's\n"}


@pytest.fixture(params=["deleted", "restart", "repair"])
def lose_rows(request, daemon):
    def lose():
        if request.param == "deleted":
            daemon.kill()
            for path in daemon.state.glob("catalog.db*"):
                path.unlink()
            daemon.start()
        else:
            damage(daemon, "leases")
            mend(daemon, request.param)

    return lose


def lose_every_lease(daemon):
    daemon.kill()
    for path in *daemon.state.glob("catalog.db*"), *daemon.state.glob("leases/*"):
        path.unlink()


def replace_link(home):
    (home / "memories").unlink()
    tree(home / "memories", FIRST)


def lapse(daemon):
    daemon.let_pass(61)
    daemon.client.prune()
    assert daemon.leases() == []


def files(daemon):
    return {path.name: path.read_bytes() for path in daemon.state.glob("leases/*")}


@pytest.mark.parametrize("is_live", [True, False])
def test_a_folder_in_place_of_a_link_goes_only_to_its_own_store(daemon, home, lose_rows, is_live):
    lease = daemon.client.mount("coder", home, ttl_seconds=60)
    if not is_live:
        lapse(daemon)
    replace_link(home)
    lose_rows()
    with pytest.raises(HomeBusy, match=f"elease (lease )?{lease.lease}"):
        daemon.client.mount("reviewer", home)
    assert lease.release().migration.added == ["a"]
    assert (os.listdir(home), files(daemon)) == ([], {})
    daemon.client.mount("reviewer", home)
    assert (daemon.files("coder"), daemon.files("reviewer")) == (FIRST, {})


def test_a_mount_of_the_same_store_saves_the_folder(daemon, home, lose_rows):
    daemon.client.mount("coder", home, ttl_seconds=60)
    lapse(daemon)
    replace_link(home)
    lose_rows()
    second = daemon.client.mount("coder", home)
    assert (daemon.files("coder"), list(files(daemon))) == (FIRST, [second.lease])


@pytest.mark.parametrize("mode", ["link", "copy", "direct"])
def test_a_live_lease_stays_live(daemon, home, lose_rows, mode):
    lease = daemon.client.mount("coder", home, mode=mode, ttl_seconds=60)
    lose_rows()
    assert daemon.leases() == [lease.renew().lease]
    assert lease.release().warnings == []
    assert (os.listdir(home), files(daemon)) == ([], {})


def test_what_is_written_after_an_erasure_goes_to_no_store(daemon, home, lose_rows):
    lease = daemon.client.mount("coder", home)
    daemon.client.erase("coder", force=True)
    tree(home / "memories", FIRST)
    lose_rows()
    with pytest.raises(HomeBusy):
        daemon.client.mount("reviewer", home)
    assert lease.release().erased
    assert daemon.names() == []


def test_a_released_lease_does_not_come_back(daemon, home, lose_rows):
    lease = daemon.client.mount("coder", home)
    lease.release()
    tree(home / "memories", {"b": "the second owner's"})
    lose_rows()
    with pytest.raises(NoSuchLease):
        daemon.client.release(lease.lease)
    daemon.client.mount("reviewer", home)
    assert (daemon.files("coder"), list(daemon.files("reviewer"))) == ({}, ["b"])


def test_a_mount_during_a_repair_is_refused_too(daemon, home):
    daemon.client.mount("coder", home, ttl_seconds=60)
    lapse(daemon)
    replace_link(home)
    damage(daemon, "leases")
    with (
        daemon.paused("rebuild the index", lambda: daemon.client.check(repair=True)),
        pytest.raises(HomeBusy, match="never released"),
    ):
        daemon.client.mount("reviewer", home)


def test_a_start_mends_what_a_power_cut_did_to_the_files(daemon):
    torn, missing, released = (daemon.client.mount("coder", daemon.home()) for _ in range(3))
    before = files(daemon)
    released.release()
    daemon.kill()
    (daemon.state / "leases" / missing.lease).unlink()
    (daemon.state / "leases" / released.lease).write_bytes(before.pop(released.lease))
    for name in torn.lease, f"{torn.lease}.new", "0" * 16:
        (daemon.state / "leases" / name).write_bytes(b"")
    assert daemon.start().leases() == [torn.lease, missing.lease]
    assert (files(daemon), daemon.client.check().problems) == (before, [])


def test_a_claim_keeps_no_store_from_a_prune_and_goes_with_its_home(daemon, home):
    lease = daemon.client.mount("coder", home, ttl_seconds=60)
    lapse(daemon)
    daemon.let_pass(91 * DAY)
    assert daemon.restart().client.prune().pruned == ["coder/default"]
    assert list(files(daemon)) == [lease.lease]
    shutil.rmtree(home)
    daemon.client.prune()
    assert files(daemon) == {}


@pytest.mark.parametrize("closed", ["leases", "store.db"])
def test_a_lease_that_could_not_come_back_at_the_start_does_so_at_a_prune(daemon, home, closed):
    daemon.seed("coder", {"a": "a\n"})
    lease = daemon.client.mount("coder", home, mode="copy")
    lose_every_lease(daemon)
    path = daemon.state / closed if closed == "leases" else daemon.folder("coder") / closed
    path.chmod(0o500 if closed == "leases" else 0)
    daemon.start().client.prune()
    path.chmod(0o700)
    assert tree(home / "memories", {"b": "b\n"}) == {"a": "a\n", "b": "b\n"}
    daemon.client.prune()
    assert daemon.leases() == [lease.lease]
    lease.release()
    assert daemon.files("coder") == {"a": "a\n", "b": "b\n"}


@pytest.fixture
def unknown(daemon, home):
    """A running copy's lease, of which only its store knows. That couldn't be read at the start."""
    daemon.seed("coder", {"a": "zebra\n"})
    lease = daemon.client.mount("coder", home, mode="copy")
    lose_every_lease(daemon)
    tree(home / "memories", {"a": "zebra\nmore\n"})
    (daemon.folder("coder") / "store.db").chmod(0)
    daemon.start()
    return lease


def make_readable(daemon):
    (daemon.folder("coder") / "store.db").chmod(0o600)


def test_it_also_comes_back_for_its_release(daemon, unknown):
    make_readable(daemon)
    unknown.release()
    assert daemon.files("coder") == {"a": "zebra\nmore\n"}


@pytest.mark.parametrize("what", [{"text": "zebra"}, {"path": "a"}, {}], ids=str)
def test_and_for_an_erasure(daemon, home, unknown, what):
    make_readable(daemon)
    daemon.client.erase("coder", force=True, **what)
    assert holding(home, "zebra") == []
    unknown.release()
    assert holding(daemon.state, "zebra") == []


def test_an_erasure_says_if_it_cannot_know_the_copies(daemon, unknown):
    with pytest.raises(StorageFailed):
        daemon.client.erase("coder", text="zebra", force=True)
    assert "any copies of coder" in str(daemon.client.erase("coder").not_reached)


def test_its_store_is_not_renamed_from_under_it(daemon, unknown):
    with pytest.raises(StorageFailed):
        daemon.client.rename("coder", "backend")
    make_readable(daemon)
    with pytest.raises(StoreBusy):
        daemon.client.rename("coder", "backend")


def test_nor_is_it_put_in_the_trash(daemon, unknown):
    with pytest.raises(StorageFailed):
        daemon.client.put_trash("coder")
    make_readable(daemon)
    with pytest.raises(StoreBusy):
        daemon.client.put_trash("coder")


def test_any_request_for_its_store_brings_it_back(daemon, unknown):
    make_readable(daemon)
    with pytest.raises(StoreBusy):
        daemon.client.restore("coder", "latest")
    assert daemon.leases() == [unknown.lease]


@pytest.fixture
def sharing(daemon, home):
    """The daemon is down, and only the stores know of this lease and of its shared one."""
    daemon.seed("team", {"t": "t\n"})
    lease = daemon.client.mount("coder", home, mode="copy", shared=[Shared("team", "copy")])
    lose_every_lease(daemon)
    tree(home / "shared-memory/team", {"u": "u\n"})
    return lease


def test_an_erasure_names_a_shared_copy_whose_every_record_is_lost(daemon, home, sharing):
    for path in daemon.folder("team").glob("store.db*"):
        path.unlink()
    assert daemon.start().client.release(sharing.lease).unsaved
    assert f"the copy in {home}" in str(daemon.client.erase("team").not_reached)


def test_a_release_does_not_pass_over_a_shared_store_that_could_not_be_read(daemon, sharing):
    (database := daemon.folder("team") / "store.db").chmod(0)
    said = daemon.start().client.release(sharing.lease)
    assert said.unsaved and "a copy of team/default that isn't saved" in said.warnings[0]
    database.chmod(0o600)
    assert daemon.client.release(sharing.lease).unsaved == []
    assert (daemon.files("team"), daemon.leases()) == ({"t": "t\n", "u": "u\n"}, [])


@pytest.mark.parametrize("how", ["damaged", "deleted", "lost earlier"])
def test_each_later_erasure_says_that_copies_may_be_left(daemon, home, how):
    daemon.seed("reviewer", {"a": "zebra\n"}, mode="copy")
    daemon.client.mount("coder", home, mode="review")
    daemon.kill()
    for path in daemon.folder("coder").glob("store.db*"):
        path.unlink()
    if how == "damaged":
        (daemon.folder("coder") / "store.db").write_bytes(b"x" * 9000)
    if how == "lost earlier":
        daemon.start().seed("coder", {"b": "b\n"}, mode="copy")
    lose_every_lease(daemon)
    daemon.start().client.prune()
    daemon.restart().client.rename("coder", "backend")
    for what in {"text": "zebra"}, {"path": "a"}, {}:
        assert "any copies of backend" in str(daemon.client.erase("backend", **what).not_reached)
    assert "any copies" not in str(daemon.client.erase("reviewer").not_reached)


def say(home, text):
    with closing(sqlite3.connect(home / "state.db")) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS turns (text)")
        db.execute("INSERT INTO turns VALUES (?)", [text])


def converse(daemon, home, mode="copy"):
    lease = daemon.client.mount("coder", home, mode=mode, runtime="hermes", conversation="c1")
    say(home, "first turn")
    return lease


def test_a_conversations_link_comes_back_with_its_tasks_copy(daemon, home):
    lease = converse(daemon, home)
    lose_every_lease(daemon)
    os.utime(daemon.folder("coder/default/c1") / "name", (1, 1))  # As a copy by hand may leave it.
    say(home, "second turn")
    assert len(daemon.start().leases()) == 2
    assert (lease.release().unsaved, daemon.leases()) == ([], [])
    assert not os.path.lexists(home / "state.db")
    assert holding(daemon.folder("coder/default/c1"), "second turn")


def test_it_waits_for_a_home_that_could_not_be_read(daemon, home):
    lease = converse(daemon, home)
    lose_every_lease(daemon)
    home.chmod(0)
    with pytest.raises(StorageFailed):
        daemon.start().client.put_trash("coder/default/c1")
    home.chmod(0o700)
    with pytest.raises(StoreBusy, match="is leased"):
        daemon.client.put_trash("coder/default/c1")
    say(home, "second turn")
    assert daemon.client.release(lease.lease).unsaved == []
    assert holding(daemon.folder("coder/default/c1"), "second turn")


def replace_database(home):
    shutil.copy(home / "state.db", home / "new.db")
    (home / "new.db").replace(home / "state.db")


@pytest.mark.parametrize("is_erased", [False, True])
def test_a_file_in_that_links_place_is_set_aside(daemon, home, is_erased):
    lease = converse(daemon, home)
    replace_database(home)
    if is_erased:
        daemon.client.erase("coder/default/c1", path="state.db", force=True)
    say(home, "zebra")
    lose_every_lease(daemon)
    released = daemon.start().client.release(lease.lease)
    (aside,) = released.unsaved
    assert "record is lost" in str(released.warnings) and holding(Path(aside), "zebra")
    assert holding(daemon.state, "zebra") == []


@pytest.mark.parametrize("is_begun_anew", [False, True])
def test_but_an_erased_conversation_gets_nothing_from_it(daemon, home, is_begun_anew):
    lease = converse(daemon, home)
    daemon.client.erase("coder/default/c1", force=True)
    if is_begun_anew:
        converse(daemon, daemon.home()).release()
    say(home, "zebra")
    lose_every_lease(daemon)
    assert daemon.start().client.release(lease.lease).unsaved
    assert holding(daemon.state, "zebra") == [] and not (home / "state.db").exists()


def test_a_conversations_copy_whose_every_record_is_lost_is_named(daemon, home):
    converse(daemon, daemon.home()).release()
    lease = converse(daemon, home, "review")
    lose_every_lease(daemon)
    for path in daemon.folder("coder/default/c1").glob("store.db*"):
        path.unlink()
    assert "a copy of coder/default/c1" in str(daemon.start().client.release(lease.lease).warnings)
    assert f"the copy in {home}" in str(daemon.client.erase("coder/default/c1").not_reached)


def test_a_store_that_had_no_database_yet_has_lost_nothing(daemon, home):
    lease = converse(daemon, home)
    lose_every_lease(daemon)
    daemon.start().client.release(lease.lease)
    assert "any copies" not in str(daemon.client.erase("coder").not_reached)


@pytest.fixture
def unread_agent(daemon, home):
    """Only its store knows of the task that has the conversation, and that can't be read."""
    lease = converse(daemon, home)
    lose_every_lease(daemon)
    (daemon.folder("coder") / "store.db").chmod(0)
    daemon.start()
    return lease


@pytest.mark.parametrize("method", ["erase", "put_trash"])
def test_a_conversation_stays_while_its_link_may_be_unknown(daemon, unread_agent, method):
    options = {"path": "state.db"} if method == "erase" else {}
    request = partial(getattr(daemon.client, method), "coder/default/c1", **options)
    with pytest.raises(StorageFailed, match="coder/default can't be read"):
        request()
    make_readable(daemon)
    with pytest.raises(StoreBusy, match="is leased"):
        request()


def test_that_keeps_no_other_store_in_the_trash(daemon, home):
    converse(daemon, home).release()
    daemon.seed("reviewer", {"a": "a\n"})
    for store in "coder/default/c1", "reviewer":
        daemon.command("trash", "put", store)
    lose_every_lease(daemon)
    (daemon.folder("coder") / "store.db").chmod(0)
    with pytest.raises(StorageFailed, match="coder/default can't be read"):
        daemon.start().client.empty_trash()
    assert daemon.trashed() == ["coder/default/c1"]
