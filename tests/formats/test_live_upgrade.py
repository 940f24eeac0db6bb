"""Leases and copies that the released daemon made go on under this one."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from memoryd import HomeBusy
from tests.support.files import tree
from tests.support.needs import PROJECT
from tests.support.waiting import eventually

RELEASE = "273df73"
_has_release = subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=PROJECT, capture_output=True)
pytestmark = pytest.mark.skipif(_has_release.returncode != 0, reason="needs the project's history")


@contextmanager
def released(daemon):
    """The released daemon, on this one's state and socket."""
    (source := daemon.root / "released").mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE, "memoryd"], cwd=PROJECT)
    subprocess.run(["tar", "-x"], input=archive, cwd=source, check=True)
    command = [sys.executable, "-m", "memoryd", "serve"]
    with subprocess.Popen(
        command, cwd=source, env=daemon.env, stderr=subprocess.DEVNULL
    ) as process:
        try:
            eventually(daemon.socket.exists)
            yield daemon.client
        finally:
            process.kill()


def test_running_and_lapsed_tasks_lose_nothing(stopped, holder):
    daemon, homes, leases = stopped, {}, {}
    terms = {
        "copy": {"mode": "copy"},
        "readonly": {"mode": "readonly"},
        "lapsed copy": {"mode": "copy", "pid": holder.pid},
        "lapsed link": {"mode": "link", "pid": holder.pid},
    }
    with released(daemon) as client:
        daemon.seed("coder", {"a": "one\n", "gone": "x"})
        for name, options in terms.items():
            homes[name] = daemon.home()
            if name == "readonly":
                tree(homes[name] / "memories", {"own": "the home's"})
            leases[name] = client.mount("coder", homes[name], **options)
        holder.kill()
        eventually(lambda: len(daemon.leases()) == 2)
    daemon.start()
    (homes["lapsed link"] / "memories").unlink()
    for name, home in homes.items():
        tree(home / "memories", {name: name})
    tree(homes["copy"] / "memories", {"a": "one\ntwo\n"})
    (homes["copy"] / "memories/gone").unlink()

    for name in "copy", "lapsed link":
        with pytest.raises(HomeBusy):
            daemon.client.mount("reviewer", homes[name])
    daemon.client.mount("reviewer", homes["lapsed copy"]).release()
    assert [lease.release().warnings for lease in leases.values()] == [[]] * 4

    kept = {name: name for name in terms if name != "readonly"}
    assert (daemon.files("coder"), daemon.files("reviewer")) == (kept | {"a": "one\ntwo\n"}, {})
    assert tree(homes.pop("readonly")) == {"memories/own": "the home's"}
    assert [os.listdir(home) for home in homes.values()] == [[]] * 3
