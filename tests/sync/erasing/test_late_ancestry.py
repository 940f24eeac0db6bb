"""A binary file or a repository goes if it was made from an erased one, whatever its name is."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from memoryd.model.erasing.ancestry import key_of_place
from tests.support import postgres
from tests.support.files import DATABASE as HEADER
from tests.support.files import holding, tree
from tests.support.git import git
from tests.support.waiting import eventually
from tests.sync.unheard import OLD, erase_and_leave, go_on_until_overdue, kept, meet

pytestmark = [postgres.needed, pytest.mark.xdist_group("ancestry")]


def write(**files):
    return lambda notes: tree(notes, files)


def move(old, new):
    return lambda notes: os.renames(notes / old, notes / new)


def remove(name):
    return lambda notes: (shutil.rmtree if (notes / name).is_dir() else os.unlink)(notes / name)


def commit(folder, text):
    def step(notes):
        tree(notes / folder, {"m.md": text})
        for command in "init -q", "add .", "commit -qm more":
            git(notes / folder, *command.split())

    return step


def crash_in(name, row):
    """Its rows stay in the log, so its main file is like that of any other."""
    script = """if True:
        import os, sqlite3, sys
        db = sqlite3.connect(sys.argv[1], isolation_level=None)
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS t (x)")
        db.execute("INSERT INTO t VALUES (?)", sys.argv[2:])
        os._exit(0)"""

    def step(notes):
        (notes / name).parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, "-c", script, notes / name, row], check=True)

    return step


def at_once(*steps):
    return lambda notes: [step(notes) for step in steps]


def run_git(folder, command):
    return lambda notes: git(notes / folder, *command.split())


def do(host, *steps, mode="link", is_online=True):
    """As one task, with a merge and a snapshot after each step."""
    with host.client.mount("coder", host.home(), mode=mode) as lease:
        for step in steps:
            step(Path(lease.path, "notes"))
            eventually(lambda: tree(Path(lease.path)).items() <= host.files("coder").items())
            if is_online:
                host.client.sync()
    if is_online:
        host.client.sync()


def kept_names(host):
    paths = (path for each in host.client.conflicts("coder").conflicts for path in each.files)
    telling = (path for path in paths if ".git/" not in path or path.endswith(".git/HEAD"))
    return sorted(path.removeprefix("notes/") for path in telling)


def erased_unheard(fleet, postgres, *old):
    """The first host has erased what those steps made, and is stopped. The second is running."""
    a, b = fleet.host(), fleet.host()
    do(a, *old)
    b.client.sync("coder")
    postgres.stop()
    erase_and_leave(postgres, a)
    return a, b.restart()


BINARY, DATABASE, REPOSITORY = write(m="zebra\0"), crash_in("d/m", "zebra"), commit("r", OLD)
EDIT_BOTH = write(m="new\0two", n="zebra\0two")
CASES = {
    "moved": (BINARY, [[move("m", "n")], [write(n="zebra\0two")]], []),
    "edited": (BINARY, [[write(m="zebra\0two")], [move("m", "x/n")]], []),
    "made text": (BINARY, [[write(m="zebra two\n")], [move("m", "n")], [write(n="zebra\n")]], []),
    "made binary": (write(m=OLD), [[write(m="zebra\0")], [move("m", "n")]], []),
    "emptied, and made binary": (
        write(m=OLD),
        [[write(m=""), write(m="zebra\0")], [move("m", "n")]],
        [],
    ),
    "removed, and made binary": (
        write(m=OLD),
        [[remove("m"), write(m="zebra\0")], [move("m", "n")]],
        [],
    ),
    "a text's name reused": (
        write(m=OLD),
        [[remove("m")], [write(m="new\0")], [move("m", "n")]],
        ["n"],
    ),
    "saved anew": (BINARY, [[remove("m"), write(m="zebra\0two")]], []),
    "saved beside a backup": (BINARY, [[move("m", "m.old"), write(m="zebra\0two")]], []),
    "made binary beside a backup": (write(m=OLD), [[move("m", "m.old"), write(m="zebra\0")]], []),
    "emptied first": (BINARY, [[write(m=""), write(m="zebra\0two")]], []),
    "begun alike": (write(m="\0", z="zebra"), [[write(n="\0")], [write(n="new\0")]], ["n"]),
    "alike until another task's deletion": (
        write(m="\0", z="zebra"),
        [[write(n="\0")], [remove("m")], [write(n="new\0")]],
        ["n"],
    ),
    "copied and deleted": (BINARY, [[write(n="zebra\0"), remove("m"), write(n="zebra\0two")]], []),
    "name reused": (BINARY, [[remove("m")], [write(m="new\0")], [write(m="new\0two")]], ["m"]),
    "name reused for a text": (BINARY, [[remove("m")], [write(m="new\n")]], ["m"]),
    "later name reused": (BINARY, [[move("m", "n")], [move("n", "o")], [write(n="new\0")]], ["n"]),
    "edited elsewhere": (
        BINARY,
        [[move("m", "../m")], [write(**{"../m": "zebra\0two"})], [move("../m", "m")]],
        [],
    ),
    "swapped": (
        BINARY,
        [[write(n="new\0")], [move("m", "t"), move("n", "m"), move("t", "n")], [EDIT_BOTH]],
        ["m"],
    ),
    "rotated": (
        BINARY,
        [
            [write(k="new\0")],
            [at_once(move("m", "n"), move("k", "m"))],
            [EDIT_BOTH],
        ],
        ["m"],
    ),
    "moved database": (DATABASE, [[move("d", "e")], [crash_in("e/m", "two")]], []),
    "database anew": (DATABASE, [[remove("d")], [crash_in("d/m", "new")]], ["d/m", "d/m-wal"]),
    "moved database named like a log": (
        crash_in("d/m-journal", "zebra"),
        [[move("d", "e")], [crash_in("e/m-journal", "two")]],
        [],
    ),
    "moved, then without its log": (
        write(**{"d/m": f"{HEADER}zebra", "d/m-wal": "one\0"}),
        [[move("d", "e")], [write(**{"e/m": f"{HEADER}zebra two"}), remove("e/m-wal")]],
        [],
    ),
    "anew, then without its log": (
        write(m=f"{HEADER}zebra"),
        [[remove("m")], [write(**{"m": f"{HEADER}new", "m-wal": "one\0"}), remove("m-wal")]],
        ["m"],
    ),
    "repository with no objects": (
        at_once(write(**{"r/a": OLD}), run_git("r", "init -q")),
        [[commit("r", "new\n")]],
        ["r/m.md"],
    ),
    "repository begun anew": (
        at_once(write(**{"r/a": OLD}), run_git("r", "init -q")),
        [[remove("r")], [run_git(".", "init -q r"), commit("r", "new\n")]],
        ["r/.git/HEAD", "r/m.md"],
    ),
    "cloned": (
        REPOSITORY,
        [[run_git(".", "clone -q r s"), remove("r"), commit("s", "new\n")]],
        ["s/m.md"],
    ),
    "cloned, and seen half removed": (
        REPOSITORY,
        [
            [
                run_git(".", "clone -q r s"),
                remove("r/.git/refs"),
                remove("r"),
                commit("s", "new\n"),
            ]
        ],
        ["s/m.md"],
    ),
    "repository with a shared object": (
        at_once(write(**{"r/.keep": ""}), REPOSITORY),
        [
            [remove("r")],
            [
                at_once(write(**{"r/.keep": ""}), run_git("r", "init -q"), run_git("r", "add .")),
                commit("r", "new\n"),
            ],
        ],
        ["r/.git/HEAD", "r/m.md"],
    ),
    "moved repository": (REPOSITORY, [[move("r", "s")], [commit("s", "new\n")]], ["s/m.md"]),
    "new repository": (REPOSITORY, [[commit("s", "new\n")]], ["s/.git/HEAD", "s/m.md"]),
    "repository anew": (
        REPOSITORY,
        [[remove("r")], [commit("r", "new\n")]],
        ["r/.git/HEAD", "r/m.md"],
    ),
    "now a folder": (
        lambda notes: notes.write_text(OLD),
        [[Path.unlink], [write(n=f"{OLD}new\n")]],
        ["n"],
    ),
}


@pytest.mark.parametrize("keeper", ["writer", "overdue host"])
@pytest.mark.parametrize("case", CASES)
def test_only_what_was_made_from_an_old_file_goes(fleet, postgres, case, keeper):
    old, tasks, left = CASES[case]
    a, b = erased_unheard(fleet, postgres, old)
    for steps in tasks:
        do(b, *steps)
    if keeper == "writer":
        meet(fleet, postgres, a, b)
    else:
        go_on_until_overdue(fleet, postgres, a, b).sync()
    assert kept_names(b if keeper == "writer" else a) == left
    assert holding(a.state, "zebra") == holding(b.state, "zebra") == []


@pytest.mark.parametrize("mode", ["link", "copy"])
@pytest.mark.parametrize("case", ["moved", "moved repository"])
def test_a_host_that_never_had_a_renamed_file_knows_its_age(fleet, postgres, case, mode):
    old, (renaming, editing), left = CASES[case]
    a, b = erased_unheard(fleet, postgres, old)
    do(b, *renaming, mode=mode)
    (c := fleet.host()).client.sync("coder")
    do(c, *editing)
    meet(fleet, postgres, a, b, c)
    assert (kept_names(b), kept_names(c)) == ([], left)


@pytest.mark.parametrize("is_first", [True, False])
def test_a_new_file_outlasts_an_old_one_that_is_moved_to_its_name(fleet, postgres, is_first):
    a, b = erased_unheard(fleet, postgres, BINARY)
    (c := fleet.host()).client.sync("coder")
    for host, step in [(c, write(n="new\0")), (b, move("m", "n"))][:: 1 if is_first else -1]:
        postgres.stop()
        do(host, step, is_online=False)
    meet(fleet, postgres, *[c, b][:: 1 if is_first else -1], a)
    assert kept_names(c) == ["n"] and holding(c.state, "new\0")
    assert [path for each in fleet.hosts for path in holding(each.state, "zebra")] == []


def test_a_running_task_may_reuse_the_name_that_an_earlier_one_freed(fleet, postgres):
    a, b = erased_unheard(fleet, postgres, BINARY)
    do(b, remove("m"))
    with b.client.mount("coder") as lease:
        b.stop()
        a.start().client.sync()
        tree(Path(lease.path), {"notes/m": "new\0"})
        b.start().client.sync()
    assert kept_names(b) == ["m"]


def test_a_copy_may_remove_the_old_name_only_later(fleet, postgres):
    old, (steps,), _ = CASES["copied and deleted"]
    a, b = erased_unheard(fleet, postgres, old)
    do(b, *steps, mode="copy")
    meet(fleet, postgres, a, b)
    assert holding(b.state, "zebra") == []


@pytest.mark.parametrize("has_seen", [True, False])
def test_a_file_that_another_host_removed_is_saved_only_by_who_saw_it(fleet, postgres, has_seen):
    a, b = erased_unheard(fleet, postgres, BINARY)
    (c := fleet.host()).client.sync("coder")
    steps = [lambda _: do(b, remove("m")), write(m="new\0")]
    if not has_seen:
        steps.pop(0)(None)
    do(c, *steps)
    meet(fleet, postgres, a, b, c)
    assert kept_names(c) == ([] if has_seen else ["m"])


@pytest.mark.parametrize("name", ["m", "m.new"])
def test_an_edit_after_the_date_was_set_back_is_still_of_the_old_file(fleet, postgres, name):
    a, b = erased_unheard(fleet, postgres, BINARY)
    b.let_pass(-3600, date_only=True)
    do(b, write(**{name: "zebra\0two"}), move(name, "m"), move("m", "n"))
    meet(fleet, postgres, a, b)
    assert holding(b.state, "zebra") == []


def test_a_file_that_was_elsewhere_at_the_time_is_kept_when_it_comes_back(fleet, postgres):
    away = [move("m", "../m"), write(**{"../m": "new\0two"}, z=OLD)]
    a, b = erased_unheard(fleet, postgres, write(m="new\0"), *away)
    do(b, move("../m", "m"))
    meet(fleet, postgres, a, b)
    assert kept_names(b) == ["m"]


def test_a_host_that_never_had_a_file_at_its_old_place_knows_it_there(fleet, postgres):
    old, (leaving, editing, returning), _ = CASES["edited elsewhere"]
    a, b = erased_unheard(fleet, postgres, old)
    do(b, *leaving, *editing)
    (c := fleet.host()).client.sync("coder")
    for text in "walnut", "almond":
        c.client.erase("coder", text=text)
    do(c, *returning)
    meet(fleet, postgres, a, b, c)
    assert holding(c.state, "zebra") == []


@pytest.mark.parametrize("what", [{"text": "walnut"}, {"path": "notes/walnut/m"}], ids=str)
def test_the_key_of_a_place_goes_with_its_name(fleet, what):
    a, key = fleet.host(), key_of_place("notes/walnut")
    do(a, write(**{"walnut/m": "one\0"}))
    do(a, move("walnut/m", "n"), write(n="two\0"))
    (b := fleet.host()).client.sync("coder")
    assert holding(b.state, key)
    a.client.erase("coder", **what)
    fleet.sync()
    assert [holding(e.state, text) for e in (a, b) for text in (key, "walnut")] == [[]] * 4
    assert key not in fleet.dump()


def test_a_text_that_was_unreadable_at_the_time_keeps_its_new_words(fleet, postgres):
    a, b = fleet.host(), fleet.host()
    do(b, write(m=OLD))
    a.client.sync("coder")
    (b.folder("coder") / "files/notes/m").chmod(0)
    b.client.sync()
    postgres.stop()
    erase_and_leave(postgres, a)
    (b.folder("coder") / "files/notes/m").chmod(0o600)
    do(b.restart(), move("m", "n"), write(n=f"{OLD}new\n"))
    meet(fleet, postgres, a, b)
    assert kept(b) == {"notes/n": "new\n"}


def test_another_host_keeps_its_new_words_in_a_text_that_was_too_large_here(fleet, postgres):
    a, b, c = fleet.host(), fleet.host(history__max_file_size=1000), fleet.host()
    do(b, write(m=OLD), write(m=OLD * 100))
    a.client.sync("coder")
    postgres.stop()
    erase_and_leave(postgres, a)
    do(b.restart(), write(m=f"{OLD}\n"))
    c.restart().client.sync("coder")
    do(c, write(m=f"{OLD}\nnew\n"))
    meet(fleet, postgres, a, b, c)
    assert kept(c) == {"notes/m": "new\n"}


def grow(name):
    def step(notes):
        notes.mkdir(exist_ok=True)
        with (notes / name).open("ab") as file:
            file.write(bytes(2000))

    return step


LARGE = {
    "grown and moved": ([], [("link", grow("m")), ("link", move("m", "n"))], []),
    "moved and edited": ([grow("m")], [("link", move("m", "n")), ("link", grow("n"))], []),
    "moved and shrunk": (
        [grow("m")],
        [("link", move("m", "n")), ("link", write(n="zebra\0."))],
        [],
    ),
    "moved and shrunk at once": (
        [grow("m")],
        [("link", at_once(move("m", "n"), write(n="zebra\0.")))],
        [],
    ),
    "moved and seen empty": (
        [grow("m")],
        [("link", at_once(move("m", "n"), write(n="")), write(n="zebra\0."))],
        [],
    ),
    "moved in a copy": ([grow("m")], [("copy", move("m", "n")), ("link", grow("n"))], []),
    "new": ([grow("m")], [("link", grow("n")), ("link", move("n", "o"))], ["o"]),
    "name reused": ([grow("m")], [("link", remove("m")), ("link", grow("m"))], ["m"]),
}


@pytest.mark.parametrize("case", LARGE)
def test_so_does_a_file_that_history_does_not_cover(fleet, postgres, case):
    before, after, left = LARGE[case]
    a, b = fleet.host(), fleet.host(history__max_file_size=1000)
    do(b, BINARY, *before)
    a.client.sync("coder")
    postgres.stop()
    erase_and_leave(postgres, a)
    b.restart()
    for mode, *steps in after:
        do(b, *steps, mode=mode)
    meet(fleet, postgres, a, b)
    assert (kept_names(b), holding(b.state, "zebra")) == (left, [])


@pytest.mark.parametrize("away", [False, True], ids=["during a snapshot", "by way of its home"])
def test_so_it_does_if_a_snapshot_finds_it_under_neither_name(fleet, postgres, away):
    a, b = fleet.host(), fleet.host(history__max_file_size=1000)
    do(b, BINARY, grow("m"))
    a.client.sync("coder")
    postgres.stop()
    erase_and_leave(postgres, a)
    with b.restart().client.mount("coder", home := b.home()) as lease:
        notes = Path(lease.path, "notes")
        between = home / "m" if away else notes / "n"
        with b.paused("record a snapshot", partial(touch_and_sync, b, notes), after=True) as sync:
            (notes / "m").rename(between)
            between.write_text("zebra\0.")
        sync.result()
        b.client.sync()
        between.rename(notes / "n")
    meet(fleet, postgres, a, b)
    assert (kept_names(b), holding(b.state, "zebra")) == ([], [])


def touch_and_sync(host, notes):
    tree(notes.parent, {"other.md": "tea\n"})
    host.client.sync()


@pytest.mark.parametrize(
    "part", [{"ages": [-(10**311)]}, {"forms": [[0, "liquid"]]}, {"left": [5]}]
)
def test_a_past_that_makes_no_sense_is_left_out(fleet, part):
    a, b = fleet.host(), fleet.host()
    do(a, BINARY)
    ((told,),) = fleet.sql("SELECT authors::text FROM memoryd.items WHERE kind = 'f'")
    malformed = json.dumps({"file": json.loads(told)["file"] | part})
    fleet.sql("UPDATE memoryd.items SET authors = %s WHERE kind = 'f'", malformed)
    b.client.sync("coder")
    do(b, write(m="zebra\0two"))
    fleet.sync()
    assert a.files("coder") == {"notes/m": "zebra\0two"}
