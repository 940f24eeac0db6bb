import os
import re
import shlex
import subprocess

import pytest

from tests.support import needs
from tests.support.files import DATABASE, holding, tree
from tests.support.waiting import eventually


def erased_under_a_copy(daemon, home, files, path):
    daemon.seed("coder", files)
    lease = daemon.client.mount("coder", home, mode="copy")
    daemon.client.erase("coder", path=path, force=True)
    return lease


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("a.md", "zebra\n---\n", "new\n---\n"),
        ("a.json", '{"facts": ["zebra"]}', '{"facts": ["new"]}'),
        ("a.md", "\0zebra", "new\n"),
    ],
)
def test_a_new_file_at_an_erased_path_is_kept(daemon, home, path, old, new):
    lease = erased_under_a_copy(daemon, home, {path: old}, path)
    tree(home / "memories", {path: new})
    released = lease.release()
    assert (released.warnings, released.unsaved, daemon.files("coder")) == ([], [], {path: new})


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    ("saved", "left"),
    [
        ("zebra one\nzebra two\n", {}),
        ("zebra two\r\n\r\n", {}),
        ("zebra one\nmine\n  zebra two\n", {"d/a.md": "mine\n"}),
    ],
)
def test_only_new_lines_of_a_stale_buffer_are_kept(daemon, home, saved, left, restart):
    lease = erased_under_a_copy(daemon, home, {"d/a.md": "zebra one\nzebra two\n"}, "d")
    if restart:
        daemon.restart()
    tree(home / "memories", {"d/a.md": saved})
    assert "is left out" in " ".join(daemon.client.release(lease.lease).warnings)
    assert (daemon.files("coder"), holding(daemon.state, "zebra")) == (left, [])


def test_lines_that_the_copy_had_not_merged_or_no_longer_had_stay_erased(daemon, home):
    daemon.seed("coder", {"a.md": "zebra before\n"})
    daemon.probe("skip", "notice writes")
    lease = daemon.client.mount("coder", home, mode="copy")
    tree(home / "memories", {"a.md": "zebra unmerged\n"})
    daemon.client.erase("coder", path="a.md", force=True)
    tree(home / "memories", {"a.md": "zebra before\nzebra unmerged\nmine\n"})
    lease.release()
    assert daemon.files("coder") == {"a.md": "mine\n"}


@pytest.mark.parametrize(
    ("path", "old", "saved"),
    [
        ("a.bin", "\0zebra", "\0zebra, mine"),
        ("a.json", '["zebra"]', '["zebra", "mine"]'),
        ("a.toml", "[zebra]\na = 1\n", "[zebra]\nmine = 1\n"),
        ("a.md", "".join(f"zebra {n}\n" for n in range(20_001)), "zebra 7\nmine\n"),
    ],
    ids=["binary", "json", "toml", "long"],
)
def test_a_file_whose_old_part_cannot_be_told_or_cut_stays_in_its_home(
    daemon, home, path, old, saved
):
    lease = erased_under_a_copy(daemon, home, {path: old}, path)
    tree(home / "memories", {path: saved, "b.md": "other\n"})
    released = lease.release()
    assert released.unsaved and "another name" in " ".join(released.warnings)
    assert (daemon.files("coder"), holding(daemon.state, "zebra")) == ({"b.md": "other\n"}, [])
    (home / "memories" / path).rename(home / "memories/kept")
    assert not daemon.client.release(lease.lease).unsaved
    assert daemon.files("coder")["kept"] == saved


def test_a_file_in_a_home_that_was_out_of_reach_is_neither_merged_nor_destroyed(
    daemon, home, holder
):
    daemon.seed("coder", {"a.md": "zebra\n"})
    lease = daemon.client.mount("coder", home, mode="copy", pid=holder.pid)
    holder.kill()
    eventually(lambda: not daemon.leases())
    tree(home / "memories", {"a.md": "zebra\nzebra unseen\n"})
    moved = home.rename(home.with_name("moved"))
    daemon.client.erase("coder", path="a.md")
    moved.rename(home)
    assert lease.release().unsaved
    assert holding(daemon.state, "zebra") == []
    assert "unseen" in (home / "memories/a.md").read_text()


def rename(daemon, old, new, mode="link"):
    with daemon.client.mount("coder", home := daemon.home(), mode=mode):
        (home / "memories" / old).rename(home / "memories" / new)


