import json
import os
import random
import sqlite3
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

from memoryd import CannotErase, InvalidArgument, NoSuchStore, StorageFailed, StoreBusy, fs
from memoryd.model.names import StoreName
from tests.support import needs
from tests.support.daemon import DAY
from tests.support.files import fill, holding, tree

SECRET = "door code 4471-zebra"


@pytest.fixture
def everywhere(daemon):
    """The secret is in each place where a store keeps anything, and in another store."""
    daemon.seed("coder", {"notes.md": f"first\nold {SECRET}\n"}, runtime="hermes")
    files = {
        "notes.md": f"keep\n{SECRET}\nthis\n",
        "notes.md.bak.1": f"{SECRET}\n",
        "notes.md.bakery": "bread",
    }
    daemon.seed("coder", files)
    for text in ("a", "b"):
        tree((home := daemon.home()) / "memories", {"notes.md": f"{text}\n{SECRET}\n"})
        with daemon.client.mount("coder", home) as lease:
            conflict = lease.migration.conflicts[0]
    daemon.client.resolve_conflict("coder", conflict.id, keep="store")
    daemon.seed("coder/default/talk", {"notes.md": SECRET})
    daemon.let_pass(15 * DAY)
    assert daemon.client.prune().pruned == ["coder/default/talk"]
    (daemon.folder("coder") / "store.db.damaged-1-a").write_text(SECRET)
    key = StoreName.parse("coder").key
    tree(daemon.state / "staging", {f"{key}-{'0' * 16}/left": SECRET})
    daemon.seed("coder/other", {"notes.md": "another profile's"})
    return daemon


@pytest.mark.parametrize(
    ("selection", "left"),
    [
        (
            {"text": SECRET},
            {"notes.md": "keep\nthis\n", "notes.md.bak.1": "", "notes.md.bakery": "bread"},
        ),
        ({"path": "notes.md"}, {"notes.md.bakery": "bread"}),
        ({}, {}),
    ],
    ids=["text", "path", "store"],
)
def test_an_erasure_reaches_every_place(everywhere, selection, left):
    daemon = everywhere
    before = holding(daemon.state, SECRET)
    plan = daemon.client.erase("coder", **selection, dry_run=True)
    assert len(before) > 6
    assert set(holding(daemon.state, SECRET)) >= {p for p in before if "store.db-" not in p.name}

    erased = daemon.client.erase("coder", **selection)

    assert erased.erased == plan.erased
    assert holding(daemon.state, SECRET) == []
    assert SECRET not in daemon.log_path.read_text()
    assert (daemon.files("coder"), daemon.files("coder/other")) == (
        left,
        {"notes.md": "another profile's"},
    )
    assert "forks of this store" in erased.not_reached
    assert daemon.client.check(read_data=True).problems == []
    assert daemon.client.events("coder").events[-1].event == "store.erased"


@pytest.mark.parametrize("selection", [{"text": SECRET}, {"path": "notes.md"}, {}])
@pytest.mark.parametrize("way", ["fork", "export"])
def test_what_failed_work_left_in_staging_under_another_name_goes(daemon, way, selection):
    daemon.seed("coder", {"notes.md": SECRET})
    daemon.probe("refuse", "remove a tree", "EIO", 1)
    if way == "fork":
        daemon.probe("refuse", "create a store", "EIO", 1)
        with pytest.raises(StorageFailed):
            daemon.client.fork("coder", "new")
    else:
        daemon.client.export("coder", daemon.root / "out.tar")
    daemon.client.rename("coder", "writer")
    assert holding(daemon.state / "staging", SECRET)

    daemon.client.erase("writer", **selection)
    assert holding(daemon.state, SECRET) == []


def test_two_erasures_take_turns_at_what_was_abandoned(daemon):
    for store in "coder", "writer":
        daemon.seed(store, {"notes.md": "keep\n"})
    tree(daemon.state / "staging", {f"{'1' * 16}-{'1' * 16}/left": SECRET})
    first = partial(daemon.client.erase, "coder", text=SECRET)
    with ThreadPoolExecutor() as pool:
        with daemon.paused("remove a tree", first) as reply:
            daemon.probe("pause", "lock a folder", False, 1)
            second = pool.submit(daemon.client.erase, "writer", text=SECRET)
            daemon.await_pause()
            with fs.Folder.open(str(daemon.state / "staging")) as staging:
                is_held = not staging.try_lock()
            daemon.probe("resume")
        reply.result()
        second.result()
    assert (is_held, holding(daemon.state, SECRET)) == (True, [])


