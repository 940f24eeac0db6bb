"""One lock for each key, kept only while someone wants it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary


class Locks:
    def __init__(self) -> None:
        self._held = threading.local()
        self._guard = threading.Lock()
        self._locks: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()

    def is_mine(self, key: str) -> bool:
        return key in vars(self._held).get("keys", ())

    @contextmanager
    def hold(self, key: str, *, wait: bool = True) -> Iterator[bool]:
        """Yields whether we got it, which without `wait` we may not have."""
        with self._guard:
            lock = self._locks.setdefault(key, threading.RLock())
        held = lock.acquire(blocking=wait)
        mine = vars(self._held).setdefault("keys", [])
        try:
            mine.append(key if held else None)
            yield held
        finally:
            mine.remove(key if held else None)
            if held:
                lock.release()
