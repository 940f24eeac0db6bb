"""A path is erased on one host, while another has given its file a new name."""

import os
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from tests.host.admin.test_erase_paths import named_by
from tests.support import postgres
from tests.support.files import holding, tree

pytestmark = [postgres.needed, pytest.mark.xdist_group("hub")]
NOTE = "".join(f"the zebra has {count} stripes\n" for count in ("ten", "many", "few", "no", "odd"))
OTHER = {"other.md": "keep\n"}
UNCHANGED = {"as it is": {}, "for a fresh one": {"old.md": "tea\n"}}
GROWN = NOTE + "".join(f"line {n} is about x{n}\n" for n in range(30))
EDITED = {"new.md": f"{NOTE}and a mane\n"}


@pytest.fixture
def hosts(fleet):
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {"old.md": NOTE} | OTHER)
    a.client.sync()
    b.client.sync("coder")
    return a, b


def rename(lease, old="old.md", new="new.md", then=None):
    os.rename(f"{lease.path}/{old}", f"{lease.path}/{new}")
    tree(Path(lease.path), then)
    return lease


def hold_back_pushes(daemon):
    daemon.restart().probe("refuse", "push", "EIO")


def assert_gone(fleet, left=OTHER):
    fleet.sync()
    assert [holding(each.state, "zebra") for each in fleet.hosts] == [[]] * len(fleet.hosts)
    assert "zebra" not in fleet.dump()
    assert [each.files("coder") for each in fleet.hosts] == [left] * len(fleet.hosts)


def logged(daemon):
    return {path for each in daemon.log("erasure.unsure") for path in each["paths"]}


def erase_old(postgres, daemon, *, is_offline=False):
    """The paths that the reply names."""
    if is_offline:
        postgres.stop()
    reply = daemon.client.erase("coder", path="old.md")
    if is_offline:
        postgres.start()
        daemon.restart().client.sync()
    return named_by(reply)


@pytest.mark.parametrize("way", UNCHANGED)
@pytest.mark.parametrize("is_offline", [False, True])
def test_a_rename_that_was_pushed_is_followed_at_the_hub(fleet, postgres, hosts, way, is_offline):
    a, b = hosts
    rename(b.client.mount("coder"), then=UNCHANGED[way]).release()
    b.client.sync()
    fleet.host().client.sync("coder")
    b.stop()
    assert erase_old(postgres, a, is_offline=is_offline) == set()
    assert "zebra" not in fleet.dump()
    b.start()
    assert_gone(fleet)


@pytest.mark.parametrize("way", UNCHANGED)
def test_a_rename_that_was_not_pushed_is_followed_on_its_host(fleet, postgres, hosts, way):
    a, b = hosts
    hold_back_pushes(b)
    rename(b.client.mount("coder"), then=UNCHANGED[way]).release()
    rename(b.client.mount("coder"), "new.md", "newer.md").release()
    b.stop()
    erase_old(postgres, a)
    b.start()
    assert_gone(fleet)


@pytest.mark.parametrize("is_offline", [False, True])
def test_a_pushed_file_that_may_be_it_stays_and_is_told_of(fleet, postgres, hosts, is_offline):
    a, b = hosts
    rename(b.client.mount("coder"), then=(new := {"new.md": "a zebra, in other words\n"})).release()
    b.client.sync()
    assert erase_old(postgres, a, is_offline=is_offline) == (set() if is_offline else {"new.md"})
    assert logged(a) == {"new.md"}
    fleet.sync()
    assert a.files("coder") == b.files("coder") == new | OTHER
    a.client.erase("coder", path="new.md")
    assert_gone(fleet)


@pytest.mark.parametrize(
    ("mode", "is_released"), [("link", True), ("copy", False), ("review", False), ("review", True)]
)
def test_an_unsent_file_that_may_be_it_stays_and_is_logged(
    fleet, postgres, hosts, mode, is_released
):
    a, b = hosts
    hold_back_pushes(b)
    lease = rename(b.client.mount("coder", b.home(), mode=mode), then={"new.md": GROWN})
    if is_released:
        lease.release()
    b.stop()
    erase_old(postgres, a)
    b.start()
    fleet.sync()
    assert logged(b) == {"new.md"}
    assert holding(b.root, "is about x29")
    b.client.erase("coder", path="new.md", force=True)
    assert_gone(fleet)


def test_other_files_that_passed_through_the_erased_name_stay(fleet, postgres, hosts):
    a, b = hosts
    hold_back_pushes(b)
    drafts = {name: f"all about {name}\n" for name in ("recipes.md", "deploys.md")}
    for name, text in drafts.items():
        b.seed("coder", {"old.md": text})
        rename(b.client.mount("coder"), new=name).release()
    b.stop()
    erase_old(postgres, a)
    b.start()
    assert_gone(fleet, drafts | OTHER)


