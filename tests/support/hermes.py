"""The real Hermes program, with a scripted model on loopback."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import needs
from tests.support.offline import offline

HERMES = needs.PROJECT / ".venv-hermes/bin/hermes"
needed = needs.agent(".venv-hermes/bin/hermes")


@contextmanager
def model():
    """Until it ends, the test's processes can reach nothing but this model."""
    with offline(), Model() as server:
        yield server


class Model(ThreadingHTTPServer):
    """Makes the tool calls in `script`, one a turn, and otherwise says "done"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = []
        self.requests = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)

    def configure(self, home, **more):
        config = {
            "model": {
                "provider": "custom",
                "default": "mock",
                "base_url": f"http://127.0.0.1:{self.server_port}/v1",
                "api_key": "dummy",
                "context_length": 128000,
            },
            "model_catalog": {"enabled": False},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        }
        (home / "config.yaml").write_text(json.dumps(config | more))
        # A fresh answer on file is the only switch that its update check has.
        (installed,) = HERMES.parents[1].glob("lib/*/site-packages/hermes_agent-*.dist-info")
        checked = {"ts": time.time(), "behind": 0, "ver": installed.stem.partition("-")[2]}
        (home / ".update_check").write_text(json.dumps(checked))

    def heard(self, role):
        """What the messages of this role have said."""
        messages = (message for request in self.requests for message in request["messages"])
        return "\n".join(str(each["content"]) for each in messages if each["role"] == role)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/chat/completions":
            self.send_error(404)
            return
        self.server.requests.append(request)
        delta, reason = {"role": "assistant", "content": "done"}, "stop"
        if self.server.script and request.get("tools"):
            name, arguments = self.server.script.pop(0)
            function = {"name": name, "arguments": json.dumps(arguments)}
            id = f"call{len(self.server.requests)}"
            call = {"index": 0, "id": id, "type": "function", "function": function}
            delta, reason = {"role": "assistant", "tool_calls": [call]}, "tool_calls"
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        chunk = {"id": "1", "object": "chat.completion.chunk", "model": "mock", "choices": [choice]}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_):
        pass


def remember(text):
    return "memory", {"action": "add", "target": "memory", "content": text}


def task(daemon, model, store, *options, arguments=("-z", "go", "-t", "memory"), config=()):
    """Run Hermes under `memoryd run`, in a fresh home, which is returned."""
    model.requests.clear()
    model.configure(home := daemon.home(), **dict(config))
    mount = "--runtime", "hermes", "--home", home, *options
    daemon.command("run", store, *mount, "--", HERMES, *arguments, cwd=home)
    return home
