"""Which erasures reach a store that has never met the hub."""

from functools import partial
from pathlib import Path

import pytest

from memoryd import CannotErase, MemorydError, NoSuchStore
from tests.support import postgres
from tests.support.daemon import DAY
from tests.support.files import holding, tree
from tests.support.waiting import eventually

pytestmark = [postgres.needed, pytest.mark.xdist_group("erasing")]
CHAT = "coder/default/chat"


def destroy(daemon):
    daemon.command("trash", "put", "coder")
    daemon.command("trash", "empty", "--yes")


@pytest.mark.parametrize("what", [{"path": "m.md"}, {"text": "tea"}])
@pytest.mark.parametrize("how", ["erased", "erased, and the hub is down", "expired"])
def test_a_store_that_is_made_anew_is_spared_earlier_erasures(fleet, postgres, what, how):
    a = fleet.host(hub__retention="1d", hub__interval="0.1s")
    a.seed("coder", {"m.md": "tea\n"})
    a.client.sync()
    a.client.erase("coder", **what)
    if how == "expired":
        a.stop()
        fleet.sql("UPDATE memoryd.stores SET used = now() - interval '2 days'")
        a = fleet.host(hub__retention="1d", hub__interval="0.1s")
        eventually(lambda: a.log("hub.pruned"))
    else:
        a.client.erase("coder")
    if "down" in how:
        postgres.stop()
    a.seed("coder", new := {"m.md": "new tea\n"})
    postgres.start()
    a.restart().client.sync()
    assert a.files("coder") == new


@pytest.mark.parametrize("what", [{"text": "zebra"}, {}])
@pytest.mark.parametrize("how", ["offline", "restored", "restored over a later one"])
def test_a_store_that_is_older_than_an_erasure_gets_it_at_its_first_sync(
    fleet, postgres, how, what
):
    a, b = fleet.host(), fleet.host()
    postgres.stop()
    b.seed("coder", {"m.md": "zebra\ntea\n"})
    b.client.backup(file := b.root / "all.tar")
    b.stop()
    postgres.start()
    a.restart().seed("coder", {"a.md": "zebra\n"})
    a.client.erase("coder", **what)
    b = b.start() if how == "offline" else fleet.host()
    if "later" in how:
        b.seed("coder", {})
        destroy(b)
    if "restored" in how:
        b.command("backup", "--restore", file)
    b.client.sync()
    assert holding(b.state, "zebra") == [] and "zebra" not in fleet.dump()
    assert bool(holding(b.state, "tea\n")) == bool(what)


@pytest.mark.parametrize("wrong", ["the eraser", "the other"])
@pytest.mark.parametrize("is_made_first", [True, False])
def test_a_wrong_clock_does_not_decide_which_store_is_spared(fleet, postgres, wrong, is_made_first):
    a, b = fleet.host(), fleet.host()
    # Each is wrong in the way that reverses the order of the two.
    ahead = (wrong == "the other") == is_made_first
    (a if wrong == "the eraser" else b).let_pass(DAY if ahead else -DAY, date_only=True)
    a.seed("coder", {"a.md": "one\n"})
    postgres.stop()
    steps = [
        lambda: b.seed("coder", {"m.md": "zebra\ntea\n"}),
        lambda: a.client.erase("coder", text="zebra"),
    ]
    for step in steps if is_made_first else reversed(steps):
        step()
    b.stop()
    postgres.start()
    a.restart().client.sync()
    b.start().client.sync()
    assert b.files("coder")["m.md"] == ("tea\n" if is_made_first else "zebra\ntea\n")


def test_a_date_that_was_once_wrong_spares_no_later_store(fleet, postgres):
    a, b = fleet.host(), fleet.host()
    b.let_pass(DAY, date_only=True)
    b.seed("coder", {"a.md": "one\n"})
    b.client.sync()
    destroy(b)
    b.let_pass(-DAY, date_only=True)
    postgres.stop()
    b.seed("coder", {"m.md": "zebra\ntea\n"})
    b.stop()
    postgres.start()
    a.restart().client.erase("coder", text="zebra")
    b.start().client.sync()
    assert b.files("coder")["m.md"] == "tea\n"


def cut_off(fleet, postgres):
    """Two hosts, of which only the first has the store, and a hub that is down."""
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {"a.md": "one\n"})
    a.client.sync()
    postgres.stop()
    return a, b


