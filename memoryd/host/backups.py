"""Filling an empty state folder from a backup."""

import os

from memoryd.host import sources
from memoryd.host.context import Context
from memoryd.host.intents import Intents
from memoryd.host.layout import survey
from memoryd.host.stores import Stores
from memoryd.model.api.admin import Archived, RestoreBackup
from memoryd.model.errors import AlreadyExists, InvalidSource
from memoryd.model.events import Event
from memoryd.store import archive

_UNFINISHED = "restoring_backup"
"""The catalog's note of a backup that is partly restored, and so may be tried again."""


class Backups:
    def __init__(self, context: Context, stores: Stores, intents: Intents) -> None:
        self._context = context
        self._stores = stores
        self._intents = intents

    def restore(self, request: RestoreBackup) -> Archived:
        catalog = self._context.catalog
        is_retry = catalog.note(_UNFINISHED) == ascii(os.path.realpath(request.file))
        if catalog.value("SELECT count(*) FROM stores") and not is_retry:
            raise AlreadyExists(
                "this daemon already has stores. Start one on an empty state folder, and use that."
            )
        return self._intents.run(request, lambda: self.finish(request))

    def finish(self, request: RestoreBackup) -> Archived:
        stores, warnings, count, size = self._stores, [], 0, 0
        catalog = self._context.catalog
        with sources.reading(os.path.realpath(request.file)) as file, stores.scratch() as staged:
            manifest = archive.unpack(
                file, staged, lambda member: stores.space.require(member.size), keep_owners=True
            )
            if manifest.get("kind") != "backup":
                raise InvalidSource("it isn't a backup. Try `memoryd import`.")
            catalog.set_note(_UNFINISHED, ascii(os.path.realpath(request.file)), durable=True)
            found = [(path, name) for path, name in survey(staged) if name]
            with self._context.progress.of("restoring", len(found)) as advance:
                for path, name in found:
                    with stores.lock(name):
                        if stores.find(name):
                            warnings.append(f"{name} was already there, and is as it was.")
                        else:
                            size += stores.adopt(name, staged, path)
                            count += 1
                    advance(1)
        catalog.set_note(_UNFINISHED, None)
        self._context.emit(Event.BACKUP_RESTORED, file=str(request.file), stores=count)
        return Archived(str(request.file), count, len(manifest["files"]), size, warnings)
