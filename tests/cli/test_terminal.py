"""Help, completion, progress and installing."""

import os
import pty
import runpy
import subprocess
from pathlib import Path

import memoryd
from tests.support.daemon import MEMORYD
from tests.support.files import tree
from tests.support.needs import PROJECT


def test_the_version(stopped):
    assert stopped.command("--version").stdout == f"memoryd {memoryd.__version__}\n"


def test_every_command_has_an_example_and_takes_json():
    for help in runpy.run_path(PROJECT / "docs/generate.py")["commands"]():
        assert "Example" in help
        assert "--json" in help or "COMMAND [ARGS]" in help or "[COMMAND]" in help


def test_bash_completes_commands_and_store_names(daemon):
    daemon.seed("coder", {})
    script = """eval "$(memoryd completion bash)"
        COMP_WORDS=(memoryd pru) COMP_CWORD=1; _memoryd_completion memoryd
        COMP_WORDS=(memoryd show co) COMP_CWORD=2; _memoryd_completion memoryd
        echo "${COMPREPLY[@]}"
    """
    completed = subprocess.check_output(["bash", "-c", script], env=daemon.env)
    assert completed.split() == [b"prune", b"coder/default"]


def test_long_work_draws_a_progress_bar_on_a_terminal(daemon, home):
    tree(home / "memories", {"a": "1", "b": "2"})
    screen, terminal = pty.openpty()
    env = daemon.env | {"TERM": "xterm", "COLUMNS": "120"}

    def mount():
        return subprocess.run([MEMORYD, "mount", "coder", home], env=env, stderr=terminal)

    with daemon.paused("write a file", mount, nth=2) as done:
        drawn = b""
        while b"50%" not in drawn:
            drawn += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert (b"migrating into coder/default" in drawn, done.result().returncode) == (True, 0)


def test_install_writes_units_for_this_program_and_keeps_existing_settings(stopped):
    config = Path(stopped.env["HOME"], ".config")
    assert f"ExecStart={MEMORYD} serve" in stopped.command("install", "--user", "--dry-run").stdout
    assert not config.exists()
    tree(config, {"memoryd/memoryd.toml": "# mine"})
    assert "systemctl --user enable --now" in stopped.command("install", "--user").stdout
    written = tree(config)
    assert written.pop("memoryd/memoryd.toml") == "# mine"
    assert written.keys() == {"systemd/user/memoryd.service", "systemd/user/memoryd.socket"}
