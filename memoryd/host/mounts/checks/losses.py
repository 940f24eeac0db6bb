"""Warning of a task that has taken much out of its store."""

from memoryd.host.state.context import Context
from memoryd.host.state.lease import Lease
from memoryd.model import groups, thinning
from memoryd.model.events import Event
from memoryd.model.units import quoted, show_size
from memoryd.store import blobs
from memoryd.store.changes import files as changed_files
from memoryd.store.changes.files import Step
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database
from memoryd.store.history.read import History


def warnings(context: Context, db: Database, lease: Lease, change: ChangeRow) -> list[str]:
    """Say so if the store has shrunk sharply by the lease's change."""
    history, steps = History(db), changed_files.steps(db, change.seq)
    if all(_growth(history, step) >= 0 for step in steps):
        return []
    if (lost := thinning.shrinkage(*_sizes(history, steps))) is None:
        return []
    path, old, new = lost
    undo = f"memoryd revert {quoted(lease.store)} {change.id}"
    fields = {"lease": lease.id, "task": lease.task, "before": old, "after": new}
    context.emit(Event.SHRANK, lease.store, **fields, undo=undo)
    what = f"{path} in {lease.store}" if path else lease.store
    how = f"shrank from {show_size(old)} to {show_size(new)}" if new else "was emptied"
    return [f"{what} {how} during this task. To undo that, run: {undo}"]


def _growth(history: History, step: Step) -> int:
    old, new = (blobs.size(history.db, e.blob) if e else 0 for e in (step.before, step.after))
    return new - old


def _sizes(history: History, steps: list[Step]) -> tuple[dict[str, int], dict[str, int]]:
    """The files without the change and with it, less the databases' logs, which empty in use."""
    tree = history.tree(history.head())
    header = history.header_of(tree)
    after = {path: each.size for path, each in tree.items()}
    before = dict(after)
    for step in steps:
        before[step.path] = max(0, before.get(step.path, 0) - _growth(history, step))
    for path in [each for each in before if groups.database_of(each, header)]:
        del before[path]
        after.pop(path, None)
    return before, after
