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
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.replies import Replies
from memoryd.model import api
from memoryd.model.events import Event
from memoryd.model.names import StoreName

T = TypeVar("T")
Finishers = Mapping[type[api.Request[Any]], Callable[..., object]]
FOLDER = "pending"


class PendingRequests:
    """Writes a request down while it runs, and finishes at a start what a crash cut off."""

    def __init__(self, context: Context, root: fs.Folder, replies: Replies) -> None:
        self._replies = replies
        self._context = context
        self._root = root

    def run(self, request: api.Request[T], work: Callable[[], T], **notes: str) -> T:
        """If it fails its caller hears so, and it isn't taken up again unasked.

        After a crash, its finisher gets the notes as keyword arguments.
        """
        path = f"{FOLDER}/{os.urandom(8).hex()}"
        saved = {"method": request.method(), "parameters": vars(request), "notes": notes}
        try:
            self._root.write(path, [json.dumps(saved).encode()])
            self._root.sync(FOLDER)
            result = self._answer(request, work)
            self._forget(path)
        except BaseException:
            with suppress(OSError):
                self._forget(path)
            raise
        return result

    def resume(self, finishers: Finishers) -> None:
        """Each gets one try. At a later start it would destroy what was written meanwhile."""
        with self._root.child(FOLDER) as folder:
            names = folder.names()
        for path in (f"{FOLDER}/{name}" for name in names):
            try:
                self._finish(self._root.read(path), finishers)
            except FAULTS as error:
                self._context.emit(Event.UNFINISHED, error=str(explain(error)))
            self._forget(path)

    def _finish(self, body: bytes, finishers: Finishers) -> None:
        try:
            saved = json.loads(body)
            method = {each.method(): each for each in finishers}[saved["method"]]
            request = api.load(method, saved["parameters"])
        except (ValueError, KeyError):
            return  # It was cut off while being written, so the work never began.
        try:
            if not self._replies.to(request):
                self._answer(request, lambda: finishers[method](request, **saved.get("notes", {})))
        except FAULTS as error:
            given = getattr(request, "store", None)
            store = given and StoreName.parse(given)
            self._context.emit(Event.UNFINISHED, store, error=str(explain(error)))

    def _answer(self, request: api.Request[Any], work: Callable[[], T]) -> T:
        """The reply is kept before the file goes, for a caller that retries after a crash."""
        result = work()
        with suppress(*FAULTS):  # The work is done, and must be reported as done.
            self._replies.remember(request, result)
        return result

    def _forget(self, path: str) -> None:
        self._root.unlink(path)
        self._root.sync(FOLDER)
