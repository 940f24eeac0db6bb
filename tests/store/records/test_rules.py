"""What holds for every layer."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from memoryd import AsyncClient, InvalidArgument, InvalidName, LimitExceeded, StaleRevision, Step
from tests.support.files import holding
from tests.support.samples import ask, texts
from tests.support.waiting import eventually


def test_the_switches_are_independent_and_the_reply_says_so(daemon, store):
    store.facts.add("tea", id="old", category="drink")
    store.scratch("one").set("k", 1)
    store.configure(read=False)
    store.facts.add("more tea")
    for method, given in ("List", {}), ("Search", {"query": "tea"}), ("Get", {"id": "old"}):
        reply = ask(daemon, method, **given)
        assert "read switch" in reply.pop("note") and not any(reply.values())
    assert store.facts.categories() == {}
    store.configure(read=True, write=False)
    for method, given in {
        "Add": {"text": "lost"},
        "Update": {"id": "old", "text": "lost"},
        "Forget": {"id": "old"},
        "Clear": {"layer": "fact"},
        "Batch": {"steps": [{"op": "add", "text": "lost"}]},
    }.items():
        assert "write switch" in ask(daemon, method, **given)["note"]
    assert texts(store.facts.all()) == ["more tea", "tea"]
    assert (store.scratch("two").get("k"), store.scratch("one").get("k")) == (None, 1)


def test_an_expired_record_is_invisible_at_once_unless_asked_for(daemon, store):
    id = store.facts.add("in Lisbon", expires_in="1h", category="trip").id
    store.working.add("in Lisbon", expires_in=timedelta(hours=1))
    store.scratch("e").set("k", 1, expires=datetime.now(UTC) + timedelta(hours=1))
    kept = store.facts.add("at home", expires_in=3600).id
    store.facts.update(kept, expires="never")
    assert len(store.search("Lisbon")) == 2
    daemon.let_pass(3601)
    assert store.facts.get(id) is None and not store.scratch("e").exists("k")
    assert store.search("Lisbon") == store.search("Lisbon", kind="contains") == []
    assert (texts(store.facts.all()), store.facts.categories()) == (["at home"], {})
    assert store.facts.get(id, expired=True).text == "in Lisbon"
    assert len(store.facts.all(expired=True)) == len(store.search("Lisbon", expired=True)) == 2
    assert store.facts.forget(id) and store.facts.get(id, expired=True) is None


def test_expiry_deletes_compacts_and_counts_without_using_the_store(daemon, client, store):
    store.facts.update(store.facts.add("zanzibar 1", expires_in=60).id, "zanzibar 2")
    store.facts.add("later", expires_in="9d")
    client.store("coder").working.add("zanzibar", expires_in=60)
    used = client.show("@alice").last_used
    daemon.restart().let_pass(3600)
    assert vars(client.expire()) == {"records": 2, "stores": 2, "failed": []}
    assert [each["count"] for each in daemon.log("records.expired")] == [1, 1]
    assert holding(daemon.state, "zanzibar") == []
    assert client.show("@alice").last_used == used
    daemon.let_pass(10 * 86400)
    assert client.expire().records == 1


def test_expiry_visits_only_due_stores_and_goes_on_after_a_failure(daemon, client):
    for name, span in {"@a": 60, "@b": 60, "@c": 60, "@later": "9d", "@never": None}.items():
        client.store(name).facts.add("x", expires_in=span)
    daemon.stop()
    for name in "@b", "@later", "@never":
        (daemon.folder(name) / "store.db").chmod(0)
    daemon.start().let_pass(61)
    assert vars(client.expire()) == {"records": 2, "stores": 2, "failed": ["@b"]}
    (daemon.folder("@b") / "store.db").chmod(0o600)
    assert vars(client.expire()) == {"records": 1, "stores": 1, "failed": []}


def test_expiry_is_scheduled_and_outlives_the_catalog(daemon, store):
    store.facts.add("x", expires_in=3600)
    daemon.stop()
    for file in daemon.state.glob("catalog.db*"):
        file.unlink()
    daemon.start(records__expiry_interval="1s").let_pass(3601)
    eventually(lambda: daemon.log("records.expired"))
    assert store.facts.all(expired=True) == []


def test_sensitive_content_is_redacted_unless_asked_for(daemon, store):
    id = store.facts.add("quokka", body={"pin": "quokka"}, excerpt="said quokka", tags=["door"]).id
    store.facts.update(id, "new door quokka", sensitive=True)
    store.facts.revert(id, 1)
    for method, given in {
        "List": {},
        "Get": {"id": id},
        "Search": {"query": "door"},
        "Revisions": {"id": id},
    }.items():
        hidden = json.dumps(ask(daemon, method, **given))
        assert id in hidden and "quokka" not in hidden
        assert "quokka" in json.dumps(ask(daemon, method, **given, sensitive="show"))
    assert store.facts.get(id).redacted
    assert store.facts.all(sensitive="omit") == store.search("door", sensitive="omit") == []


def test_provenance_names_who_added_and_who_last_changed(client, store):
    first = client.store("@alice", agent="a", team="red", task="1")
    id = first.facts.add("tea", excerpt="I like tea. " * 100).id
    client.store("@alice", agent="b", task="2").facts.update(id, "green tea")
    found = store.facts.get(id)
    assert vars(found.added_by) == {"agent": "a", "team": "red", "task": "1"}
    assert vars(found.changed_by) == {"agent": "b", "team": None, "task": "2"}
    assert found.excerpt == ("I like tea. " * 100)[:500]


def test_inside_a_task_its_lease_supplies_the_author(client, home, monkeypatch):
    with client.mount("coder", home, task="41") as lease:
        monkeypatch.setenv("MEMORYD_LEASE", lease.env["MEMORYD_LEASE"])
        facts = client.store("@alice").facts
        author = facts.get(facts.add("tea").id).added_by
    assert (author.agent, author.task) == ("coder", "41")


def test_revisions_are_expected_listed_and_put_back(store):
    id = store.facts.add("tea").id
    store.facts.update(id, "coffee", revision=1)
    with pytest.raises(StaleRevision):
        store.facts.update(id, "water", revision=1)
    assert store.facts.revert(id, 1).revision == 3
    assert texts(store.facts.revisions(id)) == ["tea", "coffee", "tea"]
    assert (texts(store.search("tea")), store.search("coffee")) == (["tea"], [])
    store.batch([Step("update", id, str(n)) for n in range(110)])
    assert len(store.facts.revisions(id)) == 101


def test_a_batch_takes_all_of_its_steps_or_none(store):
    store.batch(
        [Step("add", "a", "a"), Step("add", "b", "b"), Step("add", "w", "w", layer="working")]
    )
    steps = [Step("add", text="c"), Step("forget", "b"), Step("clear", layer="working")]
    with pytest.raises(StaleRevision, match="step 4"):
        store.batch([*steps, Step("update", "a", "A", revision=2)])
    assert sorted(texts(store.search("", kind="contains"))) == ["a", "b", "w"]
    assert len(store.batch([*steps, Step("update", "a", "A", revision=1)]).results) == 4
    assert sorted(texts(store.search("", kind="contains"))) == ["A", "c"]


def test_a_request_id_is_remembered_across_a_restart(daemon, store):
    requests = [
        ("Add", {"text": "once"}),
        ("Batch", {"steps": [{"op": "add", "id": "a", "text": "a"}]}),
        ("Update", {"id": "a", "text": "b", "revision": 1}),
        ("Forget", {"id": "a"}),
    ]
    replies = [ask(daemon, name, **given, request_id=name) for name, given in requests]
    daemon.restart()
    assert [ask(daemon, name, **given, request_id=name) for name, given in requests] == replies
    assert texts(store.facts.all()) == ["once"]


def test_what_is_read_or_refused_makes_no_store(daemon, client, store):
    deep = json.loads("[" * 32 + "]" * 32)
    for error, message, fields in [
        (LimitExceeded, "at most 1.0 MB", {"text": "x" * 1_000_001}),
        (LimitExceeded, "32 levels", {"body": [deep]}),
        (InvalidArgument, "text or a body", {"text": " "}),
        (InvalidArgument, "256", {"text": "x", "category": "c" * 257}),
        (InvalidArgument, "isn't a time", {"text": "x", "at": "yesterday"}),
        (InvalidArgument, "surrogate", {"text": "\ud800"}),
        (InvalidArgument, "expires_in", {"text": "x", "expires_in": "7"}),
    ]:
        with pytest.raises(error, match=message):
            store.facts.add(**fields)
    with pytest.raises(InvalidArgument):
        store.episodes.add("x", tick=2**63)
    with pytest.raises(InvalidName):
        client.store("").facts.add("x")
    assert store.facts.all() == store.search("x") == store.scratch("e").keys() == []
    assert (store.facts.clear(), store.stats().reads) == (0, 0)
    assert ask(daemon, "List")["note"] == "there is no such store"
    assert daemon.names() == []
    assert store.facts.get(store.facts.add(body=deep).id).body == deep


def test_the_async_client_has_the_same_methods(daemon, store):
    async def work():
        async with AsyncClient(daemon.socket) as client:
            alice = client.store("@alice")
            await asyncio.gather(*(alice.facts.add(f"tea {n}") for n in range(10)))
            await alice.scratch("e").set("k", [1])
            return await alice.search("tea"), await alice.scratch("e").get("k")

    found, value = asyncio.run(work())
    assert (len(found), found, value) == (10, store.search("tea"), [1])
