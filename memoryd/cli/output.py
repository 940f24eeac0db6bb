"""What commands print. Text from users is escaped here, so it can't control the terminal."""

import json
import sys
import time
from collections.abc import Iterable, Sequence
from datetime import datetime

import click

from memoryd.model.errors import MemorydError
from memoryd.model.units import printable, show_duration

AS_JSON = "memoryd.json"
_NUMERIC = {
    *("Files", "Size", "Records", "Leases", "Conflicts", "Count", "Bound", "Use"),
    *("Changed", "Pulled", "Pushed", "Added", "Merged", "Already there"),
}


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get(AS_JSON))


def as_json(reply: object) -> bool:
    """Print the reply as JSON if that was asked for, and say whether it was."""
    if wants_json():
        click.echo(json.dumps(reply))
    return wants_json()


def say(line: str) -> None:
    click.echo(printable(line))


def warn(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(f"memoryd: {printable(line)}", err=True)


def failure(error: MemorydError) -> None:
    warn([str(error)])
    as_json({"error": type(error).__name__, "message": str(error)})


def ago(when: str | None) -> str:
    if when is None:
        return "never"
    seconds = int(time.time() - datetime.fromisoformat(when).timestamp())
    return f"in {show_duration(-seconds)}" if seconds < 0 else f"{show_duration(seconds)} ago"


def facts(pairs: dict[str, object]) -> None:
    shown = {label: value for label, value in pairs.items() if value is not None}
    width = max(map(len, shown))
    for label, value in shown.items():
        click.echo(f"{click.style(label.ljust(width), bold=True)}  {printable(str(value))}")


def table(headers: Sequence[str], rows: Sequence[Sequence[object]], empty: str) -> None:
    if not rows:
        say(empty)
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        drawn.add_column(header, justify="right" if header in _NUMERIC else "left", overflow="fold")
    for row in rows:
        drawn.add_row(*(Text("-" if cell is None else printable(str(cell))) for cell in row))
    # In a pipe, each row stays on one line.
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as captured:
        console.print(drawn)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def text(content: str) -> str:
    """Several lines, escaped except for their line ends and tabs."""
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in content.split("\n"))


def content(data: bytes) -> None:
    """A file's bytes: exactly into a pipe, and escaped on a terminal."""
    click.echo(text(data.decode(errors="replace")) if sys.stdout.isatty() else data, nl=False)


def diff(content: str) -> None:
    colours = {"+": "green", "-": "red", "@": "cyan"}
    for line in text(content).splitlines():
        heading = line.startswith(("+++ ", "--- "))
        click.secho(line, bold=heading, fg=None if heading else colours.get(line[:1]))


def confirm(question: str) -> None:
    """Go on only after a yes."""
    try:
        if click.confirm(printable(question), err=True):
            return
    except click.Abort:
        click.echo(err=True)
    raise MemorydError("nothing was changed. Pass --yes to go on without being asked.")
