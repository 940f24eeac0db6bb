"""The hub's rows and bytes for a store: `python -m tests.benchmarks.hub`. Needs PostgreSQL."""

import tempfile
import time
from pathlib import Path
from statistics import median

import psycopg

from memoryd import Step
from tests.benchmarks.records import sentences
from tests.support.daemon import Daemon
from tests.support.postgres import Postgres

STORES, FACTS = 100, 100


def measure(daemon, url):
    texts = sentences(1)
    for number in range(STORES):
        files = {
            name: "\n".join(next(texts) for _ in range(30)) for name in ("MEMORY.md", "USER.md")
        }
        daemon.seed(f"agent-{number}", files)
    for holding in ("two files", f"two files and {FACTS} facts"):
        daemon.client.sync()
        with psycopg.connect(url, autocommit=True) as db:
            db.execute("VACUUM FULL")
            tables = [f"memoryd.{name}" for name in ("stores", "items", "pushes")]
            rows = sum(db.execute(f"SELECT count(*) FROM {each}").fetchone()[0] for each in tables)
            size = sum(
                db.execute("SELECT pg_total_relation_size(%s)", [t]).fetchone()[0] for t in tables
            )
        print(f"A store with {holding}: {rows / STORES:.0f} rows, {size / STORES / 1000:.1f} kB")
        for number in range(STORES):
            daemon.client.store(f"agent-{number}").batch(
                [Step("add", text=next(texts)) for _ in range(FACTS)]
            )
    daemon.client.sync()
    times = []
    for _ in range(200):
        started = time.perf_counter()
        daemon.client.sync("agent-0")
        times.append(time.perf_counter() - started)
    print(f"A pull that finds nothing new: {median(times) * 1000:.1f} ms")


if __name__ == "__main__":
    server = Postgres()
    with tempfile.TemporaryDirectory() as scratch:
        daemon = Daemon(Path(scratch)).start(hub__url=(url := server.new_database()))
        try:
            measure(daemon, url)
        finally:
            daemon.stop()
            server.destroy()