def test_history_and_conflicts_keep_all_but_the_text(everywhere):
    everywhere.client.erase("coder", text=SECRET)
    assert everywhere.conflicts("coder") == [{"notes.md": "a\n"}]
    everywhere.client.restore("coder", everywhere.client.log("coder").snapshots[-1].id)
    assert everywhere.files("coder")["notes.md"] == "first\n"


def test_after_thousands_of_mixed_writes_the_text_is_in_no_byte(stopped, home):
    daemon, chance = stopped.start(history__keep_last=8), random.Random(1)
    with daemon.client.mount("coder", home):
        for turn in range(3000):
            line = f"{SECRET}\n" if chance.random() < 0.3 else ""
            (home / f"memories/{chance.randrange(150)}").write_text(
                f"{turn}\n" * chance.randrange(600) + line
            )
            if turn % 40 == 0:
                daemon.client.diff("coder")
    daemon.client.erase("coder", text=SECRET)
    assert holding(daemon.state, "4471-z") == []
    assert len(daemon.files("coder")) == 150


@pytest.mark.parametrize(
    ("text", "before", "after"),
    [
        ("code", "a\n§\nthe\ndoor code\nis 1\n§\nb", "a\n§\nb"),
        ("code", "door code\r\n§\r\nb", "b"),
        ("code", "a\r\ncode\r\nb", "a\r\nb"),
        ("one\ntwo", "a\nzero one\r\ntwo three\nb\n", "a\nb\n"),
        ("a\nb", "a\na\nb\nb\nc", "a\n\nb\nc"),
        (
            "Jos\u00e9",
            "Jose\u0301\n" + json.dumps("Jos\u00e9") + "\nJos\udce9\njos\u00e9\n",
            "jos\u00e9\n",
        ),
    ],
)
def test_whole_lines_or_entries_go_however_the_text_is_spelled(daemon, text, before, after):
    daemon.seed("coder", {"a": before.encode(errors="surrogateescape")})
    daemon.client.erase("coder", text=text)
    assert daemon.files("coder") == {"a": after}


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("image.bin", b"\0" + SECRET.encode()),
        ("wide.txt", SECRET.encode("utf-16")),
        (f"{SECRET}.md", b""),
        (".git/objects/ab/cd", zlib.compress(SECRET.encode() * 9)),
    ],
    ids=["binary", "utf-16", "name", "git"],
)
def test_a_match_that_cannot_be_removed_fails_naming_the_file(daemon, path, content):
    daemon.seed("coder", {path: content, "a": f"{SECRET}\nb"})
    with pytest.raises(CannotErase, match=path):
        daemon.client.erase("coder", text=SECRET)
    assert daemon.files("coder")["a"] == "b"
    daemon.client.erase("coder", path=path)
    daemon.client.erase("coder", text=SECRET)
    assert holding(daemon.state, SECRET) == []
    assert SECRET not in daemon.log_path.read_text()


def test_a_leased_store_needs_force_which_ends_a_lease_whose_link_was_replaced(daemon, home):
    daemon.seed("coder", {"a": SECRET})
    lease = daemon.client.mount("coder", home, task="41")
    (home / "memories").unlink()
    tree(home / "memories", {"copy": SECRET})
    with pytest.raises(StoreBusy, match=r"task 41.*--force"):
        daemon.client.erase("coder", text=SECRET)
    assert daemon.client.erase("coder", text=SECRET, force=True).leases == [lease.lease]
    tree(home / "memories", {"again": SECRET})
    assert lease.release().erased
    assert holding(daemon.state, SECRET) == []


def test_a_task_of_an_erased_store_cannot_write_into_its_successor(daemon, home):
    daemon.client.mount("coder", home)
    daemon.client.erase("coder", force=True)
    assert (os.listdir(home), daemon.names()) == ([], [])


