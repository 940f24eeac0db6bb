"""Tasks that write, on stores that have history."""

import os
import subprocess
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

import psutil

from tests.benchmarks.harness import NOTES, Served, in_turns, ms, row, seconds


def task(daemon, store, mode):
    """A function that mounts the store, appends a line, and releases it."""
    home = daemon.home()

    def once():
        with (
            daemon.client.mount(store, home, mode=mode) as lease,
            open(f"{lease.path}/MEMORY.md", "a") as file,
        ):
            file.write(f"- Note {os.urandom(4).hex()}\n")

    return once


def by_git(root):
    """The same with a clone, a commit and a push, each synced."""
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
    git = "git -c user.name=a -c user.email=a@b -c core.fsync=all -c gc.auto=0"

    def shell(script):
        subprocess.run(["sh", "-ec", script], cwd=root, env=env, check=True, capture_output=True)

    shell("git init --bare store.git; git -C store.git config core.fsync all")
    script = f"""{git} clone store.git home; cd home; echo Note >> MEMORY.md; {git} add .
        {git} commit -m Note; {git} push; cd ..; rm -rf home"""
    return lambda: shell(script)


def writing(root):
    with Served(root / "ours").running() as ours:
        for store in "closed", "copy", "link":
            ours.seed(store, NOTES)
        times = in_turns(60, task(ours, "copy", "copy"), by_git(root))
        row("A task by copy / git", ms(*times), times[1] / times[0])

        once, process = task(ours, "link", "link"), psutil.Process(ours.process.pid)
        before = process.io_counters().write_chars
        for _ in range(100):
            once()
        written = (process.io_counters().write_chars - before) / 100
        row("A task by link: bytes written", "", written / 1000, unit="kB")
    top = ours.folder("closed")
    used = sum(path.lstat().st_blocks * 512 for path in (top, *top.rglob("*")))
    row("Disk for two small files, with history", "3 kB of content", used / 1000, unit="kB")


def _cpu_seconds(pid):
    """The scheduler's count, since the usual one moves in steps of 10 ms."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(each.read_text().split()[0]) for each in threads) / 1e9


def _cpu_for_one_write(daemon, count):
    daemon.seed(
        store := f"files-{count}", {f"{n // 100}/{n}.md": f"Note {n}" for n in range(count)}
    )
    used = []
    with daemon.client.mount(store, daemon.home(), mode="copy") as lease:
        for turn in range(8):
            time.sleep(3)  # For the watcher to come to rest.
            used.append(_cpu_seconds(daemon.process.pid))
            Path(lease.path, "0/0.md").write_text(f"Turn {turn}")
    return median(after - before for before, after in pairwise(used))


def _releasing(daemon, count):
    daemon.seed(store := f"copies-{count}", NOTES)
    leases = [daemon.client.mount(store, daemon.home(), mode="copy") for _ in range(count)]

    def release():
        for number, lease in enumerate(leases):
            with open(f"{lease.path}/MEMORY.md", "a") as file:
                file.write(f"- Note {number}\n")
            lease.release()

    return seconds(release)


def copying(root):
    with Served(root / "ours").running() as ours:
        times = [_cpu_for_one_write(ours, count) for count in (10_000, 1000)]
        row("CPU for one write in 10,000 files / 1,000", ms(*times), times[0] / times[1])
        times = [_releasing(ours, count) for count in (500, 50)]
        row("Releasing 500 copies of one store / 50", ms(*times), times[0] / times[1])


def leasing(root):
    with Served(root / "ours").running() as ours:
        for number in range(5000):
            ours.client.mount(f"agent-{number}", ours.home())
        time.sleep(3)
        row("Memory with 5,000 leases", "", ours.megabytes(), unit="MB")


def _with_history(daemon, count):
    """A store after that many tasks, each of which has replaced the oldest of 100 lines."""
    home, store = daemon.home(), f"tasks-{count}"
    for last in range(count):
        with daemon.client.mount(store, home, task=str(last)) as lease:
            lines = (f"- Note {number + 100:05}\n" for number in range(last - 99, last + 1))
            Path(lease.path, "MEMORY.md").write_text("".join(lines))
    tasks = iter(range(count - 1, 0, -2))
    return (
        lambda: daemon.client.blame(store, "MEMORY.md"),
        lambda: daemon.client.revert(store, task=str(next(tasks))),
    )


def blaming(root):
    with Served(root / "ours").running() as ours:
        pairs = zip(_with_history(ours, 5000), _with_history(ours, 500), strict=True)
        for name, works in zip(("Blame", "Revert"), pairs, strict=True):
            times = in_turns(21, *works)
            row(f"{name} after 5,000 tasks / 500", ms(*times), times[0] / times[1])
