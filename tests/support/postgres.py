"""A real PostgreSQL on loopback, for one group of tests."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

PASSWORD = "s3cret-pw"
_QUICK = """
    fsync = off
    full_page_writes = off
    shared_buffers = 16MB
    autovacuum = off
    max_worker_processes = 0
    jit = off
"""
"""Tests kill and start it often, and none cuts its power."""
_found = max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None) or shutil.which("initdb")
needed = pytest.mark.skipif(_found is None, reason="needs PostgreSQL's server programs")


class Postgres:
    def __init__(self, login="md5"):
        """A login by SCRAM takes longer than most of a test's transactions."""
        self.folder = Path(tempfile.mkdtemp())
        # It refuses to run as root.
        self.owner = (
            {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
        )
        (self.folder / "password").write_text(PASSWORD)
        if self.owner:
            os.chown(self.folder, 65534, 65534)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._databases = 0
        self._run("initdb", "-U", "hub", "-A", login, "--pwfile=password", "-N", "-E", "UTF8")
        with (self.folder / "data/postgresql.conf").open("a") as settings:
            settings.write(_QUICK)
        self.start()

    def _run(self, program, *arguments, check=True):
        command = [Path(_found).with_name(program), "-D", self.folder / "data", *arguments]
        env = {"PATH": os.environ["PATH"], "LC_ALL": "C"}
        return subprocess.run(
            command, cwd=self.folder, env=env, check=check, stdout=subprocess.DEVNULL, **self.owner
        )

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        if self._run("pg_ctl", "status", check=False).returncode:
            self._run("pg_ctl", "start", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-m", "immediate", check=False)

    def destroy(self):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database):
        return f"postgresql://hub:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def cleared_database(self):
        """Always the same one, which is quicker than a new one."""
        with psycopg.connect(url := self.url("postgres"), autocommit=True) as db:
            db.execute("DROP SCHEMA IF EXISTS memoryd CASCADE")
        return url

    def new_database(self):
        self._databases += 1
        with psycopg.connect(self.url("postgres"), autocommit=True) as db:
            db.execute(f"CREATE DATABASE test{self._databases}")
        return self.url(f"test{self._databases}")
