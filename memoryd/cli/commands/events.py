"""The command events."""

import time
from datetime import datetime

import click

from memoryd.cli import api, output
from memoryd.cli.calls import call
from memoryd.cli.options import duration, json_option, store_argument

_POLL = 0.25


@click.command()
@store_argument(required=False)
@click.option("--since", type=duration, help="Only events this recent.")
@click.option(
    "--limit", type=click.IntRange(1), default=1000, help="The most events to start with."
)
@click.option("--follow", "-f", is_flag=True, help="Go on printing events as they happen.")
@json_option
def events(store: str | None, since: float | None, limit: int, follow: bool) -> None:
    """Show what happened to a store, or to all, and who asked.

    With --follow and --json, each batch of events is one line.

    \b
    Example:
      memoryd events coder --since 2d
    """
    reply = call(api.host.ListEvents(store=store, since_seconds=since, limit=limit))
    _print(reply)
    if not (reply.events or follow or output.wants_json()):
        output.say("No events.")
    while follow:
        reply = call(api.host.ListEvents(store=store, after=reply.cursor))
        if reply.events:
            _print(reply)
        else:
            time.sleep(_POLL)


def _print(reply: api.host.EventList) -> None:
    if output.as_json(reply):
        return
    for each in reply.events:
        when = datetime.fromisoformat(each.time).astimezone()
        details = "".join(f" {key}={_quoted(value)}" for key, value in each.details.items())
        output.say(
            f"{when:%Y-%m-%d %H:%M:%S}  {each.event:<17} {each.store or '-'} "
            f" by {each.caller or 'the daemon'} {details}".rstrip()
        )


def _quoted(value: object) -> str:
    return repr(value) if isinstance(value, str) and " " in value else str(value)
