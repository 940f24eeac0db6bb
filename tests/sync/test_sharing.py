import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from memoryd import HubUnavailable, InvalidArgument, NoSuchStore
from tests.support import hermes, postgres
from tests.support.daemon import DAY, read_reply
from tests.support.files import tree
from tests.support.waiting import eventually

pytestmark = [postgres.needed, pytest.mark.xdist_group("hub")]


def texts(daemon, store="coder"):
    return sorted(each.text for each in daemon.client.store(store).facts.all())


def drained(daemon):
    eventually(lambda: daemon.client.status().hub.queued_stores == 0)


def test_memory_follows_the_agent_and_only_what_is_used_is_fetched(fleet):
    a, b, stranger = fleet.host(), fleet.host(), fleet.host(hub__namespace="other")
    files = {"MEMORY.md": "tabs\n", os.fsdecode(b"d/\xff"): "\0binary"}
    for store in ("coder", "unused", "coder/default/talk"):
        a.seed(store, files)
    store = a.client.store("coder")
    store.configure(bounds={"working": 500})
    store.facts.add("tea")
    store.working.add("lately")
    store.episodes.add("hello", episode="1")
    store.predictions.add({"x": 1}, target_tick=2)
    store.scratch("1").set("key", "local")
    drained(a)

    assert b.client.mount("coder", b.home()).warnings == []
    assert (b.files("coder"), b.names()) == (files, ["coder/default"])
    stats = b.client.store("coder").stats()
    assert [each.count for each in stats.layers.values()] == [1, 1, 0, 1, 1]
    assert stats.layers["working"].bound == 500
    assert b.client.store("coder").facts.all() == store.facts.all()
    assert (texts(stranger), stranger.names(), "talk" in fleet.dump()) == ([], [], False)
    with pytest.raises(NoSuchStore):
        b.client.sync("typo")


def test_only_changes_travel(fleet):
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {str(n): "x" for n in range(20)})
    fleet.sync()
    assert b.json("sync", "coder")["stores"][0]["pulled"] == 20
    a.seed("coder", {"3": "y"})
    a.client.sync()
    twice = b.client.sync().stores + b.client.sync().stores
    assert [(each.pulled, each.pushed) for each in twice] == [(1, 0), (0, 0)]
    assert [each["items"] for each in a.log("hub.pushed")][-1] == 1


@pytest.fixture
def pair(fleet):
    """Two hosts with the same store."""
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {"notes": "one\n", "clash": "base\n", "gone": "x"})
    for id in ("edited", "forgotten", "clashing"):
        a.client.store("coder").facts.add(id, id=id)
    a.client.sync()
    b.client.sync("coder")
    return a, b


def test_hosts_that_diverged_while_the_hub_was_down_merge_and_keep_both_sides(
    fleet, postgres, pair
):
    postgres.stop()
    pair[1].let_pass(-400 * DAY, date_only=True)
    for daemon, word in zip(pair, "ab", strict=True):
        with daemon.client.mount("coder", home := daemon.home()) as lease:
            assert "may be behind" in lease.warnings[0]
            tree(home / "memories", {"notes": f"one\n{word}\n", "clash": f"{word}\n"})
            (home / "memories/gone").unlink() if word == "a" else None
        facts = daemon.client.store("coder").facts
        facts.update("clashing", f"by {word}")
        facts.set_preference("editor", f"{word}'s")
        facts.forget("forgotten") if word == "a" else facts.update("edited", "edited by b")
        hub = daemon.restart().client.status().hub
        assert (hub.queued_stores, hub.lag_seconds > 0) == (1, True)
        with pytest.raises(HubUnavailable):
            daemon.client.sync()
    assert "memoryd_hub_queued_stores" in pair[0].command("metrics").stdout
    assert "1 store, 0 erasures; lag" in pair[0].command("status").stdout
    postgres.start()
    for daemon in pair:
        drained(daemon)
    fleet.sync()

    a, b = pair
    assert (a.files("coder"), texts(a)) == (b.files("coder"), texts(b))
    assert sorted(a.files("coder")["notes"].split()) == ["a", "b", "one"]
    assert ("gone" in a.files("coder"), "forgotten" in texts(a), len(texts(a))) == (False, False, 3)
    kept = str([a.files("coder"), texts(a), a.conflicts("coder"), b.conflicts("coder")])
    for written in ("a\\n", "b\\n", "by a", "by b", "a\\'s", "b\\'s", "edited by b"):
        assert written.replace("\\'", "'") in kept.replace("\\'", "'")
    assert a.client.status().conflicts + b.client.status().conflicts == 3


