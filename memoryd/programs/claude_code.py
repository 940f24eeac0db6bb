"""Claude Code, which takes its memory folder from the last `--settings` alone."""

import filecmp
import json
import os
import re
from contextlib import suppress
from functools import reduce
from pathlib import Path

from memoryd import fs
from memoryd.model.errors import InvalidArgument
from memoryd.programs import arguments, settings_files
from memoryd.programs.base import Launch, Prepared, Program, Task, turned_off
from memoryd.programs.settings_files import Table, table


class ClaudeCode(Program):
    def prepare(self, task: Task) -> Prepared:
        rules = [
            f"{tool}(/{_literal(each.path)}/**)"
            for each in task.shared
            for tool in (["Read"] if each.mode == "readonly" else ["Read", "Edit"])
        ]
        given, others = arguments.take(task.args, "--settings")
        if not (rules and given and given[-1].startswith("{")):
            return Prepared()
        settings = settings_files.parse(given[-1], "the runtime's --settings")
        settings = settings_files.merged(settings, {"permissions": {"allow": rules}})
        return Prepared(args=["--settings", json.dumps(settings), *others])

    def launch(self, launch: Launch) -> None:
        # Only here, since a runner that mounts by itself hasn't brought the login.
        launch.env["CLAUDE_CONFIG_DIR"] = launch.home
        if os.path.islink(login := f"{launch.home}/.credentials.json"):
            # Then all tasks take one lock for a refresh, whose token can be used only once.
            folder = os.path.dirname(os.readlink(login))
            if os.path.isabs(folder) and "CLAUDE_SECURESTORAGE_CONFIG_DIR" not in os.environ:
                launch.env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = folder
        settings = _join_settings(launch)
        _join_prompts(launch)
        _anchor_imports(launch)
        causes = _switches_off(launch, settings)
        launch.notices += [turned_off(cause, "Claude Code") for cause in causes]
        if os.path.islink(launch.memory):
            launch.notices.append("Claude Code won't write through a link. Use the mode copy.")
        resumes = arguments.has(launch.theirs, "-c", "--continue", "-r", "--resume")
        if resumes and not os.path.isdir(f"{launch.home}/projects"):
            launch.notices.append("this home has no conversation. Keep one with --home, to resume.")


def _switches_off(launch: Launch, given: Table) -> list[str]:
    files = f"{launch.home}/settings.json", ".claude/settings.json", ".claude/settings.local.json"
    settings = reduce(settings_files.merged, [*map(settings_files.peek, files), given])
    causes = [flag for flag in ("--bare", "--safe-mode") if arguments.has(launch.theirs, flag)]
    if settings.get("autoMemoryEnabled") is False:
        causes.append("the setting autoMemoryEnabled")
    env = {**os.environ, **table(settings, "env")}
    names = "CLAUDE_CODE_DISABLE_AUTO_MEMORY", "CLAUDE_CODE_SIMPLE"
    return causes + [e for e in names if str(env.get(e)).lower() in ("1", "true", "yes", "on")]


def _is_copy(launch: Launch, name: str) -> bool:
    with suppress(OSError):
        is_elsewhere = not os.path.samefile(launch.own, launch.home)
        return is_elsewhere and filecmp.cmp(f"{launch.own}/{name}", f"{launch.home}/{name}", False)
    return False


def _anchor_imports(launch: Launch) -> None:
    """An `@docs/style.md` in the user's instructions starts at the user's own folder."""

    def anchored(found: re.Match[bytes]) -> bytes:
        path = os.path.normpath(os.path.join(os.fsencode(launch.own), found[1]))
        return b"@" + path.replace(b" ", b"\\ ") if os.path.isfile(path) else found[0]

    if _is_copy(launch, "CLAUDE.md"):
        copy = Path(launch.home, "CLAUDE.md")
        times, text = copy.stat(), copy.read_bytes()
        if (changed := re.sub(rb"(?<!\S)@([^\s/~]\S*)", anchored, text)) != text:
            fs.replace_file(str(copy), changed, mode=0o600)
            os.utime(copy, ns=(times.st_atime_ns, times.st_mtime_ns))


def _literal(path: str) -> str:
    return re.sub(r"[][*?\\]", r"\\\g<0>", path)


def _join_prompts(launch: Launch) -> None:
    """Add the user's `--append-system-prompt-file` to ours, since it takes only the last."""
    given, others = arguments.take(launch.theirs, "--append-system-prompt-file")
    if given and (ours := launch.env.get("MEMORYD_PROMPT")):
        try:
            with open(given[-1], "rb") as users, open(ours, "ab") as file:
                file.write(b"\n" + users.read())
        except OSError as error:
            raise InvalidArgument(f"cannot use {error.filename}: {error.strerror}.") from None
        launch.theirs = others


def _join_settings(launch: Launch) -> Table:
    """Make one `--settings` of the user's and ours."""
    ours, others = arguments.take(launch.ours, "--settings")
    given, launch.theirs = arguments.take(launch.theirs, "--settings")
    is_file = bool(given) and not given[-1].lstrip().startswith("{")
    settings: Table = {}
    if given:
        settings = _of_file(given[-1]) if is_file else settings_files.parse(given[-1], "--settings")
    for each in ours:
        added = settings_files.parse(each, "--settings") if "{" in each else _of_file(each)
        settings = settings_files.merged(settings, added)
    if _is_copy(launch, "settings.json"):
        users = _anchored(settings_files.peek(f"{launch.own}/settings.json"), launch.own)
        rules = table(users, "permissions")
        moved = {
            key: [e for e in rules.get(key) or () if f"(/{launch.own}/" in str(e)]
            for key in ("deny", "ask", "allow")
        }
        if any(moved.values()):
            settings = settings_files.merged(settings, {"permissions": moved})
    servers = table(settings_files.peek(f"{launch.home}/.claude.json"), "mcpServers")
    if names := settings_files.memoryd_servers(servers):  # Headless, it can't ask.
        allowed = {"permissions": {"allow": [f"mcp__{name}" for name in names]}}
        settings = settings_files.merged(settings, allowed)
    value = json.dumps(settings)
    if is_file:  # It may hold a key, which other users would see in the arguments.
        launch.scratch.write(name := f"settings-{os.getpid()}.json", [value.encode()])
        value = launch.scratch.join(name)
    launch.ours = ["--settings", value, *others]
    return settings


def _of_file(path: str) -> Table:
    return _anchored(settings_files.read(path), os.path.dirname(os.path.abspath(path)))


def _anchored(settings: Table, folder: str) -> Table:
    """A rule such as `Read(/secrets)` starts at its file's folder, and must stay there."""
    for rules in table(settings, "permissions").values():
        for n, rule in enumerate(rules if isinstance(rules, list) else []):
            if found := re.match(r"(Read|Edit|Write)\((?=/[^/])", str(rule)):
                rules[n] = f"{found[0]}/{folder}{rule[found.end() :]}"
    return settings


PROGRAM = ClaudeCode()
