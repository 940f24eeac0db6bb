"""An erasure's plan: what each location would remove, and the steps that do it."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Protocol, Self

from memoryd import fs
from memoryd.model.api.admin import Erase, Erasure, MatchingLine
from memoryd.model.erasing import composed, digest, goes_with, inside
from memoryd.model.erasing.content import Content
from memoryd.model.erasing.lookalikes import Lookalikes
from memoryd.model.erasing.readings import Older
from memoryd.model.erasing.text import Text
from memoryd.model.errors import InvalidArgument
from memoryd.model.formats import Cut, format_of
from memoryd.model.groups import Header, in_git, is_database
from memoryd.model.names import StoreName
from memoryd.model.runtimes import Runtime, is_staged
from memoryd.model.units import quoted
from memoryd.store.files import places
from memoryd.store.files.removed import Removed
from memoryd.store.history.versions import VersionRow

if TYPE_CHECKING:
    from memoryd.store.erase.tasks_tree import TasksTree

MOST_CUT = 256_000_000
"""A larger file is searched, but not read into memory to be cut."""
MOST_LINES = 50
_WORD = re.compile(rb"[0-9A-Za-z\x80-\xff]")


@dataclass(frozen=True)
class Selection:
    """What is to go: everything, a path or a text. With none of them, only what can't be searched
    and what was deleted earlier, as for another host's erasure that has no match here."""

    everything: bool = False
    path: str | None = None
    text: Text | None = None

    @classmethod
    def of(cls, request: Erase) -> Self:
        if request.path is not None and request.text is not None:
            raise InvalidArgument("give a path or a text, not both.")
        if request.text is not None:
            return cls(text=Text(request.text, request.ignore_case))
        if request.ignore_case:
            raise InvalidArgument(
                "ignoring case applies only to a text. Give one, or leave it out."
            )
        return cls(everything=True) if request.path is None else cls(path=inside(request.path))

    @classmethod
    def behind(cls, erasure: digest.Erasure, contents: Iterable[Content]) -> list[Self]:
        """What an erasure's digests stand for, as far as these contents have it."""
        if erasure.scope == "store":
            return [cls(everything=True)]
        if erasure.scope == "path":
            path = erasure.path(each.path for each in contents)
            return [cls(path=path)] if path else []
        return [cls(text=text) for text in erasure.texts(contents)]

    @property
    def scope(self) -> str:
        return "store" if self.everything else "text" if self.path is None else "path"

    @cached_property
    def in_any_case(self) -> Text | None:
        return self.text and Text(self.text.text, ignore_case=True)

    def takes(self, path: str, runtime: Runtime, *headers: Header) -> bool:
        """The path to erase, and the backups and temporary files that may hold its content."""
        if self.path is None or path in (f"{name}.lock" for name in runtime.locked):
            return False
        folder, name = posixpath.split(path)
        is_beside = composed(folder) == composed(posixpath.dirname(self.path))
        is_temporary = name.startswith(".") and runtime.ignores(path) and not is_staged(path)
        return (is_beside and is_temporary) or goes_with(path, self.path, *headers)

    def is_in_name(self, name: str) -> bool:
        return self.text is not None and self.text.is_in_string(name)

    def cut(self, path: str, content: bytes, runtime: Runtime) -> Cut | None:
        """What is left of a file without the text. None if it can't be taken out."""
        if self.text is None or in_git(path) or len(content) > MOST_CUT:
            return None
        return format_of(runtime, path, content).cut(content, self.text)


@dataclass
class SameContent:
    """What an erased path has held, by which it is known under other names. See `lineage`."""

    digests: set[str] = field(default_factory=set)
    sizes: set[int] = field(default_factory=set)
    inodes: set[tuple[int, int]] = field(default_factory=set)
    """Its files' devices and inodes, which a task's rename keeps even after a write."""
    versions: set[VersionRow] = field(default_factory=set)
    """Those in history that go with it."""
    live: set[str] = field(default_factory=set)
    """The paths of the store's live files. Another file that is live is named, and never erased."""
    former: dict[str, set[str]] = field(default_factory=dict)
    """The digests that it has had under each earlier name."""
    old_names: dict[str | None, set[str]] = field(default_factory=dict)
    """The earlier names that it still has: by lease or held change, and under None in the store."""
    new_names: set[str] = field(default_factory=set)
    """Those of the store's that another host's erasure takes only while they are unchanged."""

    def add(self, path: str, chunks: Iterable[bytes]) -> bool:
        """Returns whether it counts. Unrelated files share `{}`, or what git begins with."""
        digest, size, says_something = hashlib.sha256(), 0, False
        for chunk in chunks:
            if not size and in_git(path) and not is_database(chunk):
                return False
            digest.update(chunk)
            size += len(chunk)
            says_something = says_something or bool(_WORD.search(chunk))
        if says_something:
            self.digests.add(digest.hexdigest())
            self.sizes.add(size)
        return says_something