def test_two_hosts_that_each_began_a_store_join_entries(fleet, postgres):
    hosts = fleet.host(), fleet.host()
    postgres.stop()
    for daemon, word in zip(hosts, "ab", strict=True):
        daemon.seed("coder", {"MEMORY.md": word, "other.md": word}, runtime="hermes")
    postgres.start()
    fleet.sync()
    assert hosts[0].files("coder") == hosts[1].files("coder")
    assert sorted(hosts[0].files("coder")["MEMORY.md"].split()) == ["a", "b", "§"]
    assert sum(len(each.conflicts("coder")) for each in hosts) == 1


def test_a_slow_hub_delays_a_task_only_by_the_limit(fleet, pair):
    a = pair[0].restart(hub__timeout="200ms")
    with psycopg.connect(fleet.url) as blocker:
        blocker.execute("LOCK memoryd.stores")
        assert "hasn't answered in time" in a.client.mount("coder", a.home()).warnings[0]
        assert "may be behind" in a.json("recall", "coder", "edited")["note"]
        a.client.store("coder").facts.add("meanwhile")
        assert a.stop() == 0
    drained(a.start())
    assert "meanwhile" in texts(pair[1])


@pytest.mark.parametrize(
    "mishap", ["pruned", "database damaged", "files wiped", "emptied", "hub emptied"]
)
def test_a_mishap_to_one_copy_deletes_nothing(fleet, pair, mishap):
    a, b = pair
    expected = a.files("coder"), texts(a)
    if mishap == "pruned":
        b.let_pass(91 * DAY)
        assert b.client.prune().pruned == b.client.empty_trash().destroyed == ["coder/default"]
    elif mishap == "hub emptied":
        fleet.sql("DELETE FROM memoryd.stores")
    else:
        b.stop()
        if mishap == "files wiped":
            shutil.rmtree(b.folder("coder") / "files")
        else:
            victim = "files/notes" if mishap == "emptied" else "store.db"
            (b.folder("coder") / victim).write_text("")
        b.start()
    b.seed("coder", {})
    fleet.sync()
    assert [(each.files("coder"), texts(each)) for each in pair] == [expected] * 2
    assert a.conflicts("coder") == b.conflicts("coder") == []


def test_a_copy_from_an_old_backup_catches_up_and_deletes_nothing(fleet, pair, tmp_path):
    a, _ = pair
    a.client.backup(tmp_path / "old.tar")
    a.seed("coder", {"newer": "1"})
    a.client.store("coder").facts.add("newer")
    (c := fleet.host()).client.restore_backup(tmp_path / "old.tar")
    fleet.sync()
    assert (c.files("coder"), texts(c)) == (a.files("coder"), texts(a))
    assert ("newer" in a.files("coder"), "newer" in texts(a)) == (True, True)


def test_a_store_with_unsent_changes_is_not_pruned(postgres, pair):
    a, _ = pair
    postgres.stop()
    a.client.store("coder").facts.add("unsent")
    a.let_pass(91 * DAY)
    assert a.client.prune().verdicts[0].reason == "it has changes that the hub lacks"
    postgres.start()
    drained(a)
    assert eventually(lambda: a.client.prune().pruned) == ["coder/default"]


