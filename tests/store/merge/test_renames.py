"""A rename beside an edit follows the file, and a doubtful one keeps both files."""

from pathlib import Path

import pytest

from tests.support import faults
from tests.support.files import holding, tree
from tests.support.waiting import eventually

NOTES = "".join(
    f"- {line}\n"
    for line in (
        "Deploy on Mondays",
        "The staging host is called birch",
        "Ask Ana before a migration",
        "Backups run at four",
        "Never force a push",
        "The linter is strict about imports",
    )
)
EDITED = NOTES.replace("Mondays", "Tuesdays")
MORE = "- Tickets go in the tracker\n"


class Task:
    def __init__(self, daemon, mode="copy"):
        self.daemon = daemon
        self.lease = daemon.client.mount("coder", daemon.home(), mode=mode)
        self.path = Path(self.lease.path)

    def write(self, files):
        tree(self.path, files)
        return self

    def move(self, old, new):
        (self.path / new).parent.mkdir(exist_ok=True)
        (self.path / old).rename(self.path / new)
        return self

    def delete(self, path):
        (self.path / path).unlink()
        return self

    def merged(self, path, text):
        """Wait for the watcher to make this live."""
        live = self.daemon.folder("coder") / "files" / path
        eventually(lambda: live.exists() and text in live.read_text())
        return self

    def release(self, **options):
        return " ".join(self.daemon.client.release(self.lease.lease, **options).warnings)


def start(daemon, files, *, watched=False):
    if not watched:
        daemon.probe("skip", "notice writes")
    daemon.seed("coder", files)
    return Task(daemon), Task(daemon)


@pytest.fixture(params=["the rename first", "the edit first"])
def finish(request):
    """Releases the renaming task and the other, and returns their warnings."""
    step = 1 if request.param == "the rename first" else -1
    return lambda *tasks: "".join(task.release() for task in tasks[::step])


@pytest.mark.parametrize(
    ("before", "renamed", "edited", "after"),
    [
        (NOTES, NOTES, EDITED, EDITED),
        (NOTES, NOTES + MORE, EDITED, EDITED + MORE),
        ("one\n", "one\n", "two\n", "two\n"),
        ("\0one", "\0one", "\0two", "\0two"),
    ],
    ids=["plain", "with its own edit", "short", "binary"],
)
def test_an_edit_follows_a_rename(daemon, finish, before, renamed, edited, after):
    a, b = start(daemon, {"old.md": before, "other.md": "other\n"})
    a.move("old.md", "new.md").write({"new.md": renamed})
    assert finish(a, b.write({"old.md": edited})) == ""
    assert daemon.files("coder") == {"new.md": after, "other.md": "other\n"}
    assert daemon.conflicts("coder") == []


def test_a_clash_is_a_conflict_under_the_new_name(daemon, finish):
    a, b = start(daemon, {"old.md": NOTES})
    other = NOTES.replace("Mondays", "Fridays")
    finish(a.move("old.md", "new.md").write({"new.md": other}), b.write({"old.md": EDITED}))
    sides = [daemon.files("coder"), *daemon.conflicts("coder")]
    assert sorted(sides, key=str) == [{"new.md": other}, {"new.md": EDITED}]


def test_a_renamed_folder_takes_even_its_empty_and_equal_files(daemon, finish):
    files = {"notes.md": NOTES, "empty.md": "", "one.md": "same\n", "two.md": "same\n"}
    a, b = start(daemon, {f"old/{name}": text for name, text in files.items()})
    edits = {"notes.md": EDITED, "empty.md": "full\n", "two.md": "same\nmore\n"}
    finish(a.move("old", "new"), b.write({f"old/{name}": text for name, text in edits.items()}))
    assert daemon.files("coder") == {f"new/{name}": text for name, text in (files | edits).items()}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"old.md": ""}, {"new.md": ""}),
        ({"old.md": NOTES, "twin.md": NOTES}, {"new.md": NOTES, "twin.md": NOTES}),
        ({"old.md": NOTES, "twin.md": NOTES}, {"new.md": NOTES, "newer.md": NOTES}),
        ({"old.md": NOTES}, {"new.md": NOTES, "newer.md": NOTES}),
        ({"old.md": NOTES}, {"new.md": NOTES[:60] + MORE * 2}),
        ({"old.md": f"{NOTES}a\n", "t.md": NOTES}, {"new.md": f"{NOTES}b\n", "t.md": NOTES}),
        ({"05-01.md": f"{NOTES}rain\n"}, {"05-02.md": f"{NOTES}sun\n"}),
    ],
    ids=["empty", "a twin", "two twins", "split", "rewritten", "a template", "another day"],
)
def test_a_doubtful_rename_keeps_both_and_says_so(daemon, finish, before, after):
    a, b = start(daemon, before)
    for path in before.keys() - after.keys():
        a.delete(path)
    edit = {min(before): before[min(before)] + MORE}
    assert "may have been renamed" in finish(a.write(after), b.write(edit))
    assert daemon.files("coder") == after | edit


