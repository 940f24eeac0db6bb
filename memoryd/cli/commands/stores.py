"""The commands ls, show and rename."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from memoryd.cli import api, output
from memoryd.cli.calls import call, request_id
from memoryd.cli.commands.mounts import lease_table
from memoryd.cli.options import json_option, store_argument
from memoryd.model.units import counted, show_duration, show_size

_MOST_SHOWN = 200
_ORDERS: dict[str, Callable[[api.host.StoreInfo], Any]] = {
    "name": lambda store: store.store,
    "disk": lambda store: -store.disk_bytes,
    "used": lambda store: store.last_used,
    "prune": lambda store: (store.prunes is None, store.prunes),
}


@click.command()
@click.argument("prefix", default="")
@click.option(
    "--sort",
    type=click.Choice(list(_ORDERS)),
    default="name",
    help="By name; the largest, with their parts; the longest idle; or the next to be pruned.",
)
@json_option
def ls(prefix: str, sort: str) -> None:
    """List the stores, or those whose names start with PREFIX.

    \b
    Examples:
      memoryd ls coder/
      memoryd ls --sort disk
    """
    stores = sorted(call(api.host.ListStores(prefix=prefix)).stores, key=_ORDERS[sort])
    if not output.as_json({"stores": stores}):
        rows = [_columns(each, sort) for each in stores]
        headers = list(rows[0]) if rows else []
        output.table(headers, [list(row.values()) for row in rows], "No stores.")


def _columns(store: api.host.StoreInfo, sort: str) -> dict[str, object]:
    used = output.ago(store.last_used) + (", pinned" if store.pinned else "")
    disk = show_size(store.disk_bytes) if hasattr(store, "disk_bytes") else None  # An older daemon.
    if sort == "disk":
        parts = {
            f"In {e}": show_size(store.disk_parts[e]) for e in ("files", "database", "conflicts")
        }
        return {"Store": store.store, "Disk": disk, **parts}
    if sort == "prune":
        return {"Store": store.store, "Disk": disk, "Last used": used, "Pruned": _pruned(store)}
    return {
        "Store": store.store,
        "Files": store.files,
        "Size": show_size(store.bytes),
        "Disk": disk,
        "Records": store.records,
        "Leases": store.leases,
        "Conflicts": store.conflicts,
        "Last used": used,
    }


def _pruned(store: api.host.StoreInfo) -> str:
    if store.prunes is None:
        if store.leases:
            return "not while it is leased"
        return "not while its policy, a pin, a conflict or a held change keeps it"
    when, wait = datetime.fromisoformat(store.prunes).astimezone(), output.ago(store.prunes)
    return f"{when:%Y-%m-%d}, {wait if wait.startswith('in') else 'at the next pass'}"


@click.command()
@store_argument()
@json_option
def show(store: str) -> None:
    """Describe a store: its files, its policy, and who holds it.

    \b
    Example:
      memoryd show coder/research
    """
    reply = call(api.host.Show(store=store))
    if output.as_json(reply):
        return
    policy, paths = getattr(reply, "policy", None), getattr(reply, "paths", [])
    output.facts(
        {
            "Store": reply.store,
            "Path": reply.path,
            "Files": f"{reply.files:,} ({show_size(reply.bytes)})",
            "Disk": output.disk(reply),
            "Records": f"{reply.records:,}",
            "Conflicts": reply.conflicts,
            "Last used": output.ago(reply.last_used),
            "Pinned": "yes" if reply.pinned else "no",
            "Policy": policy and _policy(policy),
            "Pruned": _pruned(reply) if policy and not reply.trashed else None,
            "Trashed": reply.trashed and output.ago(reply.trashed),
            "Expires": reply.expires and output.ago(reply.expires),
        }
    )
    click.echo()
    largest = sorted(paths, key=lambda each: -each.bytes)[:_MOST_SHOWN]
    shown = sorted(largest, key=lambda each: each.path)
    rows = [[each.path, show_size(each.bytes), output.ago(each.modified)] for each in shown]
    output.table(["File", "Size", "Modified"], rows, "No files.")
    if shown and reply.files > len(shown):
        output.say(f"and {counted(reply.files - len(shown), 'smaller file')}.")
    click.echo()
    lease_table(reply.holders)
    output.warn(reply.warnings)


def _policy(policy: api.host.PolicyInForce) -> str:
    retention, quota = policy.retention_seconds, policy.quota_bytes
    return (
        f"retention {show_duration(retention) if retention else 'for good'}, "
        f"quota {show_size(quota) if quota else 'none'}, "
        f"review {'on' if policy.review else 'off'}, secrets {policy.secrets}"
    )


@click.command()
@store_argument("old")
@click.argument("new")
@json_option
def rename(old: str, new: str) -> None:
    """Rename a store, with its history, changes, pin and conversations.

    Two names with no profile rename the whole agent. No task may hold any of its stores.

    \b
    Examples:
      memoryd rename coder backend
      memoryd rename coder/research researcher
    """
    reply = call(api.admin.Rename(store=old, new=new, request_id=request_id()))
    if not output.as_json(reply):
        output.table(["Was", "Is"], list(reply.stores.items()), "")
        output.warn(reply.warnings)
