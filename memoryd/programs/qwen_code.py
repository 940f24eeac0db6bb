"""Qwen Code, which has no tool that writes when headless, unless a rule allows one."""

import os
from collections.abc import Sequence
from itertools import pairwise

from memoryd.programs import arguments, settings_files
from memoryd.programs.base import Launch, Program, turned_off

_SUBCOMMANDS = {
    *("auth", "board", "channel", "extensions", "hooks", "mcp", "review", "sandbox", "serve"),
    *("sessions", "update"),
}


class QwenCode(Program):
    def launch(self, launch: Launch) -> None:
        if os.environ.get("QWEN_CODE_MEMORY_LOCAL") == "1":
            launch.notices.append(
                "QWEN_CODE_MEMORY_LOCAL keeps Qwen Code's project memory in the working folder, "
                "past the store. Unset it."
            )
        if launch.theirs and launch.theirs[0] in _SUBCOMMANDS:
            return
        causes = [flag for flag in ("--bare", "--safe-mode") if arguments.has(launch.theirs, flag)]
        if _setting(launch, "memory", "enableManagedAutoMemory") is False:
            causes.append("the setting memory.enableManagedAutoMemory")
        launch.notices += [turned_off(cause, "Qwen Code") for cause in causes]
        launch.ours += [f"--allowed-tools=read_file(/{each.path}/**)" for each in launch.shared]
        mode = _approval_mode(launch)
        if mode not in ("auto", "default") or not _is_headless(launch.theirs):
            return
        # With the tools back, `auto` would let them write all over the working folder.
        launch.theirs = arguments.take(launch.theirs, "--approval-mode")[1]
        for folder in launch.memory, *(e.path for e in launch.shared if e.mode != "readonly"):
            launch.ours += [f"--allowed-tools={t}(/{folder}/**)" for t in ("edit", "write_file")]
        launch.ours.append("--approval-mode=default")


def _approval_mode(launch: Launch) -> object:
    if arguments.has(launch.theirs, "-y", "--yolo"):
        return "yolo"
    given = arguments.last(launch.theirs, "--approval-mode")
    return given or _setting(launch, "tools", "approvalMode") or "auto"


def _setting(launch: Launch, section: str, key: str) -> object:
    """The project's, or else the user's."""
    files = map(settings_files.peek, (".qwen/settings.json", f"{launch.home}/settings.json"))
    values = (settings_files.table(each, section).get(key) for each in files)
    return next((value for value in values if value is not None), None)


def _is_headless(given: Sequence[str]) -> bool:
    if arguments.has(given, "-i", "--prompt-interactive", "--acp"):
        return False
    has_prompt = any(
        not (before.startswith("-") or word.startswith("-"))
        for before, word in pairwise(["", *given])
    )
    return has_prompt or arguments.has(given, "-p", "--prompt") or not os.isatty(0)


PROGRAM = QwenCode()
