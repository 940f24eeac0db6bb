"""Files that only make sense together, and so are never mixed from two sides.

A group is a `.git` folder, or an SQLite database with its sidecars: its logs and their index. A
name proves nothing, since `work-journal` may be notes. A file is a sidecar only if the file that it
would belong to is a database by its header, or if its own header is a sidecar's.
"""

import sys
from collections.abc import Callable, Iterable

Header = Callable[[str], bytes]
"""Gives at least the first HEADER_SIZE bytes of the file at a path, or b"" if there is none.

Where a function takes several, each stands for one side, and any side can make a file a sidecar.
"""

HEADER_SIZE = 16
MODE_SIZE = 19
DATABASE_HEADER = b"SQLite format 3\0"

_LOG, _INDEX, _JOURNAL = "-wal", "-shm", "-journal"
_OWN_HEADERS = {
    _LOG: (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83"),
    _INDEX: ((3007000).to_bytes(4, sys.byteorder),),
    _JOURNAL: (b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7",),
}


def is_database(content: bytes) -> bool:
    return content.startswith(DATABASE_HEADER)


def writes_ahead(start: bytes) -> bool:
    """Whether a database whose first MODE_SIZE bytes these are uses a write-ahead log."""
    return start.endswith(b"\2")


def is_log(content: bytes) -> bool:
    """Whether it is a write-ahead log or a rollback journal."""
    return content.startswith(_OWN_HEADERS[_LOG] + _OWN_HEADERS[_JOURNAL])


def most_telling(headers: Iterable[bytes]) -> bytes:
    """Of those that one path has had: a database's, or else a log's."""
    return max(headers, key=lambda each: (is_database(each), is_log(each)), default=b"")


def names_other_files(end: bytes) -> bool:
    """Whether a journal that ends so belongs to a transaction over several databases."""
    return end.endswith(_OWN_HEADERS[_JOURNAL])


def log_of(database: str) -> str:
    return database + _LOG


def journal_of(database: str) -> str:
    return database + _JOURNAL


def index_of(database: str) -> str:
    """The log's index, which SQLite rebuilds. It is never memory."""
    return database + _INDEX


def sidecar_names(database: str) -> list[str]:
    """The names that its sidecars would have."""
    return [database + suffix for suffix in _OWN_HEADERS]


def in_git(path: str) -> bool:
    """Whether it is a `.git`, or lies in one."""
    return "/.git/" in f"/{path}/"


def family_of(path: str) -> str:
    """The same for all that may be in one group. For what may safely take in too much.

    A database may itself have a sidecar's name, as `work-journal` has.
    """
    return path if (owner := owner_of(path)) == path else family_of(owner)


def owner_of(path: str) -> str:
    """The repository or the database that it may be part of, by its name alone. Or else itself."""
    head, git, _ = f"/{path}".partition("/.git/")
    if git:
        return f"{head}/.git"[1:]
    return without_suffix(path)


def without_suffix(path: str) -> str:
    """The database that it may be a sidecar of, by its name alone. Or else itself."""
    name = path.rpartition("/")[2]
    return next((path.removesuffix(s) for s in _OWN_HEADERS if name[1:].endswith(s)), path)


def with_families(paths: Iterable[str]) -> set[str]:
    """With every name that a database or a sidecar of theirs could have."""
    tops = set()
    for path in paths:
        tops |= {owner_of(path), family_of(path)}
        if not in_git(path):
            tops.add(path)
    return {each for top in tops for each in (top, *sidecar_names(top))}


def database_of(path: str, *headers: Header) -> str | None:
    """The database in whose group it is. One in a repository has no group of its own."""
    return None if in_git(path) else sidecar_of(path, *headers)


def sidecar_of(path: str, *headers: Header) -> str | None:
    """The database that it is a sidecar of, even if that is missing."""
    if (database := without_suffix(path)) == path:
        return None
    own = _OWN_HEADERS[path.removeprefix(database)]
    for header in headers:
        if is_database(header(database)) or header(path).startswith(own):
            return database
    return None


def is_index(path: str, *headers: Header) -> bool:
    return path.endswith(_INDEX) and database_of(path, *headers) is not None


def group_of(path: str, *headers: Header) -> str:
    """Its `.git` folder or its database, or else the file itself."""
    if in_git(path):
        return family_of(path)
    return database_of(path, *headers) or path


def grouped(paths: Iterable[str], *headers: Header) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(group_of(path, *headers), []).append(path)
    return groups


def covers(top: str, path: str, *headers: Header) -> bool:
    """Whether the path is `top`, lies below it, or is its sidecar. "" covers everything."""
    if not top or f"{path}/".startswith(f"{top}/"):
        return True
    return path.startswith(top) and sidecar_of(path, *headers) == top


def is_git_lock(path: str) -> bool:
    """A copy of one would block git there for good."""
    return in_git(path) and path.endswith(".lock")


def is_git_object(path: str) -> bool:
    """Whether it lies in the `objects` folder of a repository or of one of its submodules."""
    inside = f"/{path}".partition("/.git/")[2]
    is_module = inside.startswith(("modules/", "lfs/"))
    return inside.startswith("objects/") or (is_module and "/objects/" in inside)


def is_hidden(path: str, unreadable: Iterable[str], *headers: Header) -> bool:
    """Whether it lies below something unreadable, or is in one group with it."""
    return any(
        covers(each, path)
        or (
            family_of(each) == family_of(path)
            and group_of(each, *headers) == group_of(path, *headers)
        )
        for each in unreadable
    )
