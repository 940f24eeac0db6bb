"""Runtimes: where each kind of agent keeps memory in a home, and how it treats those files.

In `env` and `args`, {home} is the home, {memory} the memory folder, and {memory_json} the same as
a JSON string. In a path, {project} is the name of the task's working folder and {workdir} its whole
path, each as a slug. `shipped_runtimes` has the ones that memoryd comes with.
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
GENERIC = "generic"
SHARED = "shared-memory"
"""The folder in a home that has a task's further stores."""
TRANSCRIPTS = ".memoryd-transcripts"
"""The folder in a home where those of its earlier agents wait, each under its store's key."""
SLUG = r"\{(project|workdir)\}"
_STAGED = re.compile(r"\.memoryd-[0-9a-f]{8}\.tmp")


def is_staged(path: str) -> bool:
    """Whether it has a name from `fs.staged_name`. Such a file may be a copy of any other."""
    return bool(_STAGED.fullmatch(path.rpartition("/")[2]))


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
class Load:
    """How much of a file a program puts into its prompt."""

    lines: int | None = None
    characters: int | None = None
    bytes: int | None = None

    def excess(self, text: str) -> str | None:
        """Such as `200 of its 230 lines`, if the text is longer."""
        text = text.strip()
        sizes = {
            "lines": text.count("\n") + 1,
            "characters": len(text),
            "bytes": len(text.encode()),
        }
        for unit, most in vars(self).items():
            if most and sizes[unit] > most:
                return f"{most:,} of its {sizes[unit]:,} {unit}"
        return None


@dataclass(frozen=True)
class Runtime:
    """A kind of agent: where in a home its memory goes, and how to start it."""

    paths: list[Place] = field(default_factory=lambda: [Place("memories")])
    mode: Mode = "link"
    env: dict[str, str] = field(default_factory=dict)
    program: str | None = None
    """`memoryd run` picks the runtime for a command of this name, and adds `args` only to that."""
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
    prompt: str = ".memoryd-prompt.md"
    """The file in the home that gets the block for the agent's prompt, if there is one."""
    prompt_args: list[str] = field(default_factory=list)
    """The arguments that then have the program read it. {prompt} is its whole path."""
    loads: dict[str, Load] = field(default_factory=dict)
    """The files in the store of which the program loads only so much."""
    strays: list[str] = field(default_factory=list)
    """Patterns of paths in the home, outside `paths`, where the program may save what it learns."""
    transcripts: list[str] = field(default_factory=list)
    """Patterns of paths in the home where it keeps its conversations, which quote its memory."""
    own_folder: list[str] = field(default_factory=list)
    """Where users have the program's own folder: the first whose variables are set."""
    brought_to: str = ""
    """The folder in the home that stands for that one."""
    login: list[str] = field(default_factory=list)
    """Files in the own folder that `run` links into the home, and carries back when refreshed."""
    settings: list[str] = field(default_factory=list)
    """Patterns of files and folders that it copies. One that begins with ~/ is in HOME."""
    extensions: list[str] = field(default_factory=list)
    """Folders of installed code, which it links."""

    def __post_init__(self) -> None:
        pairs = [(a, b) for n, a in enumerate(self.paths) for b in self.paths[:n]]
        if not self.paths or any(a.overlaps(b) or a.store == b.store for a, b in pairs):
            raise ValueError("give at least one path, and none that overlap")
        if self.merge == "entries" and not self.limits:
            raise ValueError("merging entries needs `limits`, which names the files")
        brought = [each.removeprefix("~/") for each in self.brought]
        named = [*self.locked, self.conversation, *self.loads, *self.strays, *self.transcripts]
        for path in filter(None, [*named, self.brought_to, *brought]):
            Place(path)
        Place(self.prompt)
        if self.takes(self.prompt):
            raise ValueError(
                f"the prompt {self.prompt} lies where memory goes, and would be stored"
            )
        if brought and not self.own_folder:
            raise ValueError("bringing a login or settings needs `own_folder`, which has them")
        for path in self.login:
            if self.takes(posixpath.join(self.brought_to, path)):
                raise ValueError(f"the login {path} lies where memory goes, and would be stored")

    @property
    def brought(self) -> list[str]:
        return [*self.login, *self.settings, *self.extensions]

    def takes(self, path: str) -> bool:
        """Whether a path in the home is, holds or lies in one of its places."""
        return any(Place(path).overlaps(place) for place in self.paths)

    def ignores(self, path: str) -> bool:
        if is_staged(path):
            return True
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

    def for_task(
        self, include: Collection[str], workdir: str, project: str | None = None
    ) -> "Runtime":
        """With just the places of one task, and without what only `run` needs."""
        options = [place.option for place in self.paths if place.option]
        if unknown := [each for each in include if each not in options]:
            known = f"Use one of: {', '.join(options)}." if options else "It has none."
            raise InvalidArgument(f"the runtime has no optional path {unknown[0]!r}. {known}")
        if not (options or self.own_folder or any("{" in place.home for place in self.paths)):
            return self
        slugs = {"project": project or name_slug(workdir), "workdir": _path_slug(workdir)}
        paths = [
            replace(place, home=re.sub(SLUG, lambda match: slugs[match[1]], place.home))
            for place in self.paths
            if place.option in (None, *include)
        ]
        return replace(
            self, paths=paths or self.paths, own_folder=[], login=[], settings=[], extensions=[]
        )

    def for_conversation(self) -> "Runtime":
        if self.conversation is None:
            raise InvalidArgument("this runtime keeps no conversation. Use one that does: hermes.")
        return Runtime([Place(self.conversation, posixpath.basename(self.conversation), "file")])

    def launch(self, home: str | None, memory: str) -> tuple[dict[str, str], list[str]]:
        """The variables and arguments. With no home, the variables that need one are left out."""
        usable = {key: value for key, value in self.env.items() if home or "{home}" not in value}
        env = {key: self.fill(value, home or "", memory) for key, value in usable.items()}
        return env, [self.fill(each, home or "", memory) for each in self.args]

    def fill(self, text: str, home: str, memory: str) -> str:
        values = {"home": home, "memory": memory, "memory_json": json.dumps(memory)}
        values["prompt"] = f"{home}/{self.prompt}"
        return re.sub(r"\{(home|memory|memory_json|prompt)\}", lambda found: values[found[1]], text)


def name_slug(workdir: str) -> str:
    return re.sub("[^a-z0-9]+", "-", posixpath.basename(workdir).lower()).strip("-") or "project"


def _path_slug(workdir: str) -> str:
    """As JavaScript makes it, for which a character past U+FFFF is two."""
    return re.sub("[^a-zA-Z0-9]", lambda match: "--" if ord(match[0]) > 0xFFFF else "-", workdir)
