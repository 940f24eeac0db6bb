"""An agent's SQLite database, with one table `t` of one column."""

import sqlite3
import subprocess
import sys
from contextlib import closing

_WRITER = """
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.executescript(f"PRAGMA journal_mode = WAL; {sys.argv[2]}")
os._exit(0)
"""


def leave_in_log(path, script):
    """As a writer that ends without closing the database."""
    subprocess.run([sys.executable, "-c", _WRITER, path, script], check=True)


def rows_of(path):
    with closing(sqlite3.connect(path)) as db:
        return [value for (value,) in db.execute("SELECT * FROM t")]
