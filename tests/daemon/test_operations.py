"""Reloading, the watchdog and metrics."""

import os
import signal
import socket
import stat

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.daemon import DAY
from tests.support.waiting import eventually


def reload(daemon, content, event):
    (daemon.root / "memoryd.toml").write_text(content)
    os.kill(daemon.process.pid, signal.SIGHUP)
    return eventually(lambda: daemon.log(event))[0]


def test_a_reload_takes_a_good_file_and_keeps_the_old_settings_for_a_bad_one(stopped):
    (config := stopped.root / "memoryd.toml").touch()
    del stopped.env["MEMORYD_PRUNE__INTERVAL"]
    daemon = stopped.start(config=config)
    daemon.seed("coder", {})
    daemon.let_pass(2 * DAY)
    reload(daemon, '[prune]\nretention = "1d"\ninterval = "100ms"', "settings.reloaded")
    eventually(lambda: daemon.log("store.pruned"))

    assert "prune.retention" in reload(daemon, "prune.retention = 5", "settings.refused")["error"]
    daemon.seed("coder", {})
    daemon.let_pass(2 * DAY)
    eventually(lambda: len(daemon.log("store.pruned")) == 2)


def test_a_daemon_whose_catalog_is_stuck_stops_feeding_the_watchdog(stopped, home):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0memoryd-test-{os.getpid()}")
        stopped.env |= {"NOTIFY_SOCKET": f"@memoryd-test-{os.getpid()}", "WATCHDOG_USEC": "200000"}
        daemon = stopped.start()
        manager.settimeout(30)
        assert {manager.recv(99) for _ in range(3)} == {
            b"READY=1",
            b"WATCHDOG=1\nSTATUS=0 stores, 0 leases",
        }
        commit = "commit"
        with daemon.paused(commit, lambda: daemon.client.mount("coder", home)):
            manager.settimeout(0.5)
            with pytest.raises(TimeoutError):
                for _ in range(600):
                    manager.recv(99)
        manager.settimeout(30)
        assert manager.recv(99).startswith(b"WATCHDOG=1")


def test_metrics_count_the_host_and_name_no_store(stopped, home):
    path = stopped.root / "memoryd.prom"
    daemon = stopped.start(metrics__file=path, metrics__interval="50ms")
    daemon.seed("gone", {"a": "123"})
    daemon.let_pass(91 * DAY)
    daemon.seed("coder", {"a": "12345"})
    daemon.client.mount("coder", home)
    daemon.client.prune()
    text = daemon.command("metrics").stdout
    values = {
        (sample.name.removeprefix("memoryd_"), sample.labels.get("method")): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    counts = {"stores": 1, "store_bytes": 5, "leases": 1, "conflicts": 0, "trash_bytes": 3}
    assert {name: values[name, None] for name in counts} == counts
    assert values["request_duration_seconds_count", "Host.Mount"] == 3
    for name in ("last_prune_timestamp_seconds", "resident_memory_bytes", "open_fds"):
        assert values[name, None] > 0
    assert "coder" not in text
    eventually(lambda: path.exists() and '"Host.Metrics"' in path.read_text())
    assert stat.S_IMODE(path.stat().st_mode) == 0o644
