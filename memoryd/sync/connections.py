"""Connections to the hub. No error that leaves here holds the password."""

import os
import re
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import quote

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo, timeout_from_conninfo

from memoryd.model.errors import CannotStart, HubUnavailable, NewerFormat
from memoryd.sync.schema import MIGRATIONS, OLDEST_READER

T = TypeVar("T")
Db = psycopg.Connection[tuple[Any, ...]]

SCHEMA_LOCK, ERASURE_LOCK = 0x6D656D6F7279_00, 0x6D656D6F7279_01
_IDLE = 10
"""Seconds after which an unused connection is closed, since a fleet has many hosts."""
_DEFAULTS = {"connect_timeout": 10, "tcp_user_timeout": 30_000, "keepalives_idle": 30}
_NO_PORT = "no-port"
_SOCKET_NUMBERS = "keepalives", "tcp_user_timeout"
"""The starts of the options that libpq reads only once it has a socket."""
_MOST_KEEPALIVES = {"keepalives_idle": 32767, "keepalives_interval": 32767, "keepalives_count": 127}
"""Linux takes numbers from 1 up to these."""


def options_in(url: str) -> dict[str, Any]:
    """The library's own message would quote the password."""
    try:
        given = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        given = {}
    # With a stray "@" or "/", part of the password would be read as a host, and then be shown.
    stray = any("@" in str(given.get(key, "")) for key in ("host", "dbname"))
    if not given or stray or not re.fullmatch("[0-9, ]*", str(given.get("port", ""))):
        raise CannotStart(
            "hub.url isn't a PostgreSQL URL, like postgresql://USER:PASSWORD@HOST/DATABASE. "
            "Percent-encode any special character in the password, and check the spelling of any "
            "option after a question mark."
        )
    if name := _unusable_option(given):
        # Its value isn't shown, as a slip may put a password there.
        raise CannotStart(f"hub.url has a value for {name} that can't be used.")
    return given


def _unusable_option(options: dict[str, Any]) -> str | None:
    """One without which libpq would say something else. Any other fault is the environment's."""
    for name in (each for each in options if each.startswith(_SOCKET_NUMBERS)):
        is_number = re.fullmatch(r"\s*[-+]?[0-9]+\s*", options[name])
        if not is_number or abs(int(options[name])) >= 2**31:
            return name
    for name, most in _MOST_KEEPALIVES.items() if _has_keepalives(options) else ():
        if not 0 < int(options.get(name, 1)) <= most:
            return name
    if any(not 0 < int(each) < 2**16 for each in re.findall("[0-9]+", options.get("port", ""))):
        return "port"
    if "connect_timeout" in options:
        try:
            timeout_from_conninfo(options)
        except psycopg.ProgrammingError:
            return "connect_timeout"
    said = _objection_to(options)
    for name in options:
        if said and _objection_to({k: v for k, v in options.items() if k != name}) != said:
            return name
    return None


def _has_keepalives(options: dict[str, Any]) -> bool:
    """A Unix socket has none."""
    hosts = (options.get("hostaddr") or options.get("host", "")).split(",")
    is_tcp = any(each and not each.startswith("/") for each in hosts)
    return is_tcp and int(options.get("keepalives", 1)) != 0


def _objection_to(options: dict[str, Any]) -> bytes | None:
    """libpq judges values only as it begins to connect.

    It reads the port after the others and before it opens a socket, so a port that is no number
    stops it there.
    """
    nowhere = {"host": os.devnull, "hostaddr": "", "port": _NO_PORT, "password": "unused"}
    attempt = psycopg.pq.PGconn.connect_start(make_conninfo(**options | nowhere).encode())
    said = attempt.error_message
    attempt.finish()
    return None if _NO_PORT.encode() in said else said


class Connections:
    """A pool of connections to the hub, which runs transactions and makes the schema."""

    def __init__(self, url: str) -> None:
        given = options_in(url)
        self._options: dict[str, Any] = {"application_name": "memoryd", **_DEFAULTS, **given}
        self._options["client_encoding"] = "UTF8"  # Or an SQL_ASCII database gives text as bytes.
        self.address = ":".join(str(given.get(key, "")) for key in ("host", "port", "dbname"))
        self._guard = threading.Lock()
        self._idle: list[tuple[Db, float]] = []

    def transaction(self, work: Callable[[Db], T]) -> T:
        """`work` must be safe to repeat: a kept connection may turn out to be dead."""
        with self._guard:
            kept = self._idle.pop()[0] if self._idle else None
        db = kept
        try:
            db = db or self._connect()
            with db.transaction():
                db.execute("SET LOCAL idle_in_transaction_session_timeout = '5min'")
                result = work(db)
        except BaseException as error:
            was_dead = kept is not None and kept.closed
            if db:
                db.close()
            if not isinstance(error, psycopg.Error):
                raise
            if was_dead:
                return self.transaction(work)
            raise HubUnavailable(f"the hub can't be used: {self._safe(error)}") from None
        with self._guard:
            self._idle.append((db, time.monotonic()))
        return result

    def close_idle(self, after: float = _IDLE) -> None:
        with self._guard:
            while self._idle and time.monotonic() - self._idle[0][1] >= after:
                self._idle.pop(0)[0].close()

    def _connect(self) -> Db:
        # No prepared statements, so that a pooler in transaction mode works.
        db = psycopg.connect(**self._options, autocommit=True, prepare_threshold=None)
        try:
            # After waiting for a lock, a statement must see what its holder committed.
            db.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
            if _format(db) < len(MIGRATIONS):
                _migrate(db)
        except BaseException:
            db.close()
            raise
        return db

    def _safe(self, error: psycopg.Error) -> str:
        """Only the first line, since the details of a server's error can quote a row."""
        message = str(error).partition("\n")[0]
        if password := str(self._options.get("password", "")):
            message = message.replace(password, "***").replace(quote(password, safe=""), "***")
        return message


def _format(db: Db) -> int:
    """The hub's. It may be newer than ours, as long as it only adds to one that we know."""
    tables = "SELECT 1 FROM pg_tables WHERE schemaname = 'memoryd' AND tablename = 'version'"
    row = db.execute(tables).fetchone() and db.execute("SELECT * FROM memoryd.version").fetchone()
    if not row:
        return 0
    if (needed := row[0]) > len(MIGRATIONS):
        raise NewerFormat(f"the hub has format {needed}, which is newer. Upgrade memoryd.")
    return int(row[1] if len(row) > 1 else needed)


def _migrate(db: Db) -> None:
    with db.transaction():
        db.execute("SELECT pg_advisory_xact_lock(%s)", [SCHEMA_LOCK])
        if (version := _format(db)) >= len(MIGRATIONS):
            return
        if version == 0:
            if not db.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'memoryd'").fetchone():
                db.execute("CREATE SCHEMA memoryd")
            db.execute("CREATE TABLE memoryd.version AS SELECT 0 AS version")
        for script in MIGRATIONS[version:]:
            db.execute(script.encode())
        sql = "UPDATE memoryd.version SET version = %s, applied = %s"
        db.execute(sql, (OLDEST_READER, len(MIGRATIONS)))
