import os

import pytest

from memoryd import NoSuchStore
from tests.support.files import tree


def test_each_step_of_a_task_is_one_event_that_says_who_and_how_long(daemon, home):
    tree(home / "memories", {"a": "1"})
    with daemon.client.mount("coder", home, task="41") as lease:
        pass
    events = daemon.log()[1:]
    names = ["store.created", "store.migrated", "store.mounted", "lease.ended"]
    assert [each["event"] for each in events] == names
    for each in events:
        assert each["store"] == "coder/default"
        assert each["caller"] == f"uid {os.geteuid()} pid {os.getpid()}"
        assert each["duration_ms"] > 0
    assert {(each["lease"], each["task"]) for each in events[1:]} == {(lease.lease, "41")}


def test_a_refusal_is_logged_with_its_store(daemon):
    with pytest.raises(NoSuchStore):
        daemon.client.show("nobody")
    (event,) = daemon.log("request.refused")
    assert (event["level"], event["error"], event["store"]) == ("warning", "NoSuchStore", "nobody")


def test_neither_memories_nor_prompts_reach_the_log_or_the_catalog(daemon, home):
    daemon.seed("coder", {"a": "SECRET one"})
    tree(home / "memories", {"a": "SECRET two"})
    daemon.command("run", "coder", "--home", home, "--", "sh", "-c", "memoryd leases # SECRET")
    for path in [daemon.log_path, *daemon.state.glob("catalog.db*")]:
        assert b"SECRET" not in path.read_bytes()


@pytest.mark.parametrize("format", ["json", "text"])
def test_names_and_paths_cannot_forge_a_line_or_steer_a_terminal(stopped, format):
    daemon = stopped.start(log__format=format)
    nasty = "x\n<3>forged\x1b[2J\x9b\u2028"
    (home := daemon.root / nasty).mkdir()
    tree(home / "memories", {nasty: "1"})
    daemon.client.mount("coder", home, task=nasty, on_existing="keep")
    printed = [daemon.command(*words).stdout for words in (["leases"], ["events"], ["conflicts"])]
    printed.append(daemon.command("show", nasty, status=1).stderr)
    for text in [daemon.log_path.read_text(), *printed]:
        assert "forged" in text
        assert all(line.isprintable() and line[:3] != "<3>" for line in text.split("\n"))
    daemon.log_path.write_text("")
