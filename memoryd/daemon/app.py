"""Starting and stopping the daemon."""

import asyncio
import os
import resource
import signal
import socket
from contextlib import ExitStack
from functools import partial

from memoryd.client import locations
from memoryd.daemon import logs, settings
from memoryd.daemon.dispatch import Dispatcher
from memoryd.daemon.holders import Holders
from memoryd.daemon.jobs import Jobs
from memoryd.daemon.listener import listening
from memoryd.daemon.methods import handlers
from memoryd.daemon.server import Server
from memoryd.daemon.watcher import Watcher
from memoryd.daemon.workers import Workers
from memoryd.host.clock import Clock
from memoryd.host.context import log
from memoryd.host.faults import FAULTS, explain
from memoryd.host.host import Host, open_host
from memoryd.model import VERSION
from memoryd.model.errors import CannotStart
from memoryd.model.events import Event


def serve(flags: settings.Flags) -> None:
    """Run until SIGTERM or SIGINT."""
    os.umask(0o077)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        try:
            chosen = settings.load(flags)
            logs.configure(chosen.log)
            for name, meant in settings.unknown_variables().items():
                log(Event.SETTING_UNKNOWN, variable=name, did_you_mean=meant)
            state_dir = _absolute(chosen.state_dir or locations.default_state_dir())
            path = _absolute(chosen.socket or locations.default_socket())
            host = stack.enter_context(open_host(state_dir, chosen, Clock()))
            listener = stack.enter_context(listening(path))
        except FAULTS as error:
            raise CannotStart(f"cannot start: {explain(error)}") from None
        asyncio.run(_run(host, listener, path))
    log(Event.DAEMON_STOPPED)


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


async def _run(host: Host, listener: socket.socket, path: str) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    workers = Workers()
    server, jobs = Server(host.context, workers), Jobs(host, workers)
    # If one of these fails the daemon stops, rather than run on without it.
    async with asyncio.TaskGroup() as group:
        background = [group.create_task(part(host, workers).run()) for part in (Holders, Watcher)]
        jobs.start()
        about = {"version": VERSION, "socket": path, "state_dir": host.context.state_dir}
        await workers.run(partial(log, Event.DAEMON_STARTED, **about, pid=os.getpid()))
        stop_listening = server.listen(listener, Dispatcher(host.context, handlers(host)).answer)
        await stop.wait()
        stop_listening()
        jobs.stop()
        await server.drain()
        host.pruner.stopping.set()
        for task in background:
            task.cancel()
    await asyncio.to_thread(workers.close)
