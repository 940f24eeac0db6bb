"""The command erase."""

import sys
from typing import Any

import click

from memoryd.cli import api, output
from memoryd.cli.calls import call, request_id
from memoryd.cli.options import json_option, store_argument
from memoryd.model.units import counted


@click.command()
@store_argument(required=False)
@click.option(
    "--all", "everywhere", is_flag=True, help="With --text: from every store, and the hub's."
)
@click.option("--path", help="Erase only this file or folder.")
@click.option(
    "--text", help="Erase only the lines or entries that hold this; - reads it from input."
)
@click.option("-i", "--ignore-case", is_flag=True, help="Match the text in any case.")
@click.option("--force", is_flag=True, help="Go ahead although the store is leased.")
@click.option("--dry-run", is_flag=True, help="Only show what would go.")
@click.option("--yes", is_flag=True, help="Don't ask.")
@json_option
def erase(everywhere: bool, yes: bool, dry_run: bool, **parameters: Any) -> None:
    """Destroy a store, or a path or a text in it, for good.

    It reaches live files, records, history, changes, conflicts, the trash and the store's
    conversations.

    \b
    Examples:
      memoryd erase @alice@example.com
      memoryd erase coder --text "4471" --yes
      memoryd erase --all --text "Ana Silva" -i
    """
    if everywhere == (parameters["store"] is not None):
        raise click.UsageError("Give either a store, or --all.")
    if everywhere and (parameters["text"] is None or parameters["path"] is not None):
        raise click.UsageError("--all needs --text, and takes no --path.")
    if everywhere:
        del parameters["store"], parameters["path"]
    erasing = api.admin.EraseAll if everywhere else api.admin.Erase
    if parameters["text"] == "-":
        parameters["text"] = sys.stdin.read()
    if not (yes or dry_run):
        plan = call(erasing(**parameters, dry_run=True))
        if not output.wants_json():
            _show(plan, "This will erase:")
        output.confirm("Erase it for good?")
    reply = call(erasing(**parameters, dry_run=dry_run, request_id=request_id()))
    if output.as_json(reply):
        return
    if yes or dry_run:
        _show(reply, "This would erase:" if dry_run else "Erased:")
    else:
        output.say("Erased.")
        _show_not_reached(reply, besides=plan.not_reached)
        _suggest_ignoring_case(reply)


def _show(reply: api.admin.Erased, heading: str) -> None:
    from memoryd.model.api.admin import NOT_REACHED  # Slow to import, and `--help` needs none.

    rows = [[each.store, each.place, each.path, each.count] for each in reply.erased]
    if rows:
        output.say(heading)
    output.table(["Store", "Place", "Path", "Count"], rows, "Nothing matches.")
    if reply.lines:
        output.say("Matching lines:")
    for line in reply.lines:
        text = "(a sensitive record)" if line.text is None else line.text
        output.prose(f"  {line.path or line.place}: {text}")
    if reply.more_lines:
        output.say("  and more.")
    _suggest_ignoring_case(reply)
    if reply.leases:
        verb = "ends" if reply.dry_run else "ended"
        output.say(f"It {verb} {counted(len(reply.leases), 'lease')}.")
    if reply.dry_run and reply.needs_force:
        output.say("A task holds a store that has a match, so this needs --force.")
    always = [each for each in reply.not_reached if each in NOT_REACHED]
    output.prose(f"Out of reach: {'; '.join(always)}.")
    _show_not_reached(reply, besides=always)


def _show_not_reached(reply: api.admin.Erased, besides: list[str]) -> None:
    for each in reply.not_reached:
        if each not in besides:
            output.say(f"Also out of reach: {each}.")  # Not wrapped, since it may hold a command.


def _suggest_ignoring_case(reply: api.admin.Erased) -> None:
    if count := reply.other_case:
        which = "1 more match differs" if count == 1 else f"{count:,} more matches differ"
        output.say(f"{which} only by case. Pass -i to erase in any case.")
