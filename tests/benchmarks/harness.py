"""Timing, and real daemons over state folders of any size."""

import os
import subprocess
import time
from contextlib import contextmanager
from statistics import median

import psutil

from memoryd import NoDaemon
from tests.support.daemon import MEMORYD, Daemon
from tests.support.needs import PROJECT

MODEL = PROJECT / ".venv-model"
NOTES = {
    "MEMORY.md": "".join(f"- Note {n:02} about the build\n" for n in range(80)),
    "USER.md": "".join(f"- Likes tea {n:02}\n" for n in range(66)),
}


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def in_turns(count, *works):
    """The median time of each. They take turns, so that they share the machine's noise."""
    rounds = [[seconds(work) for work in works] for _ in range(count)]
    return [median(times) for times in zip(*rounds, strict=True)]


def row(work, figures, value=None, *, unit="times"):
    line = f"{work:58} {figures:34}"
    if value is not None:
        line += f" {value:7.2f} {unit}"
    print(line, flush=True)


def ms(*times):
    return " / ".join(f"{each * 1000:,.2f}" for each in times) + " ms"


class Served(Daemon):
    """The installed command, with no probes in it."""

    def __init__(self, root):
        root.mkdir(exist_ok=True)
        super().__init__(root)

    @contextmanager
    def running(self, *command):
        started = time.perf_counter()
        with open(self.log_path, "w") as log:
            self.process = subprocess.Popen(
                [*(command or [MEMORYD]), "serve"], env=self.env, stderr=log
            )
        try:
            while not self._has_answered():
                time.sleep(0.005)
            self.start_time = time.perf_counter() - started
            yield self
        finally:
            self.process.terminate()
            self.process.wait()

    def _has_answered(self):
        assert self.process.poll() is None, self.log_path.read_text()
        try:
            return self.impatient.leases("nobody")
        except NoDaemon:
            return False

    def megabytes(self):
        return psutil.Process(self.process.pid).memory_info().rss / 1e6

    def cycle(self, store="bench"):
        """A function that mounts and releases a store with two small files."""
        self.seed(store, NOTES)
        home, call = str(self.home()), self.client._connection.call

        def once():
            terms = {"store": store, "home": home, "pid": os.getpid()}
            call(
                "io.memoryd.Host.Release", {"lease": call("io.memoryd.Host.Mount", terms)["lease"]}
            )

        return once


def model_store(root):
    """By path, what is in the folder of a store to which a task has written two small files."""
    with Served(root / "model").running() as daemon:
        daemon.seed("model", NOTES)
    top = daemon.folder("model")
    return {str(p.relative_to(top)): p.read_bytes() for p in top.rglob("*") if p.is_file()}


def plant(state, model, names, age=0):
    """Make stores like that one directly, which is much faster than through the daemon."""
    when = (time.time() - age,) * 2
    for name in names:
        top = f"{state}/stores/agents/{name}/default"
        os.makedirs(f"{top}/files")
        for path, content in (model | {"name": f"{name}/default".encode()}).items():
            with open(f"{top}/{path}", "wb") as written:
                written.write(content)
        for path in (*model, "files") if age else ():
            os.utime(f"{top}/{path}", when)
