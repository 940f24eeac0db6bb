"""A progress bar for a call that takes a while, fed over a second connection."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from memoryd.cli import api
from memoryd.cli.calls import send
from memoryd.client.connection import Connection
from memoryd.model.errors import MemorydError
from memoryd.model.units import printable

_DELAY = 0.3
_REFRESH = 0.1


@contextmanager
def shown() -> Iterator[None]:
    done = threading.Event()
    thread = threading.Thread(target=_draw, args=(done,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _draw(done: threading.Event) -> None:
    if done.wait(_DELAY):
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    connection, us = Connection(None, 0), f"pid {os.getpid()}"
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        bar = bars.add_task("waiting for the daemon", total=None)
        while not done.wait(_REFRESH):
            with suppress(MemorydError):
                for work in send(connection, api.host.ListWork()).work:
                    if (work.caller or "").endswith(us):
                        what = escape(printable(work.what))
                        bars.update(bar, description=what, total=work.total)
                        bars.update(bar, completed=work.done)
