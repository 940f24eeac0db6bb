"""One lock for each key, kept only while someone wants it."""

import threading
from weakref import WeakValueDictionary


class Locks:
    """One lock for each key, kept for as long as someone uses it."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._locks: WeakValueDictionary[str, Lock] = WeakValueDictionary()

    def of(self, key: str) -> "Lock":
        with self._guard:
            return self._locks.get(key) or self._locks.setdefault(key, Lock())


class Lock:
    """A lock that knows which thread holds it. That thread may take it again."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._holds: list[int] = []

    def take(self, timeout: float = -1) -> bool:
        if taken := self._lock.acquire(timeout=timeout):
            self._holds.append(threading.get_ident())
        return taken

    def is_free(self) -> bool:
        return not self._holds or self.is_mine()

    def release(self) -> None:
        self._holds.pop()
        self._lock.release()

    def is_mine(self) -> bool:
        return threading.get_ident() in self._holds

    def __enter__(self) -> None:
        self.take()

    def __exit__(self, *_: object) -> None:
        self.release()
