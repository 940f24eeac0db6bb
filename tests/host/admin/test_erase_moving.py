"""A task renames a file while an erasure is looking for it."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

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


def test_a_file_that_leaves_the_erased_path_just_in_time_is_named(daemon, home):
    daemon.seed("coder", {"z.md": "zebra\n"})
    daemon.client.mount("coder", home)
    erase = partial(daemon.client.erase, "coder", path="z.md", force=True)

    with daemon.paused("erase on this host", erase) as reply:
        os.rename(home / "memories/z.md", home / "memories/b.md")

    assert any("erase coder/default --path b.md`" in each for each in reply.result().not_reached)


def test_a_file_that_never_stays_where_it_was_listed_is_not_passed_over_in_silence(daemon, home):
    daemon.client.mount("coder", home)
    tree(home / "memories", {"0": "zebra\n"})
    for nth in range(1, 6):
        daemon.probe("pause", "search a file to erase from", False, nth)

    with ThreadPoolExecutor() as pool:
        reply = pool.submit(daemon.client.erase, "coder", text="zebra", force=True)
        for name in range(5):
            daemon.await_pause()
            os.rename(home / f"memories/{name}", home / f"memories/{name + 1}")
            daemon.probe("resume")

    assert any("kept renaming" in each for each in reply.result().not_reached)
