"""Runtimes: where each kind of agent keeps memory in a home, and how it treats those files."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from memoryd.model.errors import InvalidArgument


@dataclass(frozen=True)
class Runtime:
    memory: str = "memories"
    env: dict[str, str] = field(default_factory=dict)
    ignore: tuple[str, ...] = ()
    """Names of files that aren't memory: locks, temporary files, backups."""
    locked: tuple[str, ...] = ()
    """Files that the agent changes only under flock on FILE.lock."""

    def ignores(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        return any(fnmatchcase(name, pattern) for pattern in self.ignore)


GENERIC = "generic"
SHIPPED = {
    GENERIC: Runtime(),
    "hermes": Runtime(
        env={"HERMES_HOME": "{home}"},
        ignore=("*.md.lock", ".mem_*.tmp", "*.bak.*"),
        locked=("MEMORY.md", "USER.md"),
    ),
}


def find(name: str) -> Runtime:
    if name not in SHIPPED:
        raise InvalidArgument(f"there is no runtime {name!r}. Use one of: {', '.join(SHIPPED)}.")
    return SHIPPED[name]
