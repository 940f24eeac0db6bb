"""Leases and copies that the released daemon made go on under this one."""

import os

import pytest

from memoryd import HomeBusy
from tests.support import release
from tests.support.files import tree
from tests.support.waiting import eventually

pytestmark = release.needed


def test_running_and_lapsed_tasks_lose_nothing(stopped, holder):
    daemon, homes, leases = stopped, {}, {}
    terms = {
        "copy": {"mode": "copy"},
        "readonly": {"mode": "readonly"},
        "lapsed copy": {"mode": "copy", "pid": holder.pid},
        "lapsed link": {"mode": "link", "pid": holder.pid},
    }
    with release.running(daemon) as client:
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

    for name in "copy", "lapsed link", "lapsed copy":
        with pytest.raises(HomeBusy):
            daemon.client.mount("reviewer", homes[name])
    (warning,) = leases.pop("lapsed copy").release().warnings
    assert "They are taken as its task's, and nothing is deleted" in warning
    daemon.client.mount("reviewer", homes["lapsed copy"]).release()
    assert [lease.release().warnings for lease in leases.values()] == [[]] * 3

    kept = {name: name for name in terms if name != "readonly"}
    assert (daemon.files("coder"), daemon.files("reviewer")) == (kept | {"a": "one\ntwo\n"}, {})
    assert tree(homes.pop("readonly")) == {"memories/own": "the home's"}
    assert [os.listdir(home) for home in homes.values()] == [[]] * 3
