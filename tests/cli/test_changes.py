"""changes, blame and revert, as someone types them."""

import os
import re
import shlex
import subprocess
from datetime import date, timedelta
from pathlib import Path

import pytest

from tests.support.daemon import MEMORYD

HIDDEN = "\x1b[2K\r\x9b\u202e\u200b\u3164\ufe01\U000e0041\U000e0100"
SPELLED = r"\x1b[2K\r\x9b\u202e\u200b\u3164\ufe01\U000e0041\U000e0100"


def adds(daemon, task, line, *options, store="coder", then="true", status=0):
    script = f'echo "$0" >> "$MEMORYD_MEMORY_DIR/MEMORY.md"; {then}'
    command = "run", store, "--task", task, *options, "--", "sh", "-c", script, line
    return daemon.command(*command, status=status)


def rows(daemon, *command):
    return [re.split(" {2,}", line) for line in daemon.command(*command).stdout.splitlines()[1:]]


def follow(daemon, advice):
    return daemon.command(*shlex.split(advice.rpartition("memoryd ")[2]))


def test_a_task_is_found_and_reverted_and_the_printed_undo_works(daemon):
    for task in "abc":
        adds(daemon, task, f"- from {task}")
    _, (id, state, _, by, what), _ = rows(daemon, "changes", "coder")
    assert (state, by, what) == ("live", "b", "MEMORY.md")
    change, task, day, *line = rows(daemon, "blame", "coder", "MEMORY.md")[1]
    assert (change, task, line) == (id, "b", ["2", "- from b"])
    assert date.today() - date.fromisoformat(day) <= timedelta(1)
    assert "\n+- from b\n" in daemon.command("changes", "show", "coder", id[:6]).stdout

    plan = daemon.command("revert", "coder", "--task", "b", "--dry-run").stdout
    assert plan.endswith("\n-- from b\n - from c\nWould change 1 file and 0 records.\n")
    done = daemon.command("revert", "coder", id).stdout
    assert daemon.files("coder") == {"MEMORY.md": "- from a\n- from c\n"}
    assert rows(daemon, "changes")[0][4].startswith("(revert")
    follow(daemon, done)
    assert daemon.files("coder") == {"MEMORY.md": "- from a\n- from b\n- from c\n"}


@pytest.mark.parametrize(("then", "status"), [("true", 0), ("exit 7", 7), ("kill -9 $$", 137)])
def test_a_run_under_review_is_held_however_it_ends(daemon, then, status):
    said = adds(daemon, "new", "- unchecked", "--mode", "review", then=then, status=status).stderr
    ((store, id, state, *_),) = rows(daemon, "changes", "--held")
    assert (store, state, daemon.files("coder")) == ("coder/default", "held", {})
    assert f"change {id} is held" in said
    assert "memoryd changes review coder/default\n" in said
    assert re.search("Held changes +1\n", daemon.command("status").stdout)
    assert daemon.json("changes", "reject", store, id)["change"]["state"] == "rejected"
    assert daemon.command("changes", "--held").stdout == "No changes are held.\n"
    approved = daemon.command("changes", "approve", store, id).stdout
    assert daemon.files("coder") == {"MEMORY.md": "- unchecked\n"}
    follow(daemon, approved)
    assert daemon.files("coder") == {}


def test_doubt_is_shown_and_no_name_can_pass_for_it(daemon):
    adds(daemon, "a or b", "one")
    adds(daemon, "-", "two")
    leases = [daemon.client.mount("coder", daemon.home(), task=task) for task in "ab"]
    file = Path(leases[0].path, "MEMORY.md").resolve()
    file.write_text("one\ntwo\nthree\n")
    for lease in leases:
        lease.release()
    file.write_text("one\ntwo\nthree\nby hand\n")
    lines = rows(daemon, "blame", "coder")[1:]
    assert [line[1] for line in lines] == ["'a or b'", "'-'", "a or b", "-"]
    assert lines[2][0] == "-"
    assert "task b worked in place too" in daemon.command("diff", "coder", "--task", "a").stderr
    assert daemon.command("diff", "coder", "--task", "a or b").stderr == ""


