"""The steps of operators and accidents: records, erasures, prunes, restores, kills and damage."""

import base64
import sqlite3
from contextlib import closing, suppress

from memoryd import NotFound, StoreBusy
from memoryd.client import plans
from memoryd.model.api.records import Add, Forget
from tests.chaos.oracle import ID, ids_below
from tests.chaos.task_steps import pick_store
from tests.chaos.tasks import FILES, clear
from tests.support.daemon import DAY

RETENTION = 90 * DAY


def add_record(run):
    store = pick_store(run)
    line = run.oracle.new(next(run.numbers), 0, store, None, "added")
    run.say(f"add the record {line.id} to {store}")
    _send(run, Add(store, line.text.strip(), request_id=run.request_id()))
    line.is_written = True
    run.oracle.acknowledge([line])


def forget_record(run):
    store = pick_store(run)
    if record := run.pick(run.daemon.client.store(store).facts.all()):
        line = run.oracle.lines[ID.search(record.text.encode())[0].decode()]
        run.say(f"forget the record {line.id} of {store}")
        run.oracle.delete([line])
        _send(run, Forget(store, record.id, request_id=run.request_id()))


def _send(run, request):
    """The client's methods for records take no request id, and a retry needs the same one."""
    run.request(lambda client: plans.send(client._connection, request))


def erase_text(run):
    """Writers go on meanwhile, and none of their other lines may be lost."""
    store = pick_store(run)
    lines = [line for line in run.oracle.of(store) if line.is_written]
    # A file first, or the writers' many lines would hide the rest.
    path = run.pick(dict.fromkeys(line.path for line in lines))
    if line := run.pick([each for each in lines if each.path == path][-20:]):
        _erase(run, store, [line], text=line.id)


def erase_path(run):
    store, path = pick_store(run), run.pick(FILES["generic"])
    run.stop_writers(store)
    if lines := [line for line in run.oracle.of(store) if line.path == path]:
        _erase(run, store, lines, path=path)


def erase_store(run):
    store = run.pick(run.daemon.names() + run.daemon.trashed())
    if store and store.count("/") < 2:
        run.stop_writers(store)
        lines = [line for owner in run.oracle.owners(store) for line in run.oracle.of(owner)]
        _erase(run, store, lines)


def _erase(run, store, lines, **selection):
    if not run.has(store):  # Its only lines are the seeds of a mount that was refused.
        return
    run.say(f"erase {store} {selection or 'wholly'}")
    ending = [task for task in run.tasks if task.has_in_place_of_a_link(lines)]
    for task in ending:
        task.may_have_ended = True
    kills = run.counts["kills"]

    def send(force):
        options = {"force": force, "request_id": run.request_id(), **selection}
        run.request(lambda client: client.erase(store, **options))

    try:
        send(force=False)
        assert selection or not run.live(store), "a leased store was erased without force"
    except StoreBusy:
        if not run.live(store):
            raise
        run.say("  it needs force")
        send(force=True)
    run.counts["erasures"] += 1
    run.oracle.erase(lines)
    run.oracle.forget_removed_authors()
    for task in [each for each in run.tasks if each.store == store]:
        if not selection:
            task.is_live, task.is_erased = False, True
        elif task in ending and not task.is_live:
            task.is_erased = True  # Its files may be anyone's, so its release sets them aside.
        elif task in ending and run.counts["kills"] > kills and _has_lease(run, task):
            run.release(task)  # A kill came after its folder was saved, and then nothing matched.
        elif task in ending:
            _stop_ended(run, task)
    run.oracle.check_bytes()


def _has_lease(run, task):
    return (str(task.number), task.store) in run.leases()


def _stop_ended(run, task):
    """An erasure has saved its folder and ended its lease. Its conversation's lease goes on."""
    task.stop_writers()
    task.is_live, task.is_erased = False, True
    run.oracle.acknowledge(task.in_home)
    if task.conversation:
        assert (str(task.number), task.conversation) in run.leases(), "its conversation was ended"
        run.lapse(task)


