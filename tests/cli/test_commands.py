import json

import pytest

from tests.support.daemon import DAY


def test_a_shell_runner_mounts_lists_and_releases(daemon, home, holder):
    options = "--pid", holder.pid, "--task", "41", "--ttl", "1h"
    lease = daemon.command("mount", "coder", home, *options).stdout.strip()
    (home / "memories/a").write_text("x" * 1500)
    for command in (["leases"], ["show", "coder"]):
        row = daemon.command(*command).stdout.splitlines()[-1].split()
        assert row[:5] == [lease, "coder/default", "41", str(holder.pid), "sleep"]
    assert "ends in 59m" in daemon.command("renew", lease).stdout
    assert daemon.json("release", lease)["store"] == "coder/default"
    row = daemon.command("ls").stdout.splitlines()[1]
    assert row.split()[:4] == ["coder/default", "1", "1.5", "kB"]
    assert "1 (1.5 kB)" in daemon.command("status").stdout
    assert daemon.json("detach", home)["found"] == "nothing"


def test_an_operator_prunes_restores_and_empties(daemon):
    for store in ("coder", "kept"):
        daemon.seed(store, {"a": "12345"})
    daemon.let_pass(2 * DAY)
    assert daemon.json("pin", "kept")["pinned"]
    plan = daemon.command("prune", "--dry-run", "--older-than", "1d").stdout
    assert "idle for 2d" in plan
    assert "Would move 1 store (5 B) to the trash, leaving 1." in plan
    assert daemon.json("prune", "--older-than", "1d")["pruned"] == ["coder/default"]
    assert "coder/default" in daemon.command("trash").stdout
    assert "1 file" in daemon.command("trash", "restore", "coder").stdout
    daemon.let_pass(2 * DAY)
    daemon.command("prune", "--older-than", "1d")
    assert "--yes" in daemon.command("trash", "empty", status=1).stderr
    assert "Destroyed 1 store (5 B)" in daemon.command("trash", "empty", input="y\n").stdout


@pytest.mark.parametrize(
    "arguments", [["nope"], ["mount"], ["prune", "--older-than", "0"], ["prune", "--older-than=90"]]
)
def test_wrong_usage_exits_2(stopped, arguments):
    assert "Usage" in stopped.command(*arguments, status=2).stderr


def test_a_refusal_exits_1_and_no_daemon_exits_3(daemon):
    refused = daemon.command("show", "nobody", "--json", status=1)
    message = "memoryd: cannot show nobody: there is no such store. See `memoryd ls`.\n"
    assert refused.stderr == message
    assert json.loads(refused.stdout)["error"] == "NoSuchStore"
    daemon.stop()
    assert "memoryd serve" in daemon.command("ls", status=3).stderr


def test_mount_imports_nothing_slow(daemon, home):
    report = daemon.command("mount", "coder", home, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    slow = {"asyncio", "memoryd.model.api", "pydantic", "rich", "socket", "tomllib"}
    assert loaded & {"click", *slow} == {"click"}
