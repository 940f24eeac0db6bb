"""Running git as a made-up user."""

import subprocess


def git(folder, *words):
    who = "-c", "user.name=t", "-c", "user.email=t@example.com"
    return subprocess.check_output(["git", *who, *words], cwd=folder, text=True)
