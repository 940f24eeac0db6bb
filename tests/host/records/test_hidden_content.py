"""A caller who isn't shown a sensitive record can learn nothing of what it says."""

import json
from itertools import product

import pytest

from memoryd import Client, LimitExceeded, Step, Tools
from memoryd.model.errors import MemorydError
from tests.support import needs

AT = "2024-05-03T09:00:00Z"
SECRETS = {
    "@one": "Ann: the door PIN is 482913 since Friday, says Bob. Want some sushi?",
    "@two": "zebra",
}
QUERIES = "", "4", "482913", "door PIN", "zebra", "Ann ferry", "when Bob", "food", "vault", "May"
DRAWN = "created", "updated"


def fill(client, name, secret):
    """The stores that this makes differ only in what is hidden."""
    turn = {"layer": "episode", "episode": "e", "at": AT}
    hidden = {"text": secret, "body": {secret: secret}, "excerpt": secret, "sensitive": True}
    plain = "The door is red", "Guess 482913", "A zebra", "Loves food", *"abcdefghij"
    client.store(name).batch(
        [
            *(Step("add", f"plain-{n}", text, at=AT) for n, text in enumerate(plain)),
            Step("add", "fact", key="vault", category="home", tags=["t"], at=AT, **hidden),
            Step("add", "working", layer="working", at=AT, **hidden),
            Step("add", "guess", layer="prediction", target_tick=1, actual=secret, at=AT, **hidden),
            Step("add", "marked", secret, at=AT),
            Step("update", "marked", sensitive=True),
            Step("add", "before", "Cy: which ferry, Ann?", **turn),
            Step("add", "turn", category="vault", **turn, **hidden),
            Step("add", "after", "Cy: thanks, Bob and Ann", **turn),
        ]
    )


def reads(mode):
    layers = None, "fact", "episode", "prediction"
    for query, kind, layer in product(QUERIES, ("ranked", "contains"), layers):
        yield "search", {"query": query, "kind": kind, "layer": layer, "sensitive": mode}
    for narrowed in {"tag": "t"}, {"category": "home"}, {"limit": 1}:
        yield "search", {"query": "door", "sensitive": mode, **narrowed}
    for layer in "fact", "working", "episode", "prediction":
        yield "list_records", {"layer": layer, "sensitive": mode}
    for method, id in product(("get", "revisions"), ("fact", "marked", "turn")):
        yield method, {"id": id, "sensitive": mode}
    yield "stats", {}


def reply(client, name, method, parameters):
    method = f"io.memoryd.Records.{method.removesuffix('_records').title()}"
    try:
        answer = client._connection.call(method, {"store": name, **parameters})
    except MemorydError as error:
        return type(error)
    return json.loads(
        json.dumps(answer), object_hook=lambda o: {k: v for k, v in o.items() if k not in DRAWN}
    )


def task_of(daemon, name):
    options = {"task_socket": True, "user": name, "user_write": True}
    return Client(daemon.client.mount("coder", daemon.home(), **options).socket)


@pytest.mark.parametrize("mode", ["redact", "omit"])
@pytest.mark.parametrize("kind", ["ranked", "contains"])
def test_hidden_content_never_matches(store, mode, kind):
    store.facts.add("door PIN is 482913", sensitive=True)
    for guess in "PIN is 4", "482913", "door", "sensitive":
        assert store.search(guess, kind=kind, sensitive=mode) == []
    [found] = store.search("482913", kind=kind, sensitive="show")
    assert found.text == "door PIN is 482913"
    assert store.search("482913", kind=kind, sensitive=mode) == []


@pytest.mark.parametrize("kind", ["ranked", "contains"])
def test_a_redacted_record_is_found_by_what_the_reply_shows_of_it(store, kind):
    store.facts.set_preference("vault", "482913", category="home", tags=["keys"], sensitive=True)
    for label in "vault", "home", "keys":
        assert [each.text for each in store.search(label, kind=kind)] == ["[sensitive]"]
        assert store.search(label, kind=kind, sensitive="omit") == []


def test_a_record_is_found_again_once_it_is_not_sensitive(store):
    id = store.facts.add("door PIN is 482913", sensitive=True).id
    store.facts.update(id, sensitive=False)
    assert [each.id for each in store.search("482913")] == [id]


