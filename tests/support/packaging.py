import subprocess
import sys

from tests.support.needs import PROJECT


def build_wheel(folder):
    command = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, PROJECT]
    subprocess.run(command, check=True)
    return next(folder.glob("memoryd-*.whl"))


def install(python, folder, source):
    subprocess.run([python, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", source], check=True, cwd=folder)
