"""Runs the real daemon with probes that a test drives: pauses, faults and a clock.

The probes wrap the daemon's functions from outside, so the product carries no test hooks.
"""

import builtins
import ctypes
import errno
import functools
import gc
import itertools
import os
import re
import resource
import signal
import socket
import sqlite3
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

from memoryd.cli import main as run_command
from memoryd.daemon import app, methods, settings
from memoryd.daemon.background import jobs
from memoryd.daemon.rpc import validation
from memoryd.daemon.rpc.dispatch import Dispatcher
from memoryd.fs import linux
from memoryd.host.state.clock import Clock
from memoryd.model.errors import CannotStart
from memoryd.store import schema, sparse
from memoryd.store.database import Database
from tests.support.targets import resolve

CHANGES = [
    *((os, name) for name in ("mkdir", "rename", "link", "unlink", "rmdir", "symlink", "open")),
    *((os, name) for name in ("write", "fsync", "utime", "chmod", "fchmod", "chown")),
    *((os, name) for name in ("posix_fallocate", "pwrite", "ftruncate", "replace")),
    (linux, "renameat2"),
    (linux, "syncfs"),
    (linux, "reserve"),
    *((Database, name) for name in ("_migrate", "_commit", "read")),
]


def main(control, signals, env, log, options):
    os.environ.clear()
    os.environ.update(env)
    os.chdir(options["cwd"])
    os.umask(options["umask"])
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    if not options["privileged"]:
        drop_capabilities()
    probes = Probes(signals)
    for name, arguments in options["probes"]:
        getattr(probes, name)(*arguments)
    threading.Thread(target=obey, args=(control, probes), daemon=True).start()
    sys.argv = ["memoryd", "serve"]
    run_command()


def drop_capabilities():
    """Root without them is held to file modes, like any other user."""
    header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, nothing) == 0


def obey(control, probes):
    while True:
        try:
            name, arguments = control.recv()
        except (EOFError, OSError):
            os._exit(1)  # The test has gone.
        control.send(getattr(probes, name)(*arguments))


def changes_nothing(name, arguments):
    if name == "open":
        return not arguments[1] & (os.O_CREAT | os.O_WRONLY | os.O_RDWR)
    return name == "read" and not arguments[1].startswith(("VACUUM", "PRAGMA wal_checkpoint"))


def wrap(owner, name, around):
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args, **kwargs):
        return around(functools.partial(original, *args, **kwargs))

    setattr(owner, name, wrapper)


class Unsynced(sparse.Connection):
    def execute(self, sql, *arguments):
        return super().execute(self._relaxed(sql), *arguments)

    def executescript(self, sql):
        return super().executescript(self._relaxed(sql))

    def _relaxed(self, sql):
        return re.sub(r"synchronous=\w+", "synchronous=OFF", sql)


