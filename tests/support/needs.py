"""Skips for tests that need more than a fresh clone has. CI turns them into failures."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]

root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def program(name):
    return pytest.mark.skipif(shutil.which(name) is None, reason=f"needs {name}")


def python(version):
    found = shutil.which(f"python{version}")
    works = found and subprocess.run([found, "-V"], capture_output=True).returncode == 0
    return pytest.mark.skipif(not works, reason=f"needs python{version}")


def agent(path):
    return pytest.mark.skipif(not (PROJECT / path).exists(), reason="needs `make agents`")
