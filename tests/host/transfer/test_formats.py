import json

import pytest

from memoryd import InvalidSource, LimitExceeded, Step
from tests.support.files import tree
from tests.support.samples import FACT, TURN, episodic, exported, lines, rex, step, texts

LONG, WORKING = "long_term_memory.json", "working_memory.json"


@pytest.fixture
def load(daemon):
    """Imports a file whose name says nothing of its format."""

    def load(content, store="@alice"):
        before = tree(folder := daemon.root / "in", {"source": content})
        try:
            return daemon.client.import_(store, folder / "source")
        finally:
            assert tree(folder) == before

    return load


def test_rex_files_keep_every_field_and_import_once(daemon, load, store):
    files = {LONG: rex(FACT | {"mood": "new"}), WORKING: rex(TURN, TURN)}
    for added in [1, 2], [0, 0]:
        done = [load(content) for content in files.values()]
        assert [(d.format, d.stores[0].records_added) for d in done] == [("rex", n) for n in added]
    fact = store.facts.get("mem_1", sensitive="show")
    assert (fact.body, fact.category, fact.sensitive) == (FACT["content"], "garden", True)
    assert (fact.at, fact.expires) == (FACT["created_at"], FACT["expires_at"])
    daemon.client.export("@alice", out := daemon.root / "out", format="rex")
    for name, content in files.items():
        assert json.loads((out / name).read_text()) == json.loads(content)


def test_a_rex_root_gives_each_user_their_own(daemon, client):
    files = {
        WORKING: rex(TURN | {"content": "loose"}),
        f"ann/{WORKING}": rex(TURN | {"content": "ann"}),
        f"ann/{WORKING}.pre-user-isolation.bak": rex(TURN),
        f"bob/memory/{WORKING}": rex(TURN | {"content": "bob"}),
        f" bad /{WORKING}": rex(TURN),
    }
    tree(root := daemon.root / "rex", files)
    client.import_("@ann", root)
    assert daemon.names() == ["@ann"]
    with pytest.raises(InvalidSource, match="none for @eve"):
        client.import_("@eve", root)
    [warning] = client.import_(None, root).warnings
    assert " bad " in warning
    client.import_("@robert", root / "bob")
    found = {name: texts(client.store(name).working.recent()) for name in daemon.names()}
    assert found == {"@ann": ["ann"], "@bob": ["bob"], "@robert": ["bob"], "@default": ["loose"]}
    assert tree(root) == files


def test_one_bad_file_in_a_rex_root_imports_nothing(daemon, client):
    tree(root := daemon.root / "rex", {f"ann/{LONG}": rex(FACT), f"bob/{LONG}": rex(FACT, {})})
    with pytest.raises(InvalidSource, match=f"bob/{LONG}: entry 2"):
        client.import_(None, root)
    assert daemon.names() == []


def test_an_episodic_state_comes_back_byte_for_byte(daemon, client, load):
    variations = [
        {},
        {"working": [step(7)], "note": "ü"},
        {"episodes": [step(1) | {"mood": 1}, step(2), step(2)], "working": []},
        {"episodes": [], "working": [], "predictions": []},
    ]
    for number, changes in enumerate(variations):
        name, state = f"rover{number}", episodic(**changes)
        assert load(state, name).format == "episodic"
        assert load(state, name).stores[0].records_added == 0
        client.export(name, out := daemon.root / "out.json", format="episodic")
        assert out.read_text() == state
    stats = (store := client.store("rover0")).stats()
    assert (stats.read, stats.write, stats.window, stats.retention_ticks) == (True, False, 2, 50)
    assert (stats.layers["episode"].bound, stats.layers["prediction"].bound) == (5, 3)
    assert [each.tick for each in store.episodes.recall("sonar")] == [3, 2, 1]


