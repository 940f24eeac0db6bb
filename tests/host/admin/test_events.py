import json
import os
import subprocess

from tests.support.daemon import DAY, MEMORYD
from tests.support.files import tree


def test_a_stores_story_outlasts_a_restart_and_says_who_asked(daemon, home):
    daemon.seed("other", {})
    tree(home / "memories", {"a": "1"})
    daemon.client.mount("coder", home, task="41", on_existing="keep").release()
    daemon.let_pass(91 * DAY)
    daemon.client.prune()
    daemon.client.restore_trash("coder")
    events = daemon.restart().json("events", "coder")["events"]
    assert [each["event"] for each in events] == [
        "store.created",
        "store.migrated",
        "conflict.kept",
        "store.mounted",
        "lease.ended",
        "store.pruned",
        "trash.restored",
    ]
    assert {each["caller"] for each in events} == {f"uid {os.geteuid()} pid {os.getpid()}"}
    assert events[3]["details"]["task"] == "41"
    recent = daemon.command("events", "coder", "--since", "1d").stdout.splitlines()
    assert [line.split()[2] for line in recent] == ["store.pruned", "trash.restored"]


def test_the_record_is_bounded(stopped):
    daemon = stopped.start(limits__events=4)
    for store in "abc":
        daemon.seed(store, {})
    assert [each.store[0] for each in daemon.client.events().events] == list("bccc")


def test_following_goes_on_across_a_restart(daemon):
    command = [MEMORYD, "events", "--follow", "--json"]
    with subprocess.Popen(command, env=daemon.env, stdout=subprocess.PIPE) as follower:
        try:
            assert json.loads(follower.stdout.readline())["events"] == []
            daemon.restart().seed("coder", {})
            seen = []
            while len(seen) < 3:
                seen += [each["event"] for each in json.loads(follower.stdout.readline())["events"]]
        finally:
            follower.kill()
    assert seen == ["store.created", "store.mounted", "lease.ended"]
