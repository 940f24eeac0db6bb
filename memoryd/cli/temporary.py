"""A temporary folder that the daemon has too, though our /tmp may be private."""

import os
import tempfile
from contextlib import suppress

from memoryd.cli import api
from memoryd.cli.calls import call, connection
from memoryd.model.errors import MemorydError, NoDaemon


def make_folder(prefix: str) -> str:
    """In the first of the usual places that the daemon can use."""
    places = tempfile.gettempdir(), os.path.dirname(connection().path), os.path.expanduser("~")
    for place in places:
        with suppress(OSError):
            folder = tempfile.mkdtemp(prefix=prefix, dir=place)
            try:
                call(api.admin.Doctor(home=folder))  # It finds nothing, but must open the folder.
            except MemorydError as error:
                os.rmdir(folder)
                if isinstance(error, NoDaemon):
                    raise
            else:
                return folder
    return tempfile.mkdtemp(prefix=prefix)  # Its use says what is wrong.
