import os
import threading

import pytest

from memoryd import CannotErase, HubUnavailable, StorageFailed, StoreBusy, fs
from tests.support import postgres
from tests.support.daemon import DAY
from tests.support.files import holding, tree
from tests.support.samples import episodic
from tests.support.waiting import eventually

pytestmark = [postgres.needed, pytest.mark.xdist_group("hub")]
SECRET = "door code 4471-zebra"


@pytest.fixture
def hosts(fleet):
    a, b, c = (fleet.host() for _ in range(3))
    a.seed("coder", {"notes": f"keep\n{SECRET}\n", "other": "x"})
    a.client.store("coder").facts.add(f"the {SECRET}")
    a.client.store("coder").facts.add("harmless", excerpt=SECRET)
    a.client.sync()
    for each in (b, c):
        each.client.sync("coder")
    return a, b, c


def assert_gone(fleet):
    eventually(lambda: not any(holding(each.state, SECRET) for each in fleet.hosts))
    assert SECRET not in fleet.dump()


def test_a_host_that_was_offline_scrubs_and_brings_nothing_back(fleet, postgres, hosts):
    a, b, c = hosts
    c.let_pass(91 * DAY)
    assert eventually(lambda: c.client.prune().pruned) == ["coder/default"]
    postgres.stop()
    b.seed("coder", {"notes": f"keep\n{SECRET}\nfrom b\n", "copied": f"{SECRET}\nnew\n"})
    b.client.store("coder").facts.add(f"again {SECRET}")
    for each in (b, c):
        each.stop()
    postgres.start()
    assert SECRET in fleet.dump()

    a.client.erase("coder", text=SECRET)
    a.client.sync()
    assert SECRET not in fleet.dump()
    for each in (b, c):
        each.start()

    assert_gone(fleet)
    assert c.names() == []
    fleet.sync()
    assert_gone(fleet)
    expected = {"notes": "keep\nfrom b\n", "copied": "new\n", "other": "x"}
    assert a.files("coder") == b.files("coder") == expected
    assert [each.text for each in b.client.store("coder").facts.all()] == ["harmless"]
    assert a.conflicts("coder") == b.conflicts("coder") == []


@pytest.mark.parametrize("selection", [{"text": SECRET}, {}], ids=["text", "store"])
def test_an_erasure_waits_for_the_hub_and_spares_what_is_written_after_it(
    fleet, postgres, hosts, selection
):
    a, b, _ = hosts
    postgres.stop()
    assert "the hub, until it answers" in a.client.erase("coder", **selection).not_reached
    assert holding(a.state, SECRET) == []
    a.restart().seed("coder", {"later": "new"})
    assert a.client.status().hub.queued_erasures == 1
    postgres.start()
    fleet.sync()
    assert_gone(fleet)
    b.client.sync("coder")
    left = {"notes": "keep\n", "other": "x"} if selection else {}
    assert a.files("coder") == b.files("coder") == left | {"later": "new"}


def test_a_host_with_no_copy_can_erase_and_the_text_may_be_written_again(fleet, hosts):
    fleet.host().client.erase("coder", text=SECRET)
    fleet.sync()
    assert_gone(fleet)
    (fresh := fleet.host()).client.store("coder").facts.add(SECRET)
    fresh.client.sync()
    assert SECRET in [each.text for each in hosts[0].client.store("coder").facts.all()]


def test_a_binary_match_holds_the_store_back_until_its_path_is_erased(fleet, hosts):
    a, b, _ = hosts
    a.seed("coder", {"private.bin": f"\0{SECRET}"})
    fleet.sync()
    with pytest.raises(CannotErase):
        a.client.erase("coder", text=SECRET)
    for each in (a, b):
        with pytest.raises(CannotErase):
            each.client.sync("coder")
    assert SECRET not in fleet.dump()
    a.client.erase("coder", path="private.bin")
    fleet.sync()
    assert_gone(fleet)
    assert "private.bin" not in fleet.dump()


