"""Which stores a request needs, read from its bytes at a glance.

Only fairness depends on this, so a record's body that seems to name a store does no harm.
"""

import json
import re
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from memoryd.daemon.workers import Lanes
from memoryd.host.state.leases import Leases
from memoryd.model.errors import InvalidName
from memoryd.model.names import StoreName

_NAMED = re.compile(rb'"(store|lease|method)"\s*:\s*("(?>[^"\\]|\\.){1,2000}+")')
_MOST = 20
_RENEWAL = b"method", b'"io.memoryd.Host.Renew"'


def of(request: bytes, leases: Leases) -> Lanes:
    """One that names no store shares a lane with the others of its method."""
    named = [found.groups() for found in islice(_NAMED.finditer(request), _MOST)]
    stores = [_store(value) for key, value in named if key == b"store"]
    for key, value in named:
        if key == b"lease" and not stores:
            stores += filter(None, [leases.store_of(value[1:-1].decode("latin-1"))])
    if stores and _RENEWAL in named:  # It mustn't wait behind the store's other requests.
        return (f"renewals of {stores[0]}",)
    methods = (value.decode("latin-1") for key, value in named if key == b"method")
    return tuple(dict.fromkeys(stores)) or (next(methods, "unknown"),)


@lru_cache(1024)
def _store(quoted: bytes) -> str:
    with suppress(ValueError, InvalidName):
        return str(StoreName.parse(json.loads(quoted)))
    return "unknown"
