import asyncio
import inspect
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import memoryd
from memoryd import AsyncClient, Client, InvalidName, NoDaemon
from memoryd.model import errors
from tests.support.daemon import DAY


def test_every_error_on_the_wire_is_exported():
    assert {kind.__name__ for kind in errors.on_the_wire().values()} <= set(memoryd.__all__)


def test_the_async_client_has_the_same_methods(daemon, home):
    async def use():
        async with AsyncClient(daemon.socket) as client:
            async with client.mount("coder", home, ttl_seconds=60) as lease:
                assert (await lease.renew()).ttl_seconds == 60
                await asyncio.to_thread(daemon.restart)
                shown = await asyncio.gather(*(client.show("coder") for _ in range(8)))
                assert [each.leases for each in shown] == [1] * 8
            with pytest.raises(InvalidName):
                await client.mount("..", home)
            return await client.mount("other", home)

    assert [asyncio.run(use()).lease] == daemon.leases()


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_a_method_shows_its_parameters_and_whether_it_is_awaited(kind):
    client = kind("unused")
    for method, first in (client.show, "store"), (client.store("coder").facts.get, "id"):
        assert next(iter(inspect.signature(method).parameters)) == first
        assert inspect.iscoroutinefunction(method) == (kind is AsyncClient)


def test_a_mount_whose_reply_was_lost_gives_one_lease(daemon, home):
    add = "add a lease"
    with daemon.paused(add, lambda: daemon.client.mount("coder", home), after=True) as mount:
        daemon.restart()
    assert daemon.leases() == [mount.result().lease]


def test_a_request_id_is_remembered_across_a_restart(daemon):
    daemon.seed("coder", {"a": "1"})
    daemon.let_pass(91 * DAY)
    daemon.client.prune()
    first = daemon.client.empty_trash(request_id="once")
    daemon.seed("other", {"a": "1"})
    daemon.let_pass(DAY)
    daemon.restart().client.prune(older_than_seconds=60)
    assert daemon.client.empty_trash(request_id="once") == first
    assert [each.store for each in daemon.client.trash().stores] == ["other/default"]


def test_a_stream_of_mounts_survives_stops_and_kills(daemon):
    def work(home):
        for turn in range(40):
            with daemon.client.mount("coder", home):
                (home / f"memories/{home.name}-{turn}").touch()

    daemon.client.status()
    with ThreadPoolExecutor() as pool:
        streams = [pool.submit(work, daemon.home()) for _ in range(3)]
        for stop in (daemon.stop, daemon.kill) * 2:
            stop()
            daemon.start()
        for stream in streams:
            stream.result()
    assert (len(daemon.files("coder")), daemon.leases()) == (120, [])


def test_a_lease_is_released_when_its_block_fails(daemon, home):
    with pytest.raises(KeyError), daemon.client.mount("coder", home) as lease:
        assert daemon.client.leases().leases[0].pid == os.getpid()
        raise KeyError(lease)
    assert daemon.leases() == []


def test_no_daemon_is_an_error_that_says_where_it_looked(tmp_path):
    with pytest.raises(NoDaemon, match=f"{tmp_path}/absent.*memoryd serve"):
        Client(tmp_path / "absent", retry_seconds=0).status()


def test_the_socket_is_found_through_the_settings_file(daemon):
    (daemon.root / "memoryd.toml").write_text('socket = "socket"')
    env = {"MEMORYD_SOCKET": "", "MEMORYD_CONFIG": str(daemon.root / "memoryd.toml")}
    assert daemon.json("status", env=env, cwd="/")["pid"] == daemon.process.pid


def test_the_client_imports_only_the_standard_library():
    script = (
        "import sys; before = set(sys.modules); from memoryd import Client, AsyncClient;"
        "print({m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "{'memoryd'}\n"


def test_a_list_of_records_says_why_it_is_empty(daemon):
    store = daemon.client.store("@alice")
    store.facts.add("Prefers tea")
    assert store.search("tea").note is None
    store.configure(read=False)
    for found in store.search("tea"), store.facts.all():
        assert found == [] and "read switch" in found.note


def test_a_lookup_says_why_it_found_nothing(daemon):
    store = daemon.client.store("@alice")
    assert "no such store" in store.facts.lookup(key="drink").note
    id = store.facts.set_preference("drink", "tea").id
    store.scratch("e").set("drink", "tea")

    async def awaited():
        async with AsyncClient(daemon.socket) as client:
            return await client.store("@alice").facts.lookup(id)

    def lookups():
        by_key = store.facts.lookup(key="drink"), store.scratch("e").lookup("drink")
        return store.facts.lookup(id), *by_key, asyncio.run(awaited())

    for found in lookups():
        assert (found.record.text or found.record.body, found.note) == ("tea", None)
    store.configure(read=False)
    for found in lookups():
        assert found.record is None and "read switch" in found.note
    assert store.facts.get(id) is None
