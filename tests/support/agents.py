"""The real coding agents, each set up as a logged-in user would have it, with a scripted model.

Every login here is made up. Update checks and telemetry are off, and only loopback is there.
"""

import json
import re
import shlex
import subprocess
from itertools import count
from pathlib import Path

from tests.support import needs
from tests.support.daemon import MEMORYD
from tests.support.files import tree
from tests.support.scripted_model import Model

needed = needs.agent(".venv-agents/.done")
BIN = needs.PROJECT / ".venv-agents/node_modules/.bin"
MANUAL = needs.PROJECT / "docs/runtimes.md"
QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DO_NOT_TRACK": "1",
    "OPENCLAW_DISABLE_BONJOUR": "1",
    "OPENCLAW_NO_AUTO_UPDATE": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
}


class Scripts(Model):
    """A script for each task, which it knows by the word in its prompt."""

    def __init__(self):
        super().__init__(background=self._next)
        self.scripts, self.heard, self.consolidator = {}, {}, lambda _: "done"

    def _next(self, text):
        if "Memory Writing Agent: Phase 2" in text:
            return self.consolidator(text)
        words = re.findall(r"task\d+go", text)
        if not words or not ('"tools": [{' in text or "additional_tools" in text):
            return "done"
        self.heard.setdefault(words[-1], []).append(text)
        step = self.scripts[words[-1]].pop(0) if self.scripts[words[-1]] else "done"
        return step(text) if callable(step) else step


class Ran:
    def __init__(self, done, requests):
        self.stderr, self.requests = done.stderr, requests
        self.prompt = requests[0] if requests else None
        self.notices = [line for line in done.stderr.splitlines() if line.startswith("memoryd: ")]


class Agent:
    runtime = own = None
    tools = "read_file", "write_file", "file_path"
    may_write = ()
    """The arguments with which it can write any file at all."""

    def __init__(self, daemon, model):
        self.daemon, self.model, self.user = daemon, model, Path(daemon.env["HOME"])
        (temporary := daemon.root / "tmp").mkdir()
        folders = BIN, needs.PROJECT / ".venv-node/bin", Path(MEMORYD).parent, "/usr/bin", "/bin"
        self.env = QUIET | {
            "PATH": ":".join(map(str, folders)),
            "HOME": str(self.user),
            "TMPDIR": str(temporary),
            # Node.js would otherwise compile each program again for every test.
            "NODE_COMPILE_CACHE": str(needs.PROJECT / ".venv-agents/compiled"),
            "MEMORYD_SOCKET": str(daemon.socket),
        }
        self._tasks = count()
        self.log_in()

    @property
    def line(self):
        """The command in the manual's table."""
        row = re.search(rf"^\| `{self.runtime}` \| `-- (.*?)`", MANUAL.read_text(), re.M)
        return shlex.split(row[1])

    def folder(self):
        """A new checkout, with the same name as the others."""
        (folder := self.daemon.root / f"src/{next(self._tasks)}/app").mkdir(parents=True)
        subprocess.run(["git", "init", "-q", folder], check=True)
        return folder

    def outside(self, *command, **options):
        options = {"env": self.env, "cwd": self.daemon.root, "input": "", **options}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def task(self, *steps, store="coder", options=(), line=None, more=(), cwd=None):
        word = f"task{next(self._tasks)}go"
        self.model.scripts[word] = list(steps)
        command = [word if each == "..." else each for each in [*(line or self.line), *more]]
        run = MEMORYD, "run", store, *options, "--", *command
        done = self.outside(*run, cwd=cwd or self.folder())
        return Ran(done, self.model.heard.get(word, []))

    def use_files(self, folder, name, other_folder, other_name):
        """Steps that read one file and write another, in folders that the prompt names."""

        def read(request):
            return self.read(f"{self.found(folder, request)}/{name}")

        def write(request):
            return self.write(f"{self.found(other_folder, request)}/{other_name}", "Noted")

        return read, write

    def read(self, path):
        return self.tools[0], {self.tools[2]: path}

    def write(self, path, text):
        return self.tools[1], {self.tools[2]: path, "content": text}

    def found(self, pattern, request):
        return re.search(rf"{re.escape(self.env['TMPDIR'])}/[\w./-]*?{pattern}", request)[0]


class Claude(Agent):
    runtime, own = "claude-code", ".claude"
    tools = "Read", "Write", "file_path"

    def log_in(self):
        login = {"accessToken": "sk-ant-oat01-made-up", "refreshToken": "made-up"}
        login |= {"expiresAt": 4102444800000, "scopes": ["user:inference"]}
        files = {
            ".claude/.credentials.json": json.dumps({"claudeAiOauth": login}),
            ".claude/settings.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": self.model.url}}),
            ".claude/CLAUDE.md": "The user's own rule",
            ".claude.json": '{"hasCompletedOnboarding": true}',
        }
        tree(self.user, files)

    def save(self, text, fact):
        def path(request):
            return {"file_path": self.found("/memories/", request) + "MEMORY.md"}

        return lambda r: ("Read", path(r)), lambda r: ("Write", path(r) | {"content": text})


