"""Runtimes: where each kind of agent keeps memory in a home, and how it treats those files.

In `env` and `args`, {home} is the home, {memory} the memory folder, and {memory_json} the same as
a JSON string. In a path, {project} is the task's working folder's name, as a slug.
"""

import json
import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Literal

from memoryd.model.errors import InvalidArgument

Mode = Literal["link", "copy", "readonly", "direct", "review"]


def is_below(path: str, top: str) -> bool:
    """Whether it is that folder or lies in it. Everything is below ""."""
    return not top or f"{path}/".startswith(f"{top}/")


@dataclass(frozen=True)
class Place:
    """A folder or file in the home, and the path in the store's files that it stands for."""

    home: str
    store: str = ""
    kind: Literal["folder", "file"] = "folder"
    option: str | None = None
    """If given, it is mounted only on request, by this name."""

    def __post_init__(self) -> None:
        for path in self.home, self.store or "x":
            if "\0" in path or {"", ".", ".."} & set(path.split("/")):
                raise ValueError(f"{path!r} must be a plain relative path")
        if self.is_file and posixpath.basename(self.home) != posixpath.basename(self.store):
            raise ValueError(f"the file {self.home} needs a `store` path that ends in its name")

    @property
    def is_file(self) -> bool:
        return self.kind == "file"

    @property
    def folders(self) -> tuple[str, str]:
        """The folder that holds its content, in the home and in the store."""
        if self.is_file:
            return posixpath.dirname(self.home), posixpath.dirname(self.store)
        return self.home, self.store

    def overlaps(self, other: "Place") -> bool:
        return is_below(self.home, other.home) or is_below(other.home, self.home)


@dataclass(frozen=True)
class Runtime:
    """A kind of agent: where in a home its memory goes, and how to start it."""

    paths: list[Place] = field(default_factory=lambda: [Place("memories")])
    mode: Mode = "link"
    env: dict[str, str] = field(default_factory=dict)
    program: str | None = None
    """`memoryd run` adds `args` to a command of this name; if None, to any."""
    args: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    """Patterns of names, or of paths in the store, that aren't memory: locks, temporary files."""
    locked: list[str] = field(default_factory=list)
    """Files that the agent changes only under flock on FILE.lock."""
    merge: Literal["lines", "entries", "whole"] = "lines"
    limits: dict[str, int] = field(default_factory=dict)
    """With `entries`: the files that hold entries, and the most characters in each."""
    conversation: str | None = None
    """The database in the home that holds the conversation."""

    def __post_init__(self) -> None:
        pairs = [(a, b) for n, a in enumerate(self.paths) for b in self.paths[:n]]
        if not self.paths or any(a.overlaps(b) or a.store == b.store for a, b in pairs):
            raise ValueError("give at least one path, and none that overlap")
        if self.merge == "entries" and not self.limits:
            raise ValueError("merging entries needs `limits`, which names the files")
        for path in filter(None, [*self.locked, self.conversation]):
            Place(path)

    def ignores(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        return any(fnmatchcase(path if "/" in each else name, each) for each in self.ignore)

    @property
    def memory(self) -> str:
        """Where the top of the store's files is in the home."""
        return next((place.home for place in self.paths if not place.store), "")

    @property
    def every_place(self) -> list[Place]:
        """With the optional ones, and the conversation's."""
        return self.paths + (self.for_conversation().paths if self.conversation else [])

    def for_task(self, include: Collection[str], workdir: str) -> "Runtime":
        options = [place.option for place in self.paths if place.option]
        for unknown in set(include) - set(options):
            known = f"Use one of: {', '.join(options)}." if options else "It has none."
            raise InvalidArgument(f"the runtime has no optional path {unknown!r}. {known}")
        slug = re.sub("[^a-z0-9]+", "-", posixpath.basename(workdir).lower()).strip("-")
        paths = [
            replace(place, home=place.home.replace("{project}", slug or "project"))
            for place in self.paths
            if place.option in (None, *include)
        ]
        return replace(self, paths=paths or self.paths)

    def for_conversation(self) -> "Runtime":
        if self.conversation is None:
            raise InvalidArgument("this runtime keeps no conversation. Use one that does: hermes.")
        return Runtime([Place(self.conversation, posixpath.basename(self.conversation), "file")])

    def launch(self, home: str | None, memory: str) -> tuple[dict[str, str], list[str]]:
        """The variables and arguments. With no home, the variables that need one are left out."""
        values = {"home": home or "", "memory": memory, "memory_json": json.dumps(memory)}

        def fill(text: str) -> str:
            return re.sub(r"\{(home|memory|memory_json)\}", lambda match: values[match[1]], text)

        env = {key: fill(value) for key, value in self.env.items() if home or "{home}" not in value}
        return env, [fill(each) for each in self.args]


def _file(home: str, store: str | None = None) -> Place:
    return Place(home, store or home, "file")


GENERIC = "generic"
HERMES = Runtime(
    paths=[Place("memories"), Place("skills", "skills", option="skills")],
    env={"HERMES_HOME": "{home}"},
    ignore=["*.md.lock", ".mem_*.tmp", "*.md.bak.*", ".usage.json.lock", ".usage_*.tmp"],
    locked=["MEMORY.md", "USER.md"],
    merge="entries",
    limits={"MEMORY.md": 2200, "USER.md": 1375},
    conversation="state.db",
)
SHIPPED = {
    GENERIC: Runtime(),
    "hermes": HERMES,
    "anthropic": Runtime(ignore=[".secure-fs-tmp-*"]),
    "claude-code": Runtime(
        mode="direct",
        program="claude",
        args=["--settings", '{"autoMemoryDirectory":{memory_json}}'],
    ),
    "codex": Runtime(
        # Without both databases, Codex's consolidation removes the summaries that it has.
        paths=[
            Place("memories"),
            _file("memories_1.sqlite", ".codex/memories_1.sqlite"),
            _file("state_5.sqlite", ".codex/state_5.sqlite"),
        ],
        mode="copy",
        env={"CODEX_HOME": "{home}"},
        program="codex",
        args=["--enable", "memories", "-c", 'memories.version="v1"'],
        ignore=["phase2_workspace_diff.md"],
    ),
    "deepagents": Runtime(paths=[_file("AGENTS.md")], mode="copy"),
    "gemini": Runtime(
        paths=[Place(".gemini/tmp/{project}/memory"), _file(".gemini/GEMINI.md")],
        mode="copy",
        env={"GEMINI_CLI_HOME": "{home}"},
        ignore=[".extraction.lock"],
    ),
    "openclaw": Runtime(
        paths=[*map(_file, ("MEMORY.md", "USER.md", "DREAMS.md")), Place("memory", "memory")],
        mode="copy",
        env={"OPENCLAW_WORKSPACE_DIR": "{home}"},
        ignore=["memory/.dreams/*"],
    ),
}
