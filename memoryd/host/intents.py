"""Requests that must be finished once begun, even across a crash.

Each is a file in `pending/` while it runs. It isn't in the catalog, since an erasure's holds the
very text that must vanish.
"""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from memoryd import fs
from memoryd.host.context import Context
from memoryd.host.faults import FAULTS, explain
from memoryd.model import api
from memoryd.model.events import Event

T = TypeVar("T")
FOLDER = "pending"


class Intents:
    def __init__(self, context: Context, root: fs.Folder) -> None:
        self._context = context
        self._root = root

    def run(self, request: api.Request[T], work: Callable[[], T]) -> T:
        """If it fails its caller hears so, and it isn't taken up again unasked."""
        path = f"{FOLDER}/{os.urandom(8).hex()}"
        body = json.dumps({"method": request.method(), "parameters": vars(request)})
        try:
            self._root.write(path, [body.encode()])
            self._root.sync(FOLDER)
            result = self._answer(request, work)
        except BaseException:
            with suppress(OSError):
                self._forget(path)
            raise
        self._forget(path)
        return result

    def resume(self, finishers: Mapping[type[api.Request[Any]], Callable[[Any], object]]) -> None:
        methods = {method.method(): method for method in finishers}
        with self._root.child(FOLDER) as folder:
            names = folder.names()
        for path in (f"{FOLDER}/{name}" for name in names):
            try:
                saved = json.loads(self._root.read(path))
                method = methods[saved["method"]]
                request = api.load(method, saved["parameters"])
                self._answer(request, lambda: finishers[method](request))  # noqa: B023
            except (ValueError, KeyError):
                pass  # It was cut off while being written, so the work never began.
            except FAULTS as error:
                self._context.emit(Event.UNFINISHED, error=str(explain(error)))
                if isinstance(error, OSError):
                    continue  # The disk may be well by the next start.
            self._forget(path)

    def _answer(self, request: api.Request[Any], work: Callable[[], T]) -> T:
        """The reply is kept before the intent goes, for a caller that retries after a crash."""
        result = work()
        if key := request.key():
            with suppress(*FAULTS):
                self._context.catalog.remember_reply(
                    key, request.to_remember(result), self._context.clock.now()
                )
        return result

    def _forget(self, path: str) -> None:
        self._root.unlink(path)
        self._root.sync(FOLDER)
