"""The user's login and settings, in a home for as long as a command runs.

A login is linked, so that a refresh reaches the user's own file, and every other task, at once. A
program that renames a new file over the link has that file carried back. Settings are copied, so
that no task changes the user's. Whatever the runner has put in the home stands.

Tasks that share a home share these too. Each holds a shared lock on the scratch folder, and the
last one out removes them, by the list in that folder. So does the next, if that one was killed.
"""

import fcntl
import glob
import json
import os
import posixpath
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from memoryd import fs
from memoryd.cli.launch.own_folder import OwnFolder, leads_to_store
from memoryd.model.errors import InvalidHome, MemorydError
from memoryd.model.runtimes import Place, Runtime, is_below
from memoryd.programs import program_of, strays
from memoryd.programs.base import MARK

_LIST = "brought.json"
_LARGEST_LOGIN = 16 << 20


@dataclass
class Brought:
    """One command's share in what has been brought into its home."""

    _home: fs.Folder
    _name: str
    _runtime: Runtime
    _mounted: Runtime
    """With only the places of this mount, to which nothing is brought."""
    own: OwnFolder
    _is_our_home: bool
    scratch: fs.Folder = field(init=False)
    notices: list[str] = field(default_factory=list)
    is_first: bool = False
    """Whether no other command of this runtime was in the home."""
    _failure: str = ""

    # Before the command

    def bring(self) -> None:
        try:
            while not self._join():
                os.close(self.scratch.fd)
        except OSError as error:
            raise InvalidHome(
                f"cannot bring your login and settings: {error.filename}: {error.strerror}."
            ) from None

    def _join(self) -> bool:
        """False if the scratch folder went meanwhile, or was a killed run's."""
        self.scratch = self._home.child(self._scratch_name, create=True)
        os.set_inheritable(self.scratch.fd, True)  # The command goes on if we are killed.
        self.is_first = is_first = self.scratch.try_lock()
        if not is_first:
            fcntl.flock(self.scratch.fd, fcntl.LOCK_SH)
        if os.fstat(self.scratch.fd).st_nlink == 0:
            return False
        if is_first and self.scratch.names():
            if not self._clear():
                raise InvalidHome(self.notices[-1])
            return False
        if is_first:
            try:
                self._fill()
            except OSError:
                self.take_back()
                raise
            fcntl.flock(self.scratch.fd, fcntl.LOCK_SH)
        return True

    @property
    def _scratch_name(self) -> str:
        return f".memoryd-run-{self._name.replace('/', '_')}"

    def _fill(self) -> None:
        links = dict(self._sources([*self._runtime.login, *self._runtime.extensions]))
        copies = {p: s for p, s in self._sources(self._runtime.settings) if p not in links}
        now = time.time()
        listed = {"paths": [*links, *copies], "time": now}
        self.scratch.write(_LIST, [json.dumps(listed).encode()], sync=False)
        for path, source in links.items():
            self._home.symlink(path, source)
        for path, source in copies.items():
            self._copy(source, path, now, ())

    def _sources(self, patterns: list[str]) -> Iterator[tuple[str, str]]:
        """Each path that the home lacks, with the first of the user's files that stands for it."""
        renamed, seen = program_of(self._name).renamed, set()
        # Inside another task, the own folder is that task's home, and its memory is no setting.
        is_nested = self.own.path == os.environ.get("MEMORYD_HOME")
        for pattern in patterns:
            root, to = self.own.path, self._runtime.brought_to
            if pattern.startswith("~/"):
                root, to, pattern = os.path.expanduser("~"), "", pattern[2:]
                if not self.own.is_usual:
                    continue
            for name in sorted(glob.glob(pattern, root_dir=root)):
                path, source = posixpath.join(to, renamed.get(name, name)), f"{root}/{name}"
                is_memory = (self._runtime if is_nested else self._mounted).takes(path)
                if is_memory or path in seen or self._home.stat(path) or not _is_users(source):
                    continue
                seen.add(path)
                yield path, source

    def _copy(self, source: str, path: str, now: float, above: tuple[str, ...]) -> None:
        """Links are followed, as the program would. Times are kept, to tell what a task changes."""
        real = os.path.realpath(source)
        try:
            if os.path.isfile(real) and _is_users(real):
                with open(real, "rb") as file:
                    found = os.fstat(file.fileno())
                    when = min(found.st_mtime_ns, int((now - 60) * 1e9))
                    self._home.write(
                        path, file, mode=found.st_mode | 0o600, mtime_ns=when, sync=False
                    )
            elif os.path.isdir(real) and real not in above and not is_below(self._home.path, real):
                for name in os.listdir(real):
                    if name in (".git", "node_modules", ".venv"):
                        self._home.symlink(f"{path}/{name}", f"{real}/{name}")
                    else:
                        self._copy(f"{real}/{name}", f"{path}/{name}", now, (*above, real))
        except PermissionError as error:
            self.notices.append(f"cannot bring {source}: {error.strerror}. The task lacks it.")

    # While it runs

    def carry_back(self) -> bool:
        """Give the user each login that the task has refreshed. False if one is still here."""
        try:
            brought = self._listed()[0]
            for name in self._runtime.login:
                path = posixpath.join(self._runtime.brought_to, name)
                source = os.path.realpath(f"{self.own.path}/{name}")
                # In a home of ours, one that wasn't brought is from a login during the task.
                if (path in brought or self._is_our_home) and self._home.is_file(path):
                    self._carry(path, source)
            program_of(self._name).carry_back(self.own.path, self.scratch.path)
        except (OSError, MemorydError) as error:
            cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else error
            self._failure = (
                f"a refreshed login may be in {self._home.path} alone, and stays there: {cause}"
            )
            return False
        return True

    def _carry(self, path: str, source: str) -> None:
        if self._home.has_writer(path):
            return
        found, content = self._home.stat(path), self._home.read(path, _LARGEST_LOGIN)
        if not (found and content):
            return
        target = source
        if os.path.exists(source) and os.stat(source).st_mtime_ns > found.st_mtime_ns:
            target = f"{source}.from-task-{os.urandom(3).hex()}"
            self.notices.append(f"{source} is newer than this task's login, which is in {target}.")
        fs.make_folders(os.path.dirname(target))
        fs.replace_file(target, content, mode=0o600)
        os.utime(target, ns=(found.st_mtime_ns, found.st_mtime_ns))
        spare = f"{self._scratch_name}/link-{os.getpid()}"
        self._home.unlink(spare)
        self._home.symlink(spare, source)
        self._home.exchange(spare, path)
        if self._home.is_file(spare) and (newer := self._home.read(spare)) != content:
            fs.replace_file(source, newer, mode=0o600)
        self._home.unlink(spare)

    # After it

    def take_back(self) -> None:
        try:
            if self.scratch.try_lock():
                self._clear()
            elif not self.carry_back():
                self.notices.append(self._failure)
        except OSError as error:
            self.notices.append(f"cannot remove {error.filename}: {error.strerror}.")
        with suppress(OSError):  # A child that the command left running has the lock too.
            fcntl.flock(self.scratch.fd, fcntl.LOCK_UN)

    def _clear(self) -> bool:
        if not self.carry_back():
            self.notices.append(self._failure)
            return False
        paths, since = self._listed()
        for name in self._runtime.login:
            path = posixpath.join(self._runtime.brought_to, name)
            if path in paths and not self._home.stat(path) and self._home.stat(self._scratch_name):
                self.notices.append(
                    f"the task removed its {name}, but yours stays. Log out outside memoryd."
                )
        aside = f".memoryd-unsaved-{os.urandom(4).hex()}"
        for path in strays.find(self._home, self._mounted, since):
            if any(is_below(path, each) for each in paths):
                # With the rest of its folder, if it is a skill.
                whole = path.removesuffix("/SKILL.md")
                fs.move_tree(self._home, whole, f"{aside}/{whole}")
                self.notices.append(
                    f"the task changed {path}, which isn't memory and isn't kept. It is in "
                    f"{self._home.join(aside)}. {strays.advice(self._runtime, path, '', '')}."
                )
        for path in (*paths, self._scratch_name):
            if self._home.stat(path):
                fs.remove_tree(self._home, path)
        return True

    def _listed(self) -> tuple[list[str], float]:
        """The task could have written the list, so it names nothing outside the home."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            listed = json.loads(self.scratch.read(_LIST))
            return [Place(path).home for path in listed["paths"]], float(listed["time"]) - 1
        return [], 0


def _is_users(source: str) -> bool:
    """Whether it exists, and is neither a store's memory nor a file that we wrote for a task."""
    if not os.path.exists(source) or leads_to_store(os.path.realpath(source)):
        return False
    with suppress(OSError):
        if os.path.isfile(source):
            with open(source, "rb") as file:
                return MARK.encode() not in file.read(len(MARK) + 8)
    return True
