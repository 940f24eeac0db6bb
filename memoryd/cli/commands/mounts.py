"""The commands mount, release, renew, detach and leases."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from memoryd.cli import api, output
from memoryd.cli.calls import call, request_id
from memoryd.cli.mounting import call_mount, mount_notices, mount_options, notices
from memoryd.cli.options import duration, json_option, path, store_argument
from memoryd.client import locations


@click.command()
@store_argument()
@click.argument("home", type=path, required=False)
@mount_options
@click.option("--workdir", type=path, metavar="DIR", help="Where the task runs, if not in HOME.")
@click.option("--pid", type=int, help="End the lease when this process exits.")
@click.option(
    "--ttl", "ttl_seconds", type=duration, help="End the lease unless it is renewed in this time."
)
@json_option
def mount(**parameters: Any) -> None:
    """Put a store into a home, and print the lease.

    Memories that the home already holds move into the store. With neither --pid nor --ttl, the
    lease lasts until it is released or the home is gone.

    \b
    Example:
      lease=$(memoryd mount coder /srv/tasks/7 --runtime hermes --pid $$)
    """
    reply = call_mount(**parameters, request_id=None if parameters["home"] else request_id())
    api.as_dict(reply)["warnings"] += locations.unseen_warnings(getattr(reply, "inodes", {}))
    if not output.as_json(reply):
        output.warn(mount_notices(reply))
        output.say(reply.lease)


@click.command()
@click.argument("lease")
@click.option("--failed", is_flag=True, help="The task failed, so ignore deletions in its copy.")
@json_option
def release(lease: str, failed: bool) -> None:
    """End a lease, and take the store out of its home.

    \b
    Example:
      memoryd release "$lease"
    """
    reply = call(api.host.Release(lease=lease, failed=failed))
    if not output.as_json(reply):
        output.warn(notices(reply))
        output.say(f"Released {reply.store}.")


@click.command()
@click.argument("lease")
@json_option
def renew(lease: str) -> None:
    """Start a lease's TTL again.

    \b
    Example:
      memoryd renew "$lease"
    """
    reply = call(api.host.Renew(lease=lease))
    if not output.as_json(reply):
        output.say(f"The lease on {reply.store} ends {_end(reply)}.")


@click.command()
@click.argument("home", type=path)
@click.option("--runtime", metavar="NAME", help="Whose memory folder to make. [default: generic]")
@json_option
def detach(**parameters: Any) -> None:
    """Give a home a real memory folder that belongs to no store.

    For a task with no agent in a home that may have been used before. Its leases are released.

    \b
    Example:
      memoryd detach /srv/tasks/7
    """
    reply = call(api.host.Detach(**parameters))
    if not output.as_json(reply):
        output.warn(line for released in reply.released for line in notices(released))
        output.say(f"{reply.path} is a real folder that belongs to no store.")


@click.command()
@store_argument(required=False)
@json_option
def leases(store: str | None) -> None:
    """List who holds which store.

    \b
    Example:
      memoryd leases coder
    """
    reply = call(api.host.ListLeases(store=store))
    if not output.as_json(reply):
        lease_table(reply.leases)


def lease_table(leases: Sequence[api.host.LeaseInfo]) -> None:
    headers = "Lease", "Store", "Task", "Pid", "Program", "Mode", "Home", "Started", "Ends"
    rows = [
        [
            each.lease,
            each.store,
            each.task,
            each.pid,
            each.program,
            each.mode,
            each.home,
            output.ago(each.started),
            _end(each),
        ]
        for each in leases
    ]
    output.table(headers, rows, "No leases.")


def _end(lease: api.host.LeaseInfo) -> str:
    if lease.expires:
        return output.ago(lease.expires)
    return "with its process" if lease.pid else "with its home"
