"""Lines that come out of a binary file are nobody's."""

from pathlib import Path

import pytest

from tests.support.files import tree

TEXT = "- first\n- café is open\n- 四\n"
NOBODYS = [(line,) for line in TEXT.splitlines()]
BINARY = {
    "a stray NUL": TEXT.replace("first", "fir\0st").encode(),
    "zeros at its start": bytes(5000) + TEXT.encode(),
    "an image at its end": TEXT.encode() + bytes(range(256)) * 4,
    "UTF-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no BOM": TEXT.encode("utf-16-be"),
    "UTF-32": TEXT.encode("utf-32"),
    "its size": (TEXT + f"{'log ' * 250}\n" * 4100).encode(),
}


@pytest.mark.parametrize("mode", ["copy", "link"])
@pytest.mark.parametrize("name", ["MEMORY.md", "mended.md"])
def test_the_task_that_mends_a_file_has_not_written_it(tasks, mode, name):
    for number, content in enumerate(BINARY.values()):
        old, new, task = f"{number}/MEMORY.md", f"{number}/{name}", f"mender{number}"
        tasks.writes("first", {old: content}, mode)
        tasks.writes(task, {old: None, new: f"{TEXT}- mended\n"}, mode)
        assert tasks.blame(new) == [*NOBODYS, ("- mended", task)]


@pytest.mark.parametrize("is_deleted_first", [False, True])
def test_nor_has_one_that_does_so_in_steps(tasks, is_deleted_first):
    tasks.writes("first", {"MEMORY.md": f"{TEXT}\0", "other.md": "- other\n"})
    lease = tasks.begin("mender", "link")
    steps = [
        lambda: tree(Path(lease.path), {"mended.md": TEXT}),
        Path(lease.path, "MEMORY.md").unlink,
    ]
    for step in reversed(steps) if is_deleted_first else steps:
        step()
        tasks.client.blame("coder")
    lease.release()
    assert tasks.blame("mended.md") == NOBODYS


def test_only_the_lines_that_left_it_count_as_moved(tasks):
    tasks.writes("first", {"MEMORY.md": "- moved\n- copied\n\0"})
    tasks.writes("second", {"MEMORY.md": "- copied\n\0", "new.md": "- moved\n- copied\n"})
    assert tasks.blame("new.md") == [("- moved",), ("- copied", "second")]


def test_a_tasks_own_swap_file_takes_none_of_its_lines(tasks):
    lease = tasks.begin("editor", "link")
    tree(Path(lease.path), {"MEMORY.md": "- mine\n", "MEMORY.bin": "\0\n- mine\n"})
    tasks.client.blame("coder")
    Path(lease.path, "MEMORY.bin").unlink()
    lease.release()
    assert tasks.blame() == [("- mine", "editor")]


def test_a_revert_of_the_nul_brings_the_authors_back(tasks):
    tasks.writes("first", {"MEMORY.md": "- a\n"})
    tasks.writes("second", {"MEMORY.md": "- a\n\0"})
    tasks.client.revert("coder", task="second")
    assert tasks.blame() == [("- a", "first")]


@pytest.mark.parametrize("mode", ["copy", "link"])
def test_the_task_that_trims_a_file_too_large_for_history_has_not_written_it(tasks, mode):
    tasks.daemon.restart(history__max_file_size="1MB")
    tasks.writes("first", {"log": BINARY["its size"]})
    tasks.writes("trimmer", {"log": TEXT, "MEMORY.md": "- mine\n"}, mode)
    assert (tasks.blame("log"), tasks.blame()) == (NOBODYS, [("- mine", "trimmer")])


@pytest.mark.parametrize("name", ["MEMORY.md", "new.md"])
def test_a_revert_moves_the_lines_back(tasks, name):
    tasks.writes("first", before := {"old.md": f"{TEXT}\0", "MEMORY.md": "- a\n"})
    tasks.writes("mover", {"old.md": None, name: f"{before.get(name, '')}{TEXT}- mine\n"})
    assert tasks.client.revert("coder", task="mover").warnings == []
    assert tasks.daemon.files("coder") == before


def test_a_revert_keeps_what_is_left_of_a_file_too_large_for_history(tasks):
    tasks.daemon.restart(history__max_file_size="1MB")
    tasks.writes("first", {"log": BINARY["its size"]})
    lease = tasks.begin("trimmer", "link")
    for files in {"MEMORY.md": "- mine\n"}, {"log": TEXT}:
        tree(Path(lease.path), files)
        tasks.client.blame("coder")
    lease.release()
    tasks.client.revert("coder", task="trimmer")
    assert (tasks.daemon.files("coder"), tasks.daemon.conflicts("coder")) == ({}, [{"log": TEXT}])


@pytest.mark.parametrize("was_small", [False, True])
def test_nor_is_it_the_tasks_if_it_deleted_the_file_first(tasks, was_small):
    tasks.daemon.restart(history__max_file_size="1MB")
    for content in ["- first\n"] * was_small + [BINARY["its size"]]:
        tasks.writes("first", {"log": content})
    lease = tasks.begin("trimmer", "link")
    Path(lease.path, "log").unlink()
    tasks.client.blame("coder")
    tree(Path(lease.path), {"log": TEXT, "MEMORY.md": "- mine\n"})
    lease.release()
    assert "trimmer" not in str(tasks.blame("log")) and tasks.blame() == [("- mine", "trimmer")]
    tasks.client.revert("coder", task="trimmer")
    assert tasks.daemon.conflicts("coder") == [{"log": TEXT}] and tasks.lines() == []


def test_a_copys_new_line_in_such_a_file_is_its_own(tasks):
    tasks.daemon.restart(history__max_file_size="1MB")
    tasks.writes("first", {"log": BINARY["its size"][:1_200_000]})
    tasks.writes("trimmer", {"log": f"{TEXT}- mine\n"})
    assert tasks.blame("log") == [*NOBODYS, ("- mine", "trimmer")]


def test_a_revert_counts_no_mended_line_as_the_menders(tasks):
    tasks.writes("first", {"old.md": f"{TEXT}\0"})
    tasks.writes("mender", {"old.md": f"{TEXT}- mine\n"})
    tasks.writes("later", {"old.md": None, "new.md": f"{TEXT}- mine\n"})
    warnings = tasks.client.revert("coder", task="mender").warnings
    assert "new.md keeps 1 line that later work moved there." in warnings


@pytest.mark.parametrize("damaged", [TEXT.replace("\n", "\0", 1), f"\ufeff{TEXT}\0"])
def test_a_nul_for_a_line_end_or_a_bom_gives_the_mender_no_line(tasks, damaged):
    tasks.writes("first", {"MEMORY.md": damaged})
    tasks.writes("mender", {"MEMORY.md": TEXT})
    assert tasks.blame() == NOBODYS
