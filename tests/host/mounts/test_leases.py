import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from memoryd import NoSuchLease
from tests.support import needs
from tests.support.waiting import eventually


def ended(daemon):
    """Why the lease ended, without any request that might prompt it."""
    return eventually(lambda: daemon.log("lease.ended"))[0]["reason"]


def test_leases_survive_a_restart_and_name_their_holder(daemon, holder):
    terms = [{"pid": holder.pid, "task": "41"}, {"ttl_seconds": 600}, {"pid": None}]
    ids = [daemon.client.mount("coder", daemon.home(), **each).lease for each in terms]
    daemon.restart()
    assert daemon.leases() == ids
    first = daemon.client.show("coder").holders[0]
    assert (first.task, first.pid, first.program) == ("41", holder.pid, "sleep")
    holder.kill()
    assert ended(daemon) == "holder exited"
    assert daemon.leases() == ids[1:]


@pytest.mark.parametrize("reaped", [True, False], ids=["killed", "zombie"])
def test_a_lease_ends_with_its_holder_and_leaves_the_link(daemon, home, holder, reaped):
    lease = daemon.client.mount("coder", home, pid=holder.pid)
    (home / "memories/note.md").write_text("last words")
    holder.kill()
    if reaped:
        holder.wait()
    assert ended(daemon) == "holder exited"
    assert reaped or psutil.Process(holder.pid).status() == psutil.STATUS_ZOMBIE
    assert (home / "memories").is_symlink()
    assert daemon.client.stores().stores[0].bytes == len("last words")
    lease.release()
    assert os.listdir(home) == []


def test_a_holder_that_died_while_the_daemon_was_down_loses_its_lease(daemon, home, holder):
    daemon.client.mount("coder", home, pid=holder.pid)
    daemon.kill()
    holder.kill()
    holder.wait()
    assert daemon.start().client.status().leases == 0


def test_a_reused_pid_does_not_hold_the_lease(daemon, home, holder):
    daemon.client.mount("coder", home, pid=holder.pid)
    daemon.kill()
    # As if the lease had been an earlier process's with this pid.
    with closing(sqlite3.connect(daemon.state / "catalog.db")) as db, db:
        lease = json.loads(db.execute("SELECT body FROM leases").fetchone()[0])
        lease["process"]["start"] -= 1
        db.execute("UPDATE leases SET body = ?", [json.dumps(lease)])
    assert daemon.start().leases() == []


def test_a_reboot_ends_leases_held_by_pid(daemon, home, holder):
    daemon.client.mount("coder", home, pid=holder.pid)
    assert daemon.restart(probe=[("reboot", ())]).leases() == []


def test_a_ttl_lease_lasts_while_it_is_renewed(daemon, home):
    lease = daemon.client.mount("coder", home, ttl_seconds=600)
    for _ in range(3):
        daemon.let_pass(400)
        assert lease.renew().lease == lease.lease
    daemon.let_pass(601)
    assert ended(daemon) == "not renewed"
    with pytest.raises(NoSuchLease, match="has ended"):
        lease.renew()


def test_a_ttl_starts_again_after_downtime_and_ignores_the_date(daemon, home):
    lease = daemon.client.mount("coder", home, ttl_seconds=600)
    daemon.kill()
    daemon.start(probe=[("advance", (9000, 9000))])
    daemon.let_pass(9000, date_only=True)
    assert daemon.leases() == [lease.lease]


@pytest.mark.parametrize("made_again", [False, True])
def test_a_lease_with_no_holder_ends_with_its_home(daemon, home, made_again):
    daemon.client.mount("coder", home, pid=None)
    shutil.rmtree(home)
    if made_again:
        home.mkdir()
    assert ended(daemon) == "home is gone"


def test_size_and_activity_follow_a_running_task(daemon, home):
    daemon.client.mount("coder", home)
    for count, path in enumerate(["a.md", "new/folder/b.md", "new/folder/c.md"], 1):
        (home / "memories" / path).parent.mkdir(parents=True, exist_ok=True)
        (home / "memories" / path).write_text("12345")
        eventually(lambda size=5 * count: daemon.client.stores().stores[0].bytes == size)
    assert daemon.log("watch.failed") == []


@needs.root
def test_a_client_in_its_own_pid_namespace_holds_its_lease(stopped, home):
    stopped.privileged = True
    daemon = stopped.start()
    script = f"import memoryd; memoryd.Client().mount('coder', {str(home)!r}); print(); input()"
    command = ["unshare", "--pid", "--fork", sys.executable, "-uc", script]
    with subprocess.Popen(command, env=daemon.env, stdin=-1, stdout=-1) as task:
        task.stdout.readline()
        (inner,) = psutil.Process(task.pid).children()
        assert daemon.client.leases().leases[0].pid == inner.pid
        task.communicate(b"\n")
    assert ended(daemon) == "holder exited"