def test_a_bad_source_is_refused_whole_with_the_place_and_the_cause(daemon, load):
    good, deep = lines({"text": "good"}), "[" * 100_000 + "]" * 100_000
    for content, message in [
        (episodic().replace("rover", "robot"), "integrity_digest"),
        (episodic(schema_version=2), "schema_version"),
        (episodic(episodes=[step(n) for n in range(6)]), "episode_capacity"),
        (episodic(working=[step(1)] * 3), "working_capacity"),
        (rex(FACT, FACT), "entry 2: its id"),
        (rex(FACT)[:-9], r"line \d+ isn't valid JSON"),
        (good + '\n{"text": "cut', "line 3: it isn't valid JSON"),
        ("\n", "it is empty"),
        (good + "[1]", "line 2: it isn't one record"),
        (json.dumps([{"text": "a"}], indent=2), "one record on each line"),
        (json.dumps({"text": "a"}, indent=2), "one record on each line"),
        (good + lines({"category": "a"}), "line 2: a record needs text"),
        (good + lines({"text": "a", "tags": "b"}), "line 2: its tags"),
        (good + lines({"text": "a", "at": "01/02/2025"}), "line 2: .* isn't a time"),
        (good + lines({"text": "a", "at": "2025-01-02T03:04"}), "line 2: .* no zone"),
        (good + '{"body": NaN}', "line 2: .* number"),
        (good.encode() + b'{"text": "\xfc"}', "line 2 isn't UTF-8"),
        ('{"text": "a", "text": "b"}\n' + good, "line 1: .* same key twice"),
        (good + lines({"text": "x" * 1_000_001}), "line 2: .* at most 1.0 MB"),
        (good + f'{{"body": {"[" * 33}{"]" * 33}}}', "line 2: .* 32 levels"),
        (good + f'{{"body": {"[" * 900}{"]" * 900}}}', "line 2: .* 32 levels"),
        (f'{{"body": {deep}}}\n{good}', "line 1: .* 32 levels"),
    ]:
        with pytest.raises((InvalidSource, LimitExceeded), match=message):
            load(content)
    assert daemon.names() == []


def test_other_spellings_of_a_file_hold_the_same_records(load):
    records = {"text": "Zürich\u2028lake", "at": "2025-01-02T03:04:05Z"}, {"text": "b", "tick": 7}
    for plain in lines(*records), rex(FACT), episodic():
        load(plain)
        for variant in (
            f"\ufeff{plain}",
            plain.encode("utf-16"),
            plain.replace('"tick": 7', '"tick": 7.0'),
            plain.replace("\n", "\r\n"),
            "\n" + plain.replace("\n", "\n \n"),
            plain.replace("T03:04:05Z", " 04:04:05.000+01:00"),
        ):
            [result] = load(variant).stores
            assert (result.records_added, result.migration.conflicts) == (0, [])


def test_a_line_needs_only_text_and_keeps_unknown_fields(daemon, load):
    content = lines({"text": "a"}, {"text": "a"}, {"text": "b", "mood": "calm", "score": 5})
    assert [load(content).stores[0].records_added for _ in range(2)] == [3, 0]
    records = exported(daemon, "@alice")
    assert records[2]["extra"] == {"mood": "calm", "score": 5}
    load(lines(*records), "@copy")
    assert exported(daemon, "@copy") == records


def test_a_record_that_differs_from_the_stores_becomes_a_conflict(client, load, store):
    store.facts.add("ours", id="a")
    [conflict] = load(lines({"id": "a", "text": "theirs"})).stores[0].migration.conflicts
    assert texts(store.facts.all()) == ["ours"]
    client.resolve_conflict("@alice", conflict.id, keep="conflict")
    assert texts(store.facts.revisions("a")) == ["theirs", "ours"]


def test_an_import_never_gives_a_scratch_key_two_values(load, store):
    store.scratch("e").set("k", 1)
    [result] = load(lines({"layer": "scratch", "episode": "e", "key": "k", "body": 2})).stores
    assert len(result.migration.conflicts) == 1
    assert (store.scratch("e").keys(), store.scratch("e").get("k")) == (["k"], 1)


def test_an_import_never_pushes_records_out(load, store):
    store.batch([Step("add", text=str(n), layer="episode") for n in range(10)])
    with pytest.raises(LimitExceeded, match="bound of 100"):
        load(rex(*[TURN] * 101))
    with pytest.raises(LimitExceeded, match="another store"):
        load(episodic(episodes=[], working=[]))
    assert store.stats().layers["episode"].bound == 100_000


def test_a_store_past_a_lowered_bound_can_be_exported_and_imported(daemon, client, store):
    store.batch([Step("add", text=str(n)) for n in range(3)])
    store.configure(bounds={"fact": 2})
    client.export("@alice", file := daemon.root / "alice.tar")
    assert [client.import_("@copy", file).stores[0].records_added for _ in range(2)] == [3, 0]


@pytest.mark.parametrize(("format", "layer"), [("rex", "working"), ("episodic", "episode")])
def test_an_export_revives_nothing_and_warns_of_marks_it_loses(daemon, store, format, layer):
    store.batch(
        [
            Step("add", text="quokka", layer=layer, expires="2020-01-01T00:00:00Z"),
            Step("add", text="private", layer=layer, sensitive=True),
        ]
    )
    (out := daemon.root / "out").mkdir()
    result = daemon.client.export("@alice", out / "state", format=format)
    assert result.records == 1 and "quokka" not in str(tree(out))
    assert "sensitive" in result.warnings[0]
