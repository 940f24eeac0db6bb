"""SQLite calls it a disk error when it has no room to map a database's index of its log."""

import subprocess
import sys

from memoryd.store import schema

SCRIPT = """if True:
    import resource, sys, psutil
    from memoryd.host.state.faults import explain
    from memoryd.store import schema
    schema.open_database(sys.argv[1]).close()
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms // 2, -1))
    try:
        schema.open_database(sys.argv[1]).read("SELECT * FROM notes")
    except Exception as error:
        print(type(explain(error)).__name__)"""


def test_a_lack_of_memory_is_not_blamed_on_the_disk(tmp_path):
    (path := tmp_path / "store.db").write_bytes(schema.empty_database())
    said = subprocess.check_output([sys.executable, "-c", SCRIPT, path], text=True)
    assert said == "LimitExceeded\n"
