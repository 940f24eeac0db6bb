"""A backend for the Anthropic SDK's memory tool, whose `/memories` is a store's files."""

import io
import posixpath
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import TypeVar

import anyio.to_thread
from anthropic.lib.tools import ToolError
from anthropic.tools.memory import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool
from anthropic.types import beta

from memoryd import fs
from memoryd.assist import anthropic_replies as replies
from memoryd.client.clients import AsyncClient, Client
from memoryd.model.errors import MemorydError
from memoryd.model.runtimes import is_staged

T = TypeVar("T")

_ROOT = "/memories"
_MOST, _MOST_VIEWED = 4_000_000, 16_000_000
_MOST_NAMED = 100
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
        """The store's files, which neither the daemon nor another such tool changes meanwhile."""
        with ExitStack() as stack:
            try:
                lease = stack.enter_context(self._client.mount(self._store, task=self._task))
                files = stack.enter_context(fs.Folder.open(lease.path, follow=False))
                files.path = _ROOT
                files.lock(_LOCK_WAIT)
                yield files
            except TimeoutError:
                raise ToolError("Another task is holding the memory. Try again.") from None
            except OSError as error:
                raise ToolError(f"{error.filename}: {error.strerror}") from None
            except (MemorydError, UnicodeError) as error:
                raise ToolError(str(error)) from None

    def view(self, command: beta.BetaMemoryTool20250818ViewCommand) -> str:
        path = _inside(shown := _given(command, "path", str), root_too=True)
        with self._files() as files:
            if files.is_folder(path):
                with files.child(path) as folder:
                    return replies.folder(shown, _listing(folder))
            lines = _read(files, path, shown, _MOST_VIEWED).decode(errors="replace").split("\n")
        if len(lines) > replies.MOST_LINES:
            raise ToolError(f"File {shown} exceeds maximum line limit of 999,999 lines.")
        match command.view_range or [1, -1]:
            case [int(first), int(last)]:
                return replies.file(shown, lines, max(first, 1), len(lines) if last < 0 else last)
        raise ToolError("view_range must be two line numbers, of which the second may be -1.")

    def create(self, command: beta.BetaMemoryTool20250818CreateCommand) -> str:
        path, text = _inside(_given(command, "path", str)), _given(command, "file_text", str)
        with self._files() as files:
            if files.stat(path):
                raise ToolError(f"File {command.path} already exists")
            _write(files, path, text.encode(), replace=False)
        return f"File created successfully at: {command.path}"

    def str_replace(self, command: beta.BetaMemoryTool20250818StrReplaceCommand) -> str:
        """With no `new_str`, the old one is deleted."""
        path, old = _inside(_given(command, "path", str)), _given(command, "old_str", str)
        new = "" if getattr(command, "new_str", None) is None else _given(command, "new_str", str)
        with self._files() as files:
            content = _read(files, path, command.path)
            lines = list(islice(_lines_with(old.encode(), content), _MOST_NAMED))
            if not (old and lines):
                raise ToolError(replies.not_found(old, command.path))
            if len(lines) > 1:
                raise ToolError(replies.ambiguous(old, lines))
            content = content.replace(old.encode(), new.encode())
            _write(files, path, content, replace=True)
        return replies.edited(content.decode(errors="replace").split("\n"), lines[0])

    def insert(self, command: beta.BetaMemoryTool20250818InsertCommand) -> str:
        path, at = _inside(_given(command, "path", str)), _given(command, "insert_line", int)
        text = _given(command, "insert_text", str)
        with self._files() as files:
            # Only a newline ends a line, as in `view`.
            lines = io.BytesIO(_read(files, path, command.path)).readlines()
            if not 0 <= at <= len(lines):
                raise ToolError(replies.bad_line(at, len(lines)))
            lines.insert(at, text.rstrip("\n").encode())
            ended = (line.removesuffix(b"\n") + b"\n" for line in lines)
            _write(files, path, b"".join(ended), replace=True)
        return f"The file {command.path} has been edited."

    def delete(self, command: beta.BetaMemoryTool20250818DeleteCommand) -> str:
        if not (path := _inside(_given(command, "path", str), root_too=True)):
            raise ToolError(f"Cannot delete the {_ROOT} directory itself")
        with self._files() as files:
            if files.stat(path) is None:
                raise ToolError(replies.missing(command.path, with_advice=False))
            fs.remove_tree(files, path)
        return f"Successfully deleted {command.path}"

    def rename(self, command: beta.BetaMemoryTool20250818RenameCommand) -> str:
        old, new = (_inside(_given(command, name, str)) for name in ("old_path", "new_path"))
        with self._files() as files:
            if files.stat(old) is None:
                raise ToolError(replies.missing(command.old_path, with_advice=False))
            if files.stat(new):
                raise ToolError(f"The destination {command.new_path} already exists")
            files.publish(old, files, new)
        return f"Successfully renamed {command.old_path} to {command.new_path}"

    def clear_all_memory(self) -> str:
        """No model can ask for this. History keeps the files."""
        with self._files() as files:
            for name in files.names():
                fs.remove_tree(files, name)
        return "All memory cleared"


