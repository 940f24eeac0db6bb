"""What `mount` and `run` share: their options, the call, and what they tell the user."""

from __future__ import annotations

import os
from collections import Counter
from typing import Any

import click

from memoryd.cli import api
from memoryd.cli.calls import call
from memoryd.cli.options import together
from memoryd.model.units import counted, quoted

mount_options = together(
    click.option(
        "--runtime",
        metavar="NAME",
        help="The kind of agent. [default: generic; for run, the program's]",
    ),
    click.option(
        "--mode",
        type=click.Choice(["link", "copy", "readonly", "direct", "review"]),
        help="How memory gets into the home. [default: the runtime's]",
    ),
    click.option("--at", metavar="SNAPSHOT", help="With readonly, mount the past."),
    click.option("--conversation", metavar="ID", help="Also keep this conversation."),
    click.option("--include", multiple=True, metavar="NAME", help="An optional path: skills."),
    click.option(
        "--with", "reads", multiple=True, metavar="STORE", help="Also give it this store, to read."
    ),
    click.option(
        "--with-write", "writes", multiple=True, metavar="STORE", help="The same, merged back."
    ),
    click.option(
        "--with-review",
        "reviews",
        multiple=True,
        metavar="STORE",
        help="The same, with its change held.",
    ),
    click.option("--must-exist", is_flag=True, help="Refuse, rather than make a store."),
    click.option("--task-socket", is_flag=True, help="Give the task a socket of its own."),
    click.option("--user", metavar="@USER", help="A store that this socket may also read."),
    click.option("--user-write", is_flag=True, help="Let it write there too."),
    click.option("--task", metavar="ID", help="Your id for the task, for logs and history."),
    click.option(
        "--on-existing",
        type=click.Choice(["merge", "keep"]),
        help="Merge the memories that the home holds, or keep them all aside as conflicts.",
    ),
    click.option("--owner", metavar="UID[:GID]", help="Who owns the files (root's daemon only)."),
    click.option("--source-home", metavar="DIR", help="Choose the profile by a Hermes home."),
)
"""All but the three for further stores are named as the socket's parameters are."""


def call_mount(store: str, source_home: str | None, **parameters: Any) -> api.host.Mounted:
    modes = {"reads": "readonly", "writes": "copy", "reviews": "review"}
    shared = []
    for option, mode in modes.items():
        shared += [{"store": name, "mode": mode} for name in parameters.pop(option)]
    parameters |= {"shared": shared or None, "must_exist": parameters["must_exist"] or None}
    if source_home is not None:
        from memoryd.model.profiles import with_profile

        store = with_profile(store, source_home, os.getcwd())
    return call(api.host.Mount(store=store, **parameters))


def mount_notices(reply: api.host.Mounted) -> list[str]:
    """What a user should hear of a mount."""
    lines = [f"{reply.store} came back from the trash."] if reply.restored else []
    if reply.migration and (added := reply.migration.added):
        lines.append(f"moved {counted(len(added), 'file')} into {reply.store}.")
    return [*lines, *notices(reply)]


def notices(reply: api.host.Mounted | api.host.Released) -> list[str]:
    """The conflicts, the held change and the warnings of a mount or a release."""
    lines = []
    kept = Counter(each.store for each in reply.migration.conflicts) if reply.migration else {}
    for store, count in kept.items():
        lines.append(f"kept {counted(count, 'conflict')}; see `memoryd conflicts {store}`.")
    if held := getattr(reply, "held", None):
        review = f"memoryd changes review {quoted(reply.store)}"
        lines += [f"change {held} is held, and isn't live until it is approved.", f"Run: {review}"]
    return [*lines, *reply.warnings]
