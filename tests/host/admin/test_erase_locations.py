import inspect
import os
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from memoryd import NoSuchStore, StorageFailed, StoreBusy
from memoryd.host.admin.erase_locations import FREE_OF_CONTENT, Locations
from memoryd.store.erase.plan import Location
from tests.support import needs
from tests.support.files import fill, holding, tree
from tests.support.waiting import eventually


def documented():
    """The entries that docs/formats.md draws, at the top and in a store's folder."""
    drawing = (Path(__file__).parents[3] / "docs/formats.md").read_text().split("```")[1]
    for indent, names in re.findall(r"^(  |    )((?:\S+, )*\S+)", drawing, re.MULTILINE):
        for name in names.split(", "):
            yield f"{'state' if indent == '  ' else 'store'}/{name.partition('/')[0]}"


def test_every_table_and_folder_is_a_location_or_is_declared_free_of_content(daemon, home):
    daemon.seed("coder", {"a.md": "a"}, runtime="hermes")
    tree(home / "memories", {"a.md": "b"})
    daemon.client.mount("coder", home, mode="copy")
    daemon.client.pin("coder")
    store = daemon.folder("coder")
    found = {*documented()}
    found |= {f"state/{name}" for name in os.listdir(daemon.state)}
    found |= {f"store/{name}" for name in os.listdir(store)}
    daemon.stop()
    for path in daemon.state / "catalog.db", store / "store.db":
        with closing(sqlite3.connect(path)) as db:
            sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
            found |= {f"{path.name}/{name}" for (name,) in db.execute(sql)}
    listed = inspect.getsource(Locations)
    kinds = [kind for kind in Location.__subclasses__() if f"{kind.__name__}(" in listed]
    known = [*FREE_OF_CONTENT, *(each for kind in kinds for each in kind.covers)]

    assert found >= {"store/conflicts", "store/hub", "state/erasures", "store.db/versions"}
    assert [name for name in found if not any(fnmatchcase(name, each) for each in known)] == []


def name_a_file_in_the_catalog(daemon):
    daemon.seed("coder", {"a.md": "keep"})
    daemon.seed("coder", {"diagnosis.md": "private"})
    first = daemon.client.log("coder").snapshots[-1].id
    assert daemon.client.restore("coder", first, request_id="once").removed == ["diagnosis.md"]
    assert any("catalog" in path.name for path in holding(daemon.state, "diagnosis"))
    return first


@pytest.mark.parametrize(
    "selection", [{}, {"path": "diagnosis.md"}, {"text": "diagnosis"}], ids=str
)
def test_an_erased_files_name_is_in_no_byte_and_its_request_is_not_repeated(daemon, selection):
    first = name_a_file_in_the_catalog(daemon)
    daemon.seed("coder/other", {"a.md": "a"})
    daemon.seed("coder/other", {"b.md": "b"})
    other = daemon.client.log("coder/other").snapshots[-1].id
    reply = daemon.client.restore("coder/other", other, request_id="other")

    daemon.client.erase("coder", **selection, request_id="erase")

    assert holding(daemon.state, "diagnosis") == []
    assert daemon.client.restore("coder", first, request_id="once").removed == ["(erased)"]
    assert daemon.client.restore("coder/other", other, request_id="other") == reply


@pytest.mark.parametrize("decision", ["approve", "reject"])
@pytest.mark.parametrize("selection", [{}, {"path": "diagnosis.md"}], ids=str)
def test_so_it_is_after_a_decision_on_a_held_change(daemon, decision, selection):
    daemon.seed("coder", {"diagnosis.md": "private"}, mode="review")
    (change,) = daemon.client.changes("coder").changes
    decide = getattr(daemon.client, decision)
    decide("coder", change.id, request_id="once")
    daemon.client.erase("coder", **selection)
    assert holding(daemon.state, "diagnosis") == []
    assert decide("coder", change.id, request_id="once").change.id == change.id


def test_so_it_is_after_a_fork_that_left_the_file_out(daemon):
    with daemon.client.mount("coder") as lease:
        Path(lease.path, "diagnosis.md").symlink_to("elsewhere")
    assert "diagnosis" in str(daemon.client.fork("coder", "forked", request_id="once").warnings)
    daemon.client.erase("coder")
    assert holding(daemon.state, "diagnosis") == []
    assert daemon.client.fork("coder", "forked", request_id="once").warnings


