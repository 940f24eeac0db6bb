import pytest

from memoryd import AlreadyExists, InvalidArgument, LimitExceeded, NotFound, Step
from tests.support.samples import ask, texts


@pytest.mark.parametrize("name", ["coder", "coder/default/talk-1", "@alice"])
def test_a_fact_is_added_got_updated_and_forgotten(client, name):
    facts = client.store(name).facts
    id = facts.add("Prefers tea", body={"cups": 2}, category="drink", tags=["a", "b"]).id
    first = facts.get(id)
    assert (first.layer, first.text, first.body) == ("fact", "Prefers tea", {"cups": 2})
    assert (first.revision, first.at, first.updated) == (1, first.created, first.created)
    facts.update(id, "Prefers coffee")
    then = facts.get(id)
    assert (then.text, then.category, then.tags) == ("Prefers coffee", "drink", ["a", "b"])
    assert then.revision == 2 and then.updated > then.created == first.created
    assert facts.forget(id) and facts.get(id) is None
    with pytest.raises(NotFound):
        facts.update(id, "Prefers water")


def test_an_own_id_never_replaces_another_fact(store):
    assert store.facts.add("one", id="mine").id == "mine"
    assert store.facts.add("one", id="mine").repeat
    with pytest.raises(AlreadyExists):
        store.facts.add("two", id="mine")
    assert texts(store.facts.all()) == ["one"]


def test_facts_are_filtered_counted_and_cleared(store):
    store.facts.add("a", category="food", tags=["x"])
    store.facts.add("b", category="work", tags=["x", "y"])
    store.facts.add("c", category="food")
    store.working.add("stays")
    assert texts(store.facts.all()) == ["c", "b", "a"]
    assert texts(store.facts.all(category="food")) == ["c", "a"]
    assert texts(store.facts.all(tag="x", limit=1)) == ["b"]
    assert store.facts.categories() == {"food": 2, "work": 1}
    assert (store.facts.clear("food"), store.facts.clear()) == (2, 1)
    assert texts(store.working.recent()) == ["stays"]


def test_a_preference_is_replaced_by_its_key(store):
    for value in "vim", {"name": "helix"}, False, 0, "":
        store.facts.set_preference("editor", value)
        assert store.facts.preference("editor", "unset") == value
    assert store.facts.preference("shell", "unset") == "unset"
    assert store.facts.categories() == {"preferences": 1}


def test_a_full_layer_of_facts_refuses_and_drops_none(store):
    store.configure(bounds={"fact": 1})
    store.facts.add("kept")
    with pytest.raises(LimitExceeded):
        store.facts.add("one too many")
    assert texts(store.facts.all()) == ["kept"]


def test_working_context_is_the_last_100_oldest_first(store):
    store.batch([Step("add", text=str(n), layer="working") for n in range(102)])
    store.working.add("last")
    assert texts(store.working.recent()) == [*map(str, range(3, 102)), "last"]
    older, newer = store.working.recent(2)
    assert texts([older, newer]) == ["101", "last"] and older.at < newer.at
    assert store.working.recent(0) == []
    assert store.working.clear() == 100


def test_scratch_holds_any_json_and_counts_reads(store):
    scratch, values = store.scratch("e"), {"a": None, "b": "", "c": [1, {"d": 2.5}], "e": False}
    for key, value in values.items():
        scratch.set(key, value)
    assert {key: scratch.get(key, "unset") for key in values} == scratch.items() == values
    assert scratch.exists("a") and not scratch.exists("z") and scratch.get("z", 7) == 7
    assert store.stats().reads == 4
    assert (scratch.delete("a"), scratch.delete("a"), scratch.clear()) == (True, False, 3)


def test_setting_a_key_again_keeps_its_tags_and_makes_it_newest(store):
    store.configure(bounds={"scratch": 2})
    scratch = store.scratch("e")
    scratch.set("a", 1, tags=["t"])
    scratch.set("b", 2)
    scratch.set("a", 3)
    scratch.get("b")
    scratch.set("c", 4)
    assert (scratch.keys(), scratch.items("t")) == (["a", "c"], {"a": 3})
    scratch.set("a", 5, tags=["u"])
    assert (scratch.keys("t"), scratch.keys("u")) == ([], ["a"])


