import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from memoryd import InvalidArgument, InvalidName, NoSuchStore
from tests.support import faults
from tests.support.daemon import DAY
from tests.support.files import tree
from tests.support.waiting import eventually

FILES = {"MEMORY.md": "tabs", "topics/go.md": "gofmt"}
EXECUTE = "carry out a prune"


def set_mtime(path, days_ahead):
    os.utime(path, (0, time.time() + days_ahead * DAY))


@pytest.fixture
def idle(daemon):
    """A daemon whose one store has been idle past its retention."""
    daemon.seed("coder", FILES)
    daemon.let_pass(91 * DAY)
    return daemon


def test_an_idle_store_goes_whole_to_the_trash_and_its_agents_folder_too(idle):
    result = idle.client.prune()
    assert (result.pruned, result.bytes, result.kept) == (["coder/default"], 9, 0)
    assert tree(idle.folder("coder", "trash") / "files") == FILES
    assert (idle.names(), idle.trashed()) == ([], ["coder/default"])
    assert os.listdir(idle.state / "stores/agents") == []


def test_a_dry_run_gives_a_reason_for_each_store_and_moves_nothing(daemon, home):
    for name in ("idle", "pinned", "recent"):
        daemon.seed(name, FILES)
    daemon.client.pin("pinned")
    daemon.client.mount("leased", home, task="41")
    daemon.let_pass(91 * DAY)
    daemon.seed("recent", {})
    result = daemon.client.prune(dry_run=True)
    assert [(each.prune, each.reason.split()[0]) for each in result.verdicts] == [
        (True, "idle"),
        (False, "leased"),
        (False, "pinned"),
        (False, "used"),
    ]
    assert (result.pruned, daemon.trashed()) == (["idle/default"], [])
    assert daemon.restart().client.prune().pruned == ["idle/default"]
    daemon.client.unpin("pinned")
    assert daemon.client.prune().pruned == ["pinned/default"]


def test_a_task_that_only_reads_counts_as_use(idle):
    idle.seed("coder", {})
    idle.let_pass(89 * DAY)
    assert idle.client.prune().pruned == []


def test_a_store_used_between_plan_and_action_is_kept(idle):
    with idle.paused(EXECUTE, idle.client.prune) as prune:
        idle.seed("coder", {"note.md": "fresh"})
    assert prune.result().pruned == []
    assert idle.files("coder") == FILES | {"note.md": "fresh"}


def test_a_file_written_without_a_lease_keeps_the_whole_store(idle):
    with idle.paused(EXECUTE, idle.client.prune) as prune:
        set_mtime(idle.folder("coder") / "files/topics/go.md", 90)
    assert (prune.result().pruned, idle.files("coder")) == ([], FILES)


def test_a_profile_made_while_its_agent_is_pruned_stays_in_place(idle):
    with ThreadPoolExecutor() as pool:
        with idle.paused("rename", idle.client.prune) as prune:
            seeded = pool.submit(idle.seed, "coder/new", {"a": "1"})
            eventually(lambda: list(idle.state.glob("staging/*/store/used")))
        seeded.result()
    assert prune.result().pruned == idle.trashed() == ["coder/default"]
    assert idle.files("coder/new") == {"a": "1"}
    assert idle.client.check().problems == []


def test_no_mount_fails_beside_a_tight_prune_loop(daemon):
    done = threading.Event()

    def prune():
        while not done.is_set():
            daemon.client.prune(older_than_seconds=1e-6)

    def work(store, home):
        for turn in range(25):
            with daemon.client.mount(store, home):
                (home / f"memories/{turn}").write_text("x")
            if turn % 5 == 0:
                eventually(lambda: pruning.done() or store in daemon.trashed())

    stores = ["coder/a", "coder/b", "other/a"]
    with ThreadPoolExecutor() as pool:
        pruning = pool.submit(prune)
        try:
            list(pool.map(work, stores, [daemon.home() for _ in stores]))
        finally:
            done.set()
        pruning.result()
    assert [daemon.client.restore_trash(store).files for store in stores] == [25] * 3


def test_a_store_with_an_unreadable_folder_is_kept_and_reported(idle):
    (closed := idle.folder("coder") / "files/topics").chmod(0)
    (verdict,) = idle.client.prune().verdicts
    closed.chmod(0o700)
    assert (verdict.prune, verdict.reason) == (False, f"cannot read {closed}: Permission denied")
    assert idle.log("store.unreadable")[0]["store"] == "coder/default"


def test_an_agents_unreadable_folder_does_not_fail_the_prune_of_others(daemon):
    for name in "coder", "reviewer":
        daemon.seed(name, FILES)
    daemon.let_pass(91 * DAY)
    (closed := daemon.folder("coder").parent).chmod(0)
    assert daemon.client.prune().pruned == ["reviewer/default"]
    closed.chmod(0o700)


def test_a_store_that_is_only_being_looked_at_is_pruned_all_the_same(idle):
    look, work = "describe a store", "io.memoryd.Host.ListWork"
    with ThreadPoolExecutor() as pool:
        with idle.paused(look, lambda: idle.client.show("coder")):
            prune = pool.submit(idle.client.prune)
            eventually(lambda: prune.done() or idle.raw(work)["parameters"]["work"])
        assert prune.result().pruned == ["coder/default"]


def test_an_old_file_in_a_store_in_use_stays(daemon):
    daemon.seed("coder", FILES)
    set_mtime(daemon.folder("coder") / "files/MEMORY.md", -1000)
    assert (daemon.client.prune().pruned, daemon.files("coder")) == ([], FILES)


