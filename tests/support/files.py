import os
import shutil
from contextlib import suppress
from pathlib import Path


def _contents(root):
    """Each file below a folder. It goes on when a running daemon removes or replaces something."""
    for folder, _, names in os.walk(root):
        for path in (Path(folder, name) for name in names):
            with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                if path.is_file():
                    yield path, path.read_bytes()


def tree(root, files=None):
    """Write these files below a folder, if any are given, and return all that it holds."""
    for name, content in (files or {}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return {
        str(path.relative_to(root)): content.decode(errors="surrogateescape")
        for path, content in _contents(root)
        if not path.is_symlink()
    }


def fill(disk):
    """Use up every free byte of a test's own small filesystem."""
    assert os.path.ismount(disk) and shutil.disk_usage(disk).total < 100_000_000
    with suppress(OSError), open(disk / "filler", "ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


def holding(root, text):
    """The files below a folder that have these bytes anywhere in them."""
    return [path for path, content in _contents(root) if text.encode() in content]


DATABASE = "SQLite format 3\0"
"""What a file must begin with to count as a database."""
