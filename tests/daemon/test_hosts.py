"""Machines that lack something, and runners that don't see what the daemon sees."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

import psutil
import pytest

from memoryd import Step
from memoryd.fs import linux
from memoryd.host.state.platform import Platform
from memoryd.model.errors import CannotStart
from tests.benchmarks.harness import Served
from tests.support import needs
from tests.support.daemon import DAY, MEMORYD
from tests.support.waiting import eventually

SAVE = "--", "sh", "-c", 'echo "Use tabs" >> "$MEMORYD_MEMORY_DIR/MEMORY.md"'
SAVED = {"MEMORY.md": "Use tabs\n"}


def test_without_pidfds_it_restarts_beside_a_task_and_sees_it_end(stopped, home, holder):
    without = [("remove_pidfds", ())]
    daemon = stopped.start(probe=without)
    daemon.client.mount("coder", home, pid=holder.pid)
    assert len(daemon.restart(probe=without).leases()) == 1
    holder.kill()
    eventually(lambda: daemon.leases() == [])


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("sqlite3.sqlite_version_info", (3, 34, 1), "needs 3.36"),
        ("memoryd.fs.linux._libc", object(), "no renameat2"),
        ("memoryd.host.state.platform.BOOT_ID", "/proc/none", "/proc/none"),
    ],
)
def test_what_it_cannot_do_without_stops_the_start_by_name(monkeypatch, name, value, cause):
    monkeypatch.setattr(name, value)
    with pytest.raises(CannotStart, match=cause):
        Platform.ask()


def test_on_a_network_filesystem_a_refused_lease_proves_no_writer(monkeypatch, tmp_path):
    with open(tmp_path / "a", "w"), open(tmp_path / "a") as file:
        assert linux.has_writer(file.fileno()) is True
        monkeypatch.setattr(linux, "_filesystem", lambda _: 0x6969)
        assert linux.has_writer(file.fileno()) is None


def test_the_scratch_of_finished_tasks_is_collected(daemon, home):
    for task in "done", "running", "recent", None:
        daemon.client.store("a", task=task).batch([Step("add", text="x", layer="scratch", key="k")])
    daemon.client.mount("a", home, task="running")
    daemon.let_pass(6 * DAY)
    daemon.client.store("a", task="recent").batch([Step("add", text="y", layer="scratch", key="l")])
    assert daemon.client.expire().records == 0
    daemon.restart().let_pass(2 * DAY)
    assert daemon.client.expire().records == 1
    daemon.let_pass(6 * DAY)
    assert daemon.client.expire().records == 2
    assert daemon.client.store("a").stats().layers["scratch"].count == 2


def inside(*options):
    return ["bwrap", "--dev-bind", "/", "/", *map(str, options), "--"]


def run(daemon, prefix, *words, status=0):
    done = subprocess.run([*prefix, *words], env=daemon.env, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr


@needs.program("bwrap")
def test_a_runner_with_a_private_tmp(daemon):
    (tmp := daemon.root / "tmp").mkdir()
    (tmp / "taken/memories").mkdir(parents=True)
    daemon.env["TMPDIR"] = str(tmp)
    private = inside("--tmpfs", tmp)
    assert run(daemon, private, MEMORYD, "run", "coder", *SAVE) == ""
    assert daemon.files("coder") == SAVED and not list(daemon.root.glob("memoryd-home-*"))
    for name in "new", "taken":
        assert "private to this container" in run(
            daemon, private, MEMORYD, "run", "a", "--home", tmp / name, *SAVE, status=1
        )


@needs.root
@pytest.mark.parametrize("group", [0, 4242])
def test_a_runner_in_a_pid_namespace_of_its_own(daemon, group):
    below = "unshare", "--pid", "--fork", "--mount-proc", "setpriv", f"--regid={group}"
    script = 'memoryd leases --json > "$MEMORYD_MEMORY_DIR/a"'
    run(daemon, [*below, "--clear-groups"], MEMORYD, "run", "coder", "--", "sh", "-c", script)
    assert '"program": "sh"' in daemon.files("coder")["a"]


@contextmanager
def containers(tmp_path):
    """The manual's recipe. It gives a daemon, and the words that start a runner's command."""
    manual = (needs.PROJECT / "docs/integrating.md").read_text()
    serve, runner = re.findall(r"(?m)^(bwrap \$own(?:.*\\\n)*.*?) memoryd", manual)
    daemon = Served(tmp_path)
    for name in "volume", "state", "tmp":
        (tmp_path / name).mkdir()
    daemon.socket = tmp_path / "volume/memoryd.sock"
    daemon.client = daemon.impatient = type(daemon.client)(daemon.socket, retry_seconds=0)
    # The host's own files stand in for an image.
    own = f"--dev-bind / / --tmpfs {tmp_path} --dir {tmp_path}/tmp --unshare-pid --proc /proc"
    daemon.env |= {"own": f"{own} --die-with-parent", "TMPDIR": str(tmp_path / "tmp")}
    daemon.env |= {"volume": str(tmp_path / "volume"), "state": str(daemon.state)}
    with daemon.running("sh", "-c", f'exec {serve} "$@"', "sh", "memoryd"):
        yield daemon, ["sh", "-c", f'exec {runner} "$@"', "sh"]


@pytest.mark.slow
@needs.program("bwrap")
def test_a_daemon_and_its_runner_in_containers_that_share_a_volume(tmp_path):
    library = """if True:
        import os, memoryd
        os.mkdir(home := os.environ["volume"] + "/home")
        with memoryd.Client().mount("coder", home, mode="copy") as lease:
            open(lease.path + "/b.md", "w").write("More")"""
    with containers(tmp_path) as (daemon, runner):
        for _ in range(2):
            assert run(daemon, runner, "memoryd", "run", "coder", *SAVE) == ""
        run(daemon, runner, sys.executable, "-c", library)
        run(daemon, runner, "sh", "-c", "memoryd export coder - | memoryd import twin -")
        assert daemon.files("twin") == daemon.files("coder")
        assert daemon.files("coder") == {"MEMORY.md": "Use tabs\n" * 2, "b.md": "More"}
        assert daemon.leases() == []
        assert sorted(os.listdir(tmp_path / "volume")) == ["home", "memoryd.sock"]


@pytest.mark.slow
@needs.program("bwrap")
def test_what_needs_the_state_folder_is_refused_without_it(tmp_path):
    with containers(tmp_path) as (daemon, runner):
        for flags in "--mode link", "--mode direct", "--conversation c", "--task-socket":
            words = "memoryd", "run", "coder", "--runtime", "hermes", *flags.split(), *SAVE
            assert "here too" in run(daemon, runner, *words, status=1)
        assert daemon.leases() == []
        for mode in "readonly", "review":
            flags = "--runtime", "hermes", "--conversation", "c", "--mode", mode
            run(daemon, runner, "memoryd", "run", "coder", *flags, "--", "true")


@needs.program("bwrap")
def test_another_state_folder_at_the_same_path_is_not_taken_for_the_daemons(daemon, tmp_path):
    daemon.seed("coder", {"old.md": "Ours\n"})
    files = (daemon.folder("coder") / "files").relative_to(daemon.state)
    (other := tmp_path / "other" / files).mkdir(parents=True)
    sandbox = inside("--bind", tmp_path / "other", daemon.state)
    assert run(daemon, sandbox, MEMORYD, "run", "coder", *SAVE) == ""
    assert daemon.files("coder") == SAVED | {"old.md": "Ours\n"} and os.listdir(other) == []
    library = (
        "import memoryd, sys; print(memoryd.Client().mount('coder').warnings, file=sys.stderr)"
    )
    for words in [MEMORYD, "mount", "coder", "--ttl", "1m"], [sys.executable, "-c", library]:
        assert "the daemon's folder here" in run(daemon, sandbox, *words)


@needs.program("bwrap")
def test_run_takes_a_copy_where_the_state_folder_is_read_only(daemon):
    sandbox = inside("--ro-bind", daemon.state, daemon.state)
    assert run(daemon, sandbox, MEMORYD, "run", "coder", *SAVE) == ""
    assert daemon.files("coder") == SAVED


@pytest.mark.slow
@needs.program("bwrap")
def test_a_path_that_is_another_folder_in_the_daemons_container_is_refused(tmp_path):
    library = "import memoryd, sys; memoryd.Client().mount('a', sys.argv[1], mode='copy')"
    with containers(tmp_path) as (daemon, runner):
        private, link = tmp_path / "tmp", tmp_path / "volume/link"
        link.symlink_to(private / "backup.tar")
        for words in (
            ["memoryd", "mount", "a", private],
            ["memoryd", "run", "a", "--home", private, *SAVE],
            [sys.executable, "-c", library, private],
            ["memoryd", "detach", private],
            ["memoryd", "import", "a", private],
            ["memoryd", "backup", private / "backup.tar"],
            ["memoryd", "backup", link],
            ["memoryd", "backup", "/dev/stdout"],
        ):
            assert "private to this container" in run(daemon, runner, *words, status=1)
        assert daemon.names() == []


def words_below(process):
    """Those of its descendants' commands, any of which may be just ending."""
    for each in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            yield from each.cmdline()


