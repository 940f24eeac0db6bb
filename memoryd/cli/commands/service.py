"""The commands serve, status, sync and metrics."""

from __future__ import annotations

import signal
from typing import Literal

import click

from memoryd.cli import api, output
from memoryd.cli.calls import call
from memoryd.cli.options import json_option, store_argument
from memoryd.model.units import counted, show_duration, show_size


@click.command()
@click.option("--config", metavar="FILE", help="The settings file.")
@click.option("--state-dir", metavar="DIR", help="Where the stores are kept.")
@click.option("--socket", metavar="PATH", help="Where to listen.")
@click.option(
    "--check", is_flag=True, help="Only check the settings, and exit 1 if they are faulty."
)
@json_option
def serve(check: bool, **flags: str | None) -> None:
    """Run the daemon, until SIGTERM or Ctrl-C.

    SIGHUP reloads the settings. With --json it logs JSON lines, even on a terminal.

    \b
    Example:
      memoryd serve --state-dir /srv/memory
    """
    if check:
        from memoryd.daemon import app, settings

        app.hub_of(settings.load(settings.Flags(**flags, log=None)))
        output.as_json({})
        return
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Until the daemon is ready to reload.
    from memoryd.daemon import app, settings

    app.serve(settings.Flags(**flags, log={"format": "json"} if output.wants_json() else None))


@click.command()
@json_option
def status() -> None:
    """Show the daemon's totals.

    \b
    Example:
      memoryd status
    """
    if output.as_json(reply := call(api.host.Status())):
        return
    output.facts(
        {
            "Daemon": f"{reply.version}, pid {reply.pid}",
            "Started": output.ago(reply.started),
            "State": f"{reply.state_dir} ({show_size(reply.free_bytes)} free)",
            "Stores": f"{reply.stores:,} ({show_size(reply.bytes)})",
            "Disk": output.disk(reply),
            "Records": f"{reply.records:,}",
            "Leases": f"{reply.leases:,}",
            "Conflicts": f"{reply.conflicts:,}",
            "Held changes": f"{getattr(reply, 'held_changes', 0):,}",  # An older daemon has none.
            "Trash": f"{reply.trash_stores:,} ({show_size(reply.trash_bytes)})",
            "Last prune": output.ago(reply.last_prune),
            **_hub_facts(reply.hub),
        }
    )
    if reply.low_disk:
        output.warn(["the disk is low on space, so migrations are refused."])


def _hub_facts(hub: api.host.HubStatus | None) -> dict[str, str]:
    if hub is None:
        return {}
    stores = counted(hub.queued_stores, "store")
    erasures = counted(hub.queued_erasures, "erasure")
    return {
        "Hub": hub.error or f"reached {output.ago(hub.last_contact)}",
        "Queue": f"{stores}, {erasures}; lag {show_duration(hub.lag_seconds)}",
    }


@click.command()
@json_option
def metrics() -> None:
    """Print the metrics in Prometheus's text format.

    To have the daemon keep them in a file for node_exporter, set metrics.file.

    \b
    Example:
      memoryd metrics | grep memoryd_leases
    """
    if not output.as_json(reply := call(api.host.Metrics())):
        click.echo(reply.text, nl=False)


@click.command()
@store_argument(required=False)
@click.option(
    "--unsure",
    type=click.Choice(["erase", "keep"]),
    help="Decide for a store that matches an erasure, and may be older or newer than it.",
)
@json_option
def sync(store: str | None, unsure: Literal["erase", "keep"] | None) -> None:
    """Exchange changes with the hub now, and wait until that is done.

    \b
    Example:
      memoryd sync coder
    """
    if not output.as_json(reply := call(api.admin.Sync(store=store, unsure=unsure))):
        rows = [[each.store, each.pulled, each.pushed, each.conflicts] for each in reply.stores]
        output.table(["Store", "Pulled", "Pushed", "Conflicts"], rows, "No stores.")
        output.warn(line for each in reply.stores for line in each.warnings)