def test_a_push_that_began_before_an_erasure_is_refused(fleet, hosts):
    a, b, _ = hosts
    (b.folder("coder") / "files/late").write_text(SECRET)
    with b.paused("push", lambda: b.client.sync("coder")) as pushing:
        a.client.erase("coder", text=SECRET)
    pushing.result()
    assert (SECRET in fleet.dump(), b.files("coder")["late"]) == (False, "")


def test_an_erasure_here_is_not_undone_by_a_pull_under_way(fleet, hosts):
    a, b, _ = hosts
    a.seed("coder", {"new": SECRET})
    a.client.sync()
    b.restart(hub__timeout="100ms")
    with b.paused("take in a pull", lambda: b.client.sync("coder")) as pulling:
        b.client.erase("coder", text=SECRET)
    pulling.result()
    assert holding(b.state, SECRET) == []


@pytest.mark.parametrize("written", ['say "zebra"\nnow', r"say \"zebra\"\nnow"])
def test_a_text_that_json_escapes_is_found_in_records(fleet, written):
    a, b = fleet.host(), fleet.host()
    a.client.store("coder").facts.add(f"please {written}")
    a.client.sync()
    b.client.sync("coder")
    a.client.erase("coder", text='say "zebra"\nnow')
    fleet.sync()
    assert ("zebra" in fleet.dump(), holding(fleet.hosts[0].state, "zebra")) == (False, [])
    assert holding(b.state, "zebra") == []


@pytest.mark.parametrize("selection", [{"text": SECRET}, {"path": "notes"}], ids=["text", "path"])
def test_a_damaged_database_goes_since_it_cannot_be_searched(fleet, selection):
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {"notes": f"{SECRET}\n"})
    a.client.sync()
    b.client.sync("coder")
    b.seed("coder", {"other": "x"})
    with b.client.mount("coder", b.home()) as lease:
        os.unlink(f"{lease.path}/notes")
    fleet.sync()
    b.stop()
    (b.folder("coder") / "store.db").write_bytes(f"{SECRET[:9]}\0\0\0\0{SECRET[9:]}".encode() * 99)
    a.client.erase("coder", **selection)
    b.start()
    eventually(lambda: not holding(b.state, SECRET[9:]))


def test_a_record_that_loses_its_excerpt_still_expires_at_the_hub(fleet):
    (a := fleet.host()).client.store("coder").facts.add("brief", excerpt=SECRET, expires_in="30d")
    a.client.sync()
    a.client.erase("coder", text=SECRET)
    a.client.sync()
    assert fleet.sql("SELECT count(expires) FROM memoryd.items") == [(1,)]


def test_a_backup_does_not_bring_back_a_store_that_was_erased(fleet, hosts, tmp_path):
    hosts[0].client.backup(tmp_path / "old.tar")
    hosts[0].client.erase("coder")
    fleet.host().client.restore_backup(tmp_path / "old.tar")
    fleet.sync()
    assert_gone(fleet)


def test_the_search_for_an_erased_text_delays_no_task(fleet, hosts):
    a, b, _ = hosts
    b.restart(hub__timeout="100ms")
    eventually(lambda: b.client.status().hub.reachable)
    a.client.erase("coder", text=SECRET)
    with b.paused("search by digest", lambda: b.client.sync("coder")) as syncing:
        b.command("run", "coder", "--", "true", timeout=20)
    syncing.result()
    assert holding(b.state, SECRET) == []


def test_a_file_that_cannot_be_searched_holds_the_store_back(fleet, hosts):
    a, b, _ = hosts
    (closed := b.folder("coder") / "files/closed").write_text("another secret")
    closed.chmod(0)
    a.client.erase("coder", text="another secret")
    with pytest.raises(StorageFailed, match="closed"):
        b.client.sync("coder")
    closed.chmod(0o600)
    fleet.sync()
    assert "another secret" not in fleet.dump() + closed.read_text()


def test_a_host_with_no_copy_and_no_hub_does_not_claim_that_there_is_no_store(fleet, postgres):
    postgres.stop()
    with pytest.raises(HubUnavailable, match="no copy"):
        fleet.host().client.erase("coder")


