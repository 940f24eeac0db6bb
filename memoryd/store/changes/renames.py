"""What the store's changes show about whether a file was renamed there."""

from collections import defaultdict
from collections.abc import Mapping

from memoryd.store.changes import authors, files, table
from memoryd.store.database import Database


def credible_renames(db: Database, renames: Mapping[str, str]) -> set[str]:
    """The old names whose remover made the new one, perhaps by way of further names.

    Content alone would take any like file for the new name, however long it had been there.
    """
    # A host's rename may arrive in two pulls.
    writers = {row.seq: row.host or row.source for row in table.select(db)}
    remover: dict[str, str] = {}
    made: dict[str, set[str]] = defaultdict(set)
    for step in files.steps(db):
        if not step.after:
            remover[step.path] = writers[step.change]
        elif not step.before:
            remover.pop(step.path, None)
            made[writers[step.change]].add(step.path)

    def heirs_of(first: str) -> set[str]:
        chain = [first]
        for writer in chain:
            chain += {remover[path] for path in made[writer] if path in remover} - set(chain)
        return {path for writer in chain for path in made[writer]}

    heirs = {writer: heirs_of(writer) for writer in {remover[e] for e in renames if e in remover}}
    recorded = authors.tracked(db)
    return {
        old
        for old, new in renames.items()
        if new not in recorded or (old in remover and new in heirs[remover[old]])
    }
