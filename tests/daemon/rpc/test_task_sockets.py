import json
import re
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

from memoryd import Client
from memoryd.daemon.rpc.task_sockets import MOST_CONNECTIONS
from memoryd.model.api.records import Author, Step
from memoryd.model.errors import PermissionDenied
from tests.support.daemon import read_reply
from tests.support.waiting import eventually

READS = {"Get": {"id": "a"}, "List": {}, "Search": {"query": "a"}, "Stats": {}}
WRITES = {
    "Add": {"text": "b"},
    "Update": {"id": "a", "text": "b"},
    "Batch": {"steps": [{"op": "add", "text": "b"}]},
    "Forget": {"id": "a"},
    "Clear": {"layer": "fact"},
}
DENIED = "PermissionDenied"


@pytest.fixture
def mount(daemon):
    return lambda **options: daemon.client.mount(
        "coder", daemon.home(), task_socket=True, **options
    )


def send(connection, method, **parameters):
    method = method if "." in method else f"io.memoryd.Records.{method}"
    connection.sendall(json.dumps({"method": method, "parameters": parameters}).encode() + b"\0")


def call(daemon, lease, method, /, **parameters):
    """The reply's parameters, or the name of its error."""
    with daemon.connect(lease.socket) as connection:
        send(connection, method, **parameters)
        reply = read_reply(connection)
    return reply["error"].rpartition(".")[2] if "error" in reply else reply["parameters"]


def test_every_method_outside_the_allow_list_is_refused(daemon, mount):
    lease, methods = mount(), set()
    for name in daemon.raw("org.varlink.service.GetInfo")["parameters"]["interfaces"]:
        about = daemon.raw("org.varlink.service.GetInterfaceDescription", interface=name)
        found = re.findall(r"(?m)^method (\w+)", about["parameters"]["description"])
        methods |= {f"{name}.{each}" for each in found if name.startswith("io.memoryd")}
    assert {"io.memoryd.Host.Mount", "io.memoryd.Records.Configure"} < methods
    offered = {each for each in methods if call(daemon, lease, each, store="coder") != DENIED}
    assert offered == {f"io.memoryd.Records.{each}" for each in READS | WRITES}


@pytest.mark.parametrize(
    ("options", "reads", "writes"),
    [
        ({}, {"coder"}, {"coder"}),
        ({"user": "@alice"}, {"coder", "@alice"}, {"coder"}),
        ({"user": "@alice", "user_write": True}, {"coder", "@alice"}, {"coder", "@alice"}),
        ({"user": "@alice", "user_write": True, "mode": "readonly"}, {"coder", "@alice"}, set()),
    ],
)
def test_a_task_reads_and_writes_only_what_it_was_granted(daemon, mount, options, reads, writes):
    stores = "coder", "coder/other", "reviewer", "@alice", "@bob"
    for store in stores:
        daemon.client.store(store).facts.add("a", id="a")
    lease = mount(**options)
    for store in stores:
        for method, parameters in (READS | WRITES).items():
            reply = call(daemon, lease, method, store=store, **parameters)
            granted = store in (reads if method in READS else writes)
            assert isinstance(reply, dict) if granted else reply == DENIED, (store, method)
        left = [each.text for each in daemon.client.store(store).facts.all()]
        assert left == ([] if store in writes else ["a"])


def test_a_sensitive_record_is_neither_read_nor_changed(daemon, client, mount):
    facts = client.store("coder").facts
    id = facts.set_preference("health", "asthma", sensitive=True).id
    facts.add("Uses tabs", category="style")
    lease = mount()
    for method, parameters in [
        ("Get", {"id": id}),
        ("Get", {"key": "health"}),
        ("List", {"category": "preferences"}),
        ("Search", {"query": "asthma"}),
        ("Search", {"query": "asth", "kind": "contains"}),
    ]:
        reply = call(daemon, lease, method, store="coder", sensitive="show", **parameters)
        assert not (reply.get("record") or reply.get("records"))
    for op, parameters in [
        ("update", {"id": id, "sensitive": False}),
        ("add", {"key": "health", "text": "x", "sensitive": False}),
        ("forget", {"id": id}),
        ("forget", {"key": "health"}),
        ("clear", {"layer": "fact"}),
        ("clear", {"layer": "fact", "category": "preferences"}),
    ]:
        assert call(daemon, lease, op.title(), store="coder", **parameters) == DENIED
        steps = [{"op": op, **parameters}]
        assert call(daemon, lease, "Batch", store="coder", steps=steps) == DENIED
    assert call(daemon, lease, "Clear", store="coder", layer="fact", category="style")["count"] == 1
    assert (facts.preference("health"), facts.get(id).revision) == ("asthma", 1)