class Probes:
    def __init__(self, signals):
        self.signals = signals
        self.resumed = threading.Semaphore(0)
        self.date = self.uptime = 0
        self.countdown = self.kind = None
        self.counting = threading.local()
        self.watching_changes = False
        wrap(Clock, "now", lambda real: real() + self.date)
        wrap(Clock, "uptime", lambda real: real() + self.uptime)

    def advance(self, date, uptime):
        self.date += date
        self.uptime += uptime

    def name_host(self, name):
        socket.gethostname = lambda: name

    def put_files_on_a_server(self):
        linux.is_networked = lambda fd: True

    def reboot(self):
        class Rebooted(Clock):
            def __init__(self):
                self.boot_id = "another boot"

        app.Clock = Rebooted

    def pause(self, target, after, nth):
        """Stop the nth call of a target until `resume`."""
        calls = iter(range(1, sys.maxsize))

        def around(real):
            if next(calls) != nth:
                return real()
            result = real() if after else None
            self.signals.send("paused")
            self.resumed.acquire()
            return result if after else real()

        wrap(*resolve(target), around)

    def dodge(self, one, other, name, how="rename"):
        """Play a task that moves a file to the other folder whenever its own is to be listed."""
        self.is_playing, moves = True, itertools.count()

        def move(source, target):
            nonlocal name
            if how == "link, and save over it":
                old, name = name, f"moved-{next(moves)}"
                os.link(f"{source}/{old}", f"{target}/{name}")
                Path(source, "saved").write_text("new")
                os.rename(f"{source}/saved", f"{source}/{old}")
            else:
                getattr(os, how)(f"{source}/{name}", f"{target}/{name}")
                Path(source, name).unlink(missing_ok=True)

        def around(real):
            listed = os.fstat(real.args[0].fd)
            for source, target in (one, other), (other, one):
                is_here = self.is_playing and os.path.exists(f"{source}/{name}")
                if is_here and os.path.samestat(listed, os.stat(source)):
                    move(source, target)
            return real()

        wrap(*resolve("list a folder"), around)

    def play(self, target, steps, after=False):
        """Play a task that takes these steps at each call of a target. `{n}` counts the calls."""
        self.is_playing, calls = True, itertools.count()

        def act():
            n = next(calls)
            for step, *given in steps if self.is_playing else ():
                first, *rest = (each.format(n=n, next=n + 1) for each in given)
                if step == "append":
                    with open(first, "a") as file:
                        file.write(*rest)
                else:
                    getattr(Path(first), step)(*rest)

        def around(real):
            if not after:
                act()
            result = real()
            if after:
                act()
            return result

        wrap(*resolve(target), around)

    def rest(self):
        """Stop the task that is played."""
        self.is_playing = False

    def resume(self):
        self.resumed.release()

    def skip(self, target):
        """Make a target do nothing."""
        wrap(*resolve(target), lambda _: None)
        name = resolve(target)[1]
        for _ in range(200):  # A call that had begun would still do its work.
            stacks = (traceback.walk_stack(frame) for frame in sys._current_frames().values())
            if all(frame.f_code.co_name != name for stack in stacks for frame, _ in stack):
                break
            time.sleep(0.005)

    def remove_pidfds(self):
        """As on a Python that was built without them."""
        vars(os).pop("pidfd_open", None)

    def refuse(self, target, kind, times=sys.maxsize):
        """Make the coming calls of a target fail with this errno, RuntimeError or MemoryError."""
        calls = itertools.count()

        def around(real):
            if next(calls) >= times:
                return real()
            if kind in ("RuntimeError", "MemoryError"):
                raise getattr(builtins, kind)
            raise OSError(code := getattr(errno, kind), os.strerror(code))

        wrap(*resolve(target), around)

    def hurry_leftovers(self):
        jobs.LEFTOVERS_INTERVAL = 0.05

    def limit_descriptors(self, most):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    def run_out_of_descriptors(self, target, nth):
        """From the nth call of a target, until `free_descriptors`."""
        calls, limits = itertools.count(1), resource.getrlimit(resource.RLIMIT_NOFILE)
        self.descriptors = limits

        def around(real):
            if next(calls) == nth and self.descriptors is limits:
                resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
            return real()

        wrap(*resolve(target), around)

    def free_descriptors(self):
        resource.setrlimit(resource.RLIMIT_NOFILE, self.descriptors)
        self.descriptors = None

    def never_sync(self):
        for target in "sync a file", "sync a filesystem":
            self.skip(target)

        def connect(real):
            return real(factory=Unsynced)

        wrap(sqlite3, "connect", connect)

    def fail_at(self, nth, kind):
        """Make the nth changing operation of the coming requests a kill, ENOSPC, EIO or pause."""
        self.countdown, self.kind = nth, kind
        if not self.watching_changes:
            self.watching_changes = True
            wrap(Dispatcher, "_route", self._counted)
            for owner, name in CHANGES:
                wrap(owner, name, functools.partial(self._change, name))

    def disarm(self):
        """Whether the fault happened."""
        happened, self.countdown = self.countdown <= 0, None
        return happened

    def _counted(self, real):
        self.counting.on = True
        try:
            return real()
        finally:
            self.counting.on = False

    def _change(self, name, real):
        reads = changes_nothing(name, real.args)
        if self.countdown is None or reads or not getattr(self.counting, "on", False):
            return real()
        self.countdown -= 1
        if self.countdown != 0:
            return real()
        if self.kind == "pause":
            self.signals.send("paused")
            self.resumed.acquire()
            return real()
        if self.kind == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        code = getattr(errno, self.kind)
        if (Database, name) not in CHANGES:
            raise OSError(code, os.strerror(code))
        error = sqlite3.OperationalError(os.strerror(code))
        full = code == errno.ENOSPC
        error.sqlite_errorcode = sqlite3.SQLITE_FULL if full else sqlite3.SQLITE_IOERR
        with real.args[0]._held:
            raise error


def warm_up():
    """Do once, before the fork, what each of a sweep's many daemons would do for itself."""
    with suppress(CannotStart):
        settings.load(settings.Flags(config=os.devnull))
    for method in methods.handlers(Mock(), Mock()):
        validation._validator(method)
    schema.empty_database()
    sparse.schema_of(tuple(schema.MIGRATIONS))
    gc.freeze()


warm_up()
