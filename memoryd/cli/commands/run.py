"""The command run."""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from memoryd import fs
from memoryd.cli import api, autostart, output
from memoryd.cli.calls import call, connection
from memoryd.cli.launch import choice, reach
from memoryd.cli.launch.child import Child, exit_like
from memoryd.cli.launch.keeper import Keeper
from memoryd.cli.mounting import mount_notices, mount_options, notices
from memoryd.cli.options import json_option, path, store_argument
from memoryd.model.errors import InvalidHome, MemorydError

if TYPE_CHECKING:
    from memoryd.cli.launch.agent import Agent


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

    The program's name picks the runtime, and your login and settings for it are brought along.
    Without --home, it gets a new home that is removed afterwards. It finds its memory through
    MEMORYD_MEMORY_DIR or its runtime's own variable, and also gets MEMORYD_HOME, MEMORYD_STORE,
    MEMORYD_LEASE and MEMORYD_SOCKET. If you have no daemon, one is started.

    \b
    Examples:
      memoryd run coder -- claude -p "Fix the build"
      memoryd run coder -- sh -c 'echo "Use tabs" >> "$MEMORYD_MEMORY_DIR/MEMORY.md"'
      memoryd run coder --runtime hermes --home /srv/tasks/7 -- ./start-hermes
    """
    autostart.ensure_daemon()
    definitions = _runtimes()
    programs = {name: keys["program"] for name, keys in definitions.items()}
    if parameters["runtime"] is None:
        parameters["runtime"] = choice.pick(programs, command)
    if parameters["runtime"] is None:
        output.warn(choice.hidden_programs(programs, command))
    with suppress(FileNotFoundError):
        parameters["workdir"] = os.path.realpath(choice.unwrap(command).folder)
    ours = home is None
    home = reach.make_home(home)
    identity, agent = _identity(home), None
    try:
        agent = _agent(definitions, command, home, parameters, is_our_home=ours)
        child, hold, words, env = _start(agent, command, home, parameters)
    except BaseException:
        output.warn(agent.finish() if agent else [])
        if ours:
            _remove(home)
        raise
    keeper = Keeper(connection().path, hold.mounted.lease, child.pid) if hold.is_timed else None
    code = child.run(words, env, agent.tend if agent else None)
    if keeper:
        keeper.stop()
    output.warn(agent.finish() if agent else [])
    is_saved = _release(hold.mounted, code, parameters, home, identity if ours else None)
    if ours and is_saved is not None:
        work = agent.work_left() if agent and _identity(home) else []
        if not is_saved or work or glob.glob(".memoryd-*/", root_dir=home):
            such_as = f", such as {work[0]}" if work else ""
            output.warn([f"{home} is kept, since it holds what the store doesn't{such_as}."])
        else:
            _remove(home)
    exit_like(code)


def _runtimes() -> dict[str, Any]:
    try:
        return call(api.host.ListRuntimes()).runtimes
    except MemorydError as error:
        if "ListRuntimes" not in str(error):
            raise
    output.warn(["this daemon can't say which runtime a program needs. Restart it, to upgrade it."])
    return {}


def _agent(
    definitions: dict[str, Any],
    command: Sequence[str],
    home: str,
    parameters: dict[str, Any],
    *,
    is_our_home: bool,
) -> Agent | None:
    """None where there is nothing to do before the mount, or the mount will say what is wrong."""
    name = parameters["runtime"] or "generic"
    if name not in definitions or not os.path.isdir(home):
        return None
    if is_our_home and name == "generic" and not definitions[name]["own_folder"]:
        return None
    from memoryd.cli.launch.agent import Agent

    agent = None
    try:
        agent = Agent(name, definitions, command, fs.Folder.open(os.path.realpath(home)))
        agent.prepare(parameters, is_our_home=is_our_home)
    except (OSError, MemorydError) as error:
        output.warn(agent.finish() if agent else [])
        if not isinstance(error, OSError):
            raise
        raise InvalidHome(f"cannot use {error.filename}: {error.strerror}.") from None
    return agent


def _start(
    agent: Agent | None, command: Sequence[str], home: str, parameters: dict[str, Any]
) -> tuple[Child, reach.Hold, list[str], dict[str, str]]:
    """Mount for a process that has yet to run. Returns it with its command and variables."""
    child, mounted = Child(), None
    try:
        hold = reach.mount(parameters, home, child.pid)
        mounted = hold.mounted
        output.warn([*mount_notices(mounted), *_unreached(mounted)])
        env = {"MEMORYD_SOCKET": connection().path} | mounted.env
        if agent is None:
            return child, hold, [command[0], *_arguments(mounted, command[0]), *command[1:]], env
        words, env, told = agent.launch(env, mounted.args)
        output.warn(told)
        if mounted.created and not mounted.migration:
            output.warn(agent.import_hint(mounted.store))
        return child, hold, words, env
    except BaseException:
        if mounted:
            with suppress(MemorydError):  # Then it lapses.
                call(api.host.Release(lease=mounted.lease, failed=True))
        child.abandon()
        raise


def _release(
    mounted: api.host.Mounted, code: int, parameters: dict[str, Any], home: str, made: str | None
) -> bool | None:
    """Whether all is saved, or None if the release failed. `made` is the identity of our home."""
    advice = f"run `memoryd release {mounted.lease}` later"
    try:
        autostart.ensure_daemon()  # Ours may have been stopped meanwhile.
        released = call(api.host.Release(lease=mounted.lease, failed=code != 0))
        warnings = notices(released)
        unsaved = getattr(released, "unsaved", [])  # An older daemon gives none.
        is_remade = made is not None and _identity(home) != made
        # The daemon can't know whose a remade home is, but we do, so a second mount takes it in.
        # A review takes nothing in, so its files stay unsaved, and their home is kept.
        if is_remade and unsaved and not released.erased and mounted.mode != "review":
            advice = "`memoryd import` brings in what it holds"
            again = reach.mount(parameters, home, os.getpid()).mounted
            advice = f"run `memoryd release {again.lease}` later"
            last = call(api.host.Release(lease=again.lease))
            warnings = [each for each in warnings if not each.startswith(tuple(unsaved))]
            warnings += [*mount_notices(again), *notices(last)]
            unsaved = last.unsaved
    except MemorydError as error:
        output.warn([str(error), f"{home} is kept; {advice}."])
        return None
    output.warn(warnings)
    output.as_json(released)
    return not unsaved


def _arguments(mounted: api.host.Mounted, program: str) -> list[str]:
    return mounted.args if mounted.program in (None, os.path.basename(program)) else []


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


def _remove(home: str) -> None:
    try:
        with fs.Folder.open(os.path.dirname(home)) as parent:
            fs.remove_tree(parent, os.path.basename(home))
    except OSError as error:
        output.warn([f"cannot remove {error.filename}: {error.strerror}."])
