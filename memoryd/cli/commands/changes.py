"""The commands under changes: ls, show, approve, reject and review."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout

import click

from memoryd.cli import api, output
from memoryd.cli.calls import call, request_id
from memoryd.cli.options import DefaultGroup, json_option, moment, store_argument
from memoryd.model.errors import MemorydError, NoDaemon, StaleRevision
from memoryd.model.units import counted, quoted

_ANSWERS = "approve", "reject", "skip", "quit"


@click.group(cls=DefaultGroup)
def changes() -> None:
    """List and show changes, and decide those that are held.

    With no command it runs ls. For a store that is named like a command, write that out:
    `memoryd changes ls review`.

    \b
    Example:
      memoryd changes coder --since 2d
    """


@changes.command("ls")
@store_argument(required=False)
@click.option("--held", is_flag=True, help="Only those that wait for approval.")
@click.option("--task", metavar="ID", help="Only those that are or may be this task's.")
@click.option("--since", type=moment, metavar="WHEN", help="A duration such as 2d, or a date.")
@json_option
def list_changes(store: str | None, held: bool, task: str | None, since: str | None) -> None:
    """List the changes of one store, or of all, newest first.

    \b
    Examples:
      memoryd changes --held
      memoryd changes coder --task 41 --since 2026-03-04
    """
    reply = call(
        api.changes.List(store=store, task=task, state="held" if held else None, since=since)
    )
    if output.as_json(reply):
        return
    headers, first = ["Store", "Id", "State", "When", "By", "What"], 1 if store else 0
    rows = [
        [each.store, each.id, each.state, output.ago(each.time), _by(each), _what(each)]
        for each in reply.changes
    ]
    empty = "No changes are held." if held else "No changes."
    output.table(headers[first:], [row[first:] for row in rows], empty)
    output.warn(reply.warnings)


def _by(change: api.changes.ChangeInfo) -> str:
    if change.cause == "task" or change.tasks:
        return output.authors(change.tasks, change.host)
    words = (
        change.cause,
        change.caller and f"by {change.caller}",
        change.host and f"on {change.host}",
    )
    return f"({' '.join(filter(None, words))})"


def _what(change: api.changes.ChangeInfo) -> str:
    paths = change.paths
    parts = [counted(len(paths), "file")] if len(paths) > 1 else paths
    return ", ".join([*parts, counted(change.records, "record")] if change.records else parts)


@changes.command("show")
@store_argument()
@click.argument("id")
@json_option
def show_change(store: str, id: str) -> None:
    """Show all that a change does. The start of an id is enough.

    \b
    Example:
      memoryd changes show coder 7be1
    """
    if not output.as_json(reply := call(api.changes.Show(store=store, id=id))):
        _show(reply)


def _show(details: api.changes.ChangeDetails) -> None:
    change = details.change
    facts = {
        "Change": change.id,
        "Store": change.store,
        "State": change.state,
        "By": _by(change),
        "When": output.ago(change.time),
        "What": _what(change) or "nothing",
    }
    output.facts({label: output.visible(value) for label, value in facts.items()})
    click.echo()
    output.diff(details.diff)


@changes.command()
@store_argument()
@click.argument("id")
@json_option
def approve(store: str, id: str) -> None:
    """Make a held change live. It is refused if its task has written since it was last shown.

    \b
    Example:
      memoryd changes approve coder 7be1
    """
    reply = call(api.changes.Approve(store=store, id=id, request_id=request_id()))
    if not output.as_json(reply):
        _report(reply)


@changes.command()
@store_argument()
@click.argument("id")
@json_option
def reject(store: str, id: str) -> None:
    """Turn a held change down. It can still be shown, and approved after all.

    \b
    Example:
      memoryd changes reject coder 7be1
    """
    reply = call(api.changes.Reject(store=store, id=id, request_id=request_id()))
    if not output.as_json(reply):
        _report(reply)


def _report(reply: api.changes.Decided) -> None:
    change = reply.change
    store = quoted(change.store)
    if change.state == "rejected":
        output.say(f"Rejected {change.id}.")
    else:
        output.say(f"Approved {change.id}. To undo that, run:")
        output.say(f"  memoryd revert {store} {change.id}")
    if kept := reply.migration.conflicts:
        output.warn([f"kept {counted(len(kept), 'conflict')}; see `memoryd conflicts ls {store}`."])
    output.warn(reply.warnings)


@changes.command()
@store_argument(required=False)
@json_option
def review(store: str | None) -> None:
    """Show each held change, oldest first, and ask what to do with it. It needs a terminal.

    \b
    Example:
      memoryd changes review coder
    """
    screen = sys.stderr if output.wants_json() else sys.stdout
    if not (sys.stdin.isatty() and screen.isatty()):
        raise MemorydError(
            "cannot review without a terminal. Use `memoryd changes --held`, and then "
            "`memoryd changes show`, `approve` and `reject`."
        )
    with redirect_stdout(screen):
        outcomes = _review_all(store)
    output.as_json(outcomes)
    click.get_current_context().exit(1 if outcomes["failed"] else 0)


def _review_all(store: str | None) -> dict[str, list[dict[str, str]]]:
    listed = call(api.changes.List(store=store, state="held"))
    output.warn(listed.warnings)
    waiting = listed.changes[::-1]
    outcomes: dict[str, list[dict[str, str]]] = {
        each: [] for each in ("approved", "rejected", "skipped", "failed")
    }
    outcome = "skipped"
    for number, change in enumerate(waiting, 1):
        if outcome != "quit":
            try:
                outcome = _review_one(change, f"{number} of {len(waiting)}")
            except NoDaemon:
                raise
            except MemorydError as error:
                output.warn([str(error)])
                outcome = "failed"
            click.echo()
        counted_as = "skipped" if outcome == "quit" else outcome
        outcomes[counted_as].append({"store": change.store, "id": change.id})
    counts = ", ".join(f"{len(each)} {name}" for name, each in outcomes.items() if each)
    output.say(f"{counts}." if waiting else "No changes are held.")
    return outcomes


def _review_one(listed: api.changes.ChangeInfo, position: str) -> str:
    """Gives approved, rejected, skipped or quit."""
    store, id = listed.store, listed.id
    while True:
        shown = call(api.changes.Show(store=store, id=id))
        if shown.change.state != "held":
            output.say(f"{id} was decided meanwhile, and is {shown.change.state}.")
            return "skipped"
        _show(shown)
        answer = _ask(position)
        if answer == "reject":
            _report(call(api.changes.Reject(store=store, id=id, request_id=request_id())))
            return "rejected"
        if answer != "approve":
            return "skipped" if answer == "skip" else "quit"
        approval = api.changes.Approve(
            store=store, id=id, version=shown.change.version, request_id=request_id()
        )
        try:
            _report(call(approval))
        except StaleRevision:
            output.say("Its task has written since, so nothing was approved. Here it is again.")
            click.echo()
        else:
            return "approved"


def _ask(position: str) -> str:
    """There is no default answer, so that a stray Enter decides nothing."""
    while True:
        try:
            typed = click.prompt(f"\n[{position}] (a)pprove, (r)eject, (s)kip or (q)uit")
        except click.Abort:
            return "quit"
        for answer in _ANSWERS:
            if typed.strip().lower() in (answer, answer[0]):
                return answer
