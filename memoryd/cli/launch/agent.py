"""Starting an agent's program in a home, as it would start outside one."""

import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from memoryd import fs
from memoryd.cli.launch import choice, own_folder, transcripts
from memoryd.cli.launch.brought import Brought
from memoryd.model.api import load
from memoryd.model.names import StoreName
from memoryd.model.profiles import with_profile
from memoryd.model.runtimes import Runtime
from memoryd.programs import own_memory, program_of
from memoryd.programs.base import Launch


class Agent:
    """One command of a known runtime, from before its mount until it has ended."""

    def __init__(
        self, name: str, definitions: Mapping[str, Any], command: Sequence[str], home: fs.Folder
    ) -> None:
        self._name, self._command, self._home = name, list(command), home
        self._known = {each: load(Runtime, keys) for each, keys in definitions.items()}
        self._runtime, self._program = self._known[name], program_of(name)
        self._wrappers = choice.unwrap(command)
        wanted, at = self._runtime.program, self._wrappers.at
        self._is_program = wanted in (None, choice.program_name(command[at]))
        self._first_argument = at + 1 if wanted else 1
        self._brought: Brought | None = None
        self._transcripts_of: StoreName | None = None

    @property
    def _arguments(self) -> list[str]:
        return self._command[self._first_argument :] if self._is_program else []

    def prepare(self, parameters: Mapping[str, Any], *, is_our_home: bool) -> None:
        """Refuse a home that the mount would strip, and bring the user's login and settings."""
        home, workdir = self._home, parameters.get("workdir") or self._home.path
        project = self._program.project(home, workdir)
        mounted = self._runtime.for_task(parameters["include"], workdir, project)
        if (parameters["mode"] or mounted.mode) in ("link", "copy"):
            places = mounted.every_place if parameters["conversation"] else mounted.paths
            own_folder.refuse_stripping(home, places, self._name, parameters["store"], self._known)
        own = own_folder.find(self._name, self._runtime, home.path, self._arguments)
        if own:
            brought = Brought(home, self._name, self._runtime, mounted, own, is_our_home)
            brought.bring()
            self._brought = brought
            is_users = os.path.realpath(own.path) == os.path.realpath(
                home.join(self._runtime.brought_to)
            )
            if brought.is_first and not (is_our_home or is_users):
                source_home = parameters["source_home"]
                store = StoreName.parse(with_profile(parameters["store"], source_home, workdir))
                transcripts.begin(home, self._name, self._runtime, store)
                self._transcripts_of = store

    def import_hint(self, store: str) -> list[str]:
        """Tell the user how to give a new store what their own folder remembers, if anything."""
        with suppress(OSError):
            if self._brought and not os.environ.get("MEMORYD_LEASE"):
                with fs.Folder.open(own := self._brought.own.path) as folder:
                    if own_memory.exists(folder, self._name, self._runtime):
                        command = shlex.join(
                            ["memoryd", "import", store, own, "--runtime", self._name]
                        )
                        lacking = f"{store} is new, and lacks what {own} remembers."
                        return [f"{lacking} To add that: {command}"]
        return []

    def launch(
        self, env: Mapping[str, str], arguments: Sequence[str]
    ) -> tuple[list[str], dict[str, str], list[str]]:
        """The command and its variables, given those of the mount, and what to tell the user."""
        env, ours, theirs, notices = dict(env), list(arguments), self._arguments, []
        if brought := self._brought:
            memory, own = env["MEMORYD_MEMORY_DIR"], brought.own.path
            launch = Launch(self._home.path, memory, own, brought.scratch, env, ours, theirs)
            self._program.launch(launch)
            ours, theirs, notices = launch.ours, launch.theirs, self._told() + launch.notices
        if lost := [e for e in self._wrappers.overridden(env) if not e.startswith("MEMORYD_")]:
            notices.append(
                f"the command's `env` takes {', '.join(lost)} from it, so it may use other memory "
                "than its store. Put that `env` before `memoryd`."
            )
        if self._is_program:
            return [*self._command[: self._first_argument], *ours, *theirs], env, notices
        if ours:
            notices.append(f"{self._runtime.program} needs these arguments: {shlex.join(ours)}")
        return self._command, env, notices

    def tend(self) -> None:
        if self._brought:
            self._brought.carry_back()

    def finish(self) -> list[str]:
        """Returns what to tell the user."""
        if self._brought:
            self._brought.take_back()
        if self._transcripts_of:
            with suppress(OSError):  # Then all that is there counts as this store's.
                transcripts.end(self._home, self._name, self._runtime, self._transcripts_of)
        return self._told()

    def work_left(self) -> list[str]:
        """After the release: the names of what it has made in its home."""
        names = os.listdir(self._home.path) if self._program.works_in_home else []
        return sorted(name for name in names if not name.startswith("."))

    def _told(self) -> list[str]:
        if self._brought is None:
            return []
        notices, self._brought.notices = self._brought.notices, []
        return notices
