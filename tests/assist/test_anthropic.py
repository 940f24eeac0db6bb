import asyncio
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from anthropic import Anthropic
from anthropic.lib.tools import ToolError
from anthropic.tools.memory import BetaLocalFilesystemMemoryTool

from memoryd import AnthropicMemory, AsyncAnthropicMemory, AsyncClient, MemorydError, fs
from tests.support.files import holding, tree
from tests.support.waiting import eventually

NOTE = "/memories/a.md"


@pytest.fixture
def memory(client):
    return AnthropicMemory(client, "coder", task="41")


def drive(endpoint, memory, *commands):
    """Have the SDK's runner take these commands from the model, and give their results."""
    calls = [
        {"type": "tool_use", "id": f"call{number}", "name": "memory", "input": command}
        for number, command in enumerate(commands)
    ]
    message = {"type": "message", "role": "assistant", "usage": {"output_tokens": 1}}
    endpoint.replies += [
        message | {"content": calls, "stop_reason": "tool_use"},
        message | {"content": [{"type": "text", "text": "done"}], "stop_reason": "end_turn"},
    ]
    with Anthropic(base_url=endpoint.url, api_key="dummy") as sdk:
        sdk.beta.messages.tool_runner(
            model="scripted",
            max_tokens=100,
            messages=[{"role": "user", "content": "go"}],
            tools=[memory],
        ).until_done()
    return endpoint.requests[-1]["messages"][-1]["content"]


def test_the_sdks_runner_uses_all_six_commands_and_each_change_is_kept(daemon, endpoint, memory):
    *done, missing = drive(
        endpoint,
        memory,
        {"command": "create", "path": NOTE, "file_text": "tabs\nvim\n"},
        {"command": "str_replace", "path": NOTE, "old_str": "tabs", "new_str": "spaces"},
        {"command": "insert", "path": NOTE, "insert_line": 1, "insert_text": "tea"},
        {"command": "rename", "old_path": NOTE, "new_path": "/memories/old/b.md"},
        {"command": "view", "path": "/memories"},
        {"command": "view", "path": "/memories/old/b.md", "view_range": [2, -1]},
        {"command": "delete", "path": "/memories/old"},
        {"command": "view", "path": "/memories/old/b.md"},
    )
    assert not any(each.get("is_error") for each in done)
    assert done[4]["content"].endswith("15B\t/memories/old/b.md")
    assert done[5]["content"].endswith("numbers:\n     2\ttea\n     3\tvim\n     4\t")
    assert (missing["is_error"], str(daemon.state) in str(missing)) == (True, False)
    assert (daemon.files("coder"), daemon.leases()) == ({}, [])

    assert [each.tasks for each in daemon.client.changes("coder").changes] == [["41"]] * 5
    before_the_deletion = daemon.client.log("coder").snapshots[1]
    daemon.client.restore("coder", before_the_deletion.id)
    assert daemon.files("coder") == {"old/b.md": "spaces\ntea\nvim\n"}


def test_a_snapshot_in_the_middle_of_a_write_does_not_hold_the_staged_file(
    daemon, memory, monkeypatch
):
    daemon.seed("coder", {"a.md": "tabs\n"})
    publish, seen = fs.Folder.publish, []

    def publish_after_a_snapshot(*arguments, **options):
        seen.append(len(daemon.files("coder")))
        daemon.client.diff("coder")  # Takes a snapshot, as the watcher may at any moment.
        publish(*arguments, **options)

    monkeypatch.setattr(fs.Folder, "publish", publish_after_a_snapshot)
    memory.call({"command": "insert", "path": NOTE, "insert_line": 1, "insert_text": "tea"})

    assert seen == [2]
    assert [each.changed for each in daemon.client.log("coder").snapshots] == [1, 1]


def test_a_fork_or_an_export_does_not_hold_a_staged_file(daemon):
    daemon.seed("coder", {"a.md": "tabs\n"})
    with daemon.client.mount("coder") as lease:
        tree(Path(lease.path), {fs.staged_name(): "tabs\ntea\n"})
        daemon.client.fork("coder", "coder/fork")
        daemon.client.export("coder", daemon.root / "coder.tar")

    assert daemon.files("coder/fork") == {"a.md": "tabs\n"}
    with tarfile.open(daemon.root / "coder.tar") as archive:
        assert [name for name in archive.getnames() if "files/" in name] == ["files/a.md"]


