"""Running git as a made-up user."""

import subprocess

from tests.support.files import tree


def git(folder, *words):
    who = "-c", "user.name=t", "-c", "user.email=t@example.com"
    return subprocess.check_output(["git", *who, *words], cwd=folder, text=True)


def commit(folder, name):
    tree(folder, {f"{name}.md": name})
    git(folder, "add", f"{name}.md")
    git(folder, "commit", "-m", name)


def log(folder):
    assert git(folder, "fsck", "--no-dangling") == ""
    return git(folder, "log", "--format=%s").split()


def commit_and_pack(folder, name):
    commit(folder, name)
    git(folder, "gc", "-q")


def store_with_a_commit(daemon):
    """Returns its files."""
    daemon.probe("skip", "notice writes")
    daemon.seed("coder", {})
    git(files := daemon.folder("coder") / "files", "init", "-q")
    commit(files, "first")
    return files
