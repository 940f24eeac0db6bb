"""Where the settings file, the state and the socket are when nothing says otherwise."""

import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from memoryd.model.decoding import NotText, decode
from memoryd.model.errors import InvalidArgument

_MAX_ADDRESS = 107


def _xdg(variable: str, fallback: str) -> str:
    value = os.environ.get(variable, "")
    return value if os.path.isabs(value) else os.path.expanduser(fallback)


def user_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


def config_home() -> str:
    return _xdg("XDG_CONFIG_HOME", "~/.config")


def default_state_dir() -> str:
    return f"{_xdg('XDG_STATE_HOME', '~/.local/state')}/memoryd"


def default_socket() -> str:
    """In the runtime folder; for a user who has none, beside the state folder."""
    runtime = _xdg("XDG_RUNTIME_DIR", f"/run/user/{os.geteuid()}")
    return f"{runtime}/memoryd.sock" if os.path.isdir(runtime) else f"{default_state_dir()}.sock"


def settings_file() -> str | None:
    if named := os.environ.get("MEMORYD_CONFIG"):
        return named
    usual = (
        f"{config_home()}/memoryd/memoryd.toml",
        f"/etc/memoryd/{user_name()}.toml",
        "/etc/memoryd/memoryd.toml",
    )
    return next(filter(os.path.lexists, usual), None)


def read_settings(path: str) -> dict[str, Any]:
    """The file's values, with its paths taken from the file's own folder."""
    import tomllib

    try:
        with open(path, "rb") as file:
            text = decode(file.read())
        values = tomllib.loads(text)
    except OSError as error:
        raise InvalidArgument(f"cannot read the settings file {path}: {error.strerror}.") from None
    except NotText as bad:
        raise InvalidArgument(f"line {bad.line} of {path} isn't UTF-8. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        hint = " It holds a no-break space." if "\xa0" in text else ""
        raise InvalidArgument(f"{path} isn't valid TOML: {error}.{hint}") from None
    for section, key in (values, "state_dir"), (values, "socket"), (values.get("metrics"), "file"):
        if isinstance(section, dict) and isinstance(value := section.get(key), str) and value:
            if value.startswith("$"):
                raise InvalidArgument(f"{key} in {path} can't use a variable. Write ~ or the path.")
            folder = os.path.dirname(os.path.abspath(path))
            section[key] = os.path.join(folder, os.path.expanduser(value))
    return values


def sockets() -> list[str]:
    """Where to look for the daemon, in order."""
    if named := os.environ.get("MEMORYD_SOCKET"):
        return [os.path.abspath(os.path.expanduser(named))]
    if (path := settings_file()) and isinstance(set_to := read_settings(path).get("socket"), str):
        return [set_to]
    beside_state = f"{default_state_dir()}.sock"
    return list(dict.fromkeys([default_socket(), beside_state, f"/run/memoryd/{user_name()}.sock"]))


def other_users_sockets() -> list[str]:
    """For root, whom every daemon answers."""
    if os.geteuid() != 0:
        return []
    import glob

    in_homes = (f"{user.pw_dir}/.local/state/memoryd.sock" for user in pwd.getpwall())
    found = *glob.glob("/run/memoryd/*.sock"), *glob.glob("/run/user/*/memoryd.sock")
    return sorted({*found, *filter(os.path.exists, in_homes)})


@contextmanager
def address(path: str) -> Iterator[str]:
    """A name for the socket that is short enough for the kernel."""
    if len(os.fsencode(path)) <= _MAX_ADDRESS:
        yield path
        return
    parent, name = os.path.split(path)
    fd = os.open(parent, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{fd}/{name}"
    finally:
        os.close(fd)


def inode(path: str) -> str | None:
    """`DEVICE:INODE`, which tells a path from the same one in another container.

    For a file that is yet to be made, it is its folder's.
    """
    with suppress(OSError, ValueError):
        found = os.stat(path if os.path.exists(path) else os.path.dirname(os.path.realpath(path)))
        return f"{found.st_dev}:{found.st_ino}"
    return None


def unseen(inodes: dict[str, str]) -> list[str]:
    """Those of a mount's folders that are missing here, or are others with the same paths."""
    return [path for path, told in inodes.items() if inode(path) != told]


def unseen_warnings(inodes: dict[str, str]) -> list[str]:
    """No refusal, since a runner may hand a path that it lacks to a container's engine."""
    return [
        f"{path} isn't the daemon's folder here, so what is written to it here isn't kept. "
        "Bind the daemon's folder there for the task, or use the mode copy."
        for path in unseen(inodes)
    ]
