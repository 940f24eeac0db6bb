"""The ways in which a store can be mounted, as far as others than the mount need to know them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Access:
    """What a mode lets a task do."""

    writes: bool
    """Whether what the task writes is kept."""
    in_place: bool
    """Whether it works on the store's own files, and not on a copy."""
    uses_home: bool
    """Whether memory appears in the home, at the runtime's places."""
    is_held: bool = False
    """Whether what it writes waits for approval."""


ACCESS = {
    "link": Access(writes=True, in_place=True, uses_home=True),
    "direct": Access(writes=True, in_place=True, uses_home=False),
    "copy": Access(writes=True, in_place=False, uses_home=True),
    "review": Access(writes=True, in_place=False, uses_home=True, is_held=True),
    "readonly": Access(writes=False, in_place=False, uses_home=True),
}
