"""The commands under conflicts: ls, show and resolve."""

from typing import Literal

import click

from memoryd.cli import api, output
from memoryd.cli.calls import call, request_id
from memoryd.cli.options import DefaultGroup, json_option, store_argument
from memoryd.model.units import show_size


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
@click.argument("id")
@click.option(
    "--keep",
    required=True,
    type=click.Choice(["store", "conflict", "both"]),
    help="Which version is live afterwards. With both, the conflict's gets another name.",
)
@json_option
def resolve(store: str, id: str, keep: Literal["store", "conflict", "both"]) -> None:
    """Decide a conflict. The other version is set aside for prune.trash_grace.

    \b
    Example:
      memoryd conflicts resolve coder 3fa9c1d27b04 --keep conflict
    """
    reply = call(api.host.ResolveConflict(store=store, id=id, keep=keep, request_id=request_id()))
    if not output.as_json(reply):
        live = ", ".join(reply.live)
        written = f"Wrote {live}." if live else "The store is as it was."
        output.say(f"{written} What was set aside is in {reply.set_aside}.")
