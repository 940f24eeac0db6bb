"""The commands under records: everything but remember, recall and forget."""

import json
import sys
from typing import Any

import click

from memoryd.cli import api, output
from memoryd.cli.calls import call
from memoryd.cli.commands.recall import content_options, record_table, view_options, write, writer
from memoryd.cli.options import DefaultGroup, json_option, store_argument
from memoryd.model.errors import NotFound
from memoryd.model.layer_names import LAYER_NAMES
from memoryd.model.units import counted

_SHOWN_IF_SET = "tags", "sensitive", "redacted", "reads"


@click.group(cls=DefaultGroup)
def records() -> None:
    """List, change and configure a store's records.

    \b
    Example:
      memoryd records @alice
    """


@records.command("ls")
@store_argument()
@click.option("--layer", type=click.Choice(LAYER_NAMES), help="[default: fact]")
@click.option("--category", help="Only this category.")
@click.option("--tag", help="Only this tag.")
@click.option("--episode", help="Only this episode.")
@click.option("--limit", "-n", type=click.IntRange(0), help="At most this many.")
@view_options
@json_option
def list_records(**parameters: Any) -> None:
    """List a layer's records, newest first.

    \b
    Example:
      memoryd records ls @alice --category preferences
    """
    record_table(call(api.records.List(**parameters)), "No records.")


@records.command("show")
@store_argument()
@click.argument("id")
@view_options
@json_option
def show_record(**parameters: Any) -> None:
    """Show every field of a record.

    \b
    Example:
      memoryd records show @alice 9d4b03ed942f1c07
    """
    reply = call(api.records.Get(**parameters, peek=True))
    if reply.record is None:
        raise NotFound(f"cannot show that record: {reply.note or 'there is none with that id'}.")
    if not output.as_json(reply):
        fields = api.as_dict(reply.record)
        output.facts({key: _field(key, value) for key, value in fields.items()})


def _field(key: str, value: object) -> str | None:
    if value is None or (key in _SHOWN_IF_SET and not value):
        return None
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@records.command()
@store_argument()
@click.argument("id")
@click.argument("text", required=False)
@content_options
@click.option("--revision", type=int, help="Refuse unless it still has this revision.")
@json_option
def update(**parameters: Any) -> None:
    """Change a record.

    \b
    Example:
      memoryd records update @alice 9d4b03ed942f1c07 "Prefers green tea"
    """
    _revised(write(api.records.Update(**parameters, **writer())))


@records.command()
@store_argument()
@click.argument("id")
@view_options
@json_option
def revisions(**parameters: Any) -> None:
    """List a fact as it is and as it was.

    \b
    Example:
      memoryd records revisions @alice 9d4b03ed942f1c07
    """
    record_table(call(api.records.Revisions(**parameters)), "No revisions.", by_revision=True)


@records.command()
@store_argument()
@click.argument("id")
@click.argument("revision", type=int)
@json_option
def revert(**parameters: Any) -> None:
    """Put an earlier revision of a fact back.

    \b
    Example:
      memoryd records revert @alice 9d4b03ed942f1c07 1
    """
    _revised(write(api.records.Revert(**parameters, **writer())))


def _revised(reply: api.records.Written) -> None:
    if not output.as_json(reply) and reply.id:
        output.say(f"{reply.id} is at revision {reply.revision}.")


@records.command()
@store_argument()
@click.argument("layer", type=click.Choice(LAYER_NAMES))
@click.option("--category", help="Only this category.")
@click.option("--yes", is_flag=True, help="Don't ask.")
@json_option
def clear(yes: bool, **parameters: Any) -> None:
    """Delete a layer's records.

    \b
    Example:
      memoryd records clear coder working --yes
    """
    if not yes:
        output.confirm(f"Delete those {parameters['layer']} records of {parameters['store']}?")
    if not output.as_json(reply := write(api.records.Clear(**parameters, **writer()))):
        output.say(f"Deleted {counted(reply.count, 'record')}.")


@records.command()
@store_argument()
@json_option
def stats(store: str) -> None:
    """Show a store's counts, bounds and switches.

    \b
    Example:
      memoryd records stats @alice
    """
    _show_stats(call(api.records.Stats(store=store)))


@records.command()
@store_argument()
@click.option("--read/--no-read", default=None, help="The read switch.")
@click.option("--write/--no-write", default=None, help="The write switch.")
@click.option(
    "--bound",
    type=(click.Choice(LAYER_NAMES), int),
    multiple=True,
    metavar="LAYER N",
    help="0 is none.",
)
@click.option("--window", type=int, help="How many episodes the window holds.")
@click.option("--retention-ticks", type=int, help="Drop episodes this old; -1 is never.")
@json_option
def configure(bound: list[tuple[str, int]], **parameters: Any) -> None:
    """Set a store's bounds and switches.

    \b
    Example:
      memoryd records configure coder --bound working 20 --no-read
    """
    _show_stats(call(api.records.Configure(**parameters, bounds=dict(bound) or None)))


def _show_stats(reply: api.records.StoreStats) -> None:
    if output.as_json(reply):
        return
    rows = []
    for name, layer in reply.layers.items():
        use = None if layer.use is None else f"{layer.use:.0%}"
        rows.append([name, layer.count, layer.bound or None, use])
    output.table(["Layer", "Count", "Bound", "Use"], rows, "")
    click.echo()
    output.facts(
        {
            "Categories": ", ".join(f"{k} ({n})" for k, n in reply.categories.items()) or None,
            "Read": "on" if reply.read else "off",
            "Write": "on" if reply.write else "off",
            "Window": reply.window,
            "Retention in ticks": reply.retention_ticks,
        }
    )


@records.command()
@json_option
def expire() -> None:
    """Delete expired records now, in every store.

    \b
    Example:
      memoryd records expire
    """
    if not output.as_json(reply := call(api.records.Expire())):
        output.warn(f"cannot visit {name}; see the daemon's log." for name in reply.failed)
        deleted, stores = counted(reply.records, "record"), counted(reply.stores, "store")
        output.say(f"Deleted {deleted} in {stores}.")
    sys.exit(1 if reply.failed else 0)
