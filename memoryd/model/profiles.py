"""The profile that a Hermes home stands for, named as multica names it so that stores import."""

import hashlib
import posixpath

from memoryd.model.errors import InvalidArgument
from memoryd.model.names import DEFAULT_PROFILE, StoreName, check_part


def with_profile(store: str, source_home: str | None, cwd: str) -> str:
    """The store for this agent and Hermes home. `~/.hermes` is that of whoever calls this."""
    if source_home is None:
        return store
    if "/" in store or StoreName.parse(store).kind != "agent":
        raise InvalidArgument("a source home chooses the profile, so name only the agent.")
    home = posixpath.expanduser(source_home.strip())
    profile = hermes_profile(home, posixpath.expanduser("~"), cwd)
    return f"{store}/{check_part(profile, 'profile')}"


def hermes_profile(source_home: str, user_home: str, cwd: str) -> str:
    if not source_home.strip():
        return DEFAULT_PROFILE
    home = _clean(posixpath.join(cwd, source_home.strip()))
    native = _clean(posixpath.join(user_home, ".hermes"))
    if home == native:
        return DEFAULT_PROFILE
    parent, name = posixpath.split(home)
    root, container = posixpath.split(parent)
    if container != "profiles":
        return f"h_{_hash(home)}"
    return name if root == native else f"{name}_{_hash(root)}"


def _clean(path: str) -> str:
    return "/" + posixpath.normpath(path).lstrip("/")


def _hash(path: str) -> str:
    return hashlib.sha256(path.encode(errors="surrogateescape")).hexdigest()[:16]