def test_another_hosts_file_with_the_new_name_stays(fleet, postgres, hosts):
    a, b = hosts
    (c := fleet.host()).client.sync("coder")
    hold_back_pushes(c)
    c.seed("coder", {"new.md": "tea\n"})
    c.stop()
    rename(b.client.mount("coder")).release()
    b.client.sync()
    erase_old(postgres, a)
    c.start()
    assert_gone(fleet, {"new.md": "tea\n"} | OTHER)


@pytest.mark.parametrize("is_pushed", [False, True])
def test_a_renamed_folder_is_followed(fleet, hosts, is_pushed):
    a, b = hosts
    a.seed("coder", {"d/a.md": "one zebra\n", "d/b.bin": "\0zebra"})
    a.client.erase("coder", path="old.md")
    fleet.sync()
    if not is_pushed:
        hold_back_pushes(b)
    rename(b.client.mount("coder"), "d", "e").release()
    if is_pushed:
        b.client.sync()
    b.stop()
    a.client.erase("coder", path="d")
    b.start()
    assert_gone(fleet)


def test_what_had_that_name_before_the_erasing_host_last_heard_stays(fleet, hosts):
    a, b = hosts
    rename(b.client.mount("coder"), then={"old.md": "tea\n"}).release()
    fleet.sync()
    a.client.erase("coder", path="old.md")
    fleet.sync()
    assert a.files("coder") == b.files("coder") == {"new.md": NOTE} | OTHER


def test_another_file_with_the_unsent_new_name_stays(fleet, hosts):
    a, b = hosts
    hold_back_pushes(b)
    rename(b.client.mount("coder")).release()
    b.stop()
    a.seed("coder", {"new.md": "tea\n"})
    a.client.erase("coder", path="old.md")
    b.start()
    assert_gone(fleet, {"new.md": "tea\n"} | OTHER)


def test_a_copy_that_another_host_has_pushed_stays_and_is_named(fleet, hosts):
    a, b = hosts
    b.seed("coder", {"twin.md": NOTE, "old.md~": "zebra"})
    b.client.sync()
    said = " ".join(a.client.erase("coder", path="old.md").not_reached)
    assert "--path twin.md`" in said and "old.md~" in said
    assert a.files("coder")["twin.md"] == NOTE


def test_a_rename_of_which_only_the_new_name_was_pulled_is_named(fleet, hosts):
    a, b = hosts
    lease = rename(b.client.mount("coder", b.home(), mode="copy"), then=EDITED)
    b.client.changes("coder")
    fleet.sync()
    lease.release()
    b.client.sync()
    assert "--path new.md`" in " ".join(a.client.erase("coder", path="old.md").not_reached)


@pytest.mark.parametrize("is_pushed", [False, True])
@pytest.mark.parametrize(("mode", "is_released"), [("copy", False), ("review", True)])
def test_a_later_edit_keeps_the_file(fleet, postgres, hosts, is_pushed, mode, is_released):
    a, b = hosts
    hold_back_pushes(b)
    rename(b.client.mount("coder")).release()
    if is_pushed:
        b.restart().client.sync()
    b.probe("skip", "notice writes")
    lease = b.client.mount("coder", b.home(), mode=mode)
    tree(Path(lease.path), EDITED)
    if is_released:
        lease.release()
    erase_old(postgres, a)
    b.restart()
    fleet.sync()
    lease.release()
    for change in b.client.changes("coder", state="held").changes:
        b.client.approve("coder", change.id)
    fleet.sync()
    assert logged(b) == {"new.md"}
    assert a.files("coder") == b.files("coder") == EDITED | OTHER


def test_a_name_that_has_had_other_content_keeps_its_history(fleet, postgres, hosts):
    a, b = hosts
    hold_back_pushes(b)
    b.seed("coder", {"new.md": "tea\n"})
    rename(b.client.mount("coder")).release()
    b.restart().client.sync()
    erase_old(postgres, a)
    fleet.sync()
    assert holding(b.state, "tea") and logged(b) == {"new.md"}
    assert a.files("coder") == b.files("coder")


@pytest.mark.parametrize("is_pushed", [False, True])
def test_a_rename_over_a_known_file_is_told_of(fleet, postgres, hosts, is_pushed):
    a, b = hosts
    hold_back_pushes(b)
    rename(b.client.mount("coder"), new="other.md", then={"other.md": f"{NOTE}more\n"}).release()
    if is_pushed:
        b.restart().client.sync()
    b.stop()
    assert erase_old(postgres, a) == ({"other.md"} if is_pushed else set())
    b.start()
    fleet.sync()
    assert "other.md" in logged(a) | logged(b)


