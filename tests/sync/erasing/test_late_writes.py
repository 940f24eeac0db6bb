"""A host writes at a path that another has erased, before it hears of that."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import product
from pathlib import Path

import pytest

from memoryd import CannotErase
from tests.support import needs, postgres
from tests.support.files import holding, tree
from tests.support.waiting import eventually
from tests.sync.unheard import OLD, UNSENT, assert_erased, hear, kept, meet

pytestmark = [postgres.needed, pytest.mark.xdist_group("erasing")]


def kill_with_files_set_aside(postgres, a, b, nth):
    """The store's own files are the first to be set aside, and a copy's the second."""
    b.probe("pause", "look again for late writes", False, nth)
    postgres.start()
    a.restart().client.sync()
    with ThreadPoolExecutor() as pool:
        pool.submit(b.impatient.sync)
        b.await_pause()
        b.kill()


@pytest.mark.parametrize("mode", ["link", "copy", "review"])
def test_only_what_is_new_is_kept(fleet, postgres, unaware, mode):
    a, b = unaware
    b.seed("coder", {"notes/m.md": OLD + UNSENT, "notes/early.md": "zebra foal\n"})
    a.client.erase("coder", path="notes")
    written = {
        "m.md": f"{OLD.rstrip()} and a mane\n{UNSENT}likes green tea\n",
        "m.json": '{"pet": "zebra", "legs": "four", "tail": "one"}',
        "m.bin": "zebra\0more",
        "copied.md": UNSENT,
        "new.md": "# Drinks\n\ngreen tea\n",
        "new.bin": "green tea\0",
    }
    with b.client.mount("coder", b.home(), mode=mode) as lease:
        tree(Path(lease.path, "notes"), written)
    meet(fleet, postgres, a, b)

    assert_erased(fleet)
    new = {f"notes/{name}": written[name] for name in ("new.md", "new.bin")}
    new["notes/m.md"] = "(erased) and a mane\nlikes green tea\n"
    new["notes/m.json"] = '{"(erased)": "(erased)", "(erased)": "(erased)", "tail": "one"}'
    assert kept(b) == new and len(b.log("conflict.kept")) == 4
    b.client.erase("coder", path="notes")
    assert holding(b.state, "green tea") == []


@pytest.mark.parametrize("is_pushed", [False, True])
def test_one_task_writes_before_and_after_while_history_is_thinned(
    fleet, postgres, unaware, is_pushed
):
    a, b = unaware
    b.restart(history__keep_last=1)
    late = ""
    binary = {"notes/new.bin": "tea\0"}
    with b.client.mount("coder") as lease:
        tree(Path(lease.path), {"notes/m.md": OLD + UNSENT})
        b.client.diff("coder")
        a.client.erase("coder", path="notes")
        tree(Path(lease.path), binary)
        for line in "likes green tea\n", "rides a bicycle\n", "sleeps late\n":
            tree(Path(lease.path), {"notes/m.md": OLD + UNSENT + (late := late + line)})
            b.client.diff("coder")
    meet(fleet, postgres, *((b, a) if is_pushed else (a, b)))
    assert_erased(fleet)
    assert kept(b) == {"notes/m.md": late} | binary


@pytest.mark.parametrize("is_pushed", [False, True])
def test_what_is_moved_there_afterwards_is_kept(fleet, postgres, unaware, is_pushed):
    a, b = unaware
    drafts = {"folder/a.md": "green tea\n", "folder/b.bin": "tea\0", "one.md": "a bicycle\n"}
    b.seed("coder", drafts | {"lines.md": "sleeps late\n"})
    b.seed("coder", {"one.md": "a bicycle\nwith a bell\n"}, mode="review")
    before = b.client.log("coder").snapshots[0].id
    a.client.erase("coder", path="notes")
    with b.client.mount("coder") as lease:
        for name in "folder", "one.md":
            os.rename(f"{lease.path}/{name}", f"{lease.path}/notes/{name}")
        os.rename(f"{lease.path}/lines.md", f"{lease.path}/notes/m.md")
    meet(fleet, postgres, *((b, a) if is_pushed else (a, b)))
    assert_erased(fleet)
    moved = drafts | {"m.md": "sleeps late\n"}
    assert kept(b) == {f"notes/{name}": text for name, text in moved.items()}
    assert "a bicycle" in b.command("cat", "coder", before, "one.md").stdout
    (held,) = b.client.changes("coder", state="held").changes
    assert "+with a bell" in b.client.show_change("coder", held.id).diff


def test_what_homes_have_not_saved_yet_goes_by_its_files_time(fleet, postgres, unaware):
    a, b = unaware
    b.restart(probe=[("skip", ["notice writes"])])
    modes = "copy", "review", "link", "readonly"
    leases = {mode: b.client.mount("coder", b.home(), mode=mode, task=mode) for mode in modes}
    folders = {mode: Path(lease.env["MEMORYD_MEMORY_DIR"]) for mode, lease in leases.items()}
    folders["link"].unlink()
    for mode in modes[:3]:
        tree(folders[mode], {"notes/early.md": UNSENT})
    a.client.erase("coder", path="notes")
    for mode, folder in folders.items():
        tree(folder, {"notes/m.md": f"{OLD}green tea by {mode}\n"})
    tree(folders["copy"], {"gone.md": ""})
    (folders["copy"] / "gone.md").unlink()
    closed = folders["copy"] / "notes/m.md", folders["copy"] / "notes", folders["copy"].parent
    for path, bits in zip(closed, (0o200, 0o500, 0o500), strict=True):
        path.chmod(bits)
    hear(postgres, a, b)
    assert closed[-1].stat().st_mode & 0o777 == 0o500
    closed[-1].chmod(0o700)
    warnings = {mode: " ".join(lease.release().warnings) for mode, lease in leases.items()}

    assert_erased(fleet)
    assert holding(b.root, "zebra") == []
    listed = b.client.conflicts("coder").conflicts
    assert {each.task: side for each, side in zip(listed, b.conflicts("coder"), strict=True)} == {
        mode: {"notes/m.md": f"green tea by {mode}\n"} for mode in modes[:3]
    }
    assert all(each.id in warnings[each.task] for each in listed)


def test_a_text_that_a_copy_saves_again_is_in_no_conflict(fleet, postgres, unaware):
    a, b = unaware
    b.restart(probe=[("skip", ["notice writes"])])
    lease = b.client.mount("coder", b.home(), mode="copy")
    b.client.erase("coder", text="ten stripes", force=True)
    a.client.erase("coder", path="notes")
    tree(Path(lease.path), {"notes/m.md": f"{OLD}green tea\n", "notes/new.bin": f"{OLD}\0"})
    hear(postgres, a, b)
    assert "what was erased before" in " ".join(lease.release().warnings)
    assert_erased(fleet)
    assert kept(b) == {"notes/m.md": "green tea\n"}


@pytest.mark.parametrize(
    ("mode", "kill"),
    [*product(["link", "copy"], [None, "and a retry"]), ("copy", "and a release")],
)
def test_a_write_while_the_erasure_runs_is_kept(fleet, postgres, unaware, mode, kill):
    a, b = unaware
    b.restart(probe=[("skip", ["notice writes"])])
    lease = b.client.mount("coder", home := b.home(), mode=mode)
    tree(Path(lease.path), {"notes/early.md": UNSENT})
    a.client.erase("coder", path="notes")
    steps = [
        ("append", f"{lease.path}/notes/m.md", "green tea\n"),
        ("append", f"{lease.path}/notes/early.md", "a bell\n"),
        ("append", f"{lease.path}/notes/new.md", "a bicycle\n"),
    ]
    b.probe("play", "keep late writes", steps, True)
    if kill:
        kill_with_files_set_aside(postgres, a, b, nth=1 if mode == "link" else 2)
        if kill == "and a release":
            postgres.stop()
            next(home.glob(".*erasing*/*/notes/new.md")).chmod(0o200)
            b.start()
            assert "conflicts show" in " ".join(lease.release().warnings)
            assert holding(b.state, "zebra") == holding(home, "zebra") == []
            meet(fleet, postgres, a, b)
        else:
            b.start().client.sync()
    else:
        hear(postgres, a, b)
    assert [name for name in os.listdir(home) if "erasing" in name] == []
    lease.release()
    assert_erased(fleet)
    assert holding(home, "zebra") == []
    assert kept(b) == {path.removeprefix(f"{lease.path}/"): line for _, path, line in steps}


@needs.root
@pytest.mark.parametrize("kill", [False, True])
def test_a_late_file_of_another_user_is_not_dropped_unread(fleet, postgres, unaware, kill):
    a, b = unaware
    b.restart(probe=[("skip", ["notice writes"])])
    lease = b.client.mount("coder", home := b.home(), mode="copy")
    a.client.erase("coder", path="notes")
    file = Path(lease.path, "notes/new.md")
    if kill:
        b.probe("play", "keep late writes", [("append", str(file), "green tea\n")], True)
        kill_with_files_set_aside(postgres, a, b, nth=2)
        (file,) = home.glob(".*erasing*/*/notes/new.md")
    file.write_text("green tea\n")
    file.chmod(0o600)
    os.chown(file, 65534, 65534)
    if kill:
        postgres.stop()
        b.start()
        assert "can't be read" in " ".join(lease.release().warnings)
        assert holding(home, "zebra") == [] and file.read_text() == "green tea\n"
    else:
        with pytest.raises(CannotErase, match="may be newer but can't be read"):
            hear(postgres, a, b)
        file.chmod(0o644)
        b.client.sync()
        assert_erased(fleet)
        assert kept(b) == {"notes/new.md": "green tea\n"}


def test_old_content_that_is_saved_just_after_the_path_was_emptied_goes(fleet, postgres, unaware):
    a, b = unaware
    top = Path(b.client.mount("coder").path)
    a.client.erase("coder", path="notes")
    (top / "notes/m.bin").rename(top / "notes/moved.bin")
    b.client.changes("coder")
    b.probe("pause", "look again for late writes", True, 1)
    postgres.start()
    a.restart().client.sync()
    with ThreadPoolExecutor() as pool:
        synced = pool.submit(b.client.sync)
        b.await_pause()
        tree(top / "notes", {"m.md": f"{OLD.rstrip()} and a mane\n", "other.bin": "zebra\0"})
        tree(top / "notes", {"moved.bin": "zebra\0two"})
        b.probe("resume")
        synced.result()
    assert_erased(fleet)
    assert kept(b) == {"notes/m.md": "(erased) and a mane\n"}


def test_a_task_that_keeps_saving_there_holds_nothing_up(fleet, postgres, unaware):
    a, b = unaware
    lease = b.client.mount("coder")
    a.client.erase("coder", path="notes")
    new, file = f"{lease.path}/notes/saving", f"{lease.path}/notes/m.md"
    steps = [("write_text", new, "bicycle {n}\n"), ("rename", new, file)]
    b.probe("play", "look again for late writes", steps, True)
    b.probe("play", "push", [("append", file, "bell {n}\n")], True)
    hear(postgres, a, b)
    b.probe("rest")
    assert holding(b.state, "zebra") == [] and "zebra" not in fleet.dump()
    assert "bicycle" in b.files("coder")["notes/m.md"]
    assert len(b.conflicts("coder")) < 3


def test_a_side_that_has_lost_is_kept_as_that(fleet, postgres, unaware):
    a, b = unaware
    a.client.erase("coder", path="notes")
    for name, winner in ("m.json", "store"), ("n.json", "conflict"):
        with b.client.mount("coder", b.home(), mode="copy") as lease:
            b.seed("coder", {f"notes/{name}": f'{{"pet": "cat of {winner}"}}'})
            tree(Path(lease.path), {f"notes/{name}": f'{{"pet": "dog of {winner}"}}'})
        (conflict,) = b.client.conflicts("coder").conflicts
        b.client.resolve_conflict("coder", conflict.id, keep=winner)
    b.seed("coder", {"notes/m.md": f"{OLD}was rejected\n"}, mode="review")
    b.client.reject("coder", b.client.changes("coder", state="held").changes[0].id)
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {
        "notes/m.json": '{"pet": "cat of store"}',
        "notes/n.json": '{"pet": "dog of conflict"}',
    }
    lost = b.folder("coder") / "conflicts/resolved"
    assert holding(lost, "dog of store") and holding(lost, "cat of conflict")
    assert holding(lost, "was rejected")


def test_what_no_snapshot_had_yet_goes_by_its_files_time(fleet, postgres, unaware):
    a, b = unaware
    b.stop()
    tree(b.folder("coder") / "files", {"notes/m.md": OLD + UNSENT})
    a.client.erase("coder", path="notes")
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {}


@pytest.mark.parametrize("fails_once", [False, True])
def test_a_second_erasure_takes_what_came_before_it(fleet, postgres, unaware, fails_once):
    a, b = unaware
    for lines in "zebra foal\n", "zebra foal\ngreen tea\n":
        a.client.erase("coder", path="notes")
        b.seed("coder", {"notes/new.md": lines})
    if fails_once:
        b.stop()
        postgres.start()
        a.restart().client.sync()
        b.start(probe=[("refuse", ["copy files in use", "ENOSPC", 1])])
        eventually(lambda: b.log("hub.sync_failed"))
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {"notes/new.md": "green tea\n"}


def test_a_pause_of_the_machine_makes_no_shared_file_look_new(fleet, postgres, unaware):
    a, b = unaware
    b.seed("coder", {"notes/own.md": "zebra foal\n", "notes/own.bin": "zebra\0foal"})
    meet(fleet, postgres, b, a)
    b.stop()
    a.client.erase("coder", path="notes")
    b.start = partial(b.start, probe=[("advance", [0, -600])])  # Its uptime stood still.
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {}


def test_what_is_old_is_no_newer_for_being_resolved_or_approved(fleet, postgres, unaware):
    a, b = unaware
    b.restart(limits__events=1)
    with b.client.mount("coder", b.home(), mode="copy") as lease:
        b.seed("coder", {"notes/m.json": '{"pet": "cat"}'})
        tree(Path(lease.path), {"notes/m.json": '{"pet": "zebra foal"}'})
    b.seed("coder", {"notes/held.md": "a zebra waits\n"}, mode="review")
    a.client.erase("coder", path="notes")
    b.client.approve("coder", b.client.changes("coder", state="held").changes[0].id)
    b.client.resolve_conflict("coder", b.client.conflicts("coder").conflicts[0].id, keep="conflict")
    meet(fleet, postgres, a, b)
    assert_erased(fleet)


def test_an_erasure_with_no_time_keeps_what_came_since_the_last_poll(fleet, postgres):
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {"m.md": OLD})
    a.client.sync()
    b.client.sync("coder")
    b.client.sync()
    b.stop()
    a.client.erase("coder", path="m.md")
    fleet.sql("UPDATE memoryd.erasures SET body = (body::jsonb - 'time')::text")
    postgres.stop()
    b.start().seed(chat := "coder/default/chat", new := {"m.md": "green tea\n"})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert b.files(chat) == new
    assert [(e["store"], e["paths"]) for e in b.log("erasure.unsure")] == [(chat, ["."])]


def test_a_line_under_the_files_earlier_name_is_kept(fleet, postgres, unaware):
    a, b = unaware
    with a.client.mount("coder") as lease:
        os.rename(f"{lease.path}/notes/m.md", f"{lease.path}/renamed.md")
    for path in "renamed.md", "notes/m.json", "notes/m.bin":
        a.client.erase("coder", path=path)
    b.seed("coder", {"notes/m.md": f"{OLD}green tea\n"})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {"notes/m.md": "green tea\n"}


def test_a_kill_loses_nothing_that_was_kept(fleet, postgres, unaware):
    a, b = unaware
    a.client.erase("coder", path="notes")
    b.seed("coder", {"notes/m.md": f"{OLD}green tea\n"})
    b.stop()
    postgres.start()
    a.restart().client.sync()
    b.start(probe=[("pause", ["erase from a folder", True, 1])]).await_pause()
    b.kill()
    postgres.stop()
    b.start().seed("coder", later := {"notes/later.md": "more green tea\n"})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {"notes/m.md": "green tea\n"} | later


def test_a_fork_makes_nothing_new(fleet, postgres, unaware):
    a, b = unaware
    a.client.erase("coder", path="notes")
    b.client.fork("coder", "coder/default/chat")
    meet(fleet, postgres, a, b)
    assert_erased(fleet)


def test_a_line_at_the_end_of_a_large_text_is_kept(fleet, postgres, unaware):
    a, b = unaware
    large = f"zebra {'stripe ' * 100}\n" * 7000
    with b.restart(history__keep_last=1).client.mount("coder") as lease:
        tree(Path(lease.path), {"notes/log": large})
        b.client.diff("coder")
        a.client.erase("coder", path="notes")
        tree(Path(lease.path), {"notes/log": f"{large}green tea\n"})
    meet(fleet, postgres, b, a)
    assert_erased(fleet)
    assert kept(b) == {"notes/log": "green tea\n"}


def test_a_locked_database_holds_nothing_up(fleet, postgres, unaware):
    a, b = unaware
    a.client.erase("coder", path="notes")
    with b.client.mount("coder") as lease, closing(sqlite3.connect(f"{lease.path}/notes/x")) as db:
        db.executescript("PRAGMA locking_mode = EXCLUSIVE; CREATE TABLE bicycles (x)")
        meet(fleet, postgres, a, b)
        assert_erased(fleet)
    assert [each.path for each in b.client.conflicts("coder").conflicts] == ["notes/x"]


def test_a_text_reaches_a_newer_conversation_although_the_store_goes_too(fleet, postgres, unaware):
    a, b = unaware
    a.client.erase("coder", text="zebra has")
    a.client.erase("coder")
    b.seed(chat := "coder/default/chat", {"m.md": f"{OLD}bicycle\n"})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert b.files(chat) == {"m.md": "bicycle\n"}


def test_what_one_erasure_took_is_old_for_the_next(fleet, postgres, unaware):
    a, b = unaware
    for path in "notes", "notes/m.md", "other":
        a.client.erase("coder", path=path)
    b.seed("coder", dict.fromkeys(paths := ("notes/new.md", "other/m.md"), f"{OLD}green tea\n"))
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == dict.fromkeys(paths, "green tea\n")


def test_a_line_is_kept_in_a_file_that_was_once_binary(fleet, postgres, unaware):
    a, b = unaware
    b.seed("coder", {"notes/m.bin": UNSENT})
    a.client.erase("coder", path="notes")
    b.seed("coder", {"notes/m.bin": f"{UNSENT}green tea\n"})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert kept(b) == {"notes/m.bin": "green tea\n"}


def test_a_text_can_be_erased_from_data_that_has_lost_its_old_lines(fleet, postgres, unaware):
    a, b = unaware
    texts = {
        "notes/r.json": '{"memories": [\n {"text": "a zebra"}%s\n]}\n',
        "notes/r.yaml": "pets:\n  - a zebra\nhome:\n  of: zebra\n%s",
    }
    b.seed("coder", {path: text % "" for path, text in texts.items()})
    a.client.erase("coder", path="notes")
    a.client.erase("coder", text="4711")
    new = ',\n {"id": 2, "text": "pin 4711", "tag": "door"}', "  codes: [pin 4711, door]\n"
    b.seed("coder", {path: texts[path] % each for path, each in zip(texts, new, strict=True)})
    meet(fleet, postgres, a, b)
    assert_erased(fleet)
    assert [("door" in text, "pin" in text) for text in kept(b).values()] == [(True, False)] * 2