@pytest.mark.parametrize("offline", [True, False], ids=["offline", "polling"])
def test_an_erasure_made_after_the_hub_was_restored_reaches_every_host(fleet, offline):
    a, b = fleet.host(), fleet.host(hub__interval="100ms")
    a.seed("coder", {"notes": f"keep\nfirst\n{SECRET}\n"})
    a.client.sync()
    b.client.sync("coder")
    backup = fleet.backup()
    a.client.erase("coder", text="first")
    fleet.sync()
    restored = threading.Event()
    with b.paused("tend the hub", lambda: restored.wait(60)):
        if offline:
            b.kill()
        fleet.restore(backup)
        a.client.erase("coder", text=SECRET)
        restored.set()
    if offline:
        b.start()
    assert_gone(fleet)


def test_a_restored_hub_does_not_repeat_an_erasure_from_before_a_copy_was_made(fleet, hosts):
    a = hosts[0]
    a.client.erase("coder")
    a.seed("coder", {"notes": "keep\nlater\n"})
    a.client.sync()
    (fresh := fleet.host()).client.sync("coder")
    backup = fleet.backup()
    a.client.erase("coder", text="later")
    fresh.seed("coder", {"since the backup": "x"})
    fleet.sync()
    fleet.restore(backup)
    fleet.sync()
    assert "since the backup" in a.files("coder").keys() & fresh.files("coder").keys()


@pytest.mark.parametrize("failures", [0, 1])
def test_a_sync_under_way_does_not_hide_an_erasure_that_the_poll_has_just_found(hosts, failures):
    a, b, _ = hosts
    b.restart(hub__interval="100ms").client.sync()
    b.probe("refuse", "search by digest", "EIO", failures)
    ended = threading.Event()

    def erase():
        a.client.erase("coder", text=SECRET)
        ended.wait(60)

    # Paused threads go on in the order in which they stopped: the sync, and then the poll.
    absorb = "take in a pull"
    with b.paused(absorb, lambda: b.client.sync("coder")) as syncing:
        with b.paused("mark a store unsent", erase, after=True):
            ended.set()
        syncing.result()
    eventually(lambda: not holding(b.state, SECRET))
    assert len(b.log("hub.sync_failed")) == failures


def test_the_hub_cuts_a_custom_runtimes_file_by_entries_as_hosts_do(fleet, tmp_path):
    config = tmp_path / "mine.toml"
    config.write_text('[runtimes.mine]\nmerge = "entries"\nlimits = { "NOTES.md" = 500 }')
    a = fleet.host(config=config)
    a.seed("coder", {"NOTES.md": f"{SECRET}\nthe rest of its entry"}, runtime="mine")
    a.client.sync()
    a.client.erase("coder", text=SECRET)
    a.client.sync()
    assert "the rest of its entry" not in fleet.dump() + a.files("coder")["NOTES.md"]


def test_the_hub_cuts_a_file_whose_name_only_ends_in_git(fleet):
    (a := fleet.host()).seed("coder", {"notes.git": f"keep\n{SECRET}\n"})
    a.client.sync()
    a.client.erase("coder", text=SECRET)
    a.client.sync()
    (b := fleet.host()).client.sync("coder")
    assert a.files("coder") == b.files("coder") == {"notes.git": "keep\n"}


def test_every_spelling_and_case_is_erased_at_the_hub_and_on_other_hosts(fleet):
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {"a.json": '["ANA\\u00a0SILVA", "figs"]'})
    a.client.sync()
    b.client.sync("coder")
    tree(b.folder("coder") / "files", {"b.md": "> ana\n> silva\nkeep\n"})
    a.client.erase("coder", text="Ana Silva", ignore_case=True)
    fleet.sync()
    assert a.files("coder") == b.files("coder") == {"a.json": '["figs"]', "b.md": "keep\n"}
    assert "silva" not in fleet.dump().lower()


