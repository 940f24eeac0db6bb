"""The commands under conflicts: ls, show and resolve."""

from __future__ import annotations

from typing import Literal

import click

from memoryd.cli import api, output
from memoryd.cli.calls import call, request_id
from memoryd.cli.options import DefaultGroup, json_option, store_argument
from memoryd.model.errors import InvalidArgument, MemorydError, NoDaemon
from memoryd.model.units import counted, show_size

Keep = Literal["store", "conflict", "both", "merge"]


@click.group(cls=DefaultGroup)
def conflicts() -> None:
    """List, show and resolve content that could not be merged.

    \b
    Example:
      memoryd conflicts coder
    """


@conflicts.command("ls")
@store_argument(required=False)
@json_option
def list_conflicts(store: str | None) -> None:
    """List the conflicts of one store, or of all.

    \b
    Example:
      memoryd conflicts ls coder
    """
    reply = call(api.host.ListConflicts(store=store))
    if output.as_json(reply):
        return
    rows = [
        [
            each.store,
            each.id,
            each.path,
            show_size(each.bytes),
            each.task,
            output.ago(each.created),
            each.reason,
        ]
        for each in reply.conflicts
    ]
    output.table(["Store", "Id", "Path", "Size", "Task", "Kept", "Why"], rows, "No conflicts.")


@conflicts.command("show")
@store_argument()
@click.argument("id")
@json_option
def show_conflict(store: str, id: str) -> None:
    """Compare a conflict with what is live.

    \b
    Example:
      memoryd conflicts show coder 3fa9c1d27b04
    """
    reply = call(api.host.ShowConflict(store=store, id=id))
    if not output.as_json(reply):
        conflict = reply.conflict
        output.facts({"Path": conflict.path, "Why": conflict.reason, "In": reply.folder})
        click.echo()
        output.diff(reply.diff or "The store now has the same content.")


@conflicts.command()
@store_argument()
@click.argument("id", nargs=-1)
@click.option("--all", "every", is_flag=True, help="Decide all of the store's, oldest first.")
@click.option(
    "--keep",
    type=click.Choice(["store", "conflict", "both", "merge"]),
    help="Which version is live afterwards. With both, the conflict's gets another name. "
    "With merge, one file holds both.",
)
@click.option("--edit", is_flag=True, help="Merge the two sides yourself, in $VISUAL or $EDITOR.")
@json_option
def resolve(store: str, id: tuple[str, ...], every: bool, keep: Keep | None, edit: bool) -> None:
    """Decide conflicts. What is replaced is set aside for prune.trash_grace.

    The start of an id is enough. If one of several can't be decided, the others still are.

    \b
    Examples:
      memoryd conflicts resolve coder 3fa9c1d27b04 --keep conflict
      memoryd conflicts resolve coder --all --keep merge
      memoryd conflicts resolve coder 3fa9 --edit
    """
    if bool(id) == every:
        raise click.UsageError("Give either the ids of conflicts, or --all.")
    if not (keep or edit) or (edit and keep not in (None, "merge")):
        raise click.UsageError("Give either --keep or --edit.")
    how = None if edit else keep
    if len(id) == 1:
        if not output.as_json(reply := _decide(store, id[0], how)):
            _report(reply)
    elif every:
        listed = call(api.host.ListConflicts(store=store)).conflicts
        _decide_each(store, [each.id for each in listed], how)
    else:
        _decide_each(store, list(dict.fromkeys(id)), how)


def _decide(store: str, id: str, keep: Keep | None) -> api.host.Resolved:
    """With no side to keep, in the editor."""
    if keep:
        return call(
            api.host.ResolveConflict(store=store, id=id, keep=keep, request_id=request_id())
        )
    from memoryd.cli import editor

    shown = call(api.host.ShowConflict(store=store, id=id, marked=True))
    if shown.marked is None:
        raise InvalidArgument(
            f"cannot edit conflict {id} of {store}: it isn't one file of UTF-8 text. Use --keep."
        )
    with editor.edited(shown.conflict.path, shown.marked) as text:
        return call(
            api.host.ResolveConflict(
                store=store,
                id=shown.conflict.id,
                keep="merge",
                content=text,
                revision=shown.revision,
                request_id=request_id(),
            )
        )


def _decide_each(store: str, ids: list[str], keep: Keep | None) -> None:
    resolved, failed, status = [], [], 0
    for id in ids:
        try:
            resolved.append(reply := _decide(store, id, keep))
        except MemorydError as error:
            failed.append({"id": id, "error": type(error).__name__, "message": str(error)})
            output.warn([f"{id}: {error}"])
            status = error.exit_status
            if isinstance(error, NoDaemon):
                break
        else:
            if not output.wants_json():
                _report(reply, f"{reply.id}: ")
    if not output.as_json({"resolved": resolved, "failed": failed}):
        output.say(f"Decided {len(resolved)} of {counted(len(ids), 'conflict')}.")
    click.get_current_context().exit(status)


def _report(reply: api.host.Resolved, label: str = "") -> None:
    live = ", ".join(reply.live)
    written = f"Wrote {live}." if live else "The store is as it was."
    output.say(f"{label}{written} What was set aside is in {reply.set_aside}.")
    output.warn(getattr(reply, "warnings", ()))  # An older daemon gives none.