def test_the_command_shows_what_will_go_and_asks(daemon):
    daemon.seed("coder", {"a.md": f"{SECRET}\nb"})
    refused = daemon.command("erase", "coder", "--text", SECRET, input="n\n", status=1)
    assert ["coder/default", "files", "a.md", "1"] in map(str.split, refused.stdout.splitlines())
    assert "exports and backups" in refused.stdout
    daemon.command("erase", "coder", status=1)
    assert holding(daemon.state, SECRET)
    daemon.command("erase", "coder", "--text", "-", "--yes", input=f"{SECRET}\n")
    assert daemon.files("coder") == {"a.md": "b"}
    daemon.command("erase", "coder", input="y\n")
    assert daemon.names() == []


@pytest.mark.parametrize(
    "selection",
    [
        {"text": ""},
        {"text": " \n"},
        {"path": ""},
        {"path": "../x"},
        {"path": "/"},
        {"path": "a", "text": "b"},
    ],
)
def test_an_empty_or_bad_selection_never_means_everything(daemon, selection):
    daemon.seed("coder", {"a": "b"})
    with pytest.raises(InvalidArgument):
        daemon.client.erase("coder", **selection)
    assert daemon.files("coder") == {"a": "b"}


def test_erasing_an_unknown_store_is_an_error(client):
    with pytest.raises(NoSuchStore):
        client.erase("typo")


@needs.root
def test_erase_works_on_a_full_disk(cramped, small_disk):
    for store in ("coder", "gone"):
        cramped.seed(store, {"a": f"{SECRET}\nb"})
    fill(small_disk)
    cramped.client.erase("coder", text=SECRET)
    fill(small_disk)
    cramped.client.erase("gone")
    assert (holding(cramped.state, SECRET), cramped.files("coder")) == ([], {"a": "b"})


def test_a_file_whose_name_only_ends_in_git_is_plain_text(daemon):
    daemon.seed("coder", {"notes.git": f"rebase\n{SECRET}\n"})
    daemon.client.erase("coder", text=SECRET)
    assert daemon.files("coder") == {"notes.git": "rebase\n"}


@pytest.mark.parametrize("repository", [".git", "notes.git"])
def test_what_git_has_packed_is_said_to_be_out_of_reach(daemon, repository):
    daemon.seed("coder", {f"{repository}/objects/pack/a.pack": "packed"})
    assert "git has packed" in " ".join(daemon.client.erase("coder", text=SECRET).not_reached)


def test_a_text_that_spans_two_pages_of_a_database_is_not_passed_over(daemon, home):
    with daemon.client.mount("coder", home):
        for padding in range(4070, 4100):
            (path := home / "memories/notes.db").unlink(missing_ok=True)
            with closing(sqlite3.connect(path)) as db, db:
                db.execute("CREATE TABLE notes (text)")
                db.execute("INSERT INTO notes VALUES (?)", ["x" * 5000 + SECRET + "x" * padding])
            if SECRET.encode() not in path.read_bytes():
                break
    assert holding(daemon.folder("coder") / "files", SECRET) == []
    with pytest.raises(CannotErase, match=r"notes\.db"):
        daemon.client.erase("coder", text=SECRET)


def test_an_erasure_that_is_partly_done_is_in_the_events(daemon):
    daemon.seed("coder", {"a.md": SECRET, "b.bin": f"\0{SECRET}"})
    with pytest.raises(CannotErase):
        daemon.client.erase("coder", text=SECRET)
    assert daemon.files("coder")["a.md"] == ""
    assert [each for each in daemon.client.events("coder").events if "erase" in each.event]


def test_erasure_reaches_the_name_of_a_file_that_history_did_not_cover(stopped, home):
    daemon = stopped.start(history__max_file_size=100)
    with daemon.client.mount("coder", home):
        tree(home / "memories", {f"{SECRET}.md": "x" * 200})
    daemon.client.erase("coder", path=f"{SECRET}.md")
    daemon.client.erase("coder", text=SECRET)
    assert holding(daemon.folder("coder"), SECRET) == []


def test_erasing_a_path_reaches_or_names_its_content_under_an_earlier_name(daemon, home):
    daemon.seed("coder", {"draft.md": SECRET})
    with daemon.client.mount("coder", home):
        (home / "memories/draft.md").rename(home / "memories/pin.md")
    not_reached = daemon.client.erase("coder", path="pin.md").not_reached
    assert not holding(daemon.state, SECRET) or "draft.md" in str(not_reached)
