"""A real daemon, in a process of its own, for one test."""

import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from memoryd import Client, NoDaemon
from memoryd.model.names import StoreName
from tests.support import probes
from tests.support.files import tree
from tests.support.waiting import eventually

MEMORYD = str(Path(sys.executable).with_name("memoryd"))
DAY = 86400

# Forking from a process that has done the imports saves most of each start.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    [
        *("tests.support.probes", "pytest"),
        *("memoryd.cli.commands", "memoryd.cli.commands.service", "memoryd.sync.service"),
    ]
)


class Daemon:
    def __init__(self, root, state=None):
        self.root = root
        self.state = state or root / "state"
        self.socket = root / "socket"
        self.log_path = root / "log"
        self.log_path.touch()
        (root / "user").mkdir(exist_ok=True)
        self.env = {
            "PATH": f"{Path(MEMORYD).parent}:{os.environ['PATH']}",
            "HOME": str(root / "user"),
            "TMPDIR": str(root / "user"),
            "MEMORYD_CONFIG": "/dev/null",
            "MEMORYD_STATE_DIR": str(self.state),
            "MEMORYD_SOCKET": str(self.socket),
            "MEMORYD_PRUNE__INTERVAL": "0",
            "MEMORYD_RECORDS__EXPIRY_INTERVAL": "0",
        }
        self.client = Client(self.socket)
        self.impatient = Client(self.socket, retry_seconds=0)
        self.process = None
        self.privileged = False
        self.host_name = socket.gethostname()
        self._ahead = [0, 0]
        self._homes = 0

    def start(self, *, umask=0o022, probe=(), **settings):
        """Settings are given like `prune__retention="1d"`, and hold for later starts too."""
        self.env |= {f"MEMORYD_{key.upper()}": str(value) for key, value in settings.items()}
        self._control, control = _processes.Pipe()
        self._signals, signals = _processes.Pipe()
        options = {
            "cwd": self.root,
            "umask": umask,
            "privileged": self.privileged,
            "probes": [("advance", self._ahead), ("name_host", [self.host_name]), *probe],
        }
        self.process = _processes.Process(
            target=probes.main, args=(control, signals, self.env, self.log_path, options)
        )
        self.process.start()
        control.close()
        signals.close()
        eventually(self._answers)
        return self

    def configure(self, text):
        """Start again with these settings."""
        (path := self.root / "memoryd.toml").write_text(text)
        return self.restart(config=path) if self.process else self.start(config=path)

    def _answers(self):
        assert self.process.is_alive(), self.log_path.read_text()
        try:
            return self.impatient.status()
        except NoDaemon:
            return False

    def stop(self, how=signal.SIGTERM):
        if self.process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, how)
        self.process.join(60)
        return self.process.exitcode

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self, **options):
        self.kill()
        return self.start(**options)

    def probe(self, name, *arguments):
        self._control.send((name, arguments))
        return self._control.recv()

    def let_pass(self, seconds, *, date_only=False):
        step = [seconds, 0 if date_only else seconds]
        self._ahead = [a + b for a, b in zip(self._ahead, step, strict=True)]
        self.probe("advance", *step)

    def is_paused(self):
        return self._signals.poll()

    def await_pause(self):
        assert self._signals.poll(30), "it never paused"
        self._signals.recv()

    @contextmanager
    def paused(self, target, request, *, after=False, nth=1):
        """Hold `request` at a function while the block runs. Yields the request's future."""
        self.probe("pause", target, after, nth)
        with ThreadPoolExecutor() as pool:
            future = pool.submit(request)
            eventually(lambda: self._signals.poll() or future.done())
            assert self._signals.poll(), f"{target} was never reached: {future.result()}"
            self._signals.recv()
            try:
                yield future
            finally:
                if self.process.is_alive():
                    self.probe("resume")

    def home(self):
        self._homes += 1
        (home := self.root / f"home-{self._homes}").mkdir()
        return home

    def seed(self, store, files, **options):
        """Have a task write these files, and end."""
        with self.client.mount(store, self.home(), **options) as lease:
            tree(Path(lease.env["MEMORYD_MEMORY_DIR"]), files)

    def seed_whole(self, store, files):
        """The same, but no snapshot can meet a file half written."""
        with self.client.mount(store, self.home()) as lease:
            tree(staged := self.home(), files)
            for name in files:
                os.renames(staged / name, Path(lease.path, name))

    def folder(self, store, area="stores"):
        return self.state / area / StoreName.parse(store).folder

    def files(self, store):
        return tree(self.folder(store) / "files")

    def conflicts(self, store):
        """Each conflict's files."""
        listed = self.client.conflicts(store).conflicts
        return [tree(Path(self.client.show_conflict(store, each.id).folder)) for each in listed]

    def names(self):
        return [each.store for each in self.client.stores().stores]

    def trashed(self):
        return [each.store for each in self.client.trash().stores]

    def leases(self):
        return [each.lease for each in self.client.leases().leases]

    def log(self, event=None):
        lines = self.log_path.read_text().split("\n")[:-1]
        return [each for each in map(json.loads, lines) if event in (None, each["event"])]

    def command(self, *arguments, status=0, env=(), **options):
        done = subprocess.run(
            [MEMORYD, *map(str, arguments)],
            env=self.env | dict(env),
            capture_output=True,
            text=True,
            **({"cwd": self.root} | ({} if "input" in options else {"input": ""}) | options),
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.command(*arguments, "--json", **options).stdout)

    def connect(self, path=None):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(30)
        with probes.app.locations.address(str(path or self.socket)) as address:
            connection.connect(address)
        return connection

    def raw(self, method, **parameters):
        with self.connect() as connection:
            message = {"method": method, "parameters": parameters}
            connection.sendall(json.dumps(message).encode() + b"\0")
            return read_reply(connection)


def read_reply(connection):
    frame = b""
    while (byte := connection.recv(1)) != b"\0":
        assert byte, "the daemon hung up"
        frame += byte
    return json.loads(frame)