@pytest.mark.slow
@needs.program("bwrap")
def test_a_task_in_a_container_keeps_its_lease_when_run_alone_is_killed(tmp_path):
    go = tmp_path / "volume/go"
    task = f"kill -9 $PPID; until [ -e {go} ]; do sleep 0.1; done; {SAVE[-1]}"
    script = 'memoryd run coder -- sh -c "$0"; exec sleep 600'
    with containers(tmp_path) as (daemon, runner):

        def leases():
            return daemon.client.leases().leases

        container = subprocess.Popen([*runner, "sh", "-c", script, task], env=daemon.env)
        try:
            first = eventually(lambda: [e for e in leases() if e.mode == "copy"])[0]
            later = datetime.fromisoformat(first.expires) + timedelta(seconds=5)
            eventually(lambda: datetime.fromisoformat(leases()[0].expires) > later)
            go.touch()
            eventually(lambda: daemon.files("coder") == SAVED)
            eventually(lambda: "coder" not in words_below(container))
        finally:
            container.kill()
            container.wait()


def test_run_goes_on_after_it_was_stopped(daemon):
    script = "kill -STOP $PPID; sleep 1.5; kill -CONT $PPID; echo Saved > $MEMORYD_MEMORY_DIR/a"
    daemon.command("run", "coder", "--runtime", "hermes", "--", "sh", "-c", f"sleep 0.2; {script}")
    assert daemon.files("coder") == {"a": "Saved\n"}