@pytest.mark.parametrize("mode", ["link", "copy"])
def test_a_files_versions_go_under_each_name_that_it_has_had(daemon, mode):
    daemon.seed("coder", {"c.md": "an earlier file of that name\n"})
    with daemon.client.mount("coder", home := daemon.home()):
        (home / "memories/c.md").unlink()
    for text in "zebra one\n", "zebra two\n":
        daemon.seed("coder", {"c.md": text})
    rename(daemon, "c.md", "d.md", mode)
    daemon.seed("coder", {"d.md": "zebra three\n"})
    rename(daemon, "d.md", "e.md", mode)
    daemon.seed("coder", {"e.md": "zebra four\n"})

    erased = daemon.client.erase("coder", path="e.md")

    assert {each.path for each in erased.erased} == {"c.md", "d.md", "e.md"}
    assert holding(daemon.state, "zebra") == []
    assert holding(daemon.state, "an earlier file of that name")
    assert daemon.client.check(read_data=True).problems == []


def test_other_files_with_the_same_content_stay_and_are_named(daemon, home):
    daemon.seed("coder", dict.fromkeys(["a.md", "twin.md", "edited.md", "gone.md"], "zebra\n"))
    daemon.seed("coder", {"edited.md": "other\n", "gone.md": "went its own way\n"})
    daemon.probe("skip", "notice writes")
    with daemon.client.mount("coder", other := daemon.home()):
        (other / "memories/gone.md").unlink()
    daemon.client.mount("coder", home, mode="copy")
    tree(home / "memories", {"unmerged.md": "zebra\n"})

    said = " ".join(daemon.client.erase("coder", path="a.md", force=True).not_reached)

    assert all(name in said for name in ("twin.md", "edited.md", "unmerged.md", "gone.md"))
    assert daemon.files("coder") == {"twin.md": "zebra\n", "edited.md": "other\n"}
    assert holding(daemon.state, "went its own way")


def test_a_former_name_keeps_nothing_in_a_conflict_or_a_base(daemon, home):
    daemon.seed("coder", {"d.md": "first\n"})
    daemon.probe("skip", "notice writes")
    loser = daemon.client.mount("coder", other := daemon.home(), mode="copy")
    tree(other / "memories", {"d.md": "\0zebra"})
    daemon.seed("coder", {"d.md": "second\n"})
    assert loser.release().migration.conflicts
    daemon.seed("coder", {"d.md": "\0zebra"})
    daemon.seed("coder", {"d.md": "zebra\n"})
    lease = daemon.client.mount("coder", home, mode="copy")
    rename(daemon, "d.md", "e.md")

    daemon.client.erase("coder", path="e.md", force=True)

    assert (holding(daemon.state, "zebra"), daemon.conflicts("coder")) == ([], [])
    assert tree(home / "memories") == {}
    lease.release()
    assert daemon.files("coder") == {}


def named_by(reply):
    """The paths that it says to erase, as a shell would read them."""
    commands = re.findall("`(memoryd erase .*)`", "\n".join(reply.not_reached))
    return {shlex.split(each)[-1] for each in commands}


@pytest.mark.parametrize("erased", ["d/a.md", "d/renamed.md"])
@pytest.mark.parametrize("is_live", [True, False])
def test_files_that_are_named_after_an_erased_one_stay_and_are_named(daemon, is_live, erased):
    names = [
        *("a.md.tmp", "a.md.k2j_x9.tmp", "a.md~", "a.md.~1~", ".a.md.swp", "#a.md#", "a.md.new"),
        *("a.tmp", "a.bak", "a.md-old", "a.md (1)", "._a.md", "a.md.old/x"),
    ]
    copies = {f"d/{name}": f"zebra, half saved as {name}" for name in names}
    others = {path: f"about {path}\n" for path in ("d/a.txt", "d/ba.md.tmp", "a.md.tmp")}
    daemon.seed("coder", {"d/a.md": "zebra\n"} | copies | others)
    with daemon.client.mount("coder") as lease:
        os.rename(f"{lease.path}/d/a.md", f"{lease.path}/{erased}")
        if not is_live:
            for path in copies:
                os.unlink(f"{lease.path}/{path}")

    assert named_by(daemon.client.erase("coder", path=erased)) == set(copies)
    assert daemon.files("coder") == others | (copies if is_live else {})

    for path in copies:
        daemon.client.erase("coder", path=path)
    assert (holding(daemon.state, "zebra"), daemon.files("coder")) == ([], others)
    assert named_by(daemon.client.erase("coder", path=erased)) == set()


@needs.program("bash")
@pytest.mark.parametrize(
    "name",
    ["it's $a \\ b.md", "-a\n'\\b.md", "caf\udce9.md", "会議\u3000メモ.md", "my notes " * 15],
)
def test_the_printed_command_erases_that_copy_and_no_other_stores_file(daemon, name):
    daemon.seed("coder", {f"{name}~": "unrelated\n"})
    daemon.seed("coder/default/c1", {"a.md": "zebra\n", f"{name}~": "zebra\n"})

    said = daemon.command("erase", "coder", "--path", "a.md", "--yes").stdout
    (command,) = set(re.findall("`(memoryd erase .*)`", said))
    subprocess.run(["bash", "-c", f"{command} --yes"], env=daemon.env, check=True)

    assert holding(daemon.state, "zebra") == []
    assert daemon.files("coder") == {f"{name}~": "unrelated\n"}


