import json
import subprocess
from pathlib import Path

from tests.support import needs

pytestmark = needs.program("bwrap")

BWRAP = ["bwrap", "--unshare-all", "--ro-bind", "/usr", "/usr"]
BWRAP += [
    word for name in ("bin", "lib", "lib64") for word in ("--symlink", f"usr/{name}", f"/{name}")
]


def test_a_sandbox_given_its_path_has_its_own_memory_and_no_other(daemon, home):
    daemon.seed("reviewer", {"secret": "theirs"})
    with daemon.client.mount("coder", home) as lease:
        binds = ["--bind", home, home, "--bind", lease.path, lease.path]
        script = f"echo mine > {home}/memories/a; find {daemon.state} -type f"
        seen = subprocess.check_output([*BWRAP, *binds, "/bin/sh", "-c", script], text=True)
    assert (seen, daemon.files("coder")) == (f"{lease.path}/a\n", {"a": "mine\n"})


TASK = """
import json, socket, sys
open("/memories/a", "w").write("mine")
for line in sys.stdin:
    path, method, parameters = json.loads(line)
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(path)
        except OSError as error:
            print(json.dumps({"error": type(error).__name__}), flush=True)
            continue
        call = {"method": "io.memoryd." + method, "parameters": parameters}
        connection.sendall(json.dumps(call).encode() + b"\\0")
        reply = b""
        while not reply.endswith(b"\\0"):
            reply += connection.recv(1) or sys.exit("the daemon hung up")
        print(reply[:-1].decode(), flush=True)
"""


@needs.program("/usr/bin/python3")
def test_a_sandbox_given_its_task_socket_reaches_no_other_store_even_after_a_restart(daemon):
    daemon.client.store("reviewer").facts.add("theirs")
    lease = daemon.client.mount("coder", task="41", task_socket=True)
    socket = Path(lease.socket)
    binds = ["--bind", lease.path, "/memories", "--ro-bind", socket.parent, "/task"]
    command = [*BWRAP, *binds, "/usr/bin/python3", "-c", TASK]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=daemon.env, **pipes) as task:

        def call(method, path=f"/task/{socket.name}", **parameters):
            print(json.dumps([path, method, parameters]), file=task.stdin, flush=True)
            reply = json.loads(task.stdout.readline())
            return reply["error"].rpartition(".")[2] if "error" in reply else reply["parameters"]

        call("Records.Add", store="coder", text="mine too")
        for restarted in False, True:
            if restarted:
                daemon.restart()
            found = call("Records.Search", store="coder", query="mine")["records"]
            assert {each["text"] for each in found} == {"mine", "mine too"}
            assert call("Records.List", store="reviewer") == "PermissionDenied"
            assert call("Host.Mount", store="reviewer") == "PermissionDenied"
            assert call("Host.ListStores", str(daemon.socket)) == "FileNotFoundError"
        lease.release()
        assert call("Records.List", store="coder") == "FileNotFoundError"
    assert daemon.files("coder") == {"a": "mine"}
