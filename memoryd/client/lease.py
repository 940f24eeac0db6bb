"""A lease as a Python object, which releases itself at the end of a `with` block."""

import os
import warnings
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any, Generic, Self, overload

from memoryd.client.connection import AsyncConnection, Connection
from memoryd.client.locations import unseen_warnings
from memoryd.client.plans import Arguments, Bound, send, send_async
from memoryd.model.api.host import LeaseInfo, Mount, Mounted, Release, Released, Renew
from memoryd.model.errors import UNSEEN_PROCESS, InvalidArgument
from memoryd.model.profiles import with_profile


class Lease(Mounted):
    """A task's hold on a store, which a `with` block releases at its end.

    It has everything that the mount answered, such as `env`, `path` and `migration`.
    """

    def __init__(self, connection: Connection, mounted: Mounted) -> None:
        super().__init__(**vars(mounted))
        self.warnings.extend(unseen_warnings(self.inodes))
        self._connection = connection
        self._is_released = False

    def renew(self) -> LeaseInfo:
        """Start its TTL again."""
        return send(self._connection, Renew(self.lease))

    def release(self, *, failed: bool = False) -> Released:
        """End it, and save what is left. With `failed`, a copy's deletions don't count."""
        released = send(self._connection, Release(self.lease, failed=failed))
        self._is_released = True
        return released

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        is_told = self._is_released
        released = self.release(failed=error is not None)
        if not is_told:
            _warn_of_unsaved(released)


class AsyncLease(Mounted):
    """A `Lease` whose methods are awaited."""

    def __init__(self, connection: AsyncConnection, mounted: Mounted) -> None:
        super().__init__(**vars(mounted))
        self.warnings.extend(unseen_warnings(self.inodes))
        self._connection = connection
        self._is_released = False

    async def renew(self) -> LeaseInfo:
        return await send_async(self._connection, Renew(self.lease))

    async def release(self, *, failed: bool = False) -> Released:
        released = await send_async(self._connection, Release(self.lease, failed=failed))
        self._is_released = True
        return released

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error: object, *_: object) -> None:
        is_told = self._is_released
        released = await self.release(failed=error is not None)
        if not is_told:
            _warn_of_unsaved(released)


def _warn_of_unsaved(released: Released) -> None:
    """The end of a `with` block has nobody to give its reply to."""
    if released.unsaved:
        warnings.warn(" ".join(released.warnings), RuntimeWarning, stacklevel=3)


class Mounting:
    """A mount to await, or to use with `async with`."""

    def __init__(self, connection: AsyncConnection, request: Mount, is_ours: bool) -> None:
        self._connection = connection
        self._request = request
        self._is_ours = is_ours

    def __await__(self) -> Generator[Any, None, AsyncLease]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> AsyncLease:
        try:
            mounted = await send_async(self._connection, self._request)
        except InvalidArgument as error:
            again = _held_by_its_home(self._request, error, is_ours=self._is_ours)
            mounted = await send_async(self._connection, again)
        self._lease = AsyncLease(self._connection, mounted)
        return self._lease

    async def __aexit__(self, *details: object) -> None:
        await self._lease.__aexit__(*details)


class MountOperation(Generic[Arguments]):
    """The clients' `mount` method. It gives a lease, held by this process unless told otherwise."""

    def __init__(self, build: Callable[Arguments, Mount]) -> None:
        self._build = build

    @overload
    def __get__(self, owner: Bound[Connection], _: object) -> Callable[Arguments, Lease]: ...
    @overload
    def __get__(
        self, owner: Bound[AsyncConnection], _: object
    ) -> Callable[Arguments, Mounting]: ...
    def __get__(self, owner: Any, _: object) -> Any:
        def mount(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Lease | Mounting:
            """Mount a store. Pass `pid=None` for a lease that lasts as long as the home."""
            request, connection = self._build(*args, **kwargs), owner._connection
            is_ours = "pid" not in kwargs and request.ttl_seconds is None
            if is_ours:
                request = replace(request, pid=os.getpid())
            if request.source_home is not None:
                store = with_profile(request.store, request.source_home, os.getcwd())
                request = replace(request, store=store, source_home=None)
            if not isinstance(connection, Connection):
                return Mounting(connection, request, is_ours)
            try:
                return Lease(connection, send(connection, request))
            except InvalidArgument as error:
                again = _held_by_its_home(request, error, is_ours=is_ours)
                return Lease(connection, send(connection, again))

        return mount


def _held_by_its_home(request: Mount, error: InvalidArgument, *, is_ours: bool) -> Mount:
    """From another container the daemon can't see us. `is_ours` if it was we who chose the pid."""
    if not (is_ours and request.home and UNSEEN_PROCESS in str(error)):
        raise error
    return replace(request, pid=None)
