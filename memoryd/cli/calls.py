"""Calling the daemon from a command."""

from __future__ import annotations

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, TypeVar, cast

import click

from memoryd.cli import api
from memoryd.client.connection import Connection

if TYPE_CHECKING:
    from memoryd.model.api import Request

Reply = TypeVar("Reply")


def connection() -> Connection:
    """The running command's connection."""
    meta = click.get_current_context().meta
    if "connection" not in meta:
        meta["connection"] = Connection(None, None)
    found: Connection = meta["connection"]
    return found


def call(request: Request[Reply]) -> Reply:
    """Send a request from `cli.api`. On a terminal, a slow one shows its progress."""
    waiting: AbstractContextManager[None] = nullcontext()
    if sys.stderr.isatty():
        from memoryd.cli import progress

        waiting = progress.shown()
    with waiting:
        return send(connection(), request)


def send(over: Connection, request: Request[Reply]) -> Reply:
    """Send a request from `cli.api` over a connection of the caller's own."""
    method, parameters = cast(api.Call, request)
    return cast(Reply, api.Reply(over.call(method, parameters)))


def request_id() -> str:
    return os.urandom(16).hex()