@dataclass(frozen=True)
class Showing:
    """Which matching lines a plan notes."""

    most: int = MOST_LINES
    in_each_place: bool = False
    """Whether a line is noted for each place and path, and a hidden record not even as that."""
    sensitive: bool = False


class Timing(Protocol):
    """How this host's dates stand to another host's erasure."""

    def may_be_late(self, date: float) -> bool:
        """Whether it may lie after it."""

    def is_late(self, date: float) -> bool:
        """Whether it surely does."""

    def older(self) -> Older:
        """For comparing them with each other."""


class LateWrites(Protocol):
    """What a step asks of `late.keeping`."""

    def keep(self, folder: fs.Folder, tree: "TasksTree | None") -> None:
        """Keep what is new in these files, which are about to go. No task can reach them."""

    def holds_old(self, path: str, folder: fs.Folder, entry: fs.Entry) -> bool:
        """Whether a file that a task has just made for that path seems to have erased content."""


@dataclass
class Plan:
    """What an erasure would do to one store. Making it changes nothing; a dry run stops there."""

    store: StoreName
    selection: Selection
    runtime: Runtime
    """The one whose rules the store's files follow."""
    same: SameContent = field(default_factory=SameContent)
    erased: list[Erasure] = field(default_factory=list)
    stuck: list[str] = field(default_factory=list)
    """Matches that can't be removed, each with the reason."""
    not_reached: list[str] = field(default_factory=list)
    lines: dict[object, MatchingLine] = field(default_factory=dict)
    """The first few that match, each once however many locations have it."""
    other_case: set[int] = field(default_factory=set)
    """A hash of each line or record that would match if case were ignored."""
    ended: list[str] = field(default_factory=list)
    """The leases that it ends."""
    first_steps: list[Callable[[], object]] = field(default_factory=list)
    """Those of the whole family are taken before any other step."""
    steps: list[Callable[[], object]] = field(default_factory=list)
    agents_locks: list[Callable[[], AbstractContextManager[object]]] = field(default_factory=list)
    """Those that the steps will need, and that an agent may be holding."""
    with_history: list[Callable[[], object]] = field(default_factory=list)
    """Steps that are committed together with history's. Each table tells of a file's earlier
    names, so after a fault either all of them do still, or none holds anything."""
    after_tables: list[Callable[[], object]] = field(default_factory=list)
    has_failed_step: bool = False
    """Whether something is stuck for a fault that may pass, and not for what it holds."""
    family_has_match: bool = False
    """Known once the whole family is planned."""
    foreign: digest.Erasure | None = None
    """The other host's erasure that it applies, if it does."""
    trees: list["TasksTree"] = field(default_factory=list)
    """Those with a match, whose tasks' writes are meant for the store."""
    timing: Timing | None = None
    late: LateWrites | None = None
    """With `timing`, for another host's erasure of a path. It is set before the first step."""
    doubted: set[str] = field(default_factory=set)
    """The paths that stay, and may be the erased file's."""
    warn_writers: Callable[[str | None], None] = lambda lease: None
    """Told before a file goes that may be open for writing: in a lease's home, or in the store."""
    removed: Removed | None = None
    """For a plan whose steps remove files."""
    showing: Showing = Showing()
    is_trashed: bool = False
    holding: dict[tuple[str, str], None] = field(default_factory=dict)
    """The places and paths whose content or name matches."""
    _taken: set[str] = field(default_factory=set)

    def remembered(self) -> digest.Erasure | None:
        """The erasure as a copy remembers it."""
        path, text = self.selection.path, self.selection.text
        if not (path or text):
            return self.foreign and replace(self.foreign, former=[])
        ignore_case = bool(text and text.ignore_case)
        request = Erase(
            str(self.store), path=path, text=text.text if text else None, ignore_case=ignore_case
        )
        return replace(digest.Erasure.of(request), marks=[])

    def report(self, place: str, path: str | None, count: int) -> None:
        if count:
            self.erased.append(Erasure(str(self.store), place, path, count))

    def show(self, place: str, path: str | None, line: str | None) -> None:
        """`line` is None for one that must stay hidden."""
        key: object = (place, path) if line is None else line
        if self.showing.in_each_place:
            if line is None:
                return
            key = place, path, line
        if len(self.lines) <= self.showing.most:
            self.lines.setdefault(key, MatchingLine(str(self.store), place, path, line))

    def unsearched(self) -> list[str]:
        """Where a match may lie unseen."""
        unread = (each for each in self.stuck if "be read" in each)
        return [*unread, *self.not_reached]

    def takes(self, path: str, header: Header | None = None) -> bool:
        """Without a header to tell a sidecar by, it goes by what earlier locations have found."""
        if header is None:
            return path in self._taken or self.selection.takes(path, self.runtime)
        if is_taken := self.selection.takes(path, self.runtime, header):
            self._taken.add(path)
        return is_taken

    def doubt(self, shown: str, path: str) -> None:
        """Have the reply name something that stays, and that is at `path` in this store."""
        self.doubted.add(path)
        command = f"memoryd erase {quoted(str(self.store))} --path {quoted(path)}"
        self.not_reached.append(
            f"{shown}, which may be the same file and needs its own --path: `{command}`"
        )

    def may_be_copy(self, path: str) -> bool:
        """Whether its name suggests a copy of the erased file, under any name that that has had."""
        is_lock = path in (f"{name}.lock" for name in self.runtime.locked)
        return not is_lock and path in self._lookalikes

    @cached_property
    def _lookalikes(self) -> Lookalikes:
        """Not before `lineage` has found the earlier names."""
        if self.selection.path is None:
            return Lookalikes([])
        renamed_folders = _folders(self.same.former) - _folders(self.same.live)
        return Lookalikes([self.selection.path, *self.same.former, *renamed_folders])

    def is_named(self, path: str, header: Header | None = None) -> bool:
        """Whether the name alone must go, and with it whatever is stored under it."""
        return self.takes(path, header) or self.selection.is_in_name(path)

    def is_old_name(self, source: str | None, path: str) -> bool:
        return path in self.same.old_names.get(source, ())

    def cut(self, path: str, content: bytes) -> Cut | None:
        return self.selection.cut(path, content, self.runtime)

    def search(self, place: str, content: Content) -> bool:
        """Whether it holds the text. Notes its matching lines, and those in another case."""
        text, loose = self.selection.text, self.selection.in_any_case
        if not (text and loose and (loose.is_in(content) or _may_differ(text, content))):
            return False
        is_found = False
        for line, is_exact in _matches(text, loose, content):
            if is_exact and line is not None:
                self.show(place, content.path, line)
            if not is_exact:
                self.other_case.add(hash(line or content.path))
            is_found |= is_exact
        if is_found:
            self.holding[place, content.path] = None
        return is_found


