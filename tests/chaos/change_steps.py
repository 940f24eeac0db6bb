"""The steps of a team that looks after its memory: blame, review and revert."""

from memoryd import StaleRevision
from tests.chaos.oracle import ID, Fate, ids_below
from tests.chaos.task_steps import STORES, pick_store

_MOST_SHOWN = 10


def blame(run):
    if (store := pick_store(run)) in run.daemon.names():
        run.say(f"blame {store}")
        _blame(run, store)


def _blame(run, store):
    """The tasks that are named for each live line."""
    named = {
        run.oracle.lines[id.decode()]: each.tasks
        for each in run.daemon.client.blame(store).lines
        for id in ID.findall(each.text.encode())
    }
    for line, tasks in named.items():
        line.check_blame(tasks)
    run.counts["lines blamed"] += len(named)
    return named


def _show(run, change):
    """The version that is shown, the lines that it adds, and those that it removes."""
    shown = run.daemon.client.show_change(change.store, change.id)
    sides = {"+": set(), "-": set()}
    for text in shown.diff.splitlines():
        for line in (run.oracle.lines[id.decode()] for id in ID.findall(text.encode())):
            assert line.fate is not Fate.ERASED, f"erased, but {line} is in change {change.id}"
            sides.get(text[0], set()).add(line)
    return shown.change.version, sides["+"] - sides["-"], sides["-"] - sides["+"]


def check_changes(run):
    """Blame is right, no change shows an erased line, and what is held can still be approved."""
    for store in set(STORES) & set(run.daemon.names()):
        _blame(run, store)
        waiting = set()
        for number, change in enumerate(run.daemon.client.changes(store).changes):
            if change.state == "held":
                waiting |= _show(run, change)[1]
            elif number < _MOST_SHOWN:
                _show(run, change)
        for line in (each for each in run.oracle.of(store) if each.state == "held"):
            assert line in waiting or line.fate is not Fate.KEPT, f"{line} is in no held change"


def _pick_change(run, *states):
    if (store := pick_store(run)) not in run.daemon.names():
        return None
    changes = run.daemon.client.changes(store).changes
    return run.pick([each for each in changes if each.state in states and each.tasks][:10])


def approve(run):
    """Also one that was rejected, and one whose task is still running."""
    if not (change := _pick_change(run, "held", *(["rejected"] if run.chance(0.2) else []))):
        return
    version, added, removed = _show(run, change)
    (task,) = change.tasks
    run.say(f"approve {change.id} of task {task}: {len(added)} added, {len(removed)} removed")
    added -= {line for line in added if line.state == "live"}  # A deleted file comes back.
    for line in added:
        assert line.writer == task, f"{change.id} adds {line}, which its task didn't write"
    for line in removed:
        assert task in line.unwanted_by, f"{change.id} removes {line}, which its task didn't"
    options = {"version": version, "request_id": run.request_id()}
    try:
        run.request(lambda client: client.approve(change.store, change.id, **options))
    except StaleRevision:
        assert any(str(each.number) == task for each in run.tasks), "its task was over"
        return
    run.counts["approvals"] += 1
    for line in added:
        line.state = "live"
    run.oracle.acknowledge(added)
    run.oracle.delete(removed)


def reject(run):
    if change := _pick_change(run, "held"):
        run.say(f"reject {change.id} of task {change.tasks[0]}")
        request_id = run.request_id()
        run.request(lambda client: client.reject(change.store, change.id, request_id=request_id))
        run.counts["rejections"] += 1
        for line in _show(run, change)[1]:
            if line.state == "held":  # The others are in a deleted file that it would bring back.
                line.state = "rejected"


def revert(run):
    """Other tasks' writers go on meanwhile. Their lines are the oracle's to miss."""
    if not (change := _pick_change(run, "live")):
        return
    store, task = change.store, change.tasks[0]
    for running in (each for each in run.tasks if str(each.number) == task):
        running.stop_writers()
    certain = [line for line, tasks in _blame(run, store).items() if tasks == [task]]
    run.say(f"revert task {task} in {store}, which has {len(certain)} lines for certain")
    reply = _revert(run, store, task=task)
    run.oracle.delete(e for e in run.oracle.live_of(store) if e.writer == task or e.is_stray)
    stays = {each.split()[0] for each in reply.warnings if "stays as it is" in each}
    if any(each.cause == "restore" for each in run.daemon.client.changes(store).changes):
        # It may have brought back lines that the task itself had deleted.
        stays |= {each.split()[0] for each in reply.warnings if "moved there" in each}
    gone = [line for line in certain if line.path not in stays]
    for line in gone:
        line.state = "reverted"
    if reply.change and run.chance(0.3):
        run.oracle.check_stores()
        _revert_again(run, store, reply.change, gone)


def _revert_again(run, store, id, gone):
    run.say(f"revert {id}, which is that revert")
    warnings = _revert(run, store, id=id).warnings
    live = {id for id, _ in ids_below(run.daemon.folder(store) / "files")}
    for line in gone:
        line.state = "live"
        assert line.id in live or warnings, f"{line} didn't come back"


def _revert(run, store, **target):
    request_id = run.request_id()
    reply = run.request(lambda client: client.revert(store, **target, request_id=request_id))
    run.counts["reverts"] += 1
    for warning in reply.warnings:
        run.say(f"  warning: {warning}")
    return reply