def meet(postgres, a, b):
    b.stop()
    postgres.start()
    a.restart().client.sync()
    b.start().client.sync()


def undate(fleet):
    """As release 0.1 left them."""
    fleet.sql("UPDATE memoryd.erasures SET body = (body::jsonb - 'time' - 'seen')::text")


@pytest.mark.parametrize(
    ("wrong", "is_made_first", "reboots"),
    [("the eraser", False, False), ("the other", True, True), ("the other", False, False)],
)
def test_a_date_that_is_set_back_while_the_hub_is_away_keeps_the_order(
    fleet, postgres, wrong, is_made_first, reboots
):
    a, b = cut_off(fleet, postgres)
    (ahead := a if wrong == "the eraser" else b).let_pass(DAY, date_only=True)
    steps = [
        lambda: b.seed("coder", {"m.md": "zebra\ntea\n"}),
        lambda: a.client.erase("coder", text="zebra"),
    ]
    for step in steps if is_made_first else reversed(steps):
        step()
    ahead.let_pass(-DAY, date_only=True)
    ahead.stop()
    if reboots:
        ahead.start = partial(ahead.start, probe=[("reboot", [])])
    meet(postgres, a, b)
    assert b.files("coder")["m.md"] == ("tea\n" if is_made_first else "zebra\ntea\n")
    assert ("zebra" in fleet.dump()) != is_made_first


@pytest.mark.parametrize(
    ("doubt", "choice", "what"),
    [
        ("no time", "keep", {}),
        ("no time", "erase", {"text": "zebra"}),
        ("a backup", "erase", {}),
        ("a backup", "erase", {"path": "m.md"}),
        ("a step forward", "keep", {"text": "zebra"}),
    ],
)
def test_a_match_that_may_be_newer_is_neither_lost_nor_sent(fleet, postgres, doubt, choice, what):
    a, b = cut_off(fleet, postgres)
    a.client.erase("coder", **what)
    if doubt == "a step forward":
        b.let_pass(-DAY, date_only=True)
    b.seed("coder", mine := {"m.md": "zebra\ntea\n"})
    if doubt == "a step forward":
        b.let_pass(DAY, date_only=True)
    if doubt == "a backup":
        b.client.backup(file := b.root / "all.tar")
        b.stop()
        (b := fleet.host()).client.restore_backup(file)
    b.stop()
    postgres.start()
    a.restart().client.sync()
    if doubt == "no time":
        undate(fleet)
    b.start()
    for _ in range(2):
        with pytest.raises(CannotErase, match="memoryd sync coder/default --unsure erase"):
            b.client.sync()
    assert b.files("coder") == mine and "zebra" not in fleet.dump()
    assert [each["paths"] for each in b.log("erasure.unsure")] == [["."]]
    assert ["--unsure" in each.problem for each in b.client.doctor().findings] == [True]
    assert ["--unsure" in each for each in b.client.show("coder").warnings] == [True]

    b.command("sync", "coder", "--unsure", choice)
    b.client.sync()
    assert b.client.doctor().findings == []
    assert ("zebra" in fleet.dump()) == bool(holding(b.state, "zebra")) == (choice == "keep")


def test_a_store_made_after_an_undated_erasure_was_seen_is_spared(fleet, postgres):
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {"a.md": "one\n"})
    a.client.erase("coder")
    undate(fleet)
    a.restart().client.sync()
    postgres.stop()
    b.seed("coder", new := {"m.md": "tea\n"})
    meet(postgres, a, b)
    assert b.files("coder") == new and b.log("erasure.unsure") == []


@pytest.mark.parametrize(("has_met", "what"), [(False, {}), (True, {}), (True, {"path": "m.md"})])
def test_a_conversation_that_is_newer_than_an_erasure_outlasts_its_profile(
    fleet, postgres, has_met, what
):
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {"a.md": "one\n"})
    if has_met:
        a.client.sync()
        b.client.sync("coder")
    postgres.stop()
    for name in "coder", CHAT:
        b.seed(name, {"m.md": "zebra\n"})
    a.client.erase("coder", **what)
    b.seed(f"{CHAT}2", new := {"m.md": "tea\n"})
    b.client.fork(CHAT, f"{CHAT}3")
    if not what:
        b.client.erase(CHAT)
        b.seed(CHAT, new)
    meet(postgres, a, b)
    b.restart().client.sync()
    assert holding(b.state, "zebra") == [] and b.files(f"{CHAT}2") == new
    assert b.client.check().problems == []


