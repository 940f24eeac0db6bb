"""Bounded threads, descriptors and buffers: one request may fail, and never the daemon."""

import json
import os
import resource
import select
import signal
import socket
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from memoryd import LimitExceeded, Step
from memoryd.client import locations
from tests.benchmarks.harness import Served
from tests.support import needs
from tests.support.daemon import MEMORYD, read_reply
from tests.support.waiting import eventually

STATUS = b'{"method": "io.memoryd.Host.Status"}\0'


@pytest.fixture(autouse=True)
def many_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


def call(method, **parameters):
    return json.dumps({"method": f"io.memoryd.{method}", "parameters": parameters}).encode() + b"\0"


def threads(daemon):
    return psutil.Process(daemon.process.pid).num_threads()


@contextmanager
def locked(daemon, *stores):
    """Each by a mount that has stopped under its lock."""
    with ExitStack() as stack:
        for store in stores:
            daemon.probe("pause", "link a home", False, 1)
            holder = stack.enter_context(daemon.connect())
            holder.sendall(call("Host.Mount", store=store, home=str(daemon.home())))
            daemon.await_pause()
        yield
        for _ in stores:
            daemon.probe("resume")


def crowd(stack, daemon, requests):
    connections = []
    for request in requests:
        connections.append(stack.enter_context(daemon.connect()))
        with suppress(BrokenPipeError, ConnectionResetError):  # It was refused.
            connections[-1].sendall(request)
    return connections


@pytest.mark.parametrize("stuck", [["a"], ["a", "b", "c", "d", "e", "f"]])
def test_requests_that_wait_for_locked_stores_shut_nobody_out(daemon, home, stuck):
    with ExitStack() as stack:
        with locked(daemon, *stuck):
            adds = (call("Records.Add", store=stuck[n % len(stuck)], text="x") for n in range(2000))
            waiting = crowd(stack, daemon, adds)
            daemon.client.mount("other", home).release()
            assert threads(daemon) < 50
        errors = [read_reply(each).get("error") for each in waiting]
    assert set(errors) == {None, "io.memoryd.Host.LimitExceeded"}
    kept = sum(daemon.client.store(each).stats().layers["fact"].count for each in stuck)
    assert kept == errors.count(None) >= 512


def test_no_work_is_begun_for_a_client_that_has_left(daemon):
    with locked(daemon, "a"), ExitStack() as stack:
        homes = [str(daemon.home()) for _ in range(20)]
        mounts = [call("Host.Mount", store="a", home=each) for each in homes]
        crowd(stack, daemon, [call("Records.Add", store="a", text="x"), *mounts])
        daemon.client.leases()
    eventually(daemon.leases)
    daemon.stop()
    assert len(daemon.start().leases()) == 1
    assert daemon.client.store("a").facts.all() == []


def test_stalled_clients_cost_no_thread_and_little_memory(stopped):
    daemon = stopped.start(limits__buffered="20MB")
    before, process = threads(daemon), psutil.Process(daemon.process.pid)
    memory = process.memory_info().rss
    with ExitStack() as stack:
        crowd(stack, daemon, [STATUS[:9]] * 200)
        large = crowd(stack, daemon, [b" " * 15_000_000] * 10)
        assert daemon.client.status().stores == 0
        assert threads(daemon) <= before + 2
        assert process.memory_info().rss - memory < 60_000_000
        refused = select.select(large, [], [], 0)[0]
        assert len(refused) >= 8
        assert "limits.buffered" in read_reply(refused[0])["parameters"]["message"]


def test_a_reply_that_is_larger_than_the_buffers_still_arrives(stopped):
    store = stopped.start(limits__buffered="1MB", limits__request_size="1MB").client.store("a")
    for _ in range(5):
        store.facts.add("x" * 900_000)
    assert len(store.facts.all()) == 5


def test_a_batch_past_the_limit_is_refused(stopped):
    store = stopped.start(limits__batch_steps=3).client.store("a")
    with pytest.raises(LimitExceeded, match=r"limits\.batch_steps"):
        store.batch([Step("add", text="x")] * 4)
    assert len(store.batch([Step("add", text="x")] * 3).results) == 3


def test_out_of_descriptors_it_warns_and_waits(daemon):
    process = psutil.Process(daemon.process.pid)
    with locked(daemon, "a"), ExitStack() as stack:
        for each in daemon.client, daemon.impatient:
            each.close()
        limits = process.rlimit(psutil.RLIMIT_NOFILE)
        process.rlimit(psutil.RLIMIT_NOFILE, (3, limits[1]))
        (late,) = crowd(stack, daemon, [STATUS])
        assert "open files" in eventually(lambda: daemon.log("daemon.overloaded"))[0]["problem"]
        process.rlimit(psutil.RLIMIT_NOFILE, limits)
        assert "parameters" in read_reply(late)


def test_running_out_of_memory_fails_one_request(daemon):
    daemon.probe("refuse", "read records", "MemoryError", 1)
    with pytest.raises(LimitExceeded, match="memory"):
        daemon.client.store("a").facts.all()
    assert daemon.client.store("a").facts.all() == []


def test_a_write_in_a_new_or_moved_folder_is_noticed(daemon, home):
    folder = Path(daemon.client.mount("a", home, mode="copy").path)

    def write(path):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        for text in "1", "2":
            (folder / path).write_text(text)
            eventually(lambda text=text: daemon.files("a").get(path) == text)

    write("x/y/a.md")
    (folder / "x").rename(folder / "z")
    write("z/y/b.md")
    write("x/y/c.md")
    assert daemon.log("watch.failed") == []


