"""Files that only make sense together, and so are never mixed from two sides."""

from collections.abc import Iterable

SIDECARS = ("-wal", "-shm", "-journal")


def group_of(path: str) -> str:
    """A `.git` folder, an SQLite database with its sidecars, or else the file alone."""
    head, git, _ = f"/{path}".partition("/.git/")
    if git:
        return f"{head}/.git"[1:]
    name = path.rpartition("/")[2]
    return next((path.removesuffix(s) for s in SIDECARS if name[1:].endswith(s)), path)


def in_git(path: str) -> bool:
    """Whether it is a `.git`, or lies in one."""
    return "/.git/" in f"/{path}/"


def grouped(paths: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(group_of(path), []).append(path)
    return groups