def test_so_is_its_earlier_name(daemon):
    daemon.seed("coder", {"diagnosis.md": "a private note\n"}, mode="copy")
    with daemon.client.mount("coder", daemon.home(), mode="copy") as lease:
        Path(lease.path, "diagnosis.md").rename(Path(lease.path, "n.md"))
    daemon.client.erase("coder", path="n.md")
    assert holding(daemon.state, "diagnosis") == []


def test_an_error_in_the_events_loses_the_name_of_an_erased_file(daemon, home):
    with daemon.client.mount("coder", home):
        tree(home / "memories", {"a.md": "a", "diagnosis.md": "private"})
        (home / "memories/diagnosis.md").chmod(0)
    daemon.stop()
    with closing(sqlite3.connect(daemon.state / "catalog.db")) as db, db:
        error = f"{daemon.folder('coder')}/files/diagnosis.md: Permission denied."
        db.execute("UPDATE events SET details = json_set(details, '$.error', ?)", [error])
    (daemon.state / "catalog.db.damaged-1-a").write_text("coder/default diagnosis.md")
    daemon.start().client.erase("coder", path="diagnosis.md")
    assert holding(daemon.state, "diagnosis") == []
    assert "store.mounted" in [each.event for each in daemon.client.events("coder").events]


@needs.root
def test_names_leave_the_catalog_on_a_full_disk_too(cramped, small_disk):
    name_a_file_in_the_catalog(cramped)
    fill(small_disk)
    cramped.client.erase("coder")
    assert holding(cramped.state, "diagnosis") == []


def test_a_dry_run_shows_the_lines_to_its_caller_and_to_nobody_else(daemon):
    daemon.seed("coder", {"a.md": f"keep\nat Globex \x1b[2J since May\n{'x' * 999}Globex"})
    facts = daemon.client.store("coder").facts
    facts.add("Globex pays late")
    hidden = facts.add("Globex PIN 1111")
    facts.update(hidden.id, "Globex PIN 482913", sensitive=True)

    shown = daemon.command("erase", "coder", "--text", "Globex", "--dry-run").stdout

    assert shown.count(r"a.md: at Globex \x1b[2J since May") == 1
    assert "records: Globex pays late" in shown and "records: (a sensitive record)" in shown
    assert "PIN" not in shown and "keep" not in shown and "x" * 200 not in shown
    assert daemon.client.erase("coder", text="Globex", request_id="once").lines == []
    assert holding(daemon.state, "Globex") == []
    assert "Globex" not in daemon.log_path.read_text()


def test_a_dry_run_shows_only_so_many_lines(daemon):
    daemon.seed("coder", {"a.md": "".join(f"Globex {n}\n" for n in range(500))})
    plan = daemon.client.erase("coder", text="Globex", dry_run=True)
    assert (len(plan.lines), plan.more_lines, plan.erased[0].count) == (50, True, 500)


def test_matches_in_another_case_are_counted_and_go_with_ignore_case(daemon):
    daemon.seed("coder", {"a.md": "Globex\nGLOBEX\nGlobex or globex\nkeep\n"})
    daemon.client.store("coder").facts.add("globex")
    said = daemon.command("erase", "coder", "--text", "Globex", "--yes").stdout
    assert "2 more matches differ only by case. Pass -i" in said
    said = daemon.command("erase", "coder", "--text", "Globex", "-i", "--yes").stdout
    assert "only by case" not in said
    assert daemon.files("coder") == {"a.md": "keep\n"}
    assert holding(daemon.state, "GLOBEX") == holding(daemon.state, "globex") == []


def test_json_stays_valid_in_the_store_and_in_its_history(daemon):
    daemon.seed("coder", {"a.json": '{"facts": ["Likes figs", "Lives at 9 Elm\\u0020Row"]}'})
    daemon.seed("coder", {"cafe\u0301.md": "private", "b.toml": '["Elm Row"]\nfigs = 1'})
    plan = daemon.client.erase("coder", text="Elm Row", dry_run=True)
    assert "b.toml holds it, and would no longer be the same TOML" in plan.not_reached[0]
    for selection in {"path": "café.md"}, {"path": "b.toml"}, {"text": "Elm Row"}:
        daemon.client.erase("coder", **selection)
    left = {"a.json": '{"facts": ["Likes figs"]}'}
    assert daemon.files("coder") == left
    daemon.client.restore("coder", daemon.client.log("coder").snapshots[-1].id)
    assert (daemon.files("coder"), holding(daemon.state, "private")) == (left, [])


