import os
import subprocess
import zlib
from collections import defaultdict

import pytest
from hypothesis import settings

from tests.support.daemon import Daemon

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SLOW = (
    "tests/agents/",
    "tests/assist/test_learn.py",
    "tests/assist/test_mcp.py",
    "tests/chaos/test_chaos.py",
    "tests/cli/launch/test_brought.py",
    "tests/cli/launch/test_own_folder.py",
    "tests/cli/test_tables.py",
    "tests/crash/test_model.py",
    "tests/crash/test_power_cut.py",
    "tests/crash/test_sweeps.py",
    "tests/daemon/rpc/test_server.py",
    "tests/formats/",
    "tests/host/admin/test_erase",
    "tests/host/admin/test_merging_conflicts.py",
    "tests/host/admin/test_policies.py::test_a_faulty_policy",
    "tests/host/admin/test_prune.py",
    "tests/host/admin/test_repository_commands.py",
    "tests/host/admin/test_whole_host.py",
    "tests/host/changes/test_alike_lines.py",
    "tests/host/changes/test_comeback.py",
    "tests/host/changes/test_passing.py",
    "tests/host/changes/test_renamed_files.py",
    "tests/host/changes/test_revert.py::test_the_printed_undo",
    "tests/host/mounts/test_overlay.py",
    "tests/host/mounts/test_provenance.py",
    "tests/host/mounts/test_refused.py",
    "tests/host/mounts/test_repositories.py",
    "tests/host/mounts/test_runtimes.py",
    "tests/host/mounts/test_secrets.py",
    "tests/host/mounts/test_shared.py",
    "tests/host/records/test_hidden_content.py",
    "tests/host/records/test_meaning.py",
    "tests/host/records/test_stores.py",
    "tests/host/transfer/",
    "tests/model/erasing/test_text.py",
    "tests/store/files/test_saves.py",
    "tests/store/files/test_swap.py",
    "tests/store/history/test_size.py",
    "tests/store/merge/test_renames.py",
    "tests/sync/",
    "tests/systemd/",
    "tests/test_docs.py::test_examples",
    "tests/test_docs.py::test_the_demo",
    "tests/test_packaging.py",
)
"""What `make test-fast` leaves out, besides fault sweeps and the tests that are marked slow."""

pytest.register_assert_rewrite("tests.sync.unheard")


def pytest_itemcollected(item):
    calls_sweep = "sweep" in item.function.__code__.co_names
    if calls_sweep or item.nodeid.startswith(SLOW):
        item.add_marker("slow")


def pytest_collection_modifyitems(config, items):
    """With `FEWER_FAULTS`, a test of erasures between hosts gets half of its many cases."""
    cases = defaultdict(list)
    for item in items if os.environ.get("FEWER_FAULTS") else ():
        if item.nodeid.startswith("tests/sync/erasing/"):
            cases[item.function].append(item)
    left_out = []
    for each in cases.values():
        each.sort(key=lambda item: zlib.crc32(item.nodeid.encode()))
        left_out += each[max(2, -(-len(each) // 2)) :]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report


@pytest.fixture
def stopped(tmp_path):
    """A daemon that the test starts itself."""
    daemon = Daemon(tmp_path)
    yield daemon
    if daemon.process:
        daemon.kill()
        assert [each for each in daemon.log("daemon.fault") if "traceback" in each] == []


@pytest.fixture
def daemon(stopped):
    return stopped.start()


@pytest.fixture
def second(tmp_path):
    """Another daemon, with no stores."""
    (tmp_path / "second").mkdir()
    yield (daemon := Daemon(tmp_path / "second").start())
    daemon.kill()


@pytest.fixture
def client(daemon):
    return daemon.client


@pytest.fixture
def store(client):
    return client.store("@alice")


@pytest.fixture
def home(stopped):
    return stopped.home()


@pytest.fixture
def holder():
    """A process to hold a lease."""
    with subprocess.Popen(["sleep", "600"]) as process:
        yield process
        process.kill()


@pytest.fixture
def small_disk(tmp_path):
    """An 8 MB filesystem. Needs root."""
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.fixture
def cramped(tmp_path, small_disk):
    """A daemon whose state is on that filesystem."""
    yield (daemon := Daemon(tmp_path, small_disk / "state").start())
    daemon.kill()
