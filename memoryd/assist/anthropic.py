"""A backend for the Anthropic SDK's memory tool, whose `/memories` is a store's files."""

import io
import os
import posixpath
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from anthropic.lib.tools import ToolError
from anthropic.tools.memory import BetaAbstractMemoryTool
from anthropic.types import beta

from memoryd import fs
from memoryd.client.clients import Client
from memoryd.model.errors import MemorydError
from memoryd.model.trees import outline

_ROOT = "/memories"
_MOST = 4_000_000
_LOCK_WAIT = 10


class AnthropicMemory(BetaAbstractMemoryTool):
    """The Anthropic SDK's memory tool, backed by a store's files.

    Each command takes a short lease of its own, so each change is a snapshot.
    """

    def __init__(self, client: Client, store: str, *, task: str | None = None) -> None:
        super().__init__()
        self._client = client
        self._store = store
        self._task = task

    @contextmanager
    def _files(self) -> Iterator[fs.Folder]:
        """The store's files, which no other user of this class changes meanwhile."""
        with ExitStack() as stack:
            try:
                lease = stack.enter_context(self._client.mount(self._store, task=self._task))
                files = stack.enter_context(fs.Folder.open(lease.path, follow=False))
                files.path = _ROOT
                deadline = time.monotonic() + _LOCK_WAIT
                while not files.try_lock():
                    if time.monotonic() > deadline:
                        raise ToolError("Another task is holding the memory. Try again.")
                    time.sleep(0.005)
                yield files
            except OSError as error:
                raise ToolError(f"{error.filename}: {error.strerror}") from None
            except (MemorydError, UnicodeError) as error:
                raise ToolError(str(error)) from None

    def view(self, command: beta.BetaMemoryTool20250818ViewCommand) -> str:
        path = _inside(command.path, root_too=True)
        with self._files() as files:
            if files.is_folder(path):
                with files.child(path) as folder:
                    found = [e for e in fs.walk(folder) if e.is_file and "/." not in f"/{e.path}"]
                    rows = [f"{each.stat.st_size}\t{folder.join(each.path)}" for each in found]
                    return "\n".join([f"Files in {folder.path}, with their sizes in bytes:", *rows])
            lines = outline.split(_read(files, path).decode(errors="replace"))
        first, last = span if len(span := command.view_range or []) == 2 else (1, -1)
        numbered = list(enumerate(lines, 1))[max(first, 1) - 1 : None if last < 0 else last]
        return "".join(f"{number:6}\t{line}" for number, line in numbered) or "(no lines)"

    def create(self, command: beta.BetaMemoryTool20250818CreateCommand) -> str:
        with self._files() as files:
            _write(files, _inside(command.path), command.file_text.encode(), replace=False)
        return f"Created {command.path}"

    def str_replace(self, command: beta.BetaMemoryTool20250818StrReplaceCommand) -> str:
        with self._files() as files:
            content, old = _read(files, path := _inside(command.path)), command.old_str.encode()
            if not old or (count := content.count(old)) == 0:
                raise ToolError(f"old_str isn't in {command.path}. View it, and copy it exactly.")
            if count > 1:
                raise ToolError(f"old_str is in {command.path} {count} times. Give more of it.")
            _write(files, path, content.replace(old, command.new_str.encode()), replace=True)
        return f"Edited {command.path}"

    def insert(self, command: beta.BetaMemoryTool20250818InsertCommand) -> str:
        with self._files() as files:
            # Only a newline ends a line, as in `view`.
            lines = io.BytesIO(_read(files, path := _inside(command.path))).readlines()
            if not 0 <= (at := command.insert_line) <= len(lines):
                raise ToolError(f"insert_line must be from 0 to {len(lines)}.")
            before, new = b"".join(lines[:at]), command.insert_text.encode()
            ended = [each.removesuffix(b"\n") + b"\n" for each in (before, new) if each]
            _write(files, path, b"".join(ended + lines[at:]), replace=True)
        return f"Edited {command.path}"

    def delete(self, command: beta.BetaMemoryTool20250818DeleteCommand) -> str:
        with self._files() as files:
            if files.stat(path := _inside(command.path)) is None:
                raise ToolError(f"{command.path} doesn't exist.")
            fs.remove_tree(files, path)
        return f"Deleted {command.path}"

    def rename(self, command: beta.BetaMemoryTool20250818RenameCommand) -> str:
        with self._files() as files:
            if files.stat(old := _inside(command.old_path)) is None:
                raise ToolError(f"{command.old_path} doesn't exist.")
            files.publish(old, files, _inside(command.new_path))
        return f"Renamed {command.old_path} to {command.new_path}"


def _inside(given: str, *, root_too: bool = False) -> str:
    path = posixpath.normpath(given)
    if "\0" in path or not (path.startswith(f"{_ROOT}/") or (root_too and path == _ROOT)):
        raise ToolError(f"The path must lie inside {_ROOT}.")
    return path.removeprefix(_ROOT).lstrip("/")


def _read(files: fs.Folder, path: str) -> bytes:
    if len(content := files.read(path, _MOST + 1)) > _MOST:
        raise ToolError(f"{files.join(path)} is too large for this tool.")
    return content


def _write(files: fs.Folder, path: str, content: bytes, *, replace: bool) -> None:
    temporary, old = f".memoryd-{os.urandom(4).hex()}.tmp", files.stat(path)
    try:
        files.write(temporary, [content], mode=old.st_mode if old else 0o600)
        files.chown(temporary, files.owner())
        files.publish(temporary, files, path, replace=replace)
    finally:
        files.unlink(temporary)
