"""The commands that reach into stores' files: cat, edit and grep."""

import base64
import sys
import time
from contextlib import suppress
from typing import Any

import click

from memoryd.cli import api, editor, output, surrounding_task
from memoryd.cli.calls import call, request_id
from memoryd.cli.options import json_option, store_argument
from memoryd.model.errors import InvalidArgument, NotFound, PermissionDenied
from memoryd.model.units import quoted, show_time

_INDEX = "MEMORY.md"
_LARGEST = 4 << 20


def _read(store: str, snapshot: str, path: str) -> tuple[bytes, dict[str, Any]]:
    """A file's whole content, and the reply that brought its last part."""
    content = b""
    while True:
        reply = call(
            api.history.Cat(store=store, snapshot=snapshot, path=path, offset=len(content))
        )
        content, snapshot = content + base64.b64decode(reply.base64), reply.snapshot
        if len(content) >= reply.size:
            return content, api.as_dict(reply)


@click.command()
@store_argument()
@click.argument("snapshot", metavar="[SNAPSHOT]", required=False)
@click.argument("path", metavar="PATH", required=False)
@json_option
def cat(store: str, snapshot: str | None, path: str | None) -> None:
    """Print a live file, or one as it was in a snapshot.

    \b
    Examples:
      memoryd cat coder MEMORY.md
      memoryd cat coder 3fa9 MEMORY.md
    """
    if snapshot is None:
        raise click.UsageError("Give a path, or a snapshot and a path. `memoryd show` lists them.")
    if path is None:  # The one argument is the path.
        snapshot, path = "live", snapshot
    content, reply = _read(store, snapshot, path)
    if not output.as_json(reply | {"base64": base64.b64encode(content).decode()}):
        output.content(content)


@click.command()
@store_argument()
@click.argument("path", required=False)
@json_option
def edit(store: str, path: str | None) -> None:
    """Change a file in $EDITOR, while tasks go on.

    Your edit is merged with what they write meanwhile, as a change of your own. PATH may be left
    out for MEMORY.md, or for a store's only file.

    \b
    Example:
      memoryd edit coder
    """
    if surrounding_task.mode_on(store) in ("readonly", "review"):
        raise PermissionDenied(f"this task's writes to {store} don't go live. Change its copy.")
    path = path or _usual_path(store)
    read_at, base = show_time(time.time()), None
    with suppress(NotFound):
        content, _ = _read(store, "live", path)
        if len(content) > _LARGEST or b"\0" in content:
            raise InvalidArgument(f"{path} isn't a text file of up to 4 MB, so it can't be edited.")
        try:
            base = content.decode()
        except UnicodeDecodeError:
            raise InvalidArgument(f"{path} isn't UTF-8, so it can't be edited here.") from None
    try:
        with editor.edited(path, base or "") as text:
            terms: dict[str, Any] = {"base": base, "read_at": read_at, "request_id": request_id()}
            reply = call(api.changes.Edit(store=store, path=path, content=text, **terms))
    except editor.Unchanged:
        if not output.as_json({"change": None}):
            output.say("Nothing was changed.")
        return
    if not output.as_json(reply):
        output.warn(reply.warnings)
        if reply.change:
            undo = f"memoryd revert {quoted(reply.store)} {reply.change}"
            output.say(f"Saved. To undo that, run: {undo}")
        for each in reply.migration.conflicts:
            see = f"memoryd conflicts show {quoted(reply.store)} {each.id}"
            output.warn([f"not all of your edit is live, since {each.reason}. See `{see}`."])
    sys.exit(1 if reply.migration.conflicts else 0)


def _usual_path(store: str) -> str:
    paths = [each.path for each in call(api.host.Show(store=store)).paths]
    paths = [path for path in paths if not path.endswith(".lock")]
    if _INDEX in paths or not paths:
        return _INDEX
    if len(paths) > 1:
        raise click.UsageError(f"Name one of its files, such as {output.visible(paths[0])}.")
    return paths[0]


@click.command()
@click.argument("text")
@click.argument("prefix", default="")
@click.option("-i", "--ignore-case", is_flag=True, help="Match the text in any case.")
@click.option("--sensitive", is_flag=True, help="Also search sensitive records, and show them.")
@json_option
def grep(**parameters: Any) -> None:
    """Find a text in every store, or in those whose names start with PREFIX.

    It looks wherever `erase` does: in files, records, history, conflicts, held changes and the
    trash. TEXT is no pattern, and - reads it from input. It exits 1 if nothing matches.

    \b
    Example:
      memoryd grep -i "ana silva"
    """
    if parameters["text"] == "-":
        parameters["text"] = sys.stdin.read()
    if not output.as_json(reply := call(api.admin.Grep(**parameters))):
        rows = [
            [
                each.store,
                f"{each.place}, in the trash" if each.trashed else each.place,
                each.path,
                "(no line to show)" if each.text is None else each.text,
            ]
            for each in reply.matches
        ]
        output.table(["Store", "Place", "Path", "Text"], rows, "Nothing matches.")
        output.warn(reply.warnings)
        if reply.more:
            output.warn(["there are more. Give a prefix, or a longer text."])
    sys.exit(0 if reply.matches else 1)