@pytest.mark.parametrize(
    "model", ["", pytest.param(".venv-model", marks=needs.agent(".venv-model/tokenizer.json"))]
)
@pytest.mark.parametrize("caller", ["redact", "omit", "task"])
def test_stores_that_differ_only_in_hidden_content_give_the_same_replies(stopped, caller, model):
    daemon = stopped.start(search__model=model and needs.PROJECT / model)
    for name, secret in SECRETS.items():
        fill(daemon.client, name, secret)
        assert daemon.client.store(name).search(secret, sensitive="show")[0].sensitive
    clients = {n: task_of(daemon, n) if caller == "task" else daemon.client for n in SECRETS}
    found = 0
    for request in reads("show" if caller == "task" else caller):
        one, two = (reply(client, name, *request) for name, client in clients.items())
        assert one == two, request
        found += isinstance(one, dict) and bool(one.get("records"))
    assert found > 30


def test_hidden_records_do_not_make_a_word_common(client):
    for name, secret in ("@one", "ferry"), ("@two", "zebra"):
        store = client.store(name)
        store.batch([Step("add", text=secret, sensitive=True)] * 1001)
        store.batch([Step("add", id, id, layer="episode", episode="e") for id in ("ferry", "red")])
        assert [each.id for each in store.search("ferry")] == ["ferry", "red"]


def test_an_omitted_records_labels_do_not_change_scores(client):
    scores = []
    for name, tag in ("@one", "asthma"), ("@two", "zebra"):
        store = client.store(name)
        store.batch([Step("add", text=text) for text in ("asthma", *"abcdefgh")])
        store.facts.add("x", tags=[tag], sensitive=True)
        scores.append([each.score for each in store.search("asthma", sensitive="omit")])
    assert scores[0] == scores[1] != []


def test_tools_and_context_are_the_same_whatever_is_hidden(client):
    said = []
    for name, secret in SECRETS.items():
        fill(client, name, secret)
        tools = Tools(client.store(name))
        said.append([(tools.recall(query), tools.context(query)) for query in QUERIES])
    assert said[0] == said[1]
    assert "The door is red" in str(said[0])


def test_a_task_cannot_test_a_guess_by_adding_it(daemon):
    def add(store, text):
        return store.episodes.add(text, episode="e", sensitive=True)

    owner, task = daemon.client.store("@alice"), task_of(daemon, "@alice").store("@alice")
    id = add(owner, "482913").id
    assert add(owner, "482913").repeat
    step = Step("add", text="482913", layer="episode", episode="e", sensitive=True)
    for written in add(task, "482913"), *task.batch([step]).results:
        assert not written.repeat and written.id != id
    assert [task.episodes.add("Hello").repeat for _ in range(2)] == [False, True]


def test_an_erasure_leaves_nothing_of_a_sensitive_record_that_was_searched(daemon, store):
    store.facts.add("door PIN is 482913", sensitive=True)
    assert store.search("482913", sensitive="show")
    daemon.client.erase("@alice", text="482913")
    files = list(daemon.folder("@alice").glob("store.db*"))
    assert files and not any(b"482913" in each.read_bytes() for each in files)


@pytest.mark.parametrize("layer", ["working", "episode", "prediction"])
def test_a_tasks_adds_push_no_sensitive_record_out(daemon, store, layer):
    def add(caller, id, **more):
        tick = {"target_tick": 1} if layer == "prediction" else {}
        caller.batch([Step("add", id, id, layer=layer, **tick, **more)])

    def ids():
        listed = reply(daemon.client, "@alice", "list_records", {"layer": layer})
        return {each["id"] for each in listed["records"]}

    add(store, "secret", sensitive=True)
    store.configure(bounds={layer: 2})
    task = task_of(daemon, "@alice").store("@alice")
    for id in "abc":
        add(task, id)
    assert ids() == {"secret", "c"}
    add(task, "own", sensitive=True)
    with pytest.raises(LimitExceeded, match="sensitive"):
        add(task, "d")
    assert ids() == {"secret", "own"}
    add(store, "e")
    assert ids() == {"own", "e"}


def test_a_tasks_late_tick_ages_no_sensitive_record_out(daemon, store):
    store.episodes.add("secret", id="secret", tick=1, sensitive=True)
    store.episodes.add("plain", id="plain", tick=1)
    store.configure(retention_ticks=5)
    task_of(daemon, "@alice").store("@alice").episodes.add("late", id="late", tick=100)
    listed = reply(daemon.client, "@alice", "list_records", {"layer": "episode"})
    assert {each["id"] for each in listed["records"]} == {"secret", "late"}