@pytest.mark.slow
@needs.root
@needs.program("prlimit")
@pytest.mark.parametrize(("most_threads", "bytes", "count"), [(64, 2e9, 2000), (12, 1e9, 100)])
def test_under_tight_limits_it_holds_many_copies_and_merges_each(
    tmp_path, most_threads, bytes, count
):
    """A limit of threads counts all of a user's, and root has none. So it gets a uid to itself."""
    daemon, uid = Served(tmp_path / "host"), 70_000 + most_threads
    limits = f"--nproc={most_threads}", "--nofile=1024", f"--as={bytes:.0f}"
    caps = "--ambient-caps=+dac_override,+fowner", "--inh-caps=+dac_override,+fowner"
    alone = "setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", *caps
    with daemon.running("prlimit", *limits, *alone, MEMORYD):
        leases = []
        for number in range(count):
            os.chown(home := daemon.home(), uid, uid)
            leases.append(daemon.client.mount(f"s{number % 40}", home, mode="copy"))
        for number, lease in enumerate(leases):
            Path(lease.path, f"{number}.md").write_text(f"Note {number}")
        for store in range(40):
            wanted = {f"{n}.md" for n in range(store, count, 40)}
            eventually(
                lambda store=store, wanted=wanted: (
                    daemon.impatient.status().leases == count
                    and daemon.files(f"s{store}").keys() == wanted
                ),
                timeout=200,
            )
        assert threads(daemon) <= most_threads
        assert daemon.log("daemon.fault") + daemon.log("watch.failed") == []


def test_large_requests_for_a_locked_store_leave_room_for_another_stores(stopped):
    daemon = stopped.start(limits__buffered="12MB", limits__request_size="1MB")
    with ExitStack() as stack, locked(daemon, "a"):
        crowd(stack, daemon, [call("Records.Add", store="a", text="x" * 900_000)] * 30)
        assert daemon.client.store("b").facts.add("y" * 500_000).id


def one_way(store, text):
    add = {"method": "io.memoryd.Records.Add", "parameters": {"store": store, "text": text}}
    return json.dumps(add | {"oneway": True}).encode() + b"\0"


@pytest.mark.parametrize("stays", [False, True])
def test_every_one_way_call_that_could_be_sent_is_carried_out(stopped, home, stays):
    daemon, sent = stopped.start(limits__connections=20), []
    with ExitStack() as stack, locked(daemon, "a", "b", "c"):
        for n in range(300):
            store, texts = "abc"[n % 3], [f"{n} first", f"{n} second"]
            connection = stack.enter_context(daemon.connect())
            with suppress(BrokenPipeError):
                connection.sendall(b"".join(one_way(store, each) for each in texts))
                sent += texts
            if not stays:
                connection.close()
        daemon.client.mount("other", home).release()
    daemon.stop()  # It finishes them first.
    client = daemon.start().client
    kept = [fact.text for each in "abc" for fact in client.store(each).facts.all()]
    assert sorted(kept) == sorted(sent) and len(sent) > 100


def test_one_way_calls_past_the_buffers_are_dropped_aloud(stopped):
    daemon = stopped.start(limits__waiting=1, limits__buffered="1MB")
    with ExitStack() as stack, locked(daemon, "a"):
        crowd(stack, daemon, [one_way("a", "x" * 100_000)] * 30)
        eventually(lambda: "1 are dropped" in str(daemon.log("connection.dropped")))


def test_a_lease_is_renewed_while_its_store_is_locked_and_crowded(stopped, home):
    daemon = stopped.start(limits__waiting=5)
    lease = daemon.client.mount("a", home, mode="copy", ttl_seconds=60)
    with ExitStack() as stack, locked(daemon, "a"):
        crowd(stack, daemon, [call("Records.Add", store="a", text="x")] * 30)
        for _ in range(2):
            daemon.let_pass(40)
            lease.renew()
    assert lease.lease in [each.lease for each in daemon.client.leases().leases]


def test_one_way_calls_that_were_never_accepted_outlast_a_stop(daemon):
    os.kill(daemon.process.pid, signal.SIGSTOP)
    with ExitStack() as stack:
        crowd(stack, daemon, [one_way("a", str(n)) for n in range(100)])
    os.kill(daemon.process.pid, signal.SIGTERM)
    daemon.stop(signal.SIGCONT)
    assert len(daemon.start().client.store("a").facts.all()) == 100


def test_one_way_calls_for_a_locked_store_take_no_other_stores_threads(stopped):
    daemon = stopped.start(limits__connections=20)
    with ExitStack() as stack, locked(daemon, "a"):
        crowd(stack, daemon, [one_way(f"s{n % 60}", "x") + one_way("a", "x") for n in range(300)])
        eventually(lambda: daemon.client.status().stores == 61)


def test_a_tasks_one_way_calls_are_carried_out_after_it_has_left(daemon, home):
    lease = daemon.client.mount("a", home, task="7", task_socket=True, user="@u", user_write=True)
    with locked(daemon, "@u"):
        with socket.socket(socket.AF_UNIX) as task, locations.address(lease.socket) as address:
            task.connect(address)
            task.sendall(one_way("@u", "first") + one_way("a", "second"))
        lease.release()
    (fact,) = eventually(daemon.client.store("a").facts.all)
    assert (fact.text, fact.added_by.task) == ("second", "7")
