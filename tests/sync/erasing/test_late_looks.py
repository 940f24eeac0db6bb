"""An erasure comes while another host is reading files that a task goes on writing."""

from functools import partial
from pathlib import Path

import pytest

from tests.support import postgres
from tests.support.files import tree
from tests.sync.unheard import OLD, UNSENT, assert_erased, hear, kept, meet

pytestmark = [postgres.needed, pytest.mark.xdist_group("erasing")]
READING = {"link": "record a snapshot", "copy": "copy files in use", "review": "copy files in use"}


@pytest.mark.parametrize("mode", READING)
def test_what_a_look_reads_is_no_older_for_its_having_begun_in_time(fleet, postgres, unaware, mode):
    a, b = unaware
    lease = b.client.mount("coder", b.home(), mode=mode)
    folder = Path(lease.path).resolve()

    def write_and_release():
        tree(folder, {"notes/m.md": f"{OLD}black coffee\n"})
        lease.release()

    with b.paused(READING[mode], write_and_release):
        a.client.erase("coder", path="notes")
        tree(folder, {"notes/m.md": f"{OLD}green tea\n"})
    meet(fleet, postgres, b, a)
    assert_erased(fleet)
    assert kept(b) == {"notes/m.md": "green tea\n"}


@pytest.mark.parametrize("seconds", [0, 300])
def test_what_a_look_misses_is_no_newer_for_its_having_ended_late(
    fleet, postgres, unaware, seconds
):
    a, b = unaware
    lease = b.client.mount("coder")

    def write_and_look():
        tree(Path(lease.path), {"notes/z.md": OLD})
        b.client.diff("coder")

    with b.paused("store a file", write_and_look):
        tree(Path(lease.path), {"notes/new.md": UNSENT})
        a.client.erase("coder", path="notes")
        a.let_pass(seconds)
        b.let_pass(seconds)
    b.client.diff("coder")
    append(Path(lease.path, "notes/new.md"), "green tea\n")
    lease.release()
    meet(fleet, postgres, b, a)
    assert_erased(fleet)
    assert kept(b) == {"notes/new.md": "green tea\n"}


def test_nor_is_a_write_to_a_replaced_file_older_than_it_is(fleet, postgres, unaware):
    a, b = unaware
    lease = b.client.mount("coder")
    with Path(lease.path, "notes/m.md").open("r+b", buffering=0) as file:
        b.seed("coder", {"notes/m.md": "the zebra has nine stripes\n"}, mode="copy")
        with b.paused("collect a replaced file", partial(b.client.diff, "coder")):
            a.client.erase("coder", path="notes")
            file.write(b"green tea".ljust(len(OLD) - 1, b"!"))
    lease.release()
    meet(fleet, postgres, b, a)
    assert_erased(fleet)
    assert "green tea" in kept(b)["notes/m.md"]


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_nor_is_a_reverts_conflict(fleet, postgres, unaware):
    a, b = unaware
    b.seed("coder", {"notes/old.md": "- rest\n- moved\n", "notes/new.md": "- base\n"})
    b.seed("coder", {"notes/old.md": "- rest\n", "notes/new.md": "- moved\n- base\n"}, task="mover")
    with b.client.mount("coder") as lease:
        Path(lease.path, "notes/old.md").unlink()
        with b.paused("lock a folder", partial(b.client.revert, "coder", task="mover")):
            a.client.erase("coder", path="notes")
            append(Path(lease.path, "notes/new.md"), "green tea\n")
    meet(fleet, postgres, b, a)
    assert_erased(fleet)
    assert kept(b) == {"notes/new.md": "green tea\n"}


@pytest.mark.parametrize("mode", ["link", "copy"])
def test_nor_is_a_folder_that_is_moved_there_meanwhile(fleet, postgres, unaware, mode):
    a, b = unaware
    lease = b.client.mount("coder", b.home(), mode=mode)
    tree(folder := Path(lease.path).resolve(), {"draft/m.md": "green tea\n"})

    def write_and_release():
        tree(folder, {"notes/m.md": f"{OLD}black coffee\n"})
        lease.release()

    with b.paused(READING[mode], write_and_release):
        a.client.erase("coder", path="notes")
        (folder / "notes").rename(b.home() / "notes")
        (folder / "draft").rename(folder / "notes")
    meet(fleet, postgres, b, a)
    assert "green tea" in str([b.conflicts("coder"), b.files("coder")])


def test_what_was_read_in_time_is_no_newer_for_a_write_just_after(fleet, postgres, unaware):
    a, b = unaware
    lease = b.client.mount("coder", b.home(), mode="copy")

    def write_and_release():
        tree(Path(lease.path), {"notes/new.md": UNSENT})
        lease.release()

    with b.paused("copy files in use", write_and_release, after=True):
        a.client.erase("coder", path="notes")
        append(Path(lease.path, "notes/new.md"), "green tea\n")
    meet(fleet, postgres, b, a)
    assert kept(b) == {"notes/new.md": "green tea\n"}


def test_nor_is_what_one_erasure_keeps_older_than_a_second(fleet, postgres, unaware):
    a, b = unaware
    lease = b.client.mount("coder")
    a.client.erase("coder", path="notes")
    tree(Path(lease.path), {"notes/m.md": f"{OLD}black coffee\n"})
    with b.paused("copy files in use", partial(hear, postgres, a, b)):
        a.client.erase("coder", path="notes")
        append(Path(lease.path, "notes/m.md"), "green tea\n")
    lease.release()
    fleet.sync()
    assert "green tea" in str(b.conflicts("coder"))
