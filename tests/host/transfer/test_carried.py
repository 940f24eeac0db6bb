"""What an export with its import, a fork and a backup carry besides the live files."""

import json

import pytest

from memoryd import LimitExceeded, Step
from tests.support.files import tree
from tests.support.samples import episodic, exported, lines, texts


@pytest.fixture(params=["archive", "fork", "backup"])
def copy(request, daemon, tmp_path):
    """Copies a store, and returns the daemon and the name of the copy."""

    def copy(name):
        if request.param == "backup":
            daemon.client.backup(tmp_path / "all.tar")
            (second := request.getfixturevalue("second")).client.restore_backup(
                tmp_path / "all.tar"
            )
            return second, name
        if request.param == "fork":
            daemon.client.fork(name, f"{name}2")
        else:
            daemon.client.export(name, tmp_path / "one.tar")
            for _ in range(2):
                assert daemon.client.import_(f"{name}2", tmp_path / "one.tar").warnings == []
        return daemon, f"{name}2"

    return copy


def move(store, *towns):
    for town in towns:
        store.facts.add(f"Lives in {town}", key="town", id="home")


def archived(daemon, name="@alice"):
    daemon.client.export(name, file := daemon.root / "alice.tar")
    return file


def test_a_fact_keeps_its_revisions(store, copy):
    move(store, "Oslo", "Lima", "Pune")
    host, name = copy("@alice")
    facts = host.client.store(name).facts
    assert len(facts.revisions("home")) == 3
    assert facts.revisions("home") == store.facts.revisions("home")
    facts.revert("home", 1)
    assert texts(facts.all()) == ["Lives in Oslo"]
    assert host.client.check(read_data=True).problems == []


def test_an_erasure_reaches_the_revisions_of_a_copy(store, copy):
    move(store, "Ouagadougou", "Lima", "Pune")
    host, name = copy("@alice")
    assert [each.place for each in host.client.erase(name, text="Ouagadougou").erased] == [
        "revisions"
    ]
    assert len(host.client.store(name).facts.revisions("home")) == 2
    for path in host.folder(name).rglob("*"):
        assert path.is_dir() or b"uagadougou" not in path.read_bytes()


def test_every_field_of_a_record_and_every_setting_is_carried(daemon, store, copy):
    store.facts.add("PIN 4821", id="pin", tags=["door"], expires="2125-01-01T00:00:00Z")
    store.facts.update("pin", "PIN 9944", sensitive=True)
    store.scratch("e").set("k", 0)
    store.scratch("e").get("k")
    store.batch([Step("add", text="walked", layer="episode", episode="e", tick=3, run="r")])
    store.configure(bounds={"working": 7}, window=3, retention_ticks=9, write=False)
    host, name = copy("@alice")
    assert exported(host, name) == exported(daemon, "@alice")
    assert host.client.store(name).stats() == store.stats()
    assert texts(host.client.store(name).facts.revisions("pin")) == ["[sensitive]"] * 2


def test_an_open_conflict_is_carried_with_its_task_reason_and_time(daemon, home, copy):
    daemon.seed("coder", {"a.md": "tabs"})
    tree(home / "memories", {"a.md": "spaces"})
    daemon.client.mount("coder", home, task="7").release()
    host, name = copy("coder")
    [ours], [theirs] = (
        h.client.conflicts(n).conflicts for h, n in [(daemon, "coder"), (host, name)]
    )
    assert (theirs.task, theirs.reason, theirs.created) == ("7", ours.reason, ours.created)
    assert (host.conflicts(name), host.client.show(name).conflicts) == ([{"a.md": "spaces"}], 1)


def test_a_pin_goes_to_a_store_that_the_import_makes(daemon, client, store):
    move(store, "Oslo")
    client.pin("@alice")
    client.import_("@new", file := archived(daemon))
    assert client.show("@new").pinned
    client.unpin("@new")
    assert "pinned" in client.import_("@new", file).warnings[0]
    assert not client.show("@new").pinned


def test_an_import_adds_the_revisions_that_the_same_fact_lacks(daemon, client, store):
    move(store, "Oslo", "Lima", "Pune")
    reply = client.export("@alice", bare := daemon.root / "bare.jsonl", format="jsonl")
    assert "2 earlier revisions" in reply.warnings[0]
    client.import_("@copy", bare)
    assert client.import_("@copy", archived(daemon)).warnings == []
    assert client.store("@copy").facts.revisions("home") == store.facts.revisions("home")


def test_revisions_never_join_another_facts_past(daemon, client, store):
    move(store, "Oslo", "Lima", "Pune")
    move(other := client.store("@bob"), "Rome", "Kyiv")
    reply = client.import_("@bob", archived(daemon))
    assert len(reply.stores[0].migration.conflicts) == 1
    assert "2 earlier revisions" in reply.warnings[0]
    assert texts(other.facts.revisions("home")) == ["Lives in Kyiv", "Lives in Rome"]


