import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.daemon import MEMORYD
from tests.support.files import tree
from tests.support.waiting import eventually


def start(daemon, script, **options):
    command = [MEMORYD, "run", "coder", "--", "sh", "-c", script]
    return subprocess.Popen(command, env=daemon.env, stdin=-1, stdout=-1, text=True, **options)


def test_a_home_that_run_made_is_removed_and_the_memory_stays(daemon):
    script = (
        'cat > "$MEMORYD_MEMORY_DIR/a"; cd "$MEMORYD_HOME"; mkdir -p d/e; chmod 0 d; pwd;'
        'echo "$MEMORYD_STORE"'
    )
    done = daemon.command("run", "coder", "--", "sh", "-c", script, input="from stdin")
    home, store = done.stdout.split()
    assert (Path(home).exists(), store, done.stderr) == (False, "coder/default", "")
    assert (daemon.files("coder"), daemon.leases()) == ({"a": "from stdin"}, [])


def test_a_given_home_is_migrated_and_left(daemon, home):
    tree(home, {"config": "mine", "memories/a": "1"})
    done = daemon.command("run", "coder", "--home", home.name, "--", "true")
    assert "moved 1 file into coder/default" in done.stderr
    assert (os.listdir(home), daemon.files("coder")) == (["config"], {"a": "1"})


@pytest.mark.parametrize(
    ("command", "status"),
    [(["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill $$"], 143), (["absent"], 127), (["/"], 126)],
)
def test_run_exits_as_its_command_did(daemon, command, status):
    daemon.command("run", "coder", "--", *command, status=status)
    assert daemon.leases() == os.listdir(daemon.env["TMPDIR"]) == []


def test_the_command_never_starts_without_its_memory(daemon):
    daemon.command("run", "..", "--", "touch", "ran", status=1)
    assert not (daemon.root / "ran").exists()
    assert os.listdir(daemon.env["TMPDIR"]) == []


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_signals_reach_the_command(daemon, name):
    sent = signal.Signals[f"SIG{name}"]
    script = f"trap 'exit 42' {name}; echo ready; read line"
    # A shell can't trap a signal that it inherits as ignored, as under `nohup` or `&`.
    with start(daemon, script, preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL)) as run:
        run.stdout.readline()
        run.send_signal(sent)
        assert run.wait() == 42


def test_the_command_has_the_terminal_and_gets_ctrl_c_once(daemon):
    script = (
        "import os, signal; signal.pthread_sigmask(signal.SIG_BLOCK, {2});"
        "print('tty', os.isatty(0), flush=True); first = signal.sigwaitinfo({2});"
        "raise SystemExit(5 if first.si_pid == 0 and not signal.sigtimedwait({2}, 0.3) else 6)"
    )
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(
            MEMORYD, [MEMORYD, "run", "coder", "--", sys.executable, "-c", script], daemon.env
        )
    with open(terminal, "r+b", buffering=0) as screen:
        assert screen.readline() == b"tty True\r\n"
        screen.write(b"\x03")
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 5


def test_the_lease_lasts_as_long_as_the_command_even_if_run_is_killed(daemon):
    with start(daemon, 'echo $$; read line; echo "$line" > "$MEMORYD_MEMORY_DIR/a"') as run:
        pid = int(run.stdout.readline())
        run.kill()
        run.wait()
        assert [(each.pid, each.program) for each in daemon.client.leases().leases] == [(pid, "sh")]
        run.stdin.write("still here\n")
    eventually(lambda: not daemon.leases())
    assert daemon.files("coder") == {"a": "still here\n"}


def test_a_folder_that_replaced_the_link_is_saved_before_the_home_goes(daemon):
    script = 'cd "$MEMORYD_HOME"; rm memories; mkdir memories; echo kept > memories/a'
    daemon.command("run", "coder", "--", "sh", "-c", script)
    assert daemon.files("coder") == {"a": "kept\n"}


def test_a_home_whose_memory_could_not_be_saved_is_kept(daemon):
    script = (
        'cd "$MEMORYD_HOME"; pwd; rm memories; mkdir memories; cd memories; echo x >a; chmod 0 a'
    )
    done = daemon.command("run", "coder", "--", "sh", "-c", script)
    assert f"{done.stdout.strip()} is kept" in done.stderr
    (unreadable,) = Path(done.stdout.strip()).glob(".memoryd-*/a")
    unreadable.chmod(0o600)
    assert daemon.restart().files("coder") == {"a": "x\n"}


def test_run_says_what_was_kept_from_a_replacing_folder(daemon):
    daemon.seed("coder", {"a": "old"})
    script = 'cd "$MEMORYD_HOME"; rm memories; mkdir memories; echo new > memories/a'
    assert "kept 1 conflict" in daemon.command("run", "coder", "--", "sh", "-c", script).stderr


def test_memory_written_in_a_remade_home_is_kept(daemon):
    script = (
        'rm -r "$MEMORYD_HOME"; mkdir -p "$MEMORYD_MEMORY_DIR"; echo x > "$MEMORYD_MEMORY_DIR/a"'
    )
    daemon.command("run", "coder", "--", "sh", "-c", script)
    assert daemon.files("coder") == {"a": "x\n"}


def test_a_home_that_was_remade_under_review_is_kept_with_its_memory(daemon, tmp_path):
    script = (
        'rm -r "$MEMORYD_HOME"; mkdir -p "$MEMORYD_MEMORY_DIR"; echo x > "$MEMORYD_MEMORY_DIR/a";'
        'echo "$MEMORYD_HOME"'
    )
    done = daemon.command("run", "coder", "--mode", "review", "--", "sh", "-c", script)
    home = done.stdout.strip()
    assert f"{home} is kept" in done.stderr
    assert Path(shutil.move(home, tmp_path / "kept"), "memories/a").read_text() == "x\n"
    assert daemon.files("coder") == {}


@pytest.mark.parametrize(
    "words", [["--", "nice", "true"], ["coder", "true"], ["a", "b", "--", "true"]]
)
def test_a_missing_store_is_never_taken_from_the_command(daemon, words):
    daemon.command("run", *words, status=2)
    assert daemon.names() == []
