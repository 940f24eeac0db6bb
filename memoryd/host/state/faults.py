"""Turning the system's failures into errors that say what to do."""

import errno

from memoryd.model.errors import (
    DiskFull,
    InvalidArgument,
    LimitExceeded,
    MemorydError,
    StorageFailed,
)
from memoryd.store.database import Damaged

FAULTS = (OSError, Damaged, MemorydError)
"""What work on one store can raise without there being a bug."""
_SHORTAGES = errno.EMFILE, errno.ENFILE, errno.ENOMEM


def explain(error: Exception) -> MemorydError:
    if isinstance(error, MemorydError):
        return error
    if isinstance(error, UnicodeEncodeError):
        return InvalidArgument("a parameter holds a lone surrogate, which isn't text.")
    if isinstance(error, MemoryError) or getattr(error, "errno", None) in _SHORTAGES:
        cause = getattr(error, "strerror", "Out of memory")
        return LimitExceeded(f"{cause}. Nothing was lost; retry, or raise the daemon's limits.")
    if not isinstance(error, OSError):
        return StorageFailed(f"{error}. Run `memoryd check --repair`.")
    cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DiskFull(f"{cause}. Nothing was lost; free some room and retry.")
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return StorageFailed(f"{cause}. Give the daemon's user access to it, and retry.")
    return StorageFailed(f"{cause}. Nothing was lost; mend that and retry.")