@pytest.mark.parametrize("what", [{"text": "zebra"}, {}])
@pytest.mark.parametrize("has_later_parent", [False, True])
def test_a_conversation_gets_an_erasure_without_its_profile(fleet, has_later_parent, what):
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {"a.md": "zebra\n"})
    b.client.store(CHAT).facts.add("the zebra is here")
    b.stop()
    a.client.erase("coder", **what)
    del b.env["MEMORYD_HUB__URL"]
    b.start().client.store(f"{CHAT}2").facts.add("a later zebra")
    if has_later_parent:
        b.seed("coder", {"m.md": "my zebra\n"})
    b.restart(hub__url=fleet.url).client.sync()
    b.restart().client.sync()

    assert holding(b.state, "zebra is here") == []
    assert [each.text for each in b.client.store(f"{CHAT}2").facts.all()] == ["a later zebra"]
    assert bool(holding(b.state, "my zebra")) == has_later_parent


def test_a_hosts_own_erasure_does_not_come_back_for_its_conversation(fleet, postgres):
    (a := fleet.host()).client.store(CHAT).facts.add("the zebra is here")
    postgres.stop()
    a.client.erase("coder", text="zebra")
    a.client.store(CHAT).facts.add("a later zebra")
    postgres.start()
    a.restart()
    fleet.sync()
    assert "a later zebra" in [each.text for each in a.client.store(CHAT).facts.all()]


def test_an_erasure_with_no_date_takes_nothing_from_a_lone_conversation(fleet):
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {"a.md": "zebra\n"})
    a.client.erase("coder", text="zebra")
    undate(fleet)
    b.stop()
    del b.env["MEMORYD_HUB__URL"]
    b.start().client.store(CHAT).facts.add("a later zebra")
    b.client.store(f"{CHAT}2").facts.add("tea")
    b.restart(hub__url=fleet.url).client.sync()
    assert [each.text for each in b.client.store(CHAT).facts.all()] == ["a later zebra"]
    assert [(e["store"], e["paths"]) for e in b.log("erasure.unsure")] == [(CHAT, ["."])]


def test_a_store_that_was_made_for_a_conversation_and_then_used_is_not_spared(fleet, postgres):
    a, b = fleet.host(), fleet.host()
    postgres.stop()
    b.client.store(CHAT).facts.add("tea")
    b.client.erase("coder", text="coffee")
    b.seed("coder", {"m.md": "zebra\ntea\n"})
    b.stop()
    postgres.start()
    a.restart().seed("coder", {"a.md": "zebra\n"})
    a.client.erase("coder", text="zebra")
    undate(fleet)
    with pytest.raises(CannotErase):
        b.start().client.sync()
    assert "zebra" not in fleet.dump()


def erase_unheard(postgres, a, *names):
    postgres.stop()
    for name in names:
        a.seed(name, {"a.md": "zebra\n"})
        a.client.erase(name)
    a.stop()


@pytest.mark.parametrize("is_pushed", [False, True])
def test_a_store_that_was_empty_until_a_whole_erasure_is_spared(fleet, postgres, is_pushed):
    a, b = fleet.host(), fleet.host(history__keep_last=1)
    names = "coder", "imported", "moved", "read", "running", "idle"
    for name in *names, CHAT:
        b.seed(name, {})
    leases = b.client.mount("read", b.home(), mode="readonly"), b.client.mount("running")
    idle = b.client.mount("idle")
    b.client.store("other").facts.add("a bicycle")
    b.command("export", "other", archive := b.root / "other.tar")
    tree(folder := b.home(), {"i.md": "a bicycle\n"})
    b.client.sync()
    erase_unheard(postgres, a, *names, "new")
    b.command("import", "imported", archive)
    b.client.store("idle").facts.add("tea")
    idle.release()
    with b.client.mount("moved") as lease:
        folder.rename(f"{lease.path}/older")
    for name in *names, "new", CHAT:
        for text in "tea\n", "more tea\n", "green tea\n":
            b.seed(name, {"m.md": text})
    b.client.fork(CHAT, fork := f"{CHAT}2")
    b.client.erase(CHAT)
    for lease in leases:
        lease.release()
    b.stop()
    postgres.start()
    if is_pushed:
        b.start().client.sync()
        b.client.erase("moved", text="black coffee")
        b.stop()
    a.start().client.sync()

    with pytest.raises(CannotErase, match="sync running/default --unsure"):
        b.start().client.sync()
    b.client.sync("running", unsure="keep")
    b.client.sync()
    assert b.files(fork) == {"m.md": "green tea\n"}
    for name in *names, "new":
        a.client.sync(name)
        assert a.files(name)["m.md"] == "green tea\n"


