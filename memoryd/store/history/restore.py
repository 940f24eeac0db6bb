"""Making the live files as they were in a snapshot."""

from itertools import filterfalse

from memoryd import fs
from memoryd.model import groups
from memoryd.model.errors import NotFound
from memoryd.store.files import edit, read
from memoryd.store.history.read import History
from memoryd.store.history.restoration import Restoration, carry_out, is_inside_git
from memoryd.store.history.snapshots import SnapshotRow


def restore(
    editor: edit.Editor, files: fs.Folder, history: History, snapshot: SnapshotRow, top: str | None
) -> Restoration:
    """The newest snapshot must be of the live files, taken under the same hold of their locks."""
    plan = _plan(files, history, snapshot, top or "")
    return carry_out(editor, files, history, history.tree(snapshot), plan)


def _plan(files: fs.Folder, history: History, snapshot: SnapshotRow, top: str) -> Restoration:
    head = history.head()
    assert head is not None
    trees = history.tree(head), history.tree(snapshot)
    sides = [read.header_of(files), *map(history.header_of, trees)]
    now, then = (
        {path: version for path, version in tree.items() if groups.covers(top, path, *sides)}
        for tree in trees
    )
    if top and not (now or then):
        raise NotFound(f"neither that snapshot nor the store has {top}. See `memoryd diff`.")
    gaps = {*snapshot.not_covered, *head.not_covered}

    def is_covered(path: str) -> bool:
        return not any(groups.covers(gap, path, *sides) for gap in gaps)

    # Such as a file that the store's runtime has since come to ignore.
    gaps.update(
        [path for path in then if path not in now and is_covered(path) and files.is_file(path)]
    )
    written = [path for path in sorted(then) if not then[path].is_like(now.get(path))]
    removed = sorted(now.keys() - then.keys())
    if is_inside_git(top):
        # What it restores may name objects that have gone since, and the rest names newer ones.
        git = groups.family_of(top)
        lost = [p for p in trees[1].keys() - trees[0].keys() if groups.covers(git, p)]
        written = list(filterfalse(groups.is_git_object, written))
        written += sorted(filter(groups.is_git_object, lost))
        removed = list(filterfalse(groups.is_git_object, removed))
    left = [gap for gap in sorted(gaps) if groups.covers(top, gap) or groups.covers(gap, top)]
    return Restoration([*filter(is_covered, written)], [*filter(is_covered, removed)], left)