@pytest.mark.parametrize("after", [{"new.md": "Something else\n"}, {"old.md.bak": NOTES}])
def test_an_edit_never_goes_to_a_stranger_or_a_backup(daemon, finish, after):
    a, b = start(daemon, {"old.md": NOTES})
    assert "deleted" in finish(a.delete("old.md").write(after), b.write({"old.md": EDITED}))
    assert daemon.files("coder") == after | {"old.md": EDITED}


def test_a_copy_is_no_rename(daemon, finish):
    a, b = start(daemon, {"old.md": NOTES})
    finish(a.write({"new.md": NOTES}), b.write({"old.md": EDITED}))
    assert daemon.files("coder") == {"new.md": NOTES, "old.md": EDITED}


def test_two_new_names_are_both_kept(daemon):
    a, b = start(daemon, {"old.md": NOTES})
    a.move("old.md", "a.md").release()
    warning = b.move("old.md", "b.md").write({"b.md": EDITED}).release()
    assert "renamed to a.md there, and to b.md" in warning
    assert daemon.files("coder") == {"a.md": NOTES, "b.md": EDITED}


@pytest.mark.parametrize("watched", [False, True])
def test_the_same_new_name_merges_from_the_old_file(daemon, watched):
    a, b = start(daemon, {"old.md": NOTES}, watched=watched)
    a.move("old.md", "new.md").write({"new.md": EDITED}).release()
    b.write({"old.md": NOTES + MORE}).move("old.md", "new.md")
    if watched:
        b.merged("new.md", MORE)
    assert b.release() == ""
    assert daemon.files("coder") == {"new.md": EDITED + MORE}


def test_a_rename_onto_a_strangers_new_file_loses_neither(daemon):
    a, b = start(daemon, {"old.md": NOTES})
    a.write({"new.md": MORE}).release()
    b.move("old.md", "new.md").release()
    assert daemon.files("coder") == {"new.md": MORE + NOTES}


def test_a_rename_outlives_a_deletion(daemon, finish):
    a, b = start(daemon, {"old.md": NOTES})
    assert "new.md" in finish(a.move("old.md", "new.md"), b.delete("old.md"))
    assert daemon.files("coder") == {"new.md": NOTES}


def test_a_file_may_move_into_a_folder_of_its_own_name(daemon):
    a, _ = start(daemon, {"notes": NOTES})
    assert a.delete("notes").write({"notes/index.md": NOTES}).release() == ""
    assert daemon.files("coder") == {"notes/index.md": NOTES}


@pytest.mark.parametrize("mode", ["copy", "link"])
def test_each_of_many_edits_follows_once(daemon, mode):
    daemon.seed("coder", {"old.md": NOTES})
    a, b, text = Task(daemon, mode), Task(daemon), NOTES + "- first\n"
    b.write({"old.md": text}).merged("old.md", "first")
    a.move("old.md", "new.md").release()
    for word, name in ("second", "new.md"), ("third", "new.md"), ("fourth", "newer.md"):
        if name == "newer.md":
            Task(daemon, mode).move("new.md", name).release()
        text += f"- {word}\n"
        b.write({"old.md": text}).merged(name, word)
    assert b.release() == ""
    assert daemon.files("coder") == {"newer.md": text}


def test_edits_made_while_both_names_are_live_meet_in_the_new_one(daemon):
    a, b = start(daemon, {"old.md": NOTES}, watched=True)
    a.move("old.md", "new.md").merged("new.md", NOTES)
    late = Task(daemon)
    b.write({"old.md": EDITED}).merged("old.md", EDITED)
    assert a.release() + b.release() + late.write({"old.md": NOTES + MORE}).release() == ""
    assert daemon.files("coder") == {"new.md": EDITED + MORE}