def test_a_store_that_had_anything_is_not_spared_for_having_lost_the_traces(fleet, postgres):
    a, b = fleet.host(), fleet.host()
    names = "held", "forgotten", "damaged", "fetched", "copied", "coder"
    old = {"m.md": "zebra\n"}
    a.seed("fetched", {"zebra.md": ""})
    a.client.sync()
    for name in *names, CHAT:
        b.seed(name, {})
    b.seed("held", old, mode="review")
    b.seed("damaged", old)
    fact = b.client.store("forgotten").facts.add("zebra")
    tree(Path((chat := b.client.mount(CHAT)).path), old)
    b.client.sync()
    b.probe("skip", "notice writes")
    tree(Path((copy := b.client.mount("copied", b.home(), mode="copy")).path), old)
    erase_unheard(postgres, a, *names)
    copy.release()
    b.client.approve("held", b.client.changes("held").changes[0].id)
    b.client.store("forgotten").facts.forget(fact.id)
    Path(chat.path, "saved").write_text("zebra\ntea\n")
    Path(chat.path, "saved").rename(f"{chat.path}/m.md")
    chat.release()
    b.stop()
    for file in b.folder("damaged").glob("store.db*"):
        file.unlink()
    b.start().seed("damaged", {"m.md": "zebra\ntea\n"})
    b.seed("forgotten", {"m.md": "tea\n"})
    b.stop()
    postgres.start()
    a.start().client.sync()
    b.start().client.sync()
    assert holding(b.state, "zebra") == [] and "zebra" not in fleet.dump()


def test_a_first_write_that_went_unnoted_is_not_taken_for_a_later_one(fleet, postgres):
    a, b = fleet.host(), fleet.host()
    b.seed("coder", {})
    b.client.sync()
    b.probe("refuse", "write a file", "ENOSPC", 1)
    with pytest.raises(MemorydError, match=r"(?i)space|full"):
        b.client.store("coder").facts.add("zebra")
    assert list(b.client.store("coder").facts.all()) == []

    del b.env["MEMORYD_HUB__URL"]
    fact = b.restart().client.store("coder").facts.add("zebra")
    a.seed("coder", {"a.md": "zebra\n"})
    a.client.erase("coder")
    b.client.store("coder").facts.update(fact.id, text="zebra and tea")
    with pytest.raises(CannotErase, match="--unsure"):
        b.restart(hub__url=fleet.url).client.sync()
    assert "zebra" not in fleet.dump()


def test_a_look_that_began_earlier_makes_no_first_write_look_older(fleet, postgres):
    a, b = fleet.host(), fleet.host()
    lease = b.client.mount("coder")
    b.client.sync()

    def make_a_folder_and_look():
        Path(lease.path, "notes").mkdir()
        b.client.diff("coder")

    with b.paused("look for a first write", make_a_folder_and_look):
        erase_unheard(postgres, a, "coder")
        tree(Path(lease.path), new := {"m.md": "tea\n"})
    lease.release()
    postgres.start()
    a.start().client.sync()
    with pytest.raises(CannotErase, match="--unsure"):
        b.restart().client.sync()
    assert b.files("coder") == new


def test_a_file_servers_clock_makes_no_first_write_look_older(fleet, postgres):
    a, b = fleet.host(), fleet.host(probe=[("put_files_on_a_server", [])])
    b.seed("coder", {})
    b.client.sync()
    erase_unheard(postgres, a, "coder")
    b.let_pass(DAY)  # The files' times stay behind.
    b.seed("coder", new := {"m.md": "tea\n"}, mode="copy")
    postgres.start()
    a.start().client.sync()
    b.client.sync()
    assert b.files("coder") == new


def test_a_date_that_was_set_back_makes_no_first_write_look_older(fleet, postgres):
    a, b = fleet.host(), fleet.host()
    b.seed("coder", {})
    b.client.sync()
    b.let_pass(-DAY, date_only=True)
    erase_unheard(postgres, a, "coder")
    b.client.store("coder").facts.add("tea")
    postgres.start()
    a.start().client.sync()
    b.restart().client.sync()
    assert [each.text for each in b.client.store("coder").facts.all()] == ["tea"]