def test_an_older_archive_of_the_same_store_changes_nothing(daemon, client, store):
    move(store, "Oslo", "Lima")
    file = archived(daemon)
    move(store, "Pune")
    before, reply = store.facts.revisions("home"), client.import_("@alice", file)
    assert (reply.warnings, reply.stores[0].migration.conflicts) == ([], [])
    assert store.facts.revisions("home") == before


def test_a_fact_that_went_back_to_an_earlier_text_is_not_taken_for_old(daemon, client, store):
    move(store, "Oslo", "Lima")
    client.fork("@alice", "@copy")
    client.import_("@other", archived(daemon))
    store.facts.revert("home", 1)
    for name in "@copy", "@other":
        assert len(client.import_(name, archived(daemon)).stores[0].migration.conflicts) == 1


def test_an_expiry_that_differs_is_not_skipped(daemon, client):
    for year, conflicts in (2125, 0), (2125, 0), (2126, 1):
        record = {"id": "a", "text": "a", "expires": f"{year}-01-01T00:00:00Z"}
        (file := daemon.root / "in.jsonl").write_text(lines(record))
        assert len(client.import_("@alice", file).stores[0].migration.conflicts) == conflicts


def test_importing_again_leaves_the_settings_that_were_changed_since(daemon, client, store):
    store.batch([Step("add", text="first", layer="working")])
    store.configure(bounds={"working": 2}, retention_ticks=1, read=False, write=False)
    file = archived(daemon)
    store.configure(bounds={"working": 500}, retention_ticks=-1, read=True, write=True)
    [warning] = client.import_("@alice", file).warnings
    assert all(name in warning for name in ("working", "retention_ticks", "read", "write"))
    store.batch([Step("add", text=str(n), layer="working") for n in range(5)])
    stats = store.stats()
    assert (stats.read, stats.write, stats.retention_ticks) == (True, True, None)
    assert len(exported(daemon, "@alice")) == 6


def test_a_source_never_tightens_the_rules_for_a_stores_own_records(daemon, client, store):
    store.batch([Step("add", text="mine", layer="episode", tick=-900, run="run-1")])
    (file := daemon.root / "state.json").write_text(episodic())
    assert client.import_("@alice", file).warnings
    store.batch([Step("add", text=str(n), layer="episode", tick=n, run="run-1") for n in range(9)])
    assert store.stats().layers["prediction"].bound == 3
    assert [each["layer"] for each in exported(daemon, "@alice")].count("episode") == 13


def test_a_source_raises_only_a_bound_that_nobody_has_set(daemon, client, store):
    store.configure(bounds={"working": 0})
    store.batch([Step("add", text=str(n), layer="working") for n in range(150)])
    client.store("@bob").batch([Step("add", text="mine", layer="working")])
    file = archived(daemon)
    assert client.import_("@bob", file).stores[0].records_added == 150
    client.store("@eve").batch([Step("add", text="mine", layer="working")])
    client.store("@eve").configure(bounds={"working": 10})
    with pytest.raises(LimitExceeded, match="bound of 10"):
        client.import_("@eve", file)


@pytest.mark.parametrize(("format", "written"), [("rex", 2), ("episodic", 1)])
def test_an_export_counts_the_records_that_its_format_leaves_out(daemon, store, format, written):
    store.batch([Step("add", text="a", layer=layer) for layer in ("fact", "working", "episode")])
    reply = daemon.client.export("@alice", daemon.root / "out", format=format)
    assert reply.records == written
    assert f"{3 - written} record" in reply.warnings[0]


def test_a_fork_says_what_it_leaves_out(daemon):
    daemon.seed("coder", {"a.md": "a"})
    (daemon.folder("coder") / "files/link").symlink_to("a.md")
    assert "link is a symlink, and is left out" in daemon.command("fork", "coder", "new").stderr


def test_an_import_keeps_each_callers_scratch_within_its_bound(client, store, tmp_path):
    def source(name, **counts):
        rows = [
            {"layer": "scratch", "key": f"{name}{n}", "text": "x", "added_by": {"task": task}}
            for task, count in counts.items()
            for n in range(count)
        ]
        (tmp_path / name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return tmp_path / name

    with pytest.raises(LimitExceeded, match="101 scratch records of one caller"):
        client.import_("@alice", source("a", one=101))
    for _ in range(2):
        client.import_("@alice", source("b", one=100, two=99))
    with pytest.raises(LimitExceeded, match="101 scratch records of one caller"):
        client.import_("@alice", source("c", two=2))
    client.import_("@alice", source("d", two=1))
    assert client.show("@alice").records == 200
