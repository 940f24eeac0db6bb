"""Calling the daemon from a command."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import click

from memoryd.client.connection import Connection
from memoryd.wire import Message


def connection() -> Connection:
    meta = click.get_current_context().meta
    if "connection" not in meta:
        meta["connection"] = Connection(None, None)
    found: Connection = meta["connection"]
    return found


def call(method: str, **parameters: Any) -> Message:
    """Call a method such as `Host.Mount`."""
    waiting: AbstractContextManager[None] = nullcontext()
    if sys.stderr.isatty():
        from memoryd.cli import progress

        waiting = progress.shown()
    with waiting:
        return connection().call(f"io.memoryd.{method}", parameters)


def request_id() -> str:
    return os.urandom(16).hex()