def test_the_lease_sets_provenance(daemon, client, mount):
    lease, other = mount(task="41"), client.mount("reviewer", task="42")
    forged = {"agent": "boss", "team": "board", "task": "1"}
    call(daemon, lease, "Add", store="coder", text="a", id="a", lease=other.lease, **forged)
    with Client(lease.socket) as task:
        task.store("coder", **forged).batch([Step("update", "a", "b")])
    fact = client.store("coder").facts.get("a")
    assert (fact.text, fact.added_by) == ("b", Author("coder", None, "41"))
    assert fact.changed_by == fact.added_by


def test_two_tasks_share_neither_scratch_nor_request_ids(daemon, client, mount):
    first, second = mount(task="41"), mount(task="42")
    with Client(first.socket) as one, Client(second.socket) as two:
        one.store("coder").scratch("e").set("plan", "mine")
        assert one.store("coder").scratch("e").items() == {"plan": "mine"}
        assert two.store("coder", task="41").scratch("e").items() == {}
        with pytest.raises(PermissionDenied):
            two.store("coder").search("", layer="scratch")
    assert call(daemon, second, "List", store="coder", layer="scratch") == DENIED
    for lease in first, first, second:
        call(daemon, lease, "Add", store="coder", text="a", request_id="1")
    assert len(client.store("coder").facts.all()) == 2


def test_another_tasks_scratch_is_out_of_reach_even_by_its_id(daemon, mount):
    first, second = mount(task="41"), mount(task="42")
    value = {"layer": "scratch", "key": "plan", "body": "mine", "episode": "e"}
    named = {"store": "coder", "id": call(daemon, first, "Add", store="coder", **value)["id"]}
    assert call(daemon, second, "Get", **named) == DENIED
    assert call(daemon, second, "Update", **named, body="theirs") == DENIED
    assert call(daemon, second, "Forget", **named) == DENIED
    steps = [{"op": "forget", "id": named["id"]}]
    assert call(daemon, second, "Batch", store="coder", steps=steps) == DENIED
    assert call(daemon, first, "Get", **named)["record"]["body"] == "mine"


def test_the_socket_dies_with_its_lease(daemon, mount):
    with daemon.connect((lease := mount()).socket) as connection:
        send(connection, "Stats", store="coder")
        read_reply(connection)
        lease.release()
        assert connection.recv(1) == b""
    assert not Path(lease.socket).parent.exists()


def test_a_search_that_the_release_overtakes_is_refused(daemon, client, mount):
    client.store("coder").facts.add("Uses tabs")
    lease, read = mount(), "read records"
    search = partial(call, daemon, lease, "Search", store="coder", query="tabs")
    with daemon.paused(read, search) as reply:
        lease.release()
    assert reply.result() == "NoSuchLease"


def test_a_write_that_the_release_overtakes_is_refused(daemon, client, mount):
    with daemon.connect((lease := mount()).socket) as connection:

        def add():
            send(connection, "Add", store="coder", text="late")
            return read_reply(connection)

        with daemon.paused("answer a request", add) as reply:
            lease.release()
        assert reply.result()["error"].endswith("NoSuchLease")
        assert connection.recv(1) == b""
    assert client.store("coder").facts.all() == []


def test_a_restart_drops_the_socket_of_a_task_that_died_meanwhile(daemon, mount, holder):
    lease = mount(pid=holder.pid)
    daemon.kill()
    holder.kill()
    holder.wait()
    daemon.start()
    eventually(lambda: not Path(lease.socket).parent.exists())


def test_a_tasks_connections_crowd_out_only_its_own(daemon, mount):
    lease = mount()
    with ExitStack() as stack:
        other = stack.enter_context(daemon.connect())
        own = [
            stack.enter_context(daemon.connect(lease.socket)) for _ in range(MOST_CONNECTIONS + 1)
        ]
        assert own[0].recv(1) == b""
        send(other, "Stats", store="coder")
        assert "error" not in read_reply(other)


def test_stats_tell_a_task_nothing_of_sensitive_records(daemon):
    facts = daemon.client.store("coder").facts
    facts.add("hidden", category="health", sensitive=True)
    facts.add("shown", category="food")
    with daemon.client.mount("coder", task_socket=True) as lease:
        stats = Client(lease.socket).store("coder").stats()
    assert (stats.categories, stats.layers["fact"].count) == ({"food": 1}, 1)
    assert facts.categories() == {"food": 1, "health": 1}
