"""The commands ls and show."""

import click

from memoryd.cli import api, output
from memoryd.cli.calls import call
from memoryd.cli.commands.mounts import lease_table
from memoryd.cli.options import json_option, store_argument
from memoryd.model.units import show_size


@click.command()
@click.argument("prefix", default="")
@json_option
def ls(prefix: str) -> None:
    """List the stores, or those whose names start with PREFIX.

    \b
    Example:
      memoryd ls coder/
    """
    reply = call(api.host.ListStores(prefix=prefix))
    if output.as_json(reply):
        return
    rows = [
        [
            each.store,
            each.files,
            show_size(each.bytes),
            each.records,
            each.leases,
            each.conflicts,
            output.ago(each.last_used) + (", pinned" if each.pinned else ""),
        ]
        for each in reply.stores
    ]
    headers = "Store", "Files", "Size", "Records", "Leases", "Conflicts", "Last used"
    output.table(headers, rows, "No stores.")


@click.command()
@store_argument()
@json_option
def show(store: str) -> None:
    """Describe a store, and who holds it.

    \b
    Example:
      memoryd show coder/research
    """
    reply = call(api.host.Show(store=store))
    if output.as_json(reply):
        return
    output.facts(
        {
            "Store": reply.store,
            "Path": reply.path,
            "Files": f"{reply.files:,} ({show_size(reply.bytes)})",
            "Records": f"{reply.records:,}",
            "Conflicts": reply.conflicts,
            "Last used": output.ago(reply.last_used),
            "Pinned": "yes" if reply.pinned else "no",
            "Trashed": reply.trashed and output.ago(reply.trashed),
            "Expires": reply.expires and output.ago(reply.expires),
        }
    )
    click.echo()
    lease_table(reply.holders)
    output.warn(reply.warnings)
