import base64
import os

import pytest

from tests.support import needs
from tests.support.daemon import DAY
from tests.support.files import tree


@pytest.mark.parametrize(
    ("content", "effect", "mended"),
    [
        ("\ufeffa\n§\nb".encode(), "blocks the first entry", "a\n§\nb"),
        ("a\r\n§\r\nb".encode(), "reads as LF", "a\n§\nb"),
        (b"caf\xe9" + "\n§\nb".encode(), "drops all of its memory", "café\n§\nb"),
        ("a\n\n§\nb".encode(), "refuses to replace or remove", "a\n§\nb"),
    ],
    ids=["BOM", "CRLF", "Latin-1", "blank line"],
)
def test_doctor_says_what_hermes_will_do_and_mends_it_after_a_snapshot(
    daemon, home, content, effect, mended
):
    tree(home / "memories", {"MEMORY.md": content})
    with daemon.client.mount("coder", home, runtime="hermes") as lease:
        assert effect in lease.warnings[0]
    printed = daemon.command("doctor", "coder", status=1).stdout
    assert effect in printed and "--fix mends this" in printed
    assert "Fixed" in daemon.command("doctor", "coder", "--fix").stdout
    assert daemon.files("coder")["MEMORY.md"] == mended
    before = daemon.client.log("coder").snapshots[1].id
    assert base64.b64decode(daemon.client.cat("coder", before, "MEMORY.md").base64) == content
    assert daemon.command("doctor").stdout == "Nothing is wrong.\n"


def test_a_file_over_its_limit_is_reported_and_never_cut(daemon):
    daemon.seed("coder", {"USER.md": "é" * 1376}, runtime="hermes")
    (finding,) = daemon.client.doctor("coder", fix=True).findings
    assert "1,376 characters of 1,375" in finding.problem and not finding.fixed
    assert daemon.files("coder") == {"USER.md": "é" * 1376}


def test_an_unreadable_file_is_made_readable(daemon):
    daemon.seed("coder", {"MEMORY.md": "a"}, runtime="hermes")
    (path := daemon.folder("coder") / "files/MEMORY.md").chmod(0)
    (finding,) = daemon.client.doctor("coder", fix=True).findings
    assert "next add destroys it" in finding.problem and finding.fixed
    assert path.stat().st_mode & 0o400


@needs.root
def test_a_file_of_the_wrong_owner_is_given_back(stopped):
    stopped.privileged = True
    daemon = stopped.start()
    daemon.seed("coder", {"MEMORY.md": "a"}, runtime="hermes", owner="10000")
    os.chown(path := daemon.folder("coder") / "files/MEMORY.md", 0, 0)
    assert [each.fixed for each in daemon.client.doctor("coder", fix=True).findings] == [True]
    assert path.stat().st_uid == 10000


def test_a_replaced_link_is_put_back_and_its_content_kept(daemon, home):
    lease = daemon.client.mount("coder", home)
    (home / "memories").unlink()
    tree(home / "memories", {"a": "1"})
    assert "was replaced" in daemon.command("doctor", home.name, status=1).stdout
    daemon.command("doctor", home, "--fix")
    assert (os.readlink(home / "memories"), daemon.files("coder")) == (lease.path, {"a": "1"})


def test_a_link_to_a_pruned_store_is_mended_by_bringing_it_back(daemon, home):
    daemon.client.mount("coder", home, ttl_seconds=1)
    daemon.let_pass(2)
    assert daemon.leases() == []
    daemon.let_pass(91 * DAY)
    daemon.client.prune()
    assert "dangles" in daemon.client.doctor(home=home).findings[0].problem
    assert daemon.client.doctor(home=home, fix=True).findings[0].fixed
    assert (home / "memories").is_dir()


def test_a_profile_that_bypasses_the_link_is_reported_at_mount_and_release(daemon, home):
    (home / "active_profile").write_text("research\n")
    lease = daemon.client.mount("coder", home, runtime="hermes")
    assert "past the store" in lease.warnings[0]
    assert "past the store" in lease.release().warnings[0]
    assert "past the store" in daemon.client.doctor(home=home).findings[0].problem


def test_a_copy_that_was_replaced_by_a_link_is_reported_at_release(daemon, home):
    lease = daemon.client.mount("coder", home, mode="copy")
    (home / "memories").rename(home / "elsewhere")
    (home / "memories").symlink_to("elsewhere")
    assert lease.release().warnings == [f"{home}/memories is a symlink, and isn't kept."]


@pytest.mark.parametrize(("runtime", "warns"), [("hermes", True), ("generic", False)])
def test_run_warns_if_a_direct_mount_is_out_of_the_agents_reach(daemon, runtime, warns):
    done = daemon.command("run", "coder", "--runtime", runtime, "--mode", "direct", "--", "true")
    assert ("puts no memory in HERMES_HOME" in done.stderr) == warns


def test_a_fix_says_that_a_running_tasks_copy_is_not_mended(daemon, home):
    daemon.seed("coder", {"MEMORY.md": "\ufeffa"}, runtime="hermes")
    daemon.client.mount("coder", home, runtime="hermes", mode="copy")
    findings = daemon.client.doctor("coder", fix=True).findings
    assert [(each.fixed, each.path == str(home)) for each in findings] == [
        (True, False),
        (False, True),
    ]