def test_a_database_with_rows_in_its_log_counts_as_changed(fleet, postgres, hosts):
    a, b = hosts
    with a.client.mount("coder") as lease, closing(sqlite3.connect(f"{lease.path}/x.db")) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)")
    fleet.sync()
    lease = rename(b.client.mount("coder"), "x.db", "y.db")
    with closing(sqlite3.connect(f"{lease.path}/y.db")) as db:
        db.executescript("INSERT INTO notes VALUES ('later')")
        b.client.diff("coder")
        b.client.sync()
        assert "y.db" in named_by(a.client.erase("coder", path="x.db"))
        fleet.sync()
    lease.release()
    fleet.sync()
    with closing(sqlite3.connect(a.folder("coder") / "files/y.db")) as db:
        assert db.execute("SELECT text FROM notes").fetchall() == [("later",)]


def test_a_late_hosts_file_stays_if_it_is_not_what_was_erased(fleet, postgres, hosts):
    a, b = hosts
    hold_back_pushes(b)
    rename(b.client.mount("coder"), new="mine.md").release()
    b.stop()
    a.seed("coder", {"old.md": "a secret\n"})
    a.client.sync()
    erase_old(postgres, a)
    b.start()
    fleet.sync()
    assert a.files("coder") == {"mine.md": NOTE} | OTHER


@pytest.mark.parametrize(
    "at", ["erase on this host", "remove a live file", "make ready to swap a file"]
)
@pytest.mark.parametrize("write", ["append", "rename over it"])
def test_a_write_under_the_new_name_during_the_erasure_is_kept(fleet, postgres, hosts, at, write):
    a, b = hosts
    lease = rename(b.client.mount("coder"))
    b.client.diff("coder")
    b.client.sync()
    erase_old(postgres, a)
    with b.paused(at, partial(b.client.sync, "coder")), open(f"{lease.path}/new.md", "a") as file:
        if write == "append":
            file.write("keep too\n")
        else:
            rename(lease, "other.md")
    lease.release()
    fleet.sync()
    kept = f"{NOTE}keep too\n" if write == "append" else "keep\n"
    assert a.files("coder")["new.md"] == b.files("coder")["new.md"] == kept
    assert logged(b) == {"new.md"}


def test_an_append_through_an_open_descriptor_outlasts_the_erased_lines(fleet, postgres, hosts):
    a, b = hosts
    lease = rename(b.client.mount("coder"))
    b.client.diff("coder")
    b.client.sync()
    with open(f"{lease.path}/new.md", "a") as file:
        erase_old(postgres, a)
        fleet.sync()
        assert holding(b.state, "zebra") == []
        file.write("tea\n")
    lease.release()
    assert_gone(fleet, {"new.md": "tea\n"} | OTHER)


@pytest.mark.parametrize("way", ["both renamed it", "then deleted", "renamed again"])
def test_the_erased_lines_are_traced_through_changes(fleet, hosts, way):
    a, b = hosts
    if way == "renamed again":
        rename(b.client.mount("coder"), new="first.md").release()
        b.client.sync()
    hold_back_pushes(b)
    old = "first.md" if way == "renamed again" else "old.md"
    rename(b.client.mount("coder"), old, then={"new.md": GROWN, "more.md": "tea\n"}).release()
    if way == "then deleted":
        with b.client.mount("coder") as lease:
            os.unlink(f"{lease.path}/new.md")
    b.stop()
    if way == "both renamed it":
        rename(a.client.mount("coder"), new="mine.md").release()
    a.client.erase("coder", path="mine.md" if way == "both renamed it" else "old.md")
    b.start()
    fleet.sync()
    assert "new.md" in logged(b)
    b.client.erase("coder", path="new.md")
    assert_gone(fleet, {"more.md": "tea\n"} | OTHER)


def test_a_kill_after_the_hub_has_the_erasure_loses_no_doubt(hosts):
    a, b = hosts
    rename(b.client.mount("coder"), then={"new.md": GROWN}).release()
    b.client.sync()
    with a.paused("note an erasure as sent", partial(a.impatient.erase, "coder", path="old.md")):
        a.kill()
    assert logged(a) == {"new.md"}


def test_a_kill_between_history_and_the_renamed_file_hides_nothing(fleet, postgres, hosts):
    a, b = hosts
    hold_back_pushes(b)
    rename(b.client.mount("coder")).release()
    erase_old(postgres, a)
    with b.paused("erase from a folder", partial(b.impatient.sync, "coder")):
        b.kill()
    b.start()
    fleet.sync()
    assert logged(b) == {"new.md"}
