"""Each table has one module that reads and writes it, so a change to it is made in one place."""

import ast
import re
import sqlite3
from contextlib import closing

import pytest

from memoryd.host.state import catalog
from memoryd.store import schema
from tests.support.needs import PROJECT

MIGRATIONS = {"catalog.db": catalog.MIGRATIONS, "store.db": schema.MIGRATIONS}
OWNERS = {
    "catalog.db": {
        "copies": "host/mounts/copies/table.py",
        "events": "host/state/event_log.py",
        "handovers": "host/mounts/handovers.py",
        "leases": "host/state/leases.py",
        "notes": "host/state/catalog.py",
        "replies": "host/state/replies.py",
        "stores": "host/stores/index.py",
        "unsettled": "host/stores/moves.py",
    },
    "store.db": {
        "authors": "store/changes/authors.py",
        "blame": "store/changes/authors.py",
        "changed_files": "store/changes/files.py",
        "changed_records": "store/changes/records.py",
        "changes": "store/changes/table.py",
        "held_files": "store/changes/files.py",
        "own_writes": "store/files/own_writes.py",
        "recording": "store/changes/records.py",
        "bases": "store/merge/bases.py",
        "blobs": "store/blobs.py",
        "chunks": "store/blobs.py",
        "copies": "host/mounts/copies/table.py",
        "counts": "store/records/table.py",
        "debts": "store/files/pending_writes.py",
        "displaced": "store/files/displaced.py",
        "notes": "store/records/notes.py",
        "outbox": "store/records/hub_queues.py",
        "outgoing": "store/records/hub_queues.py",
        "passages": "store/records/passages.py",
        "piece_runs": "store/pieces.py",
        "pieces": "store/pieces.py",
        "records": "store/records/table.py",
        "requests": "store/records/requests.py",
        "revisions": "store/records/revisions.py",
        "search": "store/records/word_index.py",
        "shared": "store/records/hub_queues.py",
        "sightings": "store/changes/sightings/table.py",
        "snapshots": "store/history/snapshots.py",
        "texts": "store/records/passages.py",
        "unsent_paths": "store/changes/unsent.py",
        "vectors": "store/records/vectors.py",
        "versions": "store/history/versions.py",
    },
}
JOINS = {
    "store/history/versions.py": {"blobs", "snapshots"},
    "store/records/hub_queues.py": {"records"},
    "store/records/vectors.py": {"passages", "records"},
    "store/records/word_index.py": {"passages", "records"},
}
"""A statement on two modules' tables must stand in one of them. It may only read the other's."""
SALVAGE = "host/state/salvage.py"
"""It copies a damaged catalog's rows without interpreting them, so it computes tables' names."""
SWEEP = "store/blobs.py"
"""It reads every column that refers to a blob, from a list of them."""
OTHERS = "programs/openclaw_login.py"
"""Its tables are another program's."""

COMPUTED = "{}"
NAMED = re.compile(r'\b(DELETE\s+FROM|FROM|JOIN|INTO|UPDATE|TABLE)\s+"?(?:main\.)?(\w+|\{\})')


def strings(node):
    if isinstance(node, ast.JoinedStr):
        yield "".join(p.value if isinstance(p, ast.Constant) else COMPUTED for p in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    else:
        for child in ast.iter_child_nodes(node):
            yield from strings(child)


def foreign_uses(module, source):
    """Each use of another module's table: its name, and whether it is only read, in a join."""
    owners = [pair for tables in OWNERS.values() for pair in tables.items()]
    own = {table for table, owner in owners if owner == module}
    foreign = {COMPUTED, *(table for table, _ in owners)} - own
    for text in strings(ast.parse(source)):
        if not any(text in scripts for scripts in MIGRATIONS.values()):
            named = NAMED.findall(text)
            joined = any(table in own for _, table in named)
            for verb, table in named:
                if table in foreign:
                    yield table, joined and verb in ("FROM", "JOIN")


@pytest.mark.parametrize("database", MIGRATIONS)
def test_every_table_has_an_owner(database):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(";".join(MIGRATIONS[database]))
        listed = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    tables = {name for (name,) in listed if not name.startswith("search_")}  # FTS5's own.
    assert {name for name in tables if not name.startswith("sqlite_")} == OWNERS[database].keys()


def test_sql_on_a_table_stands_only_in_its_owner():
    found = set()
    for path in (PROJECT / "memoryd").rglob("*.py"):
        module = str(path.relative_to(PROJECT / "memoryd"))
        found |= {(module, *use) for use in foreign_uses(module, path.read_text())}
    joins = {(module, table, True) for module, tables in JOINS.items() for table in tables}
    assert found == joins | {(each, COMPUTED, False) for each in (SALVAGE, SWEEP, OTHERS)}


@pytest.mark.parametrize(
    ("source", "uses"),
    [
        ('"SELECT 1 FROM vectors"', []),
        ('"SELECT 1 FROM vectors JOIN records"', [("records", True)]),
        ('f"SELECT {x} " "FROM records"', [("records", False)]),
        ('"DELETE FROM records WHERE seq IN (SELECT row FROM vectors)"', [("records", False)]),
        ('f"UPDATE {table} SET x = 1"', [(COMPUTED, False)]),
    ],
)
def test_sql_on_another_modules_table_is_noticed(source, uses):
    assert list(foreign_uses("store/records/vectors.py", source)) == uses
