"""What became of a task's memory, gathered for the reply to its mount or its release."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from memoryd.model.api.host import Migration


@dataclass
class Outcome:
    """What was saved of a task's memory, and what wasn't.

    A lease keeps its own in the catalog, so a late or repeated release tells the same.
    """

    migration: Migration | None = None
    warnings: list[str] = field(default_factory=list)
    unsaved: dict[str, str] = field(default_factory=dict)
    """What is in the home and not in the store: a sentence that says why, by the whole path."""
    has_shrunk: bool = False
    """Whether it already warns that the store has shrunk."""
    has_left_files: bool = False
    """Whether its home was away when its prompt or its copy was to be taken out."""

    def add(self, more: Migration) -> None:
        so_far = self.migration or Migration()
        self.migration = Migration(
            **{key: value + getattr(more, key) for key, value in vars(so_far).items()}
        )

    def include(self, other: "Outcome") -> None:
        if other.migration:
            self.add(other.migration)
        self.warn(*other.warnings)
        self.unsaved |= other.unsaved

    def keep_conflicts(self, ids: Collection[str]) -> None:
        """Forget the others, which have been decided, or replaced by a later version."""
        if self.migration:
            kept = {each.id: each for each in self.migration.conflicts if each.id in ids}
            self.migration = replace(self.migration, conflicts=list(kept.values()))

    def warn(self, *warnings: str) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, *warnings]))

    def leave(self, path: str, why: str) -> None:
        """Note something that stays in the home. `why` goes on from its path."""
        self.unsaved[path] = f"{path} {why}"

    def all_warnings(self) -> list[str]:
        return [*self.unsaved.values(), *self.warnings]
