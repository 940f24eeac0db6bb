import select
import socket
import time

import pytest

from tests.support import postgres
from tests.support.waiting import eventually
from tests.sync.unheard import meet

pytestmark = [postgres.needed, pytest.mark.xdist_group("hub")]


def test_a_key_that_passes_to_another_record_costs_neither(fleet):
    a, b = fleet.host(), fleet.host()
    facts = a.client.store("coder").facts
    facts.add("vim", id="old", key="editor")
    a.client.sync()
    b.client.sync("coder")
    facts.update("old", "vim", key="former editor")
    facts.add("helix", key="editor")
    a.client.sync()
    facts.update("old", "vim, for years")
    fleet.sync()
    for each in (a, b):
        texts = {fact.text for fact in each.client.store("coder").facts.all()}
        assert (texts, each.conflicts("coder")) == ({"helix", "vim, for years"}, [])


def test_a_key_that_two_hosts_gave_to_different_records_is_a_clash(fleet, postgres):
    a, b = fleet.host(), fleet.host()
    a.client.store("coder").facts.add("vim", id="old", key="draft")
    a.client.sync()
    b.client.sync("coder")
    postgres.stop()
    a.client.store("coder").facts.update("old", "vim", key="editor")
    b.client.store("coder").facts.add("helix", key="editor")
    b.stop()
    postgres.start()
    a.client.sync()
    b.start()
    fleet.sync()
    for each in (a, b):
        assert [fact.text for fact in each.client.store("coder").facts.all()] == ["vim"]
    assert "helix" in str(b.conflicts("coder"))


def test_the_queue_outlives_the_catalog(fleet, postgres):
    a = fleet.host()
    postgres.stop()
    a.client.store("coder").facts.add("unsent")
    a.stop()
    for path in a.state.glob("catalog.db*"):
        path.unlink()
    postgres.start()
    a.start()
    eventually(lambda: a.log("hub.pushed"))
    assert "unsent" in fleet.dump()


def test_a_row_that_cannot_be_read_stops_no_task(fleet):
    a, b = fleet.host(), fleet.host()
    a.client.store("coder").facts.add("tea")
    a.client.sync()
    fleet.sql("UPDATE memoryd.items SET content = 'nonsense'")
    fleet.hosts.remove(b)  # It rightly logs a fault.
    try:
        assert "may be behind" in b.client.mount("coder", b.home()).warnings[0]
    finally:
        b.kill()


def test_a_hub_that_answers_but_refuses_pushes_is_retried_ever_more_slowly(fleet):
    (a := fleet.host()).client.sync()
    fleet.sql("ALTER TABLE memoryd.items ADD CHECK (false)")
    a.client.store("coder").facts.add("tea")
    eventually(lambda: len(a.log("hub.unreachable")) >= 4)
    began = time.monotonic()
    eventually(lambda: len(a.log("hub.unreachable")) >= 5)
    assert time.monotonic() - began > 1.5


def test_a_password_that_is_read_as_a_port_is_not_shown(stopped):
    env = {"MEMORYD_HUB__URL": "postgresql://127.0.0.1:wrong-secret/db"}
    assert "wrong-secret" not in stopped.command("serve", env=env, status=1, timeout=10).stderr


@pytest.mark.parametrize(
    "url",
    ["mysql://u:secret@h/d", "postgresql://u:secret@h/d?sslmod=1", "postgres://u:secret%ff@h"],
)
def test_a_check_of_the_settings_refuses_a_url_that_a_start_would(stopped, url):
    said = stopped.command("serve", "--check", env={"MEMORYD_HUB__URL": url}, status=1).stderr
    assert "hub.url isn't" in said and "secret" not in said


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *((each, "") for each in ("sslmode", "target_session_attrs", "connect_timeout")),
        *(("port", "5432,99999"), ("keepalives_idle", "30s"), ("tcp_user_timeout", "1,000")),
        *(("keepalives_idle", 0), ("keepalives_count", 128), ("tcp_user_timeout", 2**31)),
    ],
)
def test_a_check_of_the_settings_names_a_bad_value_in_the_url(stopped, option, value):
    env = {"MEMORYD_HUB__URL": f"host=127.0.0.1 user=u {option}={value} password=secret"}
    said = stopped.command("serve", "--check", env=env, status=1).stderr
    assert f"value for {option} " in said and "secret" not in said