def test_the_passages_of_a_file_that_history_never_had_go_too(stopped):
    daemon = stopped.start(history__max_file_size=10)
    daemon.seed("coder", {"a.md": "the zebra is called Quagga"})
    assert daemon.client.store("coder").search("zebra")
    (daemon.folder("coder") / "files/a.md").unlink()
    daemon.client.erase("coder", text="Quagga")
    assert holding(daemon.state, "Quagga") == holding(daemon.state, "quagga") == []


def test_a_leased_conversation_has_the_whole_request_refused(daemon, home):
    daemon.seed("coder", {"a.md": "keep"})
    daemon.client.mount("coder/default/talk", home)
    with pytest.raises(StoreBusy):
        daemon.client.erase("coder")
    assert daemon.files("coder") == {"a.md": "keep"}


def test_a_conversation_mounted_during_an_erasure_waits_and_starts_afresh(daemon, home):
    for store in "coder", "coder/default/talk":
        daemon.seed(store, {"a.md": "old"})
    with ThreadPoolExecutor() as pool:
        with daemon.paused("destroy a store", lambda: daemon.client.erase("coder")) as erasing:
            mounting = pool.submit(daemon.impatient.mount, "coder/default/talk", home)
            with pytest.raises(TimeoutError):
                mounting.result(0.3)
        assert len(erasing.result().erased) == 2
        mounting.result()
    assert (tree(home / "memories/"), daemon.names()) == ({}, ["coder/default/talk"])
    assert "store.erased" in [each.event for each in daemon.client.events("coder").events]


def test_an_erasure_that_fails_half_way_is_in_the_events_and_its_error_in_no_log(daemon):
    daemon.seed("coder", {"a.md": "zebra"})
    daemon.probe("refuse", "destroy a store", "EIO")
    with pytest.raises(StorageFailed):
        daemon.client.erase("coder")
    assert daemon.client.events("coder").events[-1].details["failed"] == "StorageFailed"
    assert "message" not in daemon.log("request.refused")[-1]


def test_an_erasure_that_a_start_cannot_finish_is_in_the_stores_events(daemon):
    daemon.seed("coder", {"zebra.md": "zebra"})
    with daemon.paused("erase on this host", lambda: daemon.impatient.erase("coder", text="zebra")):
        daemon.kill()
    daemon.start()
    eventually(lambda: daemon.client.events("coder").events[-1].event == "request.unfinished")
    assert "zebra" not in daemon.log_path.read_text()


def test_erasing_a_store_that_has_gone_still_takes_its_names_from_the_catalog(daemon):
    name_a_file_in_the_catalog(daemon)
    daemon.probe("refuse", "remove a tree", "EIO", 2)
    with pytest.raises(StorageFailed):
        daemon.client.erase("coder")
    with pytest.raises(NoSuchStore):
        daemon.client.erase("coder")
    assert holding(daemon.state, "diagnosis") == []


def test_a_file_in_another_encoding_is_named_unless_the_text_is_ascii(daemon):
    daemon.seed("coder", {"a.md": "Иван Петров\n".encode("cp1251"), "b.md": "Пётр\n"})
    said = " ".join(daemon.client.erase("coder", text="Иван").not_reached)
    assert "a.md" in said and "b.md" not in said
    assert "a.md" not in " ".join(daemon.client.erase("coder", text="Ivan").not_reached)


@pytest.mark.parametrize("what", [{"text": "zebra"}, {"path": "closed/m.md"}])
def test_a_folder_that_its_agent_has_made_read_only_holds_nothing_up(daemon, what):
    daemon.seed("coder", {"closed/m.md": "zebra\n", "closed/other.md": "tea\n"})
    (folder := daemon.folder("coder") / "files/closed").chmod(0o500)
    daemon.client.erase("coder", **what)
    assert holding(daemon.state, "zebra") == []
    assert folder.stat().st_mode & 0o777 == 0o500