def test_a_host_with_a_wrong_clock_expires_nothing_for_the_others(fleet, pair):
    a, b = pair
    a.client.store("coder").facts.add("for a month", expires_in="30d")
    a.client.store("coder").facts.add("long over", expires="2001-01-01T00:00:00Z")
    fleet.sync()
    b.let_pass(40 * DAY, date_only=True)
    assert b.client.expire().records >= 1
    fleet.sync()
    assert ("for a month" in texts(a), "long over" in fleet.dump()) == (True, False)


def test_the_hubs_retention_is_off_by_default_and_spares_local_copies(fleet, pair):
    a, b = pair
    b.stop()
    fleet.sql("UPDATE memoryd.stores SET used = now() - interval '400 days'")
    a.client.sync()
    assert fleet.sql("SELECT count(*) FROM memoryd.items") == [(6,)]
    fleet.host(hub__retention="365d")
    eventually(lambda: fleet.sql("SELECT count(*) FROM memoryd.items") == [(0,)])
    a.client.sync()
    assert (len(a.files("coder")), fleet.sql("SELECT count(*) FROM memoryd.items")) == (3, [(6,)])


def test_a_host_that_is_behind_the_oldest_tombstone_still_learns_of_deletions(fleet, pair):
    a, b = pair
    b.stop()
    a.client.store("coder").facts.forget("forgotten")
    a.client.sync()
    fleet.sql("DELETE FROM memoryd.items WHERE content IS NULL")
    fleet.sql("UPDATE memoryd.stores SET floor = head")
    assert texts(b.start()) == ["clashing", "edited"]


@pytest.mark.parametrize("point", ["push", "close a push"])
def test_a_kill_around_a_push_neither_loses_nor_doubles(fleet, pair, point):
    a, b = pair
    (a.folder("coder") / "files/notes").write_text("one\nnew\n")
    with a.paused(point, lambda: a.impatient.sync("coder")):
        a.kill()
    (a.folder("coder") / "files/notes").write_text("one\nreworded\n")
    a.start()
    fleet.sync()
    assert a.files("coder")["notes"] == b.files("coder")["notes"] == "one\nreworded\n"
    assert a.conflicts("coder") == []


def test_three_hosts_converge_through_an_outage_and_a_kill_in_mid_push(fleet, postgres):
    with ThreadPoolExecutor() as pool:  # They also race to make the schema.
        hosts = [fleet.host(hub__timeout="300ms") for _ in range(3)]
        hosts[0].seed("coder", {"MEMORY.md": "start\n"})
        hosts[0].client.sync()
        done, acknowledged = threading.Event(), []
        (others_go_on := threading.Event()).set()

        def work(number):
            daemon, turn = hosts[number], 0
            while (number == 1 or others_go_on.wait()) and not done.is_set():
                line = f"host-{number}-line-{(turn := turn + 1)}."
                with daemon.client.mount("coder", daemon.home(), mode="copy") as lease:  # noqa: SIM117
                    with open(f"{lease.path}/MEMORY.md", "a") as file:
                        file.write(f"{line}\n")
                daemon.client.store("coder").facts.add(line)
                acknowledged.append(line)

        def progress():
            wanted = len(acknowledged) + 9
            eventually(
                lambda: len(acknowledged) >= wanted or any(w.done() and w.result() for w in writers)
            )

        writers = [pool.submit(work, number) for number in range(3)]
        try:
            progress()
            postgres.stop()
            progress()
            postgres.start()
            others_go_on.clear()  # Or a quicker host may win every race to push.
            with hosts[1].paused("write at the hub", done.wait, after=True):
                others_go_on.set()
                hosts[1].restart()
                progress()
                done.set()
        finally:
            done.set()
            others_go_on.set()
    for writer in writers:
        writer.result()
    fleet.sync()
    assert len({(each.files("coder")["MEMORY.md"], tuple(texts(each))) for each in hosts}) == 1
    assert texts(hosts[0]) == sorted(acknowledged)
    live = hosts[0].files("coder")["MEMORY.md"].split()
    kept = str([live, *(each.conflicts("coder") for each in hosts)])
    assert [line for line in acknowledged if line not in kept] == []
    assert len(live) == len(set(live))


