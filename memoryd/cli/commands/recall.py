"""The commands remember, recall and forget."""

from __future__ import annotations

import json
import os
import sys
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

import click

from memoryd.cli import api, output
from memoryd.cli.calls import call, request_id
from memoryd.cli.options import duration, json_option, store_argument, together
from memoryd.model.layer_names import LAYER_NAMES

if TYPE_CHECKING:
    from memoryd.model.api import Request

Reply = TypeVar("Reply", bound="api.records.Written | api.records.Removed")


class Writer(TypedDict):
    """The parameters that every write of records has."""

    lease: str | None
    request_id: str


def writer() -> Writer:
    """Who is writing: inside a task, its lease says so."""
    return {"lease": os.environ.get("MEMORYD_LEASE"), "request_id": request_id()}


def write(request: Request[Reply]) -> Reply:
    """Send a write, and warn if the reply says why nothing was stored."""
    reply = call(request)
    output.warn(filter(None, [reply.note]))
    return reply


def _listed(_: object, __: object, tags: tuple[str, ...]) -> list[str] | None:
    return list(tags) or None


content_options = together(
    click.option("--body", type=json.loads, metavar="JSON", help="Structured content."),
    click.option("--category", help="Such as preferences."),
    click.option("--tag", "tags", multiple=True, callback=_listed, help="May be repeated."),
    click.option("--sensitive/--not-sensitive", default=None, help="Hide it unless asked for."),
    click.option("--expires-in", "expires_in_seconds", type=duration, help="Such as 30d."),
    click.option("--at", metavar="TIME", help="When it happened, in RFC 3339."),
)


view_options = together(
    click.option("--sensitive", flag_value="show", default=None, help="Show sensitive content."),
    click.option("--expired", is_flag=True, help="Also those that have expired."),
)


def record_table(reply: api.records.RecordList, empty: str, *, by_revision: bool = False) -> None:
    if output.as_json(reply):
        return
    rows = [
        [
            each.revision if by_revision else each.id,
            each.layer,
            each.category,
            each.at[:10] if each.layer == "file" else output.ago(each.at),
            _content(each),
        ]
        for each in reply.records
    ]
    first = "Revision" if by_revision else "Id"
    output.table([first, "Layer", "Category", "When", "Memory"], rows, empty)
    output.warn(filter(None, [reply.note]))


def _content(record: api.records.Record) -> str:
    body = None if record.body is None else json.dumps(record.body, ensure_ascii=False)
    parts = (
        record.heading and f"{record.heading}:",
        record.key and f"{record.key}:",
        record.text,
        body,
    )
    return " ".join(" ".join(filter(None, parts)).split())


@click.command()
@store_argument()
@click.argument("text", required=False)
@click.option("--layer", type=click.Choice(LAYER_NAMES), help="[default: fact]")
@click.option("--key", help="Replace the record that has this key.")
@click.option("--episode", help="The episode that it belongs to.")
@content_options
@json_option
def remember(text: str | None, **parameters: Any) -> None:
    """Add a record, and print its id. A TEXT of - is read from input.

    \b
    Examples:
      memoryd remember @alice "Prefers tea" --category preferences
      memoryd remember coder "Staging is frozen" --expires-in 2d
    """
    if text == "-":
        text = sys.stdin.read().strip()
    reply = write(api.records.Add(**parameters, text=text, **writer()))
    if not output.as_json(reply) and reply.id:
        output.say(reply.id)


@click.command()
@store_argument()
@click.argument("query")
@click.option("--layer", type=click.Choice([*LAYER_NAMES, "file"]), help="Search only this.")
@click.option("--limit", "-n", type=click.IntRange(0), help="[default: 10]")
@click.option("--contains", "kind", flag_value="contains", default=None, help="Match a substring.")
@click.option(
    "--category", help="Only this category. With --layer file: index, note, data or boilerplate."
)
@click.option("--tag", help="Only records with this tag.")
@view_options
@json_option
def recall(**parameters: Any) -> None:
    """Search a store's records and files, in plain words.

    \b
    Example:
      memoryd recall @alice "what does she drink?"
    """
    record_table(call(api.records.Search(**parameters)), "Nothing found.")


@click.command()
@store_argument()
@click.argument("id")
@json_option
def forget(store: str, id: str) -> None:
    """Delete a record. To leave no trace of a text, use erase.

    \b
    Example:
      memoryd forget @alice 9d4b03ed942f1c07
    """
    reply = write(api.records.Forget(store=store, id=id, **writer()))
    if not output.as_json(reply) and reply.count:
        output.say("Forgotten.")