class AsyncAnthropicMemory(BetaAsyncAbstractMemoryTool):
    """The same for `AsyncAnthropic`. Each command runs in a thread, since files block."""

    def __init__(
        self, client: AsyncClient | Client, store: str, *, task: str | None = None
    ) -> None:
        super().__init__()
        self._socket = client._connection.given_path
        self._store = store
        self._task = task

    async def _run(self, method: Callable[..., str], *arguments: object) -> str:
        def run() -> str:
            with Client(self._socket) as client:
                return method(AnthropicMemory(client, self._store, task=self._task), *arguments)

        return await anyio.to_thread.run_sync(run)

    async def view(self, command: beta.BetaMemoryTool20250818ViewCommand) -> str:
        return await self._run(AnthropicMemory.view, command)

    async def create(self, command: beta.BetaMemoryTool20250818CreateCommand) -> str:
        return await self._run(AnthropicMemory.create, command)

    async def str_replace(self, command: beta.BetaMemoryTool20250818StrReplaceCommand) -> str:
        return await self._run(AnthropicMemory.str_replace, command)

    async def insert(self, command: beta.BetaMemoryTool20250818InsertCommand) -> str:
        return await self._run(AnthropicMemory.insert, command)

    async def delete(self, command: beta.BetaMemoryTool20250818DeleteCommand) -> str:
        return await self._run(AnthropicMemory.delete, command)

    async def rename(self, command: beta.BetaMemoryTool20250818RenameCommand) -> str:
        return await self._run(AnthropicMemory.rename, command)

    async def clear_all_memory(self) -> str:
        return await self._run(AnthropicMemory.clear_all_memory)


def _given(command: object, name: str, kind: type[T]) -> T:
    """The SDK passes on whatever the model wrote, unchecked."""
    if not isinstance(value := getattr(command, name, None), kind):
        raise ToolError(f"This command needs `{name}`, as {'text' if kind is str else 'a number'}.")
    return value


def _inside(given: str, *, root_too: bool = False) -> str:
    if not given.startswith(_ROOT):
        raise ToolError(f"Path must start with {_ROOT}, got: {given[:200]}")
    path = posixpath.normpath(given)
    if "\0" in path or not (path.startswith(f"{_ROOT}/") or (root_too and path == _ROOT)):
        raise ToolError(f"Path {given[:200]} would escape {_ROOT} directory")
    if is_staged(path):
        raise ToolError(f"The name of {given[:200]} is kept for writes under way. Use another.")
    return path.removeprefix(_ROOT).lstrip("/")


def _lines_with(wanted: bytes, content: bytes) -> Iterator[int]:
    """The line of each occurrence, even of those that overlap."""
    at = -1
    while (at := content.find(wanted, at + 1)) >= 0:
        yield content.count(b"\n", 0, at) + 1


def _listing(folder: fs.Folder) -> list[tuple[int, str]]:
    """It and what is up to two levels below. A folder's size is that of all its files."""
    sizes: Counter[str] = Counter({folder.path: 0})
    for entry in fs.walk(folder):
        names = entry.path.split("/")
        if not any(name.startswith(".") or name == "node_modules" for name in names):
            size = entry.stat.st_size if entry.is_file else 0
            sizes[folder.path] += size
            for depth in range(1, min(len(names), 2) + 1):
                end = "/" if depth < len(names) or entry.is_folder else ""
                sizes[folder.join("/".join(names[:depth])) + end] += size
    return [(size, name.encode(errors="replace").decode()) for name, size in sorted(sizes.items())]


def _read(files: fs.Folder, path: str, shown: str, most: int = _MOST) -> bytes:
    if not files.is_file(path):
        raise ToolError(replies.missing(shown))
    if len(content := files.read(path, most + 1)) > most:
        raise ToolError(f"{shown} is too large for this tool.")
    return content


def _write(files: fs.Folder, path: str, content: bytes, *, replace: bool) -> None:
    temporary, old = fs.staged_name(), files.stat(path)
    try:
        files.write(temporary, [content], mode=old.st_mode if old else 0o600)
        files.chown(temporary, files.owner())
        files.publish(temporary, files, path, replace=replace)
    finally:
        files.unlink(temporary)
