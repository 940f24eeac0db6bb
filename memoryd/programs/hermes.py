"""Hermes, whose profiles each have a home of their own below the usual one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from memoryd import fs
from memoryd.programs import arguments
from memoryd.programs.base import HEADING, Launch, Prepared, Program, Task
from memoryd.programs.settings_files import table

_PROFILE = "-p", "--profile"
_HINT = "HERMES_ENVIRONMENT_HINT"


class Hermes(Program):
    def prepare(self, task: Task) -> Prepared:
        """The block goes into a variable, since the only file for it, SOUL.md, is the user's."""
        return Prepared(env={_HINT: f"{HEADING}\n{task.block}"})

    def bypasses(self, home: fs.Folder) -> Iterator[tuple[str, str]]:
        """It follows `active_profile`, unless its home is itself a profile's."""
        with suppress(OSError):
            profile = home.read("active_profile", 256).strip()
            if profile not in (b"", b"default") and home.path.split("/")[-2] != "profiles":
                problem = (
                    "it sends Hermes to profiles/NAME/memories, past the store; "
                    "remove it, or pass `-p default`"
                )
                yield "active_profile", problem

    def own_folder(self, usual: str, home: str, given: Sequence[str]) -> str:
        profile = arguments.last(given, *_PROFILE)
        with suppress(OSError, ValueError):
            profile = profile or Path(usual, "active_profile").read_text().strip()
        folder = f"{usual}/profiles/{(profile or '').lower()}"
        return folder if profile and os.path.isdir(folder) else usual

    def launch(self, launch: Launch) -> None:
        # The variable outranks the user's own hint. In another task, it has that task's block.
        users = os.environ.get(_HINT, "").partition(HEADING)[0]
        if _HINT in launch.env or _HINT in os.environ:
            users = users or _hint_in(f"{launch.home}/config.yaml")
            launch.env[_HINT] = f"{users}\n\n{launch.env.get(_HINT, '')}".strip()
        # The home has the settings of the profile that was asked for, and stands for it.
        asked, rest = arguments.take(launch.theirs, *_PROFILE)
        if asked and launch.own.endswith(f"/profiles/{asked[-1].lower()}"):
            launch.theirs = rest


def _hint_in(path: str) -> str:
    import yaml

    with suppress(OSError, yaml.YAMLError), open(path, "rb") as file:
        return str(table(yaml.safe_load(file), "agent").get("environment_hint") or "")
    return ""


PROGRAM = Hermes()
