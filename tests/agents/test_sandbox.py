import subprocess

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