def _may_differ(text: Text, content: Content) -> bool:
    """Folding case can join an accent to another letter, and so hide a match that has one."""
    return not text.canonical.isascii() and text.is_in(content)


def _matches(text: Text, loose: Text, content: Content) -> Iterator[tuple[str | None, bool]]:
    """Each matching line, or None for a match in binary data, and whether its case is right."""
    for window in content.windows(len(text.canonical)):
        exact = text.lines_in(window)
        yield from ((line, True) for line in exact)
        if not text.ignore_case:
            yield from ((line, False) for line in loose.lines_in(window).keys() - exact.keys())


class Location:
    """One kind of place where memory, or the name of a file, is kept."""

    covers: ClassVar[tuple[str, ...]]
    """Its tables and folders, as `store.db/versions`, `store/files` or `state/staging`."""

    def contents(self) -> Iterable[Content]:
        """All that it holds, for finding a text or a path of which only a digest is known.

        Each step, and each chunk that is read, is taken under the store's lock, but the lock is
        let go in between. So no transaction may be open across a `yield`.
        """
        raise NotImplementedError

    def plan(self, plan: Plan) -> None:
        """Add what it would remove, and the steps that do so."""
        raise NotImplementedError


def _folders(paths: Iterable[str]) -> set[str]:
    return {folder for path in paths for folder in places.parents(path)}
