import fcntl
from pathlib import Path

import pytest

from memoryd import NotFound
from tests.support import faults
from tests.support.files import DATABASE, tree


def clash(daemon, ours, theirs):
    daemon.seed("coder", ours, runtime="hermes")
    tree((home := daemon.home()) / "memories", theirs)
    with daemon.client.mount("coder", home, task="7") as lease:
        return lease.migration.conflicts[0].id


@pytest.mark.parametrize(
    ("keep", "live", "aside"),
    [
        ("store", {"a.md": "ours\n"}, {"theirs\n"}),
        ("conflict", {"a.md": "theirs\n"}, {"ours\n"}),
        ("both", {"a.md": "ours\n", "a.ID.md": "theirs\n"}, set()),
    ],
)
def test_resolving_destroys_neither_side(daemon, keep, live, aside):
    id = clash(daemon, {"a.md": "ours\n"}, {"a.md": "theirs\n"})
    assert "-ours\n+theirs\n" in daemon.command("conflicts", "show", "coder", id).stdout
    assert daemon.client.status().conflicts == 1
    resolved = daemon.json("conflicts", "resolve", "coder", id, "--keep", keep)
    assert daemon.files("coder") == {path.replace("ID", id): text for path, text in live.items()}
    assert set(tree(Path(resolved["set_aside"])).values()) >= aside
    assert (daemon.json("conflicts"), daemon.client.status().conflicts) == ({"conflicts": []}, 0)
    with pytest.raises(NotFound):
        daemon.client.resolve_conflict("coder", id, keep=keep)


def test_taking_a_database_leaves_no_log_of_the_old_one(daemon):
    id = clash(daemon, {"a.db": f"{DATABASE}ours", "a.db-wal": "our log"}, {"a.db": "theirs"})
    daemon.client.resolve_conflict("coder", id, keep="conflict")
    assert daemon.files("coder") == {"a.db": "theirs"}


def test_a_live_file_changes_only_under_the_runtimes_lock(daemon):
    id = clash(daemon, {"MEMORY.md": "ours", "MEMORY.md.lock": ""}, {"MEMORY.md": "x" * 2200})
    with (
        daemon.paused(
            "put a file in place",
            lambda: daemon.client.resolve_conflict("coder", id, keep="conflict"),
        ),
        open(daemon.folder("coder") / "files/MEMORY.md.lock") as lock,
        pytest.raises(BlockingIOError),
    ):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_an_id_cannot_name_a_path(daemon):
    clash(daemon, {"a": "1"}, {"a": "2"})
    with pytest.raises(NotFound):
        daemon.client.show_conflict("coder", "..")


def test_a_kill_while_resolving_loses_neither_side(tmp_path):
    def verify(daemon, id, acknowledged):
        assert {"ours", "theirs"} <= set(tree(daemon.folder("coder")).values())
        if daemon.conflicts("coder"):
            assert not acknowledged
            daemon.client.resolve_conflict("coder", id, keep="conflict")
        assert daemon.files("coder") == {"a": "theirs"}

    faults.sweep(
        tmp_path,
        "kill",
        lambda daemon: clash(daemon, {"a": "ours"}, {"a": "theirs"}),
        lambda _, client, id: client.resolve_conflict("coder", id, keep="conflict"),
        verify,
    )


def test_keeping_both_twice_overwrites_nothing(daemon):
    id = clash(daemon, {"a": "ours"}, {"a": "theirs"})
    (beside,) = daemon.client.resolve_conflict("coder", id, keep="both").live
    daemon.client.resolve_conflict(
        "coder", clash(daemon, {beside: "edited"}, {"a": "theirs"}), keep="both"
    )
    assert sorted(daemon.files("coder").values()) == ["edited", "ours", "theirs"]