def test_hosts_that_have_shared_only_newer_memory_are_asked(fleet, postgres):
    a, b, c = fleet.host(), fleet.host(), fleet.host()
    a.seed("older", {"a.md": "zebra\n"})
    a.seed("binary", {"a.bin": "zebra\0"})
    a.client.sync()
    erase_unheard(postgres, a, "older", "binary", "coder")
    postgres.start()
    b.restart().let_pass(-DAY, date_only=True)
    b.client.store("coder").facts.add("a bicycle")
    b.seed("coder", {"b.md": "tea\n", "b.bin": "tea\0"})
    b.client.store("coder").configure(bounds={"working": 7})
    b.client.sync("older")
    b.client.sync()
    c.restart().let_pass(-30, date_only=True)
    c.client.store("coder").facts.add("a bell")
    c.seed("coder", {"c.md": "more tea\n"})
    c.client.sync("binary")
    for host in c, b:
        host.client.sync()
        host.stop()
    a.start().client.sync()
    for host in b, c:
        with pytest.raises(CannotErase, match="sync coder/default --unsure"):
            host.start().client.sync()
        host.client.sync("coder", unsure="keep")
    fleet.sync()
    a.client.sync("coder")
    assert a.files("coder") == {"b.md": "tea\n", "b.bin": "tea\0", "c.md": "more tea\n"}
    assert (
        holding(b.state, "zebra") == holding(c.state, "zebra") == [] and "zebra" not in fleet.dump()
    )


def test_a_store_that_was_never_seen_empty_goes_by_what_it_holds(fleet, postgres):
    a, b = fleet.host(), fleet.stopped_host()
    del b.env["MEMORYD_HUB__URL"]
    b.start().seed("coder", {})
    b.client.store("older").facts.add("zebra")
    erase_unheard(postgres, a, "older", "coder")
    b.seed("coder", new := {"m.md": "tea\n"})
    postgres.start()
    a.start().client.sync()
    with pytest.raises(CannotErase, match="sync coder/default --unsure"):
        b.restart(hub__url=fleet.url).client.sync()
    b.client.sync("coder", unsure="keep")
    b.client.sync()
    assert b.files("coder") == new and holding(b.state, "zebra") == []


def test_a_store_of_unknown_age_is_dated_when_it_first_syncs(fleet, postgres):
    a, b, c = fleet.host(), fleet.host(), fleet.stopped_host()
    del c.env["MEMORYD_HUB__URL"]
    c.start().seed("coder", {})
    c.seed("older", {"m.bin": "zebra\0"})
    c.restart(hub__url=fleet.url).client.sync("older")
    erase_unheard(postgres, a, "older", "coder")
    del c.env["MEMORYD_HUB__URL"]
    c.stop()
    for file in *c.folder("older").glob("store.db*"), *c.folder("coder").glob("filled"):
        file.unlink()
    c.start().seed("older", {"m.bin": "zebra\0, edited"})
    c.seed("coder", {"c.bin": "a bell\0"})
    postgres.start()
    c.restart(hub__url=fleet.url).client.sync("coder")
    b.restart().seed("coder", {"b.md": "tea\n"})
    b.client.sync()
    a.start().client.sync()
    with pytest.raises(CannotErase, match="sync coder/default --unsure"):
        b.client.sync("coder")
    with pytest.raises(NoSuchStore):
        c.client.sync("older")
    assert holding(c.state, "zebra") == [] and b.files("coder")["b.md"] == "tea\n"


def test_a_file_that_an_erasure_has_emptied_clashes_with_no_new_one(fleet, postgres):
    a, b = cut_off(fleet, postgres)
    a.client.erase("coder", text="one")
    b.seed("coder", mine := {"a.md": "tea\n"})
    meet(postgres, a, b)
    fleet.sync()
    assert (a.files("coder"), b.files("coder"), b.conflicts("coder")) == (mine, mine, [])


def test_a_sync_counts_the_other_stores_that_wait(fleet, postgres):
    a, b = cut_off(fleet, postgres)
    for store in "coder", "writer":
        for host in a, b:
            host.seed(store, {"m.md": "zebra\n"})
        a.client.erase(store, text="zebra")
    b.stop()
    postgres.start()
    a.restart().client.sync()
    undate(fleet)
    with pytest.raises(CannotErase, match="also names 1 other store "):
        b.start().client.sync()
    assert ".." not in b.command("doctor", status=1).stdout
