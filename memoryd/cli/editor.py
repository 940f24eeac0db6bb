"""Having a person edit a text in their own editor."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

from memoryd.cli import output
from memoryd.model.errors import MemorydError


class Unchanged(MemorydError):
    """The editor left the text as it was."""


@contextmanager
def edited(name: str, text: str) -> Iterator[str]:
    """Yields the changed text. If it isn't used after all, its file is kept, and is named."""
    original = text.encode(errors="surrogateescape")
    with _handling(signal.SIGTERM, _exit), _handling(signal.SIGHUP, _exit):
        try:
            file = Path(tempfile.mkdtemp(prefix="memoryd-"), os.path.basename(name))
        except OSError as error:
            raise MemorydError(f"cannot make a file to edit: {error.strerror}.") from None
        is_kept = False
        try:
            yield _edit(file, original)
        except BaseException as error:
            with suppress(OSError):
                is_kept = file.read_bytes() not in (original, b"")
            note = f"Your text is kept in {file}."
            if is_kept and isinstance(error, MemorydError):
                raise type(error)(f"{error} {note}") from None
            if is_kept:
                output.warn([note])
            raise
        finally:
            if not is_kept:
                shutil.rmtree(file.parent, ignore_errors=True)


def _edit(file: Path, original: bytes) -> str:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    # The variable is a shell command, as it is for git. The file's name is only ever an argument.
    command = ["/bin/sh", "-c", f'{editor} "$@"', "editor", str(file)]
    try:
        file.write_bytes(original)
        with _handling(signal.SIGINT, lambda *_: None):  # Ctrl-C is the editor's to act on.
            done = subprocess.run(command, stdout=sys.stderr if output.wants_json() else None)
        if done.returncode:
            raise _undecided(f"the editor ({editor}) ended with status {done.returncode}")
        content = file.read_bytes()
        if content == original:
            raise Unchanged("the file was left unchanged, so nothing was decided.")
        if not content.strip():
            raise _undecided("the file was left empty")
        return content.decode()
    except OSError as error:
        raise _undecided(f"{file} can't be edited ({error.strerror})") from None
    except UnicodeDecodeError:
        raise _undecided("the edited text isn't UTF-8") from None


def _undecided(why: str) -> MemorydError:
    return MemorydError(f"{why}, so nothing was decided.")


def _exit(number: int, _: FrameType | None) -> None:
    raise SystemExit(128 + number)


@contextmanager
def _handling(number: int, handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)
