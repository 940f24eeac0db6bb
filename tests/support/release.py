"""The released daemon, taken from the project's history."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.needs import PROJECT
from tests.support.waiting import eventually

COMMIT = "273df73"
_found = subprocess.run(["git", "cat-file", "-e", COMMIT], cwd=PROJECT, capture_output=True)
needed = pytest.mark.skipif(_found.returncode != 0, reason="needs the project's history")


@contextmanager
def running(daemon):
    """On the state and the socket of this daemon, which is stopped. It is killed at the end."""
    (source := daemon.root / "released").mkdir()
    archive = subprocess.check_output(["git", "archive", COMMIT, "memoryd"], cwd=PROJECT)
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