def test_the_hub_keeps_a_record_whose_drawn_id_has_the_text_by_chance(fleet):
    id = (a := fleet.host()).client.store("coder").facts.add("harmless").id
    a.client.sync()
    a.client.erase("coder", text=id[3:7])
    assert "harmless" in fleet.dump()


def test_the_id_of_a_record_forgotten_while_the_hub_was_down_is_never_sent(fleet, postgres):
    facts = (a := fleet.host()).client.store("coder").facts
    facts.add("her address", id="ann@example.com")
    a.client.sync()
    postgres.stop()
    facts.forget("ann@example.com")
    a.client.erase("coder", text="ann@example.com")
    assert holding(a.state, "ann@example.com") == []
    postgres.start()
    fleet.sync()
    assert "ann@example.com" not in fleet.dump()


def test_a_text_in_a_stores_settings_goes_from_the_hub_and_every_host(fleet):
    a, b = fleet.host(), fleet.host()
    tree(a.root / "in", {"source": episodic(notes=[SECRET, "keep"])})
    a.client.import_("coder", a.root / "in/source")
    a.client.sync()
    b.client.sync("coder")
    assert SECRET in fleet.dump() and holding(b.state, SECRET)

    a.client.erase("coder", text=SECRET)

    fleet.sync()
    assert_gone(fleet)
    b.client.export("coder", out := b.root / "out.json", format="episodic")
    assert out.read_text() == episodic(notes=["keep"])
    assert a.conflicts("coder") == b.conflicts("coder") == []


@pytest.mark.parametrize("reused", [{}, {"d.md": "another file\n"}], ids=["free", "reused"])
@pytest.mark.parametrize("is_pushed", [False, True])
def test_a_host_that_has_not_pulled_a_rename_erases_the_old_name(fleet, home, is_pushed, reused):
    a, b = fleet.host(), fleet.host()
    for text in f"{SECRET}\n", f"{SECRET}\nand more\n":
        a.seed("coder", {"d.md": text, "other.md": "keep\n"})
        a.client.sync()
        b.client.sync("coder")
    b.stop()
    with a.client.mount("coder", home):
        (home / "memories/d.md").rename(home / "memories/e.md")
    a.seed("coder", reused)
    if is_pushed:
        a.client.sync()
    a.client.erase("coder", path="e.md")
    b.start()
    fleet.sync()
    assert_gone(fleet)
    assert a.files("coder") == b.files("coder") == {"other.md": "keep\n"} | reused


def test_a_staged_file_that_an_earlier_release_sent_leaves_the_hub(fleet):
    (a := fleet.host()).probe("skip", "ignore a name")
    with a.client.mount("coder") as lease, fs.Folder.open(lease.path) as files:
        assert files.try_lock()
        files.write(fs.staged_name(), [SECRET.encode()])
        a.client.sync("coder")
        assert SECRET in fleet.dump()
        a.restart()
    a.client.sync("coder")
    assert SECRET not in fleet.dump()


def test_a_file_that_dodges_the_search_for_another_hosts_erasure_keeps_it_due(fleet, hosts):
    a, b, _ = hosts
    b.probe("skip", "notice writes")
    lease = b.client.mount("coder", home := b.home(), mode="copy")
    tree(notes := home / "memories", {"a/z.md": "zebra\ntabs\n", "a/1": "one", "b/2": "two"})
    b.probe("dodge", str(notes / "a"), str(notes / "b"), "z.md")
    a.client.erase("coder", text="zebra")

    with pytest.raises((StoreBusy, CannotErase), match="keeps moving"):
        b.client.sync("coder")
    b.probe("rest")
    b.client.sync("coder")

    assert holding(notes, "zebra") == []
    lease.release()


def test_a_catalog_with_no_room_holds_up_no_other_hosts_erasure(hosts):
    a, b, _ = hosts
    b.client.sync()
    a.client.erase("coder")
    b.probe("refuse", "mark a store unsent", "ENOSPC")
    b.client.sync()
    assert holding(b.state, SECRET) == []
