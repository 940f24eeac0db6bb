"""The ways in which a lease ends."""

from enum import Enum, auto


class Ending(Enum):
    """How a lease ends, which decides what is taken from its home and what is left there."""

    RELEASED = auto()
    """Its task succeeded, so even what it deleted counts."""
    FAILED = auto()
    """Its task failed, or its home is wanted for another. A teardown isn't the agent forgetting."""
    LAPSED = auto()
    """Its holder has just exited, its time has run out, or its home is gone."""
    FOUND_LAPSED = auto()
    """The same, but while the daemon was down, so anyone may have used the home since."""
    ERASED = auto()
    """An erasure ended it. However it is then released, nothing more is taken from its home."""

    @property
    def is_final(self) -> bool:
        """Whether the home is given up. If not, a child of the task may go on writing there."""
        return self in (Ending.RELEASED, Ending.FAILED)