@pytest.mark.parametrize("url", ["host=/run/postgresql", "host=127.0.0.1 keepalives=0"])
def test_a_keepalive_number_that_is_never_used_may_be_any(stopped, url):
    env = {"MEMORYD_HUB__URL": f"{url} keepalives_idle=0"}
    assert stopped.command("serve", "--check", env=env).returncode == 0


def test_a_check_of_the_settings_connects_to_nothing(stopped):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        url = f"postgresql://{address},{address}/d?sslmode=verify-full&keepalives_idle=5"
        stopped.command("serve", "--check", env={"MEMORYD_HUB__URL": url})
        assert select.select([server], [], [], 0)[0] == []


def sharing(fleet, files):
    a, b = fleet.host(), fleet.host()
    a.seed("coder", files)
    a.client.sync()
    b.client.sync("coder")
    return a, b


@pytest.mark.parametrize("log", [{}, {"m-journal-wal": "one\0"}], ids=["alone", "with its log"])
def test_a_database_named_like_a_texts_log_is_fetched_again_if_it_vanishes(fleet, log):
    database = {"m-journal": "SQLite format 3\0"} | log
    a, b = sharing(fleet, {"m": "tea\n"} | database)
    folder = a.folder("coder")
    a.stop()
    for path in database:
        (folder / "files" / path).unlink()
    a.start().seed("coder", {"n": "milk\n"})
    fleet.sync()
    assert a.files("coder") == b.files("coder") == {"m": "tea\n", "n": "milk\n"} | database


@pytest.mark.parametrize("ours", ["tea\n", "tea\0"])
def test_any_file_may_have_the_name_of_another_hosts_database(fleet, postgres, ours):
    a, b = sharing(fleet, {"m.md": "tea\n"})
    postgres.stop()
    a.seed("coder", {"y": ours})
    b.seed("coder", database := {"y": "SQLite format 3\0", "y-wal": "rows\0"})
    meet(fleet, postgres, b, a)
    assert a.files("coder") == b.files("coder") == {"m.md": "tea\n", "y": ours}
    assert a.conflicts("coder") == [database]


def test_a_folder_may_have_the_name_of_another_hosts_database(fleet, postgres):
    a, b = sharing(fleet, {"m.md": "tea\n"})
    postgres.stop()
    a.seed("coder", {"y/m.md": "milk\n"})
    b.seed("coder", database := {"y": "SQLite format 3\0", "y-wal": "rows\0"})
    meet(fleet, postgres, b, a)
    assert a.files("coder") == b.files("coder") == {"m.md": "tea\n", "y/m.md": "milk\n"}
    assert a.conflicts("coder") == [database]


def test_a_database_may_have_the_name_of_a_log(fleet, postgres):
    a, b = sharing(fleet, {"m.md": "tea\n"})
    postgres.stop()
    a.seed("coder", {"work-journal": "SQLite format 3\0a", "work-journal-wal": "one\0"})
    a.seed("coder", {"work-journal-wal": "two\0"}, mode="copy")
    assert a.conflicts("coder") == []
    b.seed("coder", {"work-journal": "SQLite format 3\0b"})
    meet(fleet, postgres, a, b)
    assert a.files("coder") == b.files("coder")
    assert [each["work-journal-wal"] for each in b.conflicts("coder")] == ["two\0"]


@pytest.mark.parametrize("content", ["tea\0", "tea\n", "SQLite format 3\0tea"])
def test_an_empty_file_gives_way_to_the_hubs_in_a_first_sync(fleet, postgres, content):
    a, b = fleet.host(), fleet.host()
    postgres.stop()
    a.seed("coder", {"m": "", "own.md": "milk\n"})
    b.seed("coder", {"m": content})
    a.stop()
    postgres.start()
    b.restart().client.sync()
    a.start()
    fleet.sync()
    assert a.files("coder") == b.files("coder") == {"m": content, "own.md": "milk\n"}
    assert a.conflicts("coder") == []


def test_a_repository_that_clashes_may_have_an_empty_file(fleet, postgres):
    a, b = fleet.host(), fleet.host()
    postgres.stop()
    a.seed("coder", own := {".git/HEAD": "ours\n", ".git/FETCH_HEAD": "", "own.md": "milk\n"})
    b.seed("coder", theirs := {".git/HEAD": "theirs\n", ".git/FETCH_HEAD": "fetched\n"})
    a.stop()
    postgres.start()
    b.restart().client.sync()
    a.start()
    fleet.sync()
    assert (b.files("coder"), a.conflicts("coder")) == (own, [theirs])
