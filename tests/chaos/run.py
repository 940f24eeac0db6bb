"""A chaos run: random steps against a real daemon, with the oracle's checks after each.

The seed fixes the random numbers. The writers and the daemon's own threads run freely, though, so
a failure that depends on a race may need a few runs of its seed to show again.
"""

import time

from tests.chaos import change_steps, host_steps, task_steps
from tests.chaos.runner import Runner

WEIGHTS = {
    task_steps.begin: 14,
    task_steps.append: 26,
    task_steps.start_writer: 4,
    task_steps.merge_under_a_writer: 3,
    task_steps.delete_line: 3,
    task_steps.delete_file: 1,
    task_steps.replace_link: 3,
    task_steps.release: 9,
    task_steps.lapse: 8,
    task_steps.lose_home: 1,
    task_steps.reuse_home: 7,
    task_steps.release_late: 2,
    change_steps.blame: 2,
    change_steps.approve: 5,
    change_steps.reject: 2,
    change_steps.revert: 3,
    host_steps.add_record: 3,
    host_steps.forget_record: 1,
    host_steps.erase_text: 3,
    host_steps.erase_path: 1,
    host_steps.erase_store: 1,
    host_steps.prune: 1,
    host_steps.restore: 1,
    host_steps.kill: 2,
    host_steps.damage_and_repair: 1,
    host_steps.damage_and_restart: 0.5,
}
KILL_RATE = 0.15
"""The share of requests for which a kill is set, at a random one of their first operations."""
THOROUGH_EVERY = 25


def chaos(root, seed, *, steps=float("inf"), seconds=float("inf"), without=(), kills=True):
    """Run until either bound is reached, and return the counts of what was done."""
    weights = {step: weight for step, weight in WEIGHTS.items() if step.__name__ not in without}
    run = Runner(root, seed, KILL_RATE if kills else 0)
    deadline = time.monotonic() + seconds
    try:
        run.daemon.start(prune__retention=f"{host_steps.RETENTION}s", prune__trash_grace="0")
        while run.counts["steps"] < steps and time.monotonic() < deadline:
            run.counts["steps"] += 1
            run.random.choices(list(weights), list(weights.values()))[0](run)
            _check(run, thorough=run.counts["steps"] % THOROUGH_EVERY == 0)
        _wind_down(run)
    except BaseException as error:
        error.add_note("\n".join([f"\nSeed {seed}, in {root}. The last steps:", *run.story]))
        raise
    finally:
        run.close()
    lines = {"lines": len(run.oracle.lines), "acknowledged": run.oracle.acknowledged}
    return {"steps": run.counts["steps"], **lines, **dict(sorted(run.counts.items()))}


def _check(run, *, thorough):
    run.check_leases()
    run.oracle.check_stores()
    if thorough:
        change_steps.check_changes(run)
        run.oracle.check_bytes()
        run.oracle.check_daemon()


def _wind_down(run):
    """Release every task and bring every store back, so that every line is checked."""
    for task in list(run.tasks):
        run.release(task)
    for store in run.daemon.trashed():
        run.daemon.client.restore_trash(store)
    _check(run, thorough=True)
