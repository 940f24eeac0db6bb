import subprocess

import pytest

from tests.support import needs
from tests.support.packaging import build_wheel, install

pytestmark = [
    pytest.mark.timeout(600),
    pytest.mark.skipif(not (needs.PROJECT / ".git").exists(), reason="needs a git clone"),
]


@pytest.mark.parametrize(
    ("version", "source"),
    [pytest.param(v, s, marks=needs.python(v)) for v, s in [("3.11", "git"), ("3.13", "wheel")]],
)
def test_installed_outside_the_checkout_it_serves_and_runs(stopped, tmp_path, version, source):
    package = build_wheel(tmp_path) if source == "wheel" else f"git+file://{needs.PROJECT}"
    install(f"python{version}", venv := tmp_path / "venv", package)
    memoryd, options = venv / "bin/memoryd", {"env": stopped.env, "cwd": "/", "text": True}
    with subprocess.Popen([memoryd, "serve"], stderr=subprocess.PIPE, **options) as serving:
        try:
            assert "daemon.started" in serving.stderr.readline()
            script = 'echo kept > "$MEMORYD_MEMORY_DIR/a"'
            subprocess.run([memoryd, "run", "coder", "--", "sh", "-c", script], **options)
        finally:
            serving.terminate()
            serving.communicate()
    assert (stopped.files("coder"), serving.returncode) == ({"a": "kept\n"}, 0)
    shown = subprocess.check_output([memoryd, "install", "--user", "--dry-run"], **options)
    assert f"ExecStart={memoryd} serve" in shown
    assert 'retention = "90d"' in shown
