"""Starting, reloading and stopping the daemon."""

import asyncio
import gc
import os
import resource
import signal
import socket
import sys
import threading
from contextlib import ExitStack, suppress
from functools import partial

from memoryd.client import locations
from memoryd.daemon import logs, settings, systemd
from memoryd.daemon.background import watches
from memoryd.daemon.background.jobs import Jobs
from memoryd.daemon.background.lease_monitor import Holders
from memoryd.daemon.background.watcher import Watcher
from memoryd.daemon.methods import handlers
from memoryd.daemon.metrics import Meter
from memoryd.daemon.rpc.dispatch import Dispatcher
from memoryd.daemon.rpc.listener import listening
from memoryd.daemon.rpc.server import Server
from memoryd.daemon.rpc.task_sockets import TaskSockets
from memoryd.daemon.workers import Workers
from memoryd.fs import linux
from memoryd.host.host import Host, HubFactory, open_host
from memoryd.host.state.clock import Clock
from memoryd.host.state.context import log
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.platform import Platform
from memoryd.model import VERSION
from memoryd.model.errors import CannotStart
from memoryd.model.events import Event
from memoryd.model.settings import LogSettings, Settings
from memoryd.model.units import counted

HEARTBEAT = 10


def serve(flags: settings.Flags) -> None:
    """Run until SIGTERM or SIGINT."""
    os.umask(0o077)
    # Long work in one thread must not hold up the others: not by a collection that walks every
    # module, and not by keeping the interpreter for the usual 5 ms at a time.
    gc.freeze()
    sys.setswitchinterval(0.0001)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # Each thread would otherwise reserve 8 MB for its stack, and 64 MB for a heap of its own.
    threading.stack_size(4 << 20)
    linux.share_one_heap()
    with ExitStack() as stack:
        try:
            platform = Platform.ask()
            chosen = settings.load(flags)
            logs.configure(chosen.log)
            for name, meant in settings.unknown_variables().items():
                log(Event.SETTING_UNKNOWN, variable=name, did_you_mean=meant)
            state_dir = (
                chosen.state_dir or systemd.state_directory() or locations.default_state_dir()
            )
            host = stack.enter_context(
                open_host(_absolute(state_dir), chosen, Clock(), platform, hub_of(chosen))
            )
            workers = _threads(host)
            if listener := (activated := systemd.activated_socket()):
                path = listener.getsockname()
            else:
                path = _absolute(chosen.socket or locations.default_socket())
                listener = stack.enter_context(listening(path))
        except FAULTS as error:
            if systemd.stderr_is_journal():  # So that it shows at the priority of an error.
                logs.configure(LogSettings())
                log(Event.START_FAILED, error=str(explain(error)))
            raise CannotStart(f"cannot start: {explain(error)}") from None
        asyncio.run(_Daemon(host, flags, workers).run(listener, path, bool(activated)))
    log(Event.DAEMON_STOPPED)


def hub_of(chosen: Settings) -> HubFactory | None:
    """It refuses a URL that can't be read, and connects to nothing."""
    if not chosen.hub.url:
        return None
    try:
        from memoryd.sync.connections import options_in
        from memoryd.sync.service import Hub
    except ImportError as error:
        cause = " ".join(str(error).split())
        raise CannotStart(
            f"hub.url needs the psycopg package ({cause}). Install memoryd[hub]."
        ) from None
    options_in(chosen.hub.url.get_secret_value())
    return Hub


def _threads(host: Host) -> Workers:
    try:
        workers = Workers(lambda: host.context.settings.limits.threads)
    except RuntimeError:
        raise CannotStart("the system refuses its first threads. Raise that limit.") from None
    with suppress(OSError, RuntimeError):  # Then each watch fails, says so, and is polled.
        watches.start()
    return workers


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


class _Daemon:
    def __init__(self, host: Host, flags: settings.Flags, workers: Workers) -> None:
        self._host = host
        self._flags = flags
        self._workers = workers
        self._meter = Meter(host)
        self._jobs = Jobs(host, self._workers, self._meter)

    async def run(self, listener: socket.socket, path: str, is_activated: bool) -> None:
        host, workers = self._host, self._workers
        loop, stop, hangup = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        loop.add_signal_handler(signal.SIGHUP, hangup.set)
        server = Server(host.context, host.leases, workers)
        methods = handlers(host, self._meter)
        dispatcher = Dispatcher(host, methods, self._meter)
        task_sockets = TaskSockets(host, server, methods, self._meter)
        await workers.job("task sockets", task_sockets.start)
        # If one of these fails the daemon stops, rather than run on without it.
        async with asyncio.TaskGroup() as group:
            background = [
                group.create_task(Holders(host, workers).run()),
                group.create_task(Watcher(host, workers).run()),
                group.create_task(self._reload_on(hangup)),
                group.create_task(self._heartbeat()),
            ]
            self._jobs.start()
            about = {"version": VERSION, "socket": path, "state_dir": host.context.state_dir}
            await workers.run(partial(log, Event.DAEMON_STARTED, **about, pid=os.getpid()))
            stop_listening = server.listen(listener, dispatcher.answer, outlasts_us=is_activated)
            systemd.notify("READY=1")
            await stop.wait()
            systemd.notify("STOPPING=1")
            stop_listening()
            task_sockets.stop()
            self._jobs.stop()
            await server.drain()
            host.pruner.stopping.set()
            host.meaning.stopping.set()
            for task in background:
                task.cancel()
        await workers.finish()

    async def _heartbeat(self) -> None:
        """A beat needs the event loop, a worker and the catalog, so a stuck one stops it."""
        interval = min(HEARTBEAT, (systemd.watchdog_seconds() or 4 * HEARTBEAT) / 4)
        while True:
            await self._workers.job("heartbeat", self._beat)
            await asyncio.sleep(interval)

    def _beat(self) -> None:
        stores = self._host.index.count_in_place()
        leases = len(self._host.leases.all())
        _, low = self._host.space.check()
        status = f"{counted(stores, 'store')}, {counted(leases, 'lease')}"
        systemd.notify("WATCHDOG=1", f"STATUS={status}{', low on disk' if low else ''}")
        self._host.space.fill_reserve()

    async def _reload_on(self, hangup: asyncio.Event) -> None:
        while await hangup.wait():
            hangup.clear()
            before = self._host.context.settings
            await self._workers.job("SIGHUP", self._reload)
            if self._host.context.settings != before:
                self._jobs.schedule()

    def _reload(self) -> None:
        context = self._host.context
        try:
            fresh = settings.load(self._flags)
        except CannotStart as error:
            log(Event.RELOAD_REFUSED, error=str(error))
            return
        fixed = {
            key: getattr(context.settings, key) for key in ("state_dir", "socket", "search", "hub")
        }
        stale = [key for key, value in fixed.items() if getattr(fresh, key) != value]
        context.settings = fresh.model_copy(update=fixed)
        logs.configure(fresh.log)
        log(Event.RELOADED, needs_restart=stale or None)
