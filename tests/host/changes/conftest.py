from pathlib import Path

import pytest

from tests.support.files import tree


class Tasks:
    """Runs tasks on the store `coder`, and reads it back."""

    def __init__(self, daemon):
        self.daemon, self.client = daemon, daemon.client

    def begin(self, task, mode="copy", **options):
        home = None if mode == "direct" else self.daemon.home()
        return self.client.mount("coder", home, mode=mode, task=task, **options)

    def append(self, lease, line, path="MEMORY.md"):
        with Path(lease.path, path).open("a") as file:
            file.write(f"{line}\n")

    def adds(self, task, line, mode="copy", path="MEMORY.md"):
        self.append(lease := self.begin(task, mode), line, path)
        return lease.release()

    def writes(self, task, files, mode="copy"):
        """None deletes a file."""
        lease = self.begin(task, mode)
        for path in [each for each in files if files[each] is None]:
            Path(lease.path, path).unlink()
        tree(Path(lease.path), {path: each for path, each in files.items() if each is not None})
        return lease.release()

    def blame(self, path="MEMORY.md"):
        return [(line.text, *line.tasks) for line in self.client.blame("coder", path).lines]

    def lines(self, path="MEMORY.md"):
        return self.daemon.files("coder").get(path, "").splitlines()

    def change(self, task):
        (change,) = self.client.changes("coder", task=task).changes
        return change

    def added(self, task):
        diff = self.client.diff("coder", task=task).diff.splitlines()
        return [line for line in diff if line[0] in "+-" and line[:3] not in ("+++", "---")]


@pytest.fixture
def tasks(daemon):
    return Tasks(daemon)