def test_tidying_one_of_two_live_names_away_never_removes_both(daemon, finish):
    a, _ = start(daemon, {"old.md": NOTES}, watched=True)
    a.move("old.md", "new.md").merged("new.md", NOTES)
    assert "isn't deleted" in finish(a, Task(daemon).delete("new.md"))
    assert list(daemon.files("coder").values()) == [NOTES]


def test_a_failed_tasks_rename_leaves_the_old_file(daemon):
    a, b = start(daemon, {"old.md": NOTES})
    a.move("old.md", "new.md").write({"new.md": NOTES + MORE}).release(failed=True)
    b.write({"old.md": EDITED}).release()
    assert daemon.files("coder") == {"old.md": EDITED, "new.md": NOTES + MORE}


def test_a_lapsed_tasks_rename_leaves_the_old_file(daemon, holder):
    b, _ = start(daemon, {"old.md": NOTES})
    lease = daemon.client.mount("coder", daemon.home(), mode="copy", pid=holder.pid)
    Path(lease.path, "old.md").rename(Path(lease.path, "new.md"))
    holder.kill()
    eventually(lambda: lease.lease not in daemon.leases())
    b.write({"old.md": EDITED}).release()
    assert daemon.files("coder") == {"old.md": EDITED, "new.md": NOTES}


@pytest.mark.parametrize("what", [{"path": "zanzibar.md"}, {"text": "zanzibar"}])
def test_an_erasure_reaches_the_new_name(daemon, what):
    a, _ = start(daemon, {"old.md": NOTES})
    a.move("old.md", "zanzibar.md").release()
    Task(daemon).delete("zanzibar.md").release()
    daemon.client.erase("coder", force=True, **what)
    assert holding(daemon.state, "zanzibar") == []


def test_past_the_bound_on_work_files_still_go_with_their_folder(daemon):
    files = {f"{n}.md": f"{NOTES * 200}{n}\n" for n in range(60)}
    a, b = start(daemon, {f"old/{name}": text for name, text in files.items()})
    a.move("old", "new").write({f"new/{n}.md": f"{NOTES * 200}{n}\n{MORE}" for n in range(1, 60)})
    a.release()
    b.write({"old/7.md": f"{MORE}{files['7.md']}"}).release()
    live = daemon.files("coder")
    assert (len(live), live["new/7.md"]) == (60, f"{MORE}{files['7.md']}{MORE}")


@pytest.mark.parametrize("prefix", ["", "\0"], ids=["text", "binary"])
def test_a_kill_during_a_rename_neither_loses_nor_doubles_the_edit(tmp_path, prefix):
    def prepare(daemon):
        a, b = start(daemon, {"old.md": prefix + NOTES})
        b.write({"old.md": prefix + NOTES + MORE}).release()
        return a.move("old.md", "new.md").lease.lease

    def verify(daemon, lease, _):
        assert prefix + NOTES + MORE in daemon.files("coder").values()
        if lease in daemon.leases():
            daemon.client.release(lease)
        assert daemon.files("coder") == {"new.md": prefix + NOTES + MORE}
        assert daemon.conflicts("coder") == []

    faults.sweep(tmp_path, "kill", prepare, lambda _, client, lease: client.release(lease), verify)


@pytest.mark.parametrize("mode", ["copy", "review"])
@pytest.mark.parametrize("other", [NOTES, NOTES + MORE], ids=["equal", "alike"])
@pytest.mark.parametrize("is_older", [True, False])
def test_a_file_that_another_task_made_is_no_new_name(daemon, mode, other, is_older):
    daemon.seed("coder", {"old.md": NOTES} | ({"other.md": other} if is_older else {}))
    editor = Task(daemon, mode)
    if not is_older:
        daemon.seed("coder", {"other.md": other})
    Task(daemon).delete("old.md").lease.release()
    if held := editor.write({"old.md": EDITED}).lease.release().held:
        daemon.command("changes", "show", "coder", held)
        daemon.command("changes", "approve", "coder", held)
    assert daemon.files("coder") == {"old.md": EDITED, "other.md": other}


def test_an_edit_follows_two_tasks_renames_in_turn(daemon):
    daemon.seed("coder", {"old.md": NOTES})
    editor = Task(daemon)
    Task(daemon).move("old.md", "middle.md").lease.release()
    Task(daemon).move("middle.md", "new.md").lease.release()
    editor.write({"old.md": EDITED}).lease.release()
    assert daemon.files("coder") == {"new.md": EDITED}