@pytest.mark.parametrize(
    ("change", "left"),
    [
        ("erase its text", {"a.md": "tea\ntabs\n", "b.md": "ox\n"}),
        ("erase it", {"b.md": "ox\n"}),
        ("erase another", {"a.md": "tea\ntabs\nzebra\n"}),
        ("merge", {"a.md": "tea\ntabs\nzebra\nvim\n", "b.md": "ox\n"}),
        ("revert", {"a.md": "tea\ntabs\n", "b.md": "ox\n"}),
    ],
)
def test_a_write_does_not_undo_what_was_asked_for_after_its_read(
    daemon, client, memory, monkeypatch, change, left
):
    daemon.seed("coder", {"a.md": "tabs\n", "b.md": "ox\n"})
    daemon.seed("coder", {"a.md": "tabs\nzebra\n"}, task="40")

    def merge():
        tree(Path(copy.env["MEMORYD_MEMORY_DIR"]), {"a.md": "tabs\nzebra\nvim\n"})
        copy.release()

    copy = client.mount("coder", daemon.home(), mode="copy")
    request = {
        "erase its text": lambda: client.erase("coder", text="zebra", force=True),
        "erase it": lambda: client.erase("coder", path="a.md", force=True),
        "erase another": lambda: client.erase("coder", path="b.md", force=True),
        "merge": merge,
        "revert": lambda: client.revert("coder", task="40"),
    }[change]
    publish, replies = fs.Folder.publish, []

    def publish_once_the_daemon_is_at_the_lock(*arguments, **options):
        daemon.probe("pause", "lock a folder", False, 1)
        replies.append(pool.submit(request))
        daemon.await_pause()
        daemon.probe("resume")
        publish(*arguments, **options)

    monkeypatch.setattr(fs.Folder, "publish", publish_once_the_daemon_is_at_the_lock)
    with ThreadPoolExecutor() as pool:
        memory.call({"command": "insert", "path": NOTE, "insert_line": 0, "insert_text": "tea"})
        replies[0].result()

    assert daemon.files("coder") == left


def test_a_stalled_write_refuses_an_erasure_whole_even_once_its_lease_is_ended(daemon, monkeypatch):
    stores = "coder", "coder/default/c1"
    for store in stores:
        daemon.seed(store, {"a.md": "tabs\nzebra\n"})
    publish = fs.Folder.publish

    def publish_after_an_erasure(*arguments, **options):
        daemon.client.release(*daemon.leases())
        with pytest.raises(MemorydError, match="an agent has held"):
            daemon.impatient.erase("coder", text="zebra")
        assert daemon.files("coder") == {"a.md": "tabs\nzebra\n"}
        daemon.client.mount(stores[1], daemon.home(), mode="readonly").release()
        publish(*arguments, **options)

    monkeypatch.setattr(fs.Folder, "publish", publish_after_an_erasure)
    AnthropicMemory(daemon.client, stores[1]).call(
        {"command": "insert", "path": NOTE, "insert_line": 0, "insert_text": "tea"}
    )
    daemon.client.erase("coder", text="zebra")

    assert daemon.files(stores[1]) == {"a.md": "tea\ntabs\n"}
    assert holding(daemon.state, "zebra") == []


@pytest.mark.parametrize("is_shared", [False, True])
def test_what_a_killed_write_had_staged_goes_with_its_lease(daemon, is_shared):
    daemon.seed("coder", {"notes/a.md": "zebra\n", "b.md": "tea\n"})
    others = [daemon.client.mount("coder").lease] if is_shared else []
    program = """
import os, sys
from memoryd import AnthropicMemory, Client, fs
fs.Folder.publish = lambda *_, **__: os.kill(os.getpid(), 9)
AnthropicMemory(Client(sys.argv[1]), "coder").call(
    {"command": "insert", "path": "/memories/notes/a.md", "insert_line": 0, "insert_text": "vim"}
)
"""
    assert subprocess.run([sys.executable, "-c", program, daemon.socket]).returncode == -9

    eventually(lambda: daemon.leases() == others)
    daemon.client.erase("coder", path="notes/a.md", force=True)

    assert holding(daemon.state, "zebra") == []
    assert daemon.files("coder") == {"b.md": "tea\n"}


def test_no_command_leaves_the_store(daemon, endpoint, memory, home):
    tree(home, {"outside": "private"})
    daemon.seed("coder", {"a.md": "mine"})
    (daemon.folder("coder") / "files/folder").symlink_to(home)
    (daemon.folder("coder") / "files/link").symlink_to(home / "outside")
    paths = f"{home}/outside", "/memories/../x", "/memories2/x", "/memories/folder/outside"
    commands = [{"command": "delete", "path": "/memories/"}]
    for path in *paths, "/memories/link":
        commands += [
            {"command": "view", "path": path},
            {"command": "create", "path": path, "file_text": "x"},
            {"command": "str_replace", "path": path, "old_str": "private", "new_str": "x"},
            {"command": "insert", "path": path, "insert_line": 0, "insert_text": "x"},
            {"command": "rename", "old_path": NOTE, "new_path": path},
        ]
    for path in paths:
        commands += [
            {"command": "delete", "path": path},
            {"command": "rename", "old_path": path, "new_path": "/memories/taken"},
        ]
    results = drive(endpoint, memory, *commands)
    assert [each.get("is_error") for each in results] == [True] * len(commands)
    assert "private" not in str(results)
    assert tree(home) == {"outside": "private"}
    assert memory.call({"command": "view", "path": NOTE}).endswith("     1\tmine")