def test_hosts_that_start_at_once_make_one_schema(fleet):
    with psycopg.connect(fleet.url) as holder:
        holder.execute("SELECT pg_advisory_xact_lock(%s)", [0x6D656D6F7279_00])
        hosts = [fleet.host() for _ in range(3)]
        eventually(lambda: fleet.sql("SELECT count(*) FROM pg_locks WHERE NOT granted") == [(3,)])
    for daemon in hosts:
        eventually(lambda daemon=daemon: daemon.client.status().hub.reachable)
        assert daemon.log("hub.unreachable") == []
    fleet.sql("UPDATE memoryd.version SET version = 99")
    assert "Upgrade memoryd" in hosts[0].restart().command("sync", status=1).stderr


def test_the_password_is_never_shown(fleet, stopped):
    daemon = fleet.host(hub__url=fleet.url.replace(postgres.PASSWORD, "wrong-secret"))
    shown = daemon.command("sync", status=1).stderr + daemon.command("status").stdout
    shown += daemon.command("run", "coder", "--", "env").stdout + daemon.log_path.read_text()
    assert "password authentication failed" in shown
    for url in (
        "postgres://u:wrong-secret@[bad",
        "postgresql://u:a@wrong-secret@localhost/db",
        "wrong-secret",
    ):
        shown += stopped.command("serve", env={"MEMORYD_HUB__URL": url}, status=1).stderr
    assert "wrong-secret" not in shown


def test_without_a_hub_sync_says_so(client):
    with pytest.raises(InvalidArgument, match=r"hub\.url"):
        client.sync()


@hermes.needed
def test_hermes_remembers_on_one_host_and_recalls_on_another(fleet):
    a, b = fleet.host(), fleet.host()
    with hermes.model() as model:
        model.steps = [hermes.remember("Staging freezes on Fridays")]
        hermes.task(a, model, "coder")
        drained(a)
        hermes.task(b, model, "coder")
        assert "Staging freezes on Fridays" in model.heard("system")


def test_a_tasks_socket_reads_what_other_hosts_wrote(pair):
    a, b = pair
    lease = b.client.mount("coder", task_socket=True, user="@alice")
    a.client.store("@alice").facts.add("Prefers tea")
    a.client.sync()
    with b.connect(lease.socket) as connection:
        connection.sendall(
            b'{"method": "io.memoryd.Records.List", "parameters": {"store": "@alice"}}\0'
        )
        reply = read_reply(connection)["parameters"]
    assert ([each["text"] for each in reply["records"]], reply["note"]) == (["Prefers tea"], None)


@pytest.mark.parametrize("mode", ["link", "copy"])
def test_a_deletion_waits_for_the_hub_longer_than_history_lasts(fleet, postgres, mode):
    a = fleet.host(history__keep_last=2, history__keep_changes="1h", history__max_size="1B")
    b = fleet.host()
    a.seed("coder", {"gone": "x\0", "emptied": "x\n"})  # A text's deletion wouldn't expire.
    drained(a)
    b.client.sync("coder")
    postgres.stop()
    with a.client.mount("coder", home := a.home(), mode=mode, task="deleter"):
        (home / "memories/gone").unlink()
        (home / "memories/emptied").write_text("")
    a.let_pass(DAY)
    for number in range(55):
        a.seed("coder", {"notes": f"{number}\n"})
    assert a.client.changes("coder", task="deleter").changes == []
    postgres.start()
    fleet.sync()
    assert a.files("coder") == b.files("coder") == {"emptied": "", "notes": "54\n"}