@pytest.mark.parametrize(
    "time", ["2026-03-04+01:00", "2026-03-04-05:00", "2026-03-04T10.5", "2026-03-04T10:00+01:75"]
)
def test_a_time_that_python_would_misread_is_refused(daemon, time):
    assert "isn't a time" in daemon.command("remember", "a", "x", "--at", time, status=1).stderr
    daemon.command("events", "--since", time, status=2)


@pytest.mark.parametrize(
    "line",
    ['max_size = "1.000MB"', 'max_size = "0.5"', 'keep_last = "1.000"', 'keep_changes = "1.000d"'],
)
def test_a_number_that_has_two_readings_is_refused_by_its_key(stopped, line):
    (path := stopped.root / "settings.toml").write_text(f"[history]\n{line}")
    said = stopped.command("serve", env={"MEMORYD_CONFIG": str(path)}, status=1, timeout=20).stderr
    assert f"history.{line.split()[0]}" in said


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('state_dir = "$HOME/memory"', "state_dir in .* can't use a variable"),
        ('[[policy]]\nstores = "a, b"\nreview = true', "stores in .*: it is no list"),
        ('[[policy]]\nstores = "ci-*,b"\nreview = true', "stores in .*: it is no list"),
    ],
)
def test_a_value_that_would_be_taken_literally_is_refused(stopped, text, cause):
    (path := stopped.root / "settings.toml").write_text(text)
    said = stopped.command("serve", "--check", env={"MEMORYD_CONFIG": str(path)}, status=1).stderr
    assert re.search(cause, said)


def test_a_file_that_was_added_to_an_unpacked_export_is_named(daemon, tmp_path):
    daemon.seed("a", SAVED)
    daemon.command("export", "a", tmp_path / "a.tar")
    (folder := tmp_path / "unpacked").mkdir()
    subprocess.run(["tar", "xf", tmp_path / "a.tar", "-C", folder], check=True)
    (folder / ".DS_Store").touch()
    assert "'.DS_Store' has been added" in daemon.command("import", "b", folder, status=1).stderr
    (folder / ".DS_Store").unlink()
    daemon.command("import", "b", folder)
    assert daemon.files("b") == SAVED


@pytest.mark.parametrize("manifest", [True, False])
def test_an_export_among_notes_is_not_taken_for_notes(daemon, tmp_path, manifest):
    daemon.client.store("a").facts.add("A salary", sensitive=True)
    daemon.command("export", "a", tmp_path / "a.tar")
    (inner := tmp_path / "notes/inner").mkdir(parents=True)
    subprocess.run(["tar", "xf", tmp_path / "a.tar", "-C", inner], check=True)
    if not manifest:
        (inner / "manifest.json").unlink()
    assert "by itself" in daemon.command("import", "b", inner.parent, status=1).stderr
    assert daemon.names() == ["a/default"]
