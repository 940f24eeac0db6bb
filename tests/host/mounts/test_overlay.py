"""Homes in an overlay's lower layer, as in any container image."""

import os
import subprocess

import pytest

from tests.support import needs
from tests.support.files import tree

pytestmark = needs.root
OWN = {"MEMORY.md": "from the image\n", "topics/deep/go.md": "gofmt\n"}


@pytest.fixture(params=["one filesystem", "two"])
def image(request, tmp_path):
    """Gives a home that is in the lower layer, with these files."""
    lower, upper, work, merged = folders = [tmp_path / n for n in ("lower", "up", "work", "merged")]
    mounted = []

    def mount(*arguments):
        subprocess.run(["mount", *arguments], check=True)
        mounted.append(arguments[-1])

    def home(files):
        for folder in folders:
            folder.mkdir()
        if request.param == "two":
            mount("-t", "tmpfs", "tmpfs", lower)
        tree(lower / "home", files | {"config": ""})
        options = f"lowerdir={lower},upperdir={upper},workdir={work},redirect_dir=off,xino=off"
        mount("-t", "overlay", "-o", options, "overlay", merged)
        return merged / "home"

    yield home
    for path in reversed(mounted):
        subprocess.run(["umount", "--lazy", path], check=True)


@pytest.mark.parametrize("mode", ["copy", "link"])
@pytest.mark.parametrize("own", [{}, OWN], ids=["empty", "with memories"])
def test_run_keeps_what_the_image_held_and_the_task_wrote(daemon, image, mode, own):
    home = image({f"memories/{path}": text for path, text in own.items()})
    script = 'echo new > "$MEMORYD_MEMORY_DIR/new.md"'
    done = daemon.command("run", "coder", "--mode", mode, "--home", home, "--", "sh", "-c", script)
    assert done.stderr == ("memoryd: moved 2 files into coder/default.\n" if own else "")
    assert (daemon.files("coder"), os.listdir(home)) == (own | {"new.md": "new\n"}, ["config"])


def test_a_file_of_the_image_is_migrated(daemon, image):
    home = image({"AGENTS.md": "from the image\n"})
    with daemon.client.mount("coder", home, runtime="deepagents") as lease:
        assert (lease.migration.added, lease.migration.conflicts) == (["AGENTS.md"], [])
        tree(home, {"AGENTS.md": "from the image\nnew\n"})
    assert daemon.files("coder") == {"AGENTS.md": "from the image\nnew\n"}


def test_readonly_gives_the_images_memories_back(daemon, image):
    daemon.seed("coder", {"a": "the store's"})
    home = image({f"memories/{path}": text for path, text in OWN.items()})
    with daemon.client.mount("coder", home, mode="readonly"):
        assert tree(home / "memories") == {"a": "the store's"}
    assert (tree(home / "memories"), sorted(os.listdir(home))) == (OWN, ["config", "memories"])


def test_a_lease_that_lasts_as_long_as_its_home_outlasts_the_first_write_there(daemon, image):
    lease = daemon.client.mount("coder", home := image({}), mode="direct", pid=None)
    (home / "first").write_text("")
    assert daemon.leases() == [lease.lease]


@pytest.mark.parametrize("nth", [1, 2, 3, 4])
def test_a_kill_while_the_images_memories_are_moved_loses_none(daemon, image, nth):
    home = image({f"memories/{path}": text for path, text in OWN.items()})
    with daemon.paused("move a tree", lambda: daemon.impatient.mount("coder", home), nth=nth):
        daemon.kill()
    daemon.start().client.mount("coder", home).release()
    assert (daemon.files("coder"), daemon.conflicts("coder"), tree(home)) == (
        OWN,
        [],
        {"config": ""},
    )
