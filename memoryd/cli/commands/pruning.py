"""The commands prune, pin, unpin and trash."""

import click

from memoryd.cli import api, output
from memoryd.cli.calls import call, request_id
from memoryd.cli.options import DefaultGroup, duration, json_option, store_argument
from memoryd.model.units import counted, show_size


@click.command()
@click.option("--dry-run", is_flag=True, help="Give the verdict on each store, and move nothing.")
@click.option("--older-than", type=duration, help="Use this in place of the retention settings.")
@json_option
def prune(dry_run: bool, older_than: float | None) -> None:
    """Move idle stores to the trash.

    It also destroys the stores whose time in the trash has run out.

    \b
    Example:
      memoryd prune --dry-run --older-than 30d
    """
    reply = call(
        api.host.Prune(dry_run=dry_run, older_than_seconds=older_than, request_id=request_id())
    )
    if output.as_json(reply):
        return
    if reply.verdicts:
        rows = [
            [each.store, "prune" if each.prune else "keep", show_size(each.bytes), each.reason]
            for each in reply.verdicts
        ]
        output.table(["Store", "Verdict", "Size", "Why"], rows, "")
    moved, destroyed = ("Would move", "Would destroy") if dry_run else ("Moved", "Destroyed")
    amount = _amount(reply.pruned, reply.bytes)
    output.say(f"{moved} {amount} to the trash, leaving {reply.kept:,}.")
    if reply.expired:
        output.say(f"{destroyed} {_amount(reply.expired, reply.expired_bytes)} in the trash.")


@click.command()
@store_argument()
@json_option
def pin(store: str) -> None:
    """Exempt a store from pruning.

    \b
    Example:
      memoryd pin coder
    """
    if not output.as_json(reply := call(api.host.Pin(store=store))):
        output.say(f"{reply.store} will never be pruned.")


@click.command()
@store_argument()
@json_option
def unpin(store: str) -> None:
    """Let a store be pruned again.

    \b
    Example:
      memoryd unpin coder
    """
    if not output.as_json(reply := call(api.host.Unpin(store=store))):
        output.say(f"{reply.store} may be pruned when it is idle.")


@click.group(cls=DefaultGroup)
def trash() -> None:
    """List, fill and empty the trash, and bring stores back.

    \b
    Example:
      memoryd trash ls
    """


@trash.command("ls")
@json_option
def list_trash() -> None:
    """List the stores in the trash.

    \b
    Example:
      memoryd trash ls
    """
    if not output.as_json(reply := call(api.host.ListTrash())):
        rows = [
            [
                s.store,
                s.files,
                show_size(s.bytes),
                *map(output.ago, (s.last_used, s.trashed, s.expires)),
            ]
            for s in reply.stores
        ]
        headers = "Store", "Files", "Size", "Last used", "Trashed", "Expires"
        output.table(headers, rows, "The trash is empty.")


@trash.command()
@store_argument()
@json_option
def put(store: str) -> None:
    """Retire a store now, with its conversations. It can come back until its grace is over.

    \b
    Example:
      memoryd trash put coder/experiment
    """
    if not output.as_json(reply := call(api.host.PutTrash(store=store))):
        for each in reply.stores:
            end = f"is destroyed {output.ago(each.expires)}" if each.expires else "stays there"
            output.say(f"{each.store} is in the trash, and {end} unless it is used.")


@trash.command()
@store_argument()
@json_option
def restore(store: str) -> None:
    """Bring a store back. Any use of its name does that too.

    \b
    Example:
      memoryd trash restore coder
    """
    if not output.as_json(reply := call(api.host.RestoreTrash(store=store))):
        output.say(f"{reply.store} is in place, with {counted(reply.files, 'file')}.")


@trash.command()
@store_argument(required=False)
@click.option("--yes", is_flag=True, help="Don't ask.")
@json_option
def empty(store: str | None, yes: bool) -> None:
    """Destroy one store in the trash, or all of them.

    \b
    Example:
      memoryd trash empty --yes
    """
    if not yes:
        what = "every store in the trash" if store is None else store
        output.confirm(f"Destroy {what} for good?")
    if not output.as_json(reply := call(api.host.EmptyTrash(store=store, request_id=request_id()))):
        output.say(f"Destroyed {_amount(reply.destroyed, reply.bytes)}.")


def _amount(stores: list[str], size: int) -> str:
    return f"{counted(len(stores), 'store')} ({show_size(size)})"
