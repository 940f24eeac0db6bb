import asyncio
import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from memoryd import AsyncClient


@pytest.fixture(params=["blocking", "asynchronous"])
def either(request, daemon):
    """Each kind of client, and a function that gives the result of one of its calls."""
    if request.param == "blocking":
        yield daemon.client, lambda result: result
        return
    with asyncio.Runner() as runner, closing(AsyncClient(daemon.socket)) as client:
        yield client, runner.run


class Endpoint(ThreadingHTTPServer):
    """A model's API that gives each of `replies` in turn: a body, a status, or None to hang."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = []
        self.requests = []
        self.over = threading.Event()

    def complete(self, *changes, reason="stop"):
        """Script a chat completion that asks for these changes."""
        message = {"role": "assistant", "content": json.dumps({"changes": changes})}
        self.replies.append({"choices": [{"message": message, "finish_reason": reason}]})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        if (reply := self.server.replies.pop(0)) is None:
            self.server.over.wait()
        elif isinstance(reply, int):
            self.send_error(reply)
        else:
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()
