import os
from pathlib import Path


def tree(root, files=None):
    """Write these files below a folder, if any are given, and return all that it holds."""
    for name, content in (files or {}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    found = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    return {
        str(path.relative_to(root)): path.read_bytes().decode(errors="surrogateescape")
        for path in found
        if path.is_file() and not path.is_symlink()
    }
