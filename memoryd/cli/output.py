"""What commands print. Text from users is escaped here, so it can't control the terminal."""

import json
import re
import sys
import time
from collections.abc import Iterable, Sequence
from datetime import datetime

import click

from memoryd.cli import tables
from memoryd.model.errors import MemorydError
from memoryd.model.units import printable, quoted, show_duration, show_size

AS_JSON = "memoryd.json"
_NUMERIC = {
    *("Files", "Size", "Records", "Leases", "Conflicts", "Count", "Bound", "Use"),
    *("Changed", "Pulled", "Pushed", "Added", "Merged", "Already there"),
    *("Disk", "In files", "In database", "In conflicts"),
}
_BLANK = (
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    r"\U0001d159\U000e0100-\U000e01ef]"
)
"""What counts as printable, and yet draws nothing: fillers and variation selectors."""


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get(AS_JSON))


def as_json(reply: object) -> bool:
    """Print the reply as JSON if that was asked for, and say whether it was."""
    if wants_json():
        click.echo(json.dumps(reply))
    return wants_json()


def visible(line: str) -> str:
    """For text that someone is to judge: every character but a tab shows, or is spelled out."""
    line = text(line).replace("\n", "\\n")
    return line if line.isascii() else re.sub(_BLANK, lambda found: ascii(found[0])[1:-1], line)


def authors(tasks: Sequence[str], host: str | None = None) -> str:
    """Names are quoted as for a shell, so that none can pass for a doubt or for nobody."""
    names = " or ".join("'-'" if task == "-" else quoted(visible(task)) for task in tasks) or "-"
    return f"{names} on {quoted(visible(host))}" if host else names


def say(line: str) -> None:
    click.echo(printable(line))


def prose(line: str) -> None:
    """A long line, wrapped between its words on a terminal."""
    words = printable(line).split(" ")
    click.echo("\n".join(tables.packed(words, " ", 4, screen_width() or sys.maxsize)))


def warn(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(f"memoryd: {visible(line)}", err=True)


def failure(error: MemorydError) -> None:
    warn([str(error)])
    as_json({"error": type(error).__name__, "message": str(error)})


def ago(when: str | None) -> str:
    if when is None:
        return "never"
    seconds = int(time.time() - datetime.fromisoformat(when).timestamp())
    return f"in {show_duration(-seconds)}" if seconds < 0 else f"{show_duration(seconds)} ago"


def screen_width() -> int | None:
    """The terminal's columns, or None in a pipe."""
    import shutil

    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def facts(pairs: dict[str, object]) -> None:
    shown = {label: value for label, value in pairs.items() if value is not None}
    start, width = max(map(len, shown)) + 2, screen_width() or sys.maxsize
    for label, value in shown.items():
        first, *words = printable(str(value)).split(" ")
        lines = "\n".join(tables.packed([label.ljust(start) + first, *words], " ", start, width))
        click.echo(click.style(label, bold=True) + lines.removeprefix(label))


def disk(reply: object) -> str | None:
    """The whole, and the parts that take anything. An older daemon gives none."""
    if not (parts := getattr(reply, "disk_parts", None)):
        return None
    shown = ", ".join(f"{part} {show_size(size)}" for part, size in parts.items() if size)
    return f"{show_size(sum(parts.values()))} ({shown})"


def table(headers: Sequence[str], rows: Sequence[Sequence[object]], empty: str) -> None:
    if not rows:
        say(empty)
        return
    cells = [[cell_text(cell) for cell in row] for row in rows]
    headed(tables.lay_out(headers, cells, _NUMERIC, screen_width()), headers)


def cell_text(cell: object) -> str:
    line = "-" if cell is None else visible(str(cell))
    return line.expandtabs(4) if sys.stdout.isatty() else line


def headed(lines: Sequence[str], headers: Sequence[str]) -> None:
    is_header = lines[0].split() == " ".join(headers).split()
    click.echo("\n".join([click.style(lines[0], bold=is_header or None), *lines[1:]]))


def text(content: str) -> str:
    """Several lines, escaped except for their line ends and tabs."""
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in content.split("\n"))


def content(data: bytes) -> None:
    """A file's bytes: exactly into a pipe, and escaped on a terminal."""
    click.echo(text(data.decode(errors="replace")) if sys.stdout.isatty() else data, nl=False)


def diff(content: str) -> None:
    if not content:
        return
    colours = {"+": "green", "-": "red", "@": "cyan"}
    left = 0  # Counted, since an added line that begins with "++ " reads like a file's heading.
    for line in content.removesuffix("\n").split("\n"):
        heading = left <= 0 and line.startswith(("+++ ", "--- "))
        if hunk := re.match(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@", line):
            left = sum(map(int, hunk.groups("1")))
        elif not heading:
            left -= {" ": 2, "+": 1, "-": 1}.get(line[:1], 0)
        click.secho(visible(line), bold=heading, fg=None if heading else colours.get(line[:1]))


def confirm(question: str) -> None:
    """Go on only after a yes."""
    try:
        if click.confirm(printable(question), err=True):
            return
    except click.Abort:
        click.echo(err=True)
    raise MemorydError("nothing was changed. Pass --yes to go on without being asked.")