def test_using_another_episode_in_any_way_empties_the_scratch(store):
    other = store.scratch("two")
    uses = [other.keys, other.clear, lambda: other.set("j", 1)]
    for use in *uses, lambda: other.get("k"), lambda: other.delete("k"):
        store.scratch("one").set("k", 1)
        assert store.scratch("one").get("k") == 1
        use()
        assert store.scratch("one").items() == {}


def test_two_tasks_of_one_agent_have_their_own_scratch(client):
    client.store("coder").configure(bounds={"scratch": 1})
    first, second = (client.store("coder", agent="coder", task=task) for task in "12")
    first.scratch("one").set("k", 1)
    second.scratch("two").set("k", 2)
    assert second.scratch("three").clear() == 0
    assert first.scratch("one").items() == {"k": 1}


def test_an_episode_record_carries_its_fields_and_a_repeat_is_stored_once(store):
    where = {"run": "r", "episode": "e", "tick": 0, "source": "s", "modality": "m"}
    body = {"observation": [1], "action": "go", "result": {"reward": 0.5, "terminated": True}}
    first = store.episodes.add(**body, **where, uncertainty=1.0)
    again = store.episodes.add(**body, **where, uncertainty=1.0)
    assert (again.id, again.repeat) == (first.id, True)
    [found] = store.episodes.recall()
    assert vars(found).items() >= (where | {"body": body, "uncertainty": 1.0}).items()
    for at in "2025-01-01T00:00:00Z", "2025-01-02T00:00:00Z", "2025-01-02T01:00:00+01:00":
        store.episodes.add("Ann: yes", at=at)
    assert store.stats().layers["episode"].count == 3
    for wrong in -0.1, 1.1:
        with pytest.raises(InvalidArgument, match="between 0 and 1"):
            store.episodes.add("x", uncertainty=wrong)


def test_episodes_are_recalled_by_tick_then_episode(store):
    for tick in 3, 10, 1, 2, 9:
        for episode in "ba":
            store.episodes.add(f"{tick}{episode}", tick=tick, episode=episode, modality="sight")
    store.episodes.add("heard", tick=99, modality="sound")
    expected = [f"{tick}{episode}" for tick in (10, 9, 3, 2) for episode in "ba"]
    assert texts(store.episodes.recall("sight")) == expected
    assert texts(store.episodes.recall(limit=2)) == ["heard", "10b"]
    assert store.episodes.clear("a") == 5


def test_episodes_have_a_window_a_bound_and_a_retention(store):
    store.batch([Step("add", text=str(n), layer="episode", tick=n) for n in range(20)])
    assert texts(store.episodes.window()) == [*map(str, range(4, 20))]
    store.configure(window=2, bounds={"episode": 10})
    store.episodes.add("20", tick=20)
    assert texts(store.episodes.window()) == ["19", "20"]
    assert store.stats().layers["episode"].count == 10
    store.configure(retention_ticks=2)
    store.episodes.add("21", tick=21)
    store.episodes.add("another run", tick=1, run="next")
    assert texts(store.episodes.recall()) == ["21", "20", "19", "another run"]


def test_a_prediction_is_settled_and_never_taken_for_an_observation(store):
    store.configure(bounds={"prediction": 1})
    store.predictions.add({"door": "gone"}, target_tick=1)
    guess = store.predictions.add({"door": "open"}, target_tick=2, tick=1)
    store.predictions.settle(guess.id, {"door": "shut"}, error=0.0)
    [found] = store.predictions.all()
    assert (found.body, found.actual, found.error) == ({"door": "open"}, {"door": "shut"}, 0)
    assert store.episodes.recall() == store.episodes.window() == store.search("door") == []
    assert store.predictions.clear() == 1


def test_stats_give_counts_bounds_and_use_of_one_store(daemon, client, store):
    client.store("@bob").configure(bounds={"working": 5})
    store.working.add("one")
    layers = ask(daemon, "Stats")["layers"]
    assert layers["working"] == {"count": 1, "bound": 100, "use": 0.01}
    bounds = {"fact": 0, "working": 100, "scratch": 100, "episode": 100_000, "prediction": 128}
    assert {name: each["bound"] for name, each in layers.items()} == bounds
    daemon.restart()
    assert client.store("@bob").stats().layers["working"].bound == 5