def prune(run):
    """After longer than the retention, every store goes to the trash unless it is in use."""
    for task in [each for each in run.live() if not each.holder]:
        run.lapse(task)
    for task in [each for each in run.tasks if not each.is_live]:
        run.release(task)  # Or its link would lead nowhere.
    run.say("prune")
    run.daemon.let_pass(RETENTION + DAY)
    request_id = run.request_id()
    run.request(lambda client: client.prune(request_id=request_id))
    run.counts["prunes"] += 1
    run.oracle.forget_removed_authors()
    leased, left = {store for _, store in run.leases()}, set(run.daemon.names())
    held = {each.store for each in run.daemon.client.changes(state="held").changes}
    assert left == leased | held, f"the prune left {left}, with {leased} leased and {held} held"


def restore(run):
    """It removes only lines that its undo has, and makes the files as the snapshot has them."""
    store = pick_store(run)
    if store not in run.daemon.names():
        return
    if not (snapshot := run.pick(run.daemon.client.log(store).snapshots[:10])):
        return
    run.stop_writers(store)
    run.say(f"restore {store} to {snapshot.id}")
    wanted, kills = _snapshot(run, store, snapshot.id), run.counts["kills"]
    options = {"force": bool(run.live(store)), "request_id": run.request_id()}
    undo = run.request(lambda client: client.restore(store, snapshot.id, **options)).undo
    run.counts["restores"] += 1
    for line in (run.oracle.lines[id] for id in wanted):
        assert line.state in ("live", "reverted"), f"{line.state}, but {line} is in a snapshot"
        line.state = "live"
    lines = [line for line in run.oracle.live_of(store) if line.path and line.id not in wanted]
    if run.counts["kills"] == kills:  # Or else the undo may be of the restore's second try.
        before = _snapshot(run, store, undo)
        lines = [line for line in lines if line.id in before]
    run.oracle.delete(lines)
    if not any(task.store == store for task in run.tasks):
        live = {id for id, _ in ids_below(run.daemon.folder(store) / "files")}
        assert live == wanted, f"the restore differs from its snapshot by {live ^ wanted}"


def _snapshot(run, store, id):
    """The ids of a snapshot's lines."""
    found = set()
    for path in FILES["generic"]:
        with suppress(NotFound):
            content = base64.b64decode(run.daemon.client.cat(store, id, path).base64)
            found.update(each.decode() for each in ID.findall(content))
    return found


def kill(run):
    run.say("kill the daemon")
    run.restart()


def damage_and_repair(run):
    """A repair keeps every live lease."""
    _damage_catalog(run)
    run.say("check --repair")
    problems = run.daemon.client.check(repair=True).problems
    assert not problems, f"the repair left {problems}"


def damage_and_restart(run):
    """So does a start, even if the catalog is gone."""
    run.stop_writers()
    run.daemon.kill()
    if run.chance(0.3):
        _delete_catalog(run)
    else:
        _damage_catalog(run)
    run.say("start the daemon")
    run.restart()
    run.check_leases()


def _delete_catalog(run):
    run.say("delete the catalog")
    clear(run.daemon.state, "catalog.db*")
    _note_damage(run)


def _damage_catalog(run):
    """Overwrite the first page of one table or index."""
    clear(run.daemon.state, "catalog.db.damaged-*")
    path = run.daemon.state / "catalog.db"
    with closing(sqlite3.connect(path, timeout=30)) as db:
        name, page = run.pick(
            db.execute("SELECT name, rootpage FROM sqlite_master WHERE rootpage ORDER BY name")
        )
        (size,) = db.execute("PRAGMA page_size").fetchone()
        (version,) = db.execute("PRAGMA schema_version").fetchone()
        db.execute(f"PRAGMA schema_version={version + 1}")  # The daemon then drops its cache.
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    run.say(f"damage {name} in the catalog")
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    _note_damage(run)


def _note_damage(run):
    run.counts["damaged catalogs"] += 1
    for task in run.tasks:
        task.may_be_forgotten = True
