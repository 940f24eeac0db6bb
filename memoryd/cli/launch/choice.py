"""Which runtime a command is for, and where in the command its program is."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

_WRAPPERS = {
    "env": ("-u --unset -C --chdir", 0),
    "timeout": ("-s --signal -k --kill-after", 1),
    "flock": ("-w --timeout -E --conflict-exit-code", 1),
    "nice": ("-n --adjustment", 0),
    "ionice": ("-c --class -n --classdata", 0),
    "stdbuf": ("-i -o -e", 0),
    "time": ("-f --format -o --output", 0),
    "npx": ("-p --package", 0),
    "uvx": ("--from --with", 0),
    **dict.fromkeys(("taskset", "chrt"), ("", 1)),
    **dict.fromkeys(("nohup", "setsid", "bunx"), ("", 0)),
}
"""Programs that run the rest as a command: their options with a value, and their own operands."""
_PACKAGES = {
    "@anthropic-ai/claude-code": "claude",
    "@google/gemini-cli": "gemini",
    "@openai/codex": "codex",
    "@qwen-code/qwen-code": "qwen",
    "opencode-ai": "opencode",
}


@dataclass
class Unwrapped:
    """Where a command's program is, and what the wrappers before it change."""

    at: int = 0
    folder: str = ""
    variables: dict[str, str | None] = field(default_factory=dict)
    """None for one that is unset."""
    clears_variables: bool = False

    def overridden(self, env: Mapping[str, str]) -> list[str]:
        """Those of these variables that the program won't get."""
        usual = {} if self.clears_variables else env
        return [name for name in env if self.variables.get(name, usual.get(name)) != env[name]]


def unwrap(command: Sequence[str]) -> Unwrapped:
    found, words = Unwrapped(), list(command)
    while words and (wrapper := os.path.basename(words[0])) in _WRAPPERS:
        with_value, operands = _WRAPPERS[wrapper]
        del words[0]
        while words and (words[0].startswith("-") or (wrapper == "env" and "=" in words[0])):
            name, equals, value = words.pop(0).partition("=")
            if name in with_value.split() and words and not equals:
                value = words.pop(0)
            if wrapper == "env":
                _note_env(found, name, value)
        del words[:operands]
    found.at = len(command) - len(words) if words else 0
    return found


def _note_env(found: Unwrapped, name: str, value: str) -> None:
    if name in ("-", "-i", "--ignore-environment"):
        found.clears_variables, found.variables = True, {}
    elif name in ("-u", "--unset"):
        found.variables[value] = None
    elif name in ("-C", "--chdir"):
        found.folder = os.path.join(found.folder, value)
    elif not name.startswith("-"):
        found.variables[name] = value


def program_name(word: str) -> str:
    package = re.sub("(?<=.)@[^/]*$", "", word)
    return _PACKAGES.get(package) or os.path.basename(package)


def pick(programs: Mapping[str, str | None], command: Sequence[str]) -> str | None:
    """The first runtime whose program the command starts."""
    name = program_name(command[unwrap(command).at])
    return next((runtime for runtime, program in programs.items() if program == name), None)


def hidden_programs(programs: Mapping[str, str | None], command: Sequence[str]) -> list[str]:
    """Warnings for a known program that is a word of the command, or is started by its script."""
    start = r"(^|[;&|(\n]|\bexec )\s*(\w+=\S*\s+)*([^\s;]*/)?"
    return [
        f"if this starts {program}, it won't find its memory. Add `--runtime {runtime}`, or "
        "`--runtime generic` if it doesn't."
        for runtime, program in programs.items()
        if program and any(re.search(rf"{start}{re.escape(program)}(\s|$)", w) for w in command[1:])
    ]
