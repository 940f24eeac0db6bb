"""`-` for a file. The daemon reads and writes only files, so one stands in for the stream."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from memoryd.cli import output, temporary
from memoryd.cli.calls import connection
from memoryd.cli.options import path
from memoryd.model.errors import StorageFailed

STREAM = "-"


@contextmanager
def written(file: str) -> Iterator[str]:
    """Yields the path for the daemon to write."""
    if file != STREAM:
        yield _path(file)
        return
    if sys.stdout.isatty() or output.wants_json():
        raise click.UsageError("With -, send standard output to a file or a pipe, without --json.")
    with _stand_in() as name:
        try:
            yield name
        finally:  # One that lacks a store is written too, and then reported.
            with suppress(FileNotFoundError), open(name, "rb") as source:
                os.unlink(name)
                shutil.copyfileobj(source, sys.stdout.buffer)
                sys.stdout.buffer.flush()


@contextmanager
def read(file: str) -> Iterator[str]:
    """Yields the path for the daemon to read."""
    if file != STREAM:
        yield _path(file)
        return
    with _stand_in() as name:
        with open(name, "wb") as target:
            shutil.copyfileobj(sys.stdin.buffer, target)
            os.fchmod(target.fileno(), 0o644)  # Its folder is private.
        yield name


def _path(file: str) -> str:
    try:
        return path(file)
    except ValueError as error:
        raise click.UsageError(f"{error}.") from None


@contextmanager
def _stand_in() -> Iterator[str]:
    try:
        folder = temporary.make_folder("memoryd-")
        try:
            if os.geteuid() == 0:  # It may be another user's daemon.
                with suppress(OSError):
                    os.chown(folder, os.stat(connection().path).st_uid, -1)
            yield f"{folder}/stream"
        finally:
            shutil.rmtree(folder)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StorageFailed(f"cannot pass the stream on: {error.strerror}.") from None
