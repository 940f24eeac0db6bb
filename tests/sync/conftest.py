import subprocess

import psycopg
import pytest

from tests.support.daemon import Daemon
from tests.support.postgres import Postgres
from tests.sync.unheard import OLD


@pytest.fixture(scope="session")
def postgres():
    yield (server := Postgres())
    server.destroy()


class Fleet:
    def __init__(self, root, postgres):
        postgres.start()
        self.url = postgres.cleared_database()
        self.hosts = []
        self.root = root

    def stopped_host(self):
        (root := self.root / f"host-{len(self.hosts)}").mkdir()
        self.hosts.append(daemon := Daemon(root))
        daemon.host_name = root.name
        daemon.env |= {"MEMORYD_HUB__URL": self.url, "MEMORYD_HUB__TIMEOUT": "20s"}
        return daemon

    def host(self, **settings):
        return self.stopped_host().start(**settings)

    def sync(self):
        """Twice round, so that each has what the last one pushed."""
        for daemon in self.hosts * 2:
            daemon.client.sync()

    def sql(self, query, *arguments):
        with psycopg.connect(self.url) as db:
            cursor = db.execute(query, arguments)
            return cursor.fetchall() if cursor.description else None

    def backup(self):
        return subprocess.check_output(["pg_dump", "--clean", self.url])

    def restore(self, backup):
        """As docs/hub.md says to."""
        script = backup + b"UPDATE memoryd.stores SET incarnation = gen_random_uuid();"
        command = ["psql", "-X1", "-v", "ON_ERROR_STOP=1", "-f", "-", self.url]
        subprocess.run(command, input=script, check=True, stdout=subprocess.DEVNULL)

    def dump(self):
        """Every value in the hub."""
        with psycopg.connect(self.url, autocommit=True) as db:
            tables = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'memoryd'")
            return repr([db.execute(f"TABLE memoryd.{name}").fetchall() for (name,) in tables])


@pytest.fixture
def fleet(tmp_path, postgres):
    yield (fleet := Fleet(tmp_path, postgres))
    for daemon in (each for each in fleet.hosts if each.process):
        daemon.kill()
    for daemon in fleet.hosts:
        assert [each for each in daemon.log("daemon.fault") if "traceback" in each] == []


@pytest.fixture
def unaware(fleet, postgres):
    """Both have the erased folder, and the hub is down."""
    a, b = fleet.host(), fleet.host()
    old = {"m.md": OLD, "m.json": '{"pet": "zebra", "legs": "four"}', "m.bin": "zebra\0"}
    a.seed("coder", {f"notes/{name}": text for name, text in old.items()})
    a.client.sync()
    b.client.sync("coder")
    postgres.stop()
    return a, b