def test_a_jump_of_the_date_destroys_nothing(daemon):
    daemon.seed("coder", FILES)
    for _ in range(2):
        daemon.let_pass(91 * DAY, date_only=True)
        assert daemon.client.prune().expired == []
    daemon.seed("coder", {})
    assert daemon.files("coder") == FILES


def test_a_use_stamped_by_a_wrong_date_does_not_keep_a_store_for_years(daemon):
    daemon.let_pass(3650 * DAY, date_only=True)
    daemon.seed("coder", FILES)
    daemon.let_pass(-3650 * DAY, date_only=True)
    assert daemon.client.prune().pruned == []
    daemon.let_pass(91 * DAY)
    assert daemon.client.prune().pruned == ["coder/default"]


def test_an_mtime_in_the_future_counts_from_when_it_was_first_seen(idle):
    set_mtime(idle.folder("coder") / "files/MEMORY.md", 3650)
    assert idle.client.prune().pruned == []
    idle.let_pass(89 * DAY)
    assert idle.restart().client.prune().pruned == []
    idle.let_pass(2 * DAY)
    assert idle.client.prune().pruned == ["coder/default"]


def test_a_pruned_store_comes_back_whole_when_mounted(idle, home):
    inode = (idle.folder("coder") / "files").stat().st_ino
    idle.client.prune()
    with pytest.raises(InvalidName, match="coder/default"):
        idle.client.mount("Coder", home)
    assert idle.client.show("coder").trashed
    lease = idle.client.mount("coder", home)
    assert (lease.restored, lease.created, idle.files("coder")) == (True, False, FILES)
    assert (os.stat(lease.path).st_ino, idle.trashed()) == (inode, [])
    assert os.listdir(idle.state / "trash/agents") == []


def test_the_trash_expires_after_its_grace(idle):
    idle.client.prune()
    idle.let_pass(13 * DAY)
    assert idle.client.prune().expired == []
    idle.let_pass(2 * DAY)
    assert idle.client.prune(dry_run=True).expired == idle.trashed() == ["coder/default"]
    result = idle.client.prune()
    assert (result.expired, result.expired_bytes) == (["coder/default"], 9)
    assert tree(idle.state / "trash") == tree(idle.state / "staging") == {}


def test_a_store_restored_while_the_trash_is_emptied_survives(idle):
    idle.client.prune()
    with idle.paused("empty one from the trash", idle.client.empty_trash) as empty:
        idle.client.restore_trash("coder")
    assert (empty.result().destroyed, idle.files("coder")) == ([], FILES)
    with pytest.raises(NoSuchStore, match="isn't in the trash"):
        idle.client.empty_trash("coder")


def test_a_folder_that_is_not_ours_is_left_alone(idle):
    strangers = {
        f"{area}/x/notes.txt": "mine" for area in ("stores/agents/coder", "trash", "staging")
    }
    tree(idle.state, strangers)
    idle.restart().client.prune()
    assert idle.client.empty_trash().destroyed == ["coder/default"]
    assert tree(idle.state).items() >= strangers.items()


def test_conversations_have_their_own_retention(daemon):
    daemon.seed("coder", FILES)
    daemon.seed("coder/default/ISSUE-7", FILES)
    daemon.let_pass(15 * DAY)
    assert daemon.client.prune().pruned == ["coder/default/ISSUE-7"]


def test_a_retention_of_zero_turns_pruning_off(idle):
    assert idle.restart(prune__retention=0).client.prune().pruned == []
    with pytest.raises(InvalidArgument, match="never"):
        idle.client.prune(older_than_seconds=0)
    assert idle.client.prune(older_than_seconds=DAY).pruned == ["coder/default"]
    idle.let_pass(99 * DAY)
    assert idle.client.prune().expired == []


def test_the_job_prunes_soon_after_the_start_and_then_at_its_interval(idle):
    idle.env["TZ"] = "UTC0"
    idle.restart(prune__interval="2h")
    assert eventually(lambda: idle.log("store.pruned"))[0]["caller"] == "prune job"
    idle.restart(prune__interval="100ms")
    eventually(lambda: len(idle.log("prune.finished")) > 3)


@pytest.mark.parametrize("damage", [b"", b"not a database" * 500])
def test_after_the_catalog_is_lost_every_store_counts_as_just_used(idle, damage):
    idle.seed("pinned", {})
    idle.client.pin("pinned")
    idle.stop()
    (idle.state / "catalog.db").write_bytes(damage)
    assert idle.start().client.prune().pruned == []
    assert [(s.bytes, s.pinned) for s in idle.client.stores().stores] == [(9, False), (0, True)]
    aside = [path.read_bytes() for path in idle.state.glob("catalog.db.damaged-*")]
    assert aside == ([damage] if damage else [])


@pytest.mark.parametrize("kind", faults.KINDS)
def test_a_fault_during_a_prune_leaves_each_store_whole(tmp_path, kind):
    stores = ["@alice", "coder/a", "coder/b"]

    def prepare(daemon):
        for store in stores:
            daemon.seed(store, FILES)
        daemon.let_pass(91 * DAY)

    def verify(daemon, _, acknowledged):
        assert sorted(daemon.names() + daemon.trashed()) == stores
        for store in stores:
            area = "trash" if store in daemon.trashed() else "stores"
            assert tree(daemon.folder(store, area) / "files") == FILES
        daemon.client.prune()
        assert daemon.trashed() == stores

    faults.sweep(tmp_path, kind, prepare, lambda _, client, __: client.prune(), verify)