@pytest.mark.parametrize("is_rejected", [False, True])
def test_a_file_that_is_named_after_an_erased_one_in_a_review_is_named(daemon, is_rejected):
    daemon.seed("coder", {"d/a.md": "zebra\n"})
    daemon.seed("coder", {"d/a.md~": "an older zebra\n"}, mode="review")
    if is_rejected:
        daemon.client.reject("coder", daemon.client.changes("coder").changes[0].id)

    assert named_by(daemon.client.erase("coder", path="d/a.md")) == {"d/a.md~"}

    daemon.client.erase("coder", path="d/a.md~")
    assert holding(daemon.state, "zebra") == []


def test_the_backup_of_a_folder_that_was_renamed_is_named(daemon):
    daemon.seed("coder", {"d/notes/a.md": "zebra\n", "d/notes.bak/a.md": "an older zebra\n"})
    with daemon.client.mount("coder") as lease:
        os.rename(f"{lease.path}/d/notes", f"{lease.path}/d/later")
    assert named_by(daemon.client.erase("coder", path="d/later")) == {"d/notes.bak/a.md"}


def test_a_deleted_copy_with_the_same_content_goes_and_is_not_named(daemon):
    daemon.seed_whole("coder", {"d/a.md": "zebra\n", "d/a.md~": "zebra\n"})
    with daemon.client.mount("coder") as lease:
        os.unlink(f"{lease.path}/d/a.md~")
    assert named_by(daemon.client.erase("coder", path="d/a.md")) == set()
    assert holding(daemon.state, "zebra") == []


def test_a_name_with_no_extension_casts_doubt_only_on_temporary_files(daemon):
    daemon.seed("coder", {path: path for path in ("d/log", "d/log.csv", "d/log.tmp")})
    assert named_by(daemon.client.erase("coder", path="d/log")) == {"d/log.tmp"}


@pytest.mark.parametrize("backup", ["notes.bak", "notes.bak.1"])
def test_a_folders_backup_goes_from_history_too(daemon, backup):
    daemon.seed("coder", {"notes/a.md": "zebra\n", f"{backup}/a.md": "an older zebra\n"})
    reply = daemon.client.erase("coder", path="notes")
    assert f"{backup}/a.md" in [each.path for each in reply.erased]
    assert holding(daemon.state, "zebra") == []


@pytest.mark.parametrize("folder", [".mem_1.tmp", "a.db-wal", "a.db.tmp"])
def test_a_folder_with_the_name_of_a_temporary_file_or_a_log_stays(daemon, folder):
    kept = {f"{folder}/keep.md": "tea\n"}
    daemon.seed("coder", {"a.db": f"{DATABASE}zebra"} | kept, runtime="hermes")
    daemon.client.erase("coder", path="a.db")
    assert daemon.files("coder") == kept


@pytest.mark.parametrize("selection", [{}, {"path": "AGENTS.md"}, {"text": "zebra"}], ids=str)
@pytest.mark.parametrize("mode", ["link", "copy"])
def test_a_backup_beside_a_single_file_is_named(daemon, home, mode, selection):
    daemon.seed("coder", {"AGENTS.md": "zebra\n"})
    daemon.client.mount("coder", home, runtime="deepagents", mode=mode)
    backups = {"AGENTS.md.bak": "zebra\n", ".AGENTS.md.swp": "\0zebra"}
    tree(home, backups | {"work.md": "zebra\n"})
    said = " ".join(daemon.client.erase("coder", **selection, force=True).not_reached)
    assert all(f"{home}/{name}" in said for name in backups) and "work.md" not in said


@pytest.mark.parametrize(
    ("mode", "is_displaced"), [("copy", False), ("review", False), ("link", False), ("link", True)]
)
def test_a_task_that_has_the_erased_file_open_is_told(daemon, home, mode, is_displaced):
    daemon.seed("coder", {"a.md": "zebra\n"})
    lease = daemon.client.mount("coder", home, mode=mode)
    other = daemon.client.mount("coder", daemon.home(), mode="copy")
    with (home / "memories/a.md").open("a") as file:
        if is_displaced:
            daemon.seed("coder", {"a.md": "zebra\nmore\n"}, mode="copy")
        daemon.client.erase("coder", path="a.md", force=True)
        file.write("later\n")
    daemon.restart()
    assert "had it open" in " ".join(daemon.client.release(lease.lease).warnings)
    assert daemon.client.release(other.lease).warnings == []


NOTES = "".join(f"zebra number {n} has stripes\n" for n in range(6))