class Codex(Agent):
    runtime, own = "codex", ".codex"
    may_write = "--sandbox", "workspace-write"

    def log_in(self):
        config = f"""model_provider = "mock"
            check_for_update_on_startup = false
            analytics.enabled = false
            [model_providers.mock]
            name = "mock"
            base_url = "{self.model.url}/v1"
            wire_api = "responses"
            requires_openai_auth = true
        """
        files = {
            ".codex/auth.json": '{"OPENAI_API_KEY": "made-up"}',
            ".codex/config.toml": config,
            ".codex/AGENTS.md": "The user's own rule",
        }
        tree(self.user, files)

    def read(self, path):
        return self.call("exec_command", cmd=f"cat {path}")

    def write(self, path, text):
        return self.call("exec_command", cmd=f"printf {text} > {path}")

    def call(self, tool, **arguments):
        return "exec", f"text(await tools.{tool}({json.dumps(arguments)}))", "functions"

    def save(self, text, fact):
        name = f"2026-01-01T00-00-00-{fact.lower().replace(' ', '-')}.md"
        return [self.call("memories__add_ad_hoc_note", filename=name, note=fact)]


class Gemini(Agent):
    runtime, own = "gemini", ".gemini"

    def log_in(self):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-2.5-flash"},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
        }
        files = {
            ".gemini/settings.json": json.dumps(settings),
            ".gemini/.env": f"GEMINI_API_KEY=made-up\nGOOGLE_GEMINI_BASE_URL={self.model.url}\n",
            ".gemini/trustedFolders.json": json.dumps({str(self.daemon.root): "TRUST_FOLDER"}),
            ".gemini/projects.json": json.dumps({"projects": {"/elsewhere/app": "app"}}),
        }
        tree(self.user, files)

    def save(self, text, fact):
        def path(request):
            return {"file_path": self.found("/memory/MEMORY.md", request)}

        return [lambda request: ("write_file", path(request) | {"content": text})]


class OpenClaw(Agent):
    runtime, own = "openclaw", ".openclaw"
    tools = "read", "write", "path"

    def log_in(self):
        provider = f"--custom-base-url={self.model.url}/v1 --custom-model-id=mock"
        onboard = f"""openclaw onboard --non-interactive --accept-risk --auth-choice=custom-api-key
            {provider} --custom-api-key=dummy --custom-provider-id=mock
            --skip-health --skip-channels --skip-skills --skip-daemon"""
        self.outside(*onboard.split())
        paste = "openclaw", "models", "auth", "paste-api-key", "--provider", "mock"
        self.outside(*paste, input="made-up-key\n")

    def save(self, text, fact):
        return [("write", {"path": "MEMORY.md", "content": text})]


class Qwen(Agent):
    runtime, own = "qwen-code", ".qwen"

    def log_in(self):
        settings = {
            "security": {"auth": {"selectedType": "openai"}},
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
        }
        login = f"OPENAI_API_KEY=made-up\nOPENAI_BASE_URL={self.model.url}/v1\nOPENAI_MODEL=mock\n"
        files = {".qwen/settings.json": json.dumps(settings), ".qwen/.env": login}
        tree(self.user, files | {".qwen/QWEN.md": "The user's own rule"})

    def save(self, text, fact, where="/memory/MEMORY.md"):
        def path(request):
            return {"file_path": self.found(where, request)}

        return lambda r: ("read_file", path(r)), lambda r: (
            "write_file",
            path(r) | {"content": text},
        )


class Opencode(Agent):
    runtime, own = "opencode", ".config/opencode"
    tools = "read", "write", "filePath"

    def log_in(self):
        provider = {"npm": "@ai-sdk/openai-compatible", "models": {"mock": {}}}
        provider["options"] = {"baseURL": f"{self.model.url}/v1"}
        config = {"$schema": "opencode", "model": "mock/mock", "provider": {"mock": provider}}
        files = {
            ".config/opencode/opencode.json": json.dumps(config | {"autoupdate": False}),
            ".config/opencode/AGENTS.md": "The user's own rule",
            ".local/share/opencode/auth.json": '{"mock": {"type": "api", "key": "made-up"}}',
        }
        tree(self.user, files)

    def save(self, text, fact):
        def path(request):
            return {"filePath": self.found("/opencode/AGENTS.md", request)}

        return lambda r: ("read", path(r)), lambda r: ("write", path(r) | {"content": text})


EVERY = Claude, Codex, Gemini, OpenClaw, Qwen, Opencode
