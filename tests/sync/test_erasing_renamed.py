"""A path is erased on one host, while another has given its file a new name."""

import os
from pathlib import Path

import pytest

from tests.support import postgres
from tests.support.files import holding, tree

pytestmark = [postgres.needed, pytest.mark.xdist_group("hub")]
NOTE = "".join(f"the zebra has {count} stripes\n" for count in ("ten", "many", "few", "no", "odd"))
OTHER = {"other.md": "keep\n"}
WAYS = {
    "as it is": {},
    "with an edit": {"new.md": f"{NOTE}and a mane\n"},
    "for a fresh one": {"old.md": "tea\n"},
}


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


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("is_offline", [False, True])
def test_a_rename_that_was_pushed_is_followed_at_the_hub(fleet, postgres, hosts, way, is_offline):
    a, b = hosts
    rename(b.client.mount("coder"), then=WAYS[way]).release()
    b.client.sync()
    b.stop()
    if is_offline:
        postgres.stop()
    a.client.erase("coder", path="old.md")
    if is_offline:
        assert holding(a.state, "zebra") == []
        postgres.start()
        a.restart().client.sync()

    assert "zebra" not in fleet.dump()
    assert '"lines"' not in fleet.dump()
    b.start()
    assert_gone(fleet)


@pytest.mark.parametrize("way", WAYS)
def test_a_rename_that_was_not_pushed_is_followed_on_its_host(fleet, hosts, way):
    a, b = hosts
    hold_back_pushes(b)
    rename(b.client.mount("coder"), then=WAYS[way]).release()
    b.seed("coder", {"new.md": "all of it is rewritten later, zebra\n"})
    rename(b.client.mount("coder"), "new.md", "newer.md").release()
    b.stop()
    a.client.erase("coder", path="old.md")
    b.start()
    assert_gone(fleet)


@pytest.mark.parametrize("mode", ["copy", "review"])
@pytest.mark.parametrize("is_released", [False, True])
def test_a_rename_by_another_hosts_task_is_followed(fleet, hosts, mode, is_released):
    a, b = hosts
    lease = rename(b.client.mount("coder", b.home(), mode=mode), then=WAYS["with an edit"])
    if is_released:
        lease.release()
    b.client.changes("coder")
    b.client.sync()
    a.client.erase("coder", path="old.md")
    assert_gone(fleet)
    if not is_released:
        assert tree(Path(lease.path)) == OTHER
        lease.release()
        assert_gone(fleet)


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
    lease = rename(b.client.mount("coder", b.home(), mode="copy"), then=WAYS["with an edit"])
    b.client.changes("coder")
    fleet.sync()
    lease.release()
    b.client.sync()
    assert "--path new.md`" in " ".join(a.client.erase("coder", path="old.md").not_reached)
