import sqlite3
from contextlib import closing

from tests.support.files import holding, tree


def test_erasing_a_path_takes_a_databases_log_but_not_notes_with_such_a_name(daemon, home):
    with daemon.client.mount("coder", home):
        tree(home / "memories", {"work.md": "zebra", "work.md-journal": "notes"})
        with closing(sqlite3.connect(home / "memories/log", isolation_level=None)) as db:
            db.executescript("PRAGMA journal_mode=PERSIST; CREATE TABLE t AS SELECT 'zebra'")
            db.execute("DELETE FROM t")
    assert "log-journal" in daemon.files("coder")
    for path in "work.md", "log":
        daemon.client.erase("coder", path=path)
    assert daemon.files("coder") == {"work.md-journal": "notes"}
    assert holding(daemon.state, "zebra") == []