def test_an_unclear_edit_changes_nothing(daemon, memory):
    daemon.seed("coder", files := {"a.md": "a a\n", "b.md": "b"})
    for command in [
        {"command": "create", "file_text": "x"},
        {"command": "str_replace", "old_str": "a", "new_str": "x"},
        {"command": "str_replace", "old_str": "z", "new_str": "x"},
        {"command": "insert", "insert_line": 2, "insert_text": "x"},
        {"command": "rename", "old_path": NOTE, "new_path": "/memories/b.md"},
        {"command": "rename", "old_path": NOTE, "new_path": f"/memories/{fs.staged_name()}"},
    ]:
        with pytest.raises(ToolError):
            memory.call({"path": NOTE} | command)
    assert daemon.files("coder") == files


def test_insert_counts_lines_as_view_does(memory):
    memory.call({"command": "create", "path": NOTE, "file_text": "a\rb\nc"})
    memory.call({"command": "insert", "path": NOTE, "insert_line": 1, "insert_text": "x"})
    assert "     1\ta\rb\n     2\tx\n     3\tc\n" in memory.call({"command": "view", "path": NOTE})


def test_edits_at_the_same_time_are_all_kept(daemon, memory):
    daemon.seed("coder", {"a.md": ""})
    insert = {"command": "insert", "path": NOTE, "insert_line": 0}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(memory.call, (insert | {"insert_text": each} for each in "abcdefgh")))
    assert sorted(daemon.files("coder")["a.md"].split()) == list("abcdefgh")


@pytest.mark.parametrize("form", ["blocking", "asynchronous"])
def test_it_answers_and_writes_as_the_sdks_own_tool_does(daemon, memory, tmp_path, form):
    def answer(call, command):
        try:
            return asyncio.run(said) if asyncio.iscoroutine(said := call(command)) else said
        except ToolError as error:
            return "error", str(error)

    if form == "asynchronous":
        memory = AsyncAnthropicMemory(AsyncClient(daemon.socket), "coder")
    theirs = BetaLocalFilesystemMemoryTool(str(tmp_path / "sdk"))
    commands = [
        {"command": "create", "file_text": "a\r\nb b\nc\nd\né\nb\ng"},
        {"command": "view"},
        *({"command": "view", "view_range": span} for span in ([2, 3], [0, -1], [5, 99])),
        *({"command": "str_replace", "old_str": old, "new_str": "x\ny"} for old in "bzéa"),
        *({"command": "insert", "insert_line": n, "insert_text": "new\n\n"} for n in (99, 2, 0)),
        {"command": "view"},
        {"command": "create", "path": "/etc/a", "file_text": ""},
        {"command": "rename", "old_path": NOTE, "new_path": "/memories/b/c.md"},
        {"command": "view"},
        {"command": "insert", "insert_line": 0, "insert_text": "x"},
        {"command": "delete"},
        {"command": "create", "file_text": ""},
        {"command": "insert", "insert_line": 0, "insert_text": ""},
        {"command": "view"},
        {"command": "delete"},
    ]
    for command in ({"path": NOTE} | each for each in commands):
        assert answer(memory.call, command) == answer(theirs.call, command), command
    assert daemon.files("coder") == tree(tmp_path / "sdk/memories")


def test_an_argument_that_is_left_out_is_a_deletion_or_an_error(daemon, memory):
    daemon.seed("coder", {"a.md": "tea and cake"})
    memory.call({"command": "str_replace", "path": NOTE, "old_str": " and cake"})
    for name in "create", "str_replace", "insert", "rename":
        with pytest.raises(ToolError, match="needs"):
            memory.call({"command": name, "path": NOTE})
    with pytest.raises(ToolError, match="view_range"):
        memory.call({"command": "view", "path": NOTE, "view_range": ["a"]})
    assert daemon.files("coder") == {"a.md": "tea"}


def test_a_view_is_bounded_and_says_how_to_go_on(daemon, memory):
    daemon.seed("coder", {"a.md": "A line\n" * 200_000, "b.md": "x" * 1_300_000})
    views = [memory.call({"command": "view", "path": f"/memories/{n}.md"}) for n in "ab"]
    assert max(map(len, views)) < 16_200
    assert views[0].endswith("[Lines 1143 to 200001 are left out. Use view_range to see them.]")