def test_hidden_characters_are_spelled_out_everywhere(daemon):
    lease = daemon.client.mount("coder", daemon.home(), mode="review", task=f"task{HIDDEN}")
    Path(lease.path, f"path{HIDDEN}").write_text(f"line{HIDDEN}\n")
    assert " is held" in daemon.command("release", lease.lease).stderr
    (change,) = daemon.json("changes")["changes"]
    id = change["id"]
    daemon.command("changes", "approve", "coder", id)
    for command, words in {
        ("changes",): "task path",
        ("changes", "show", "coder", id): "task path line",
        ("blame", "coder"): "task path",
        ("revert", "coder", id, "--dry-run"): "path line",
    }.items():
        printed = daemon.command(*command).stdout
        assert printed.isascii()
        assert all(word + SPELLED in printed for word in words.split())
    first, second = (row[-1] for row in rows(daemon, "blame", "coder")[1:])
    assert rf"{first}\r{second}" == f"line{SPELLED}"


def test_changes_are_chosen_by_task_and_by_time(daemon):
    adds(daemon, "a", "one")
    adds(daemon, "b", "two")
    assert [row[4] for row in rows(daemon, "changes", "--task", "a")] == ["a"]
    for since, count in {"1h": 2, "1ms": 0, "2020-01-31": 2, "2999-01-01T09:00Z": 0}.items():
        assert len(daemon.json("changes", "coder", "--since", since)["changes"]) == count
    assert "nor a date" in daemon.command("changes", "--since", "lately", status=2).stderr


@pytest.mark.parametrize("store", ["show", "review", "ls"])
def test_a_store_may_be_named_like_a_command(daemon, store):
    adds(daemon, "a", "one", store=store)
    assert rows(daemon, "changes", "ls", store)[0][3] == "a"
    assert rows(daemon, "changes", f"{store}/default")[0][3] == "a"


@pytest.mark.parametrize("arguments", [[], ["7be1", "--task", "a"]])
def test_revert_takes_either_an_id_or_a_task(stopped, arguments):
    assert "either" in stopped.command("revert", "coder", *arguments, status=2).stderr


def test_review_steps_through_coloured_diffs_and_shows_a_late_write_again(daemon):
    for task in "abc":
        adds(daemon, task, f"- from {task}", "--mode", "review")
    running = daemon.client.mount("coder", daemon.home(), mode="review", task="d")
    Path(running.path, "d.md").write_text("- shown\n")
    ours, theirs = os.openpty()
    terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen([MEMORYD, "changes", "review"], env=daemon.env, **terminal)
    os.close(theirs)
    with process, open(ours, "r+b", buffering=0) as screen:

        def until_asked():
            shown = b""
            while not shown.endswith(b"(q)uit: "):
                shown += screen.read(4096)
            return shown.decode()

        for task, answer in zip("abc", (b"a\n", b"reject\n", b"s\n"), strict=True):
            assert re.search(rf"\x1b\[32m\S*\+- from {task}", until_asked())
            screen.write(answer)
        assert "+- shown" in until_asked()
        Path(running.path, "d.md").write_text("- shown\n- late\n")
        screen.write(b"a\n")
        assert "+- late" in until_asked()
        screen.write(b"q\n")
        process.wait()
    assert (process.returncode, daemon.files("coder")) == (0, {"MEMORY.md": "- from a\n"})
    states = {each["tasks"][0]: each["state"] for each in daemon.json("changes")["changes"]}
    assert states == {"a": "live", "b": "rejected", "c": "held", "d": "held"}


def test_review_needs_a_terminal(daemon):
    assert "without a terminal" in daemon.command("changes", "review", status=1).stderr