def test_a_displaced_file_goes_under_its_old_name(daemon, home):
    daemon.seed("coder", {"d.md": NOTES})
    lease = daemon.client.mount("coder", home)
    with (home / "memories/d.md").open("a") as file:
        rename(daemon, "d.md", "e.md", "copy")
        daemon.client.erase("coder", path="e.md", force=True)
        assert holding(daemon.state, "zebra") == []
        file.write("later\n")
    lease.release()
    assert daemon.files("coder") == {"d.md": "later\n"}


@pytest.mark.parametrize("mode", ["copy", "review"])
@pytest.mark.parametrize("edited", ["never", "before the rename", "after the rename"])
def test_a_copy_brings_nothing_back_under_the_old_name(daemon, home, mode, edited):
    daemon.seed("coder", {"d.md": NOTES})
    lease = daemon.client.mount("coder", home, mode=mode)
    for moment in "before the rename", "after the rename":
        if moment == edited:
            tree(home / "memories", {"d.md": NOTES + "zebra too\n"})
            daemon.client.changes("coder")
        if moment == "before the rename":
            rename(daemon, "d.md", "e.md")

    daemon.client.erase("coder", path="e.md", force=True)

    assert holding(daemon.state, "zebra") == holding(home, "zebra") == []
    daemon.restart()
    tree(home / "memories", {"d.md": NOTES + "mine\n"})
    assert "is left out" in " ".join(daemon.client.release(lease.lease).warnings)
    for change in daemon.client.changes("coder", state="held").changes:
        daemon.client.approve("coder", change.id)
    assert (daemon.files("coder"), holding(daemon.state, "zebra")) == ({"d.md": "mine\n"}, [])


@pytest.mark.parametrize("reused", [{}, {"d.md": "another file\n"}], ids=["free", "reused"])
def test_a_file_that_was_renamed_and_edited_at_once_is_followed(daemon, home, reused):
    daemon.probe("skip", "notice writes")
    daemon.seed("coder", {"d.md": "zebra at first\n", "gone.md": "unrelated\n"})
    daemon.seed("coder", {"d.md": NOTES})
    with daemon.client.mount("coder", home):
        for name in "d.md", "gone.md":
            (home / "memories" / name).unlink()
        tree(home / "memories", {"e.md": NOTES + "one more\n"})
    daemon.seed("coder", reused)
    daemon.client.erase("coder", path="e.md")
    assert (daemon.files("coder"), holding(daemon.state, "zebra")) == (reused, [])
    assert holding(daemon.state, "unrelated")


def test_a_rename_that_only_changes_remember_is_followed(stopped):
    daemon = stopped.start(history__keep_last=1, history__keep_daily=0, history__keep_weekly=0)
    for text in "zebra at first\n", NOTES:
        daemon.seed("coder", {"d.md": text})
    rename(daemon, "d.md", "e.md")
    for number in range(3):
        daemon.seed("coder", {"e.md": f"zebra {number}\n"})
    daemon.client.erase("coder", path="e.md")
    assert holding(daemon.state, "zebra") == []


@pytest.mark.parametrize("renamer", ["the store", "the task", "both"])
def test_a_conflict_that_followed_a_rename_keeps_no_base_of_the_old_name(daemon, home, renamer):
    def note(animal):
        return f"The keeper feeds them all at noon.\nThe gate is shut at six.\nMind the {animal}\n"

    def edit(folder, animal, *, renames):
        (folder / "old.md").unlink()
        tree(folder, {"new.md" if renames else "old.md": note(animal)})

    daemon.probe("skip", "notice writes")
    daemon.seed("coder", {"old.md": note("zebra")})
    lease = daemon.client.mount("coder", home, mode="copy")
    edit(daemon.folder("coder") / "files", "lion", renames=renamer != "the task")
    edit(home / "memories", "yak", renames=renamer != "the store")
    [conflict] = lease.release().migration.conflicts
    assert conflict.path == "new.md"

    reply = daemon.client.erase("coder", path="old.md")

    assert holding(daemon.state, "zebra") == []
    assert daemon.conflicts("coder") == [{"new.md": note("yak")}]
    assert any("/files/new.md, which may be the same file" in each for each in reply.not_reached)
    daemon.client.resolve_conflict("coder", conflict.id, keep="merge")
    assert "yak" in daemon.files("coder")["new.md"]


@pytest.mark.parametrize(
    ("mode", "is_released"), [("copy", False), ("review", True), ("link", True)]
)
def test_a_file_that_a_task_has_renamed_and_edited_is_named(daemon, home, mode, is_released):
    daemon.seed("coder", {"a.md": (note := "the zebra has many more stripes than a horse\n")})
    lease = daemon.client.mount("coder", home, mode=mode)
    (home / "memories/a.md").unlink()
    tree(home / "memories", {"b.md": f"{note}or a mule\n"})
    if is_released:
        lease.release()
    assert named_by(daemon.client.erase("coder", path="a.md", force=True)) == {"b.md"}
