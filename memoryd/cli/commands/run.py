"""run: a command with a store mounted."""

import glob
import os
import shlex
import tempfile
from contextlib import suppress
from typing import Any

import click

from memoryd import fs
from memoryd.cli import api, output
from memoryd.cli.calls import call
from memoryd.cli.child import Child, exit_like
from memoryd.cli.commands.mounts import call_mount, mount_notices, mount_options, notices
from memoryd.cli.options import json_option, path, store_argument
from memoryd.model.errors import InvalidHome, MemorydError


class _Wrapper(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        rest = super().parse_args(ctx, list(args))
        # Or an empty `$AGENT` would make the command's first word everyone's store.
        after = args[args.index("--") + 1 :] if "--" in args else None
        if not ctx.resilient_parsing and after != list(ctx.params["command"]):
            ctx.fail("Name one store, then --, then the command.")
        return rest


@click.command(cls=_Wrapper)
@store_argument()
@click.option("--home", type=path, metavar="DIR", help="Use this home, and leave it afterwards.")
@mount_options
@json_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(home: str | None, command: tuple[str, ...], **parameters: Any) -> None:
    """Run a command with a store mounted, and exit as it did.

    Without --home, it gets a new home that is removed afterwards. It finds its memory through
    MEMORYD_MEMORY_DIR or its runtime's own variable, and also gets MEMORYD_HOME, MEMORYD_STORE and
    MEMORYD_LEASE.

    \b
    Examples:
      memoryd run coder -- sh -c 'echo "Use tabs" >> "$MEMORYD_MEMORY_DIR/MEMORY.md"'
      memoryd run coder --runtime hermes --home /srv/tasks/7 -- hermes -z "Fix the build"
    """
    ours = home is None
    home = _make_home(home)
    with suppress(FileNotFoundError):
        parameters["workdir"] = os.getcwd()
    identity, child = _identity(home), Child(command)
    try:
        mounted = call_mount(**parameters, home=home, pid=child.pid)
    except BaseException:
        child.abandon()
        if ours:
            _remove(home)
        raise
    output.warn([*mount_notices(mounted), *_unreached(mounted)])
    code = child.run(mounted.env, _arguments(mounted, command[0]))
    try:
        released = call(api.host.Release(lease=mounted.lease, failed=code != 0))
        warnings, unsaved = notices(released), released.unsaved
        if ours and unsaved and not released.erased and _identity(home) != identity:
            # The task made its home anew. The daemon can't know whose that is, but we do.
            again = call_mount(**parameters, home=home, pid=os.getpid())
            last = call(api.host.Release(lease=again.lease))
            warnings = [each for each in warnings if not each.startswith(tuple(unsaved))]
            warnings += [*mount_notices(again), *notices(last)]
            unsaved = last.unsaved
    except MemorydError as error:
        advice = f"{home} is kept; run `memoryd release {mounted.lease}` later."
        output.warn([str(error), advice])
    else:
        output.warn(warnings)
        output.as_json(released)
        if ours and (unsaved or glob.glob(".memoryd-*/", root_dir=home)):
            output.warn([f"{home} is kept, since it holds what the store doesn't."])
        elif ours:
            _remove(home)
    exit_like(code)


def _arguments(mounted: api.host.Mounted, program: str) -> list[str]:
    """The runtime's own, if the command is that runtime's program and not, say, a script."""
    arguments: list[str] = mounted.args
    if not arguments or mounted.program in (None, os.path.basename(program)):
        return arguments
    output.warn([f"{mounted.program} needs these arguments: {shlex.join(arguments)}"])
    return []


def _unreached(mounted: api.host.Mounted) -> list[str]:
    """A runtime that looks for its memory in the home finds none there under `direct`."""
    return [
        f"the mode direct puts no memory in {name}, and keeps none from there. "
        f"Use another mode, unless the command itself uses {mounted.path}."
        for name, value in mounted.env.items()
        if mounted.mode == "direct" and name != "MEMORYD_HOME" and value == mounted.home
    ]


def _identity(home: str) -> str | None:
    with suppress(OSError), fs.Folder.open(home) as folder:
        return folder.identity()
    return None


def _make_home(given: str | None) -> str:
    try:
        if given is None:
            return tempfile.mkdtemp(prefix="memoryd-home-")
        if not os.path.lexists(given):
            fs.make_folders(os.path.realpath(given))
    except OSError as error:
        raise InvalidHome(f"cannot make a home at {error.filename}: {error.strerror}.") from None
    return given


def _remove(home: str) -> None:
    try:
        with fs.Folder.open(os.path.dirname(home)) as parent:
            fs.remove_tree(parent, os.path.basename(home))
    except OSError as error:
        output.warn([f"cannot remove {error.filename}: {error.strerror}."])
