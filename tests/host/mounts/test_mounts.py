import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from memoryd import HomeBusy, InvalidArgument, InvalidHome, InvalidName, NoSuchLease, NoSuchStore
from tests.support.files import tree


def test_memory_outlives_its_home(daemon, home):
    daemon.seed("coder", {"MEMORY.md": "tabs"})
    with daemon.client.mount("coder/default", home) as lease:
        assert (home / "memories/MEMORY.md").read_text() == "tabs"
        assert lease.env == {
            "MEMORYD_HOME": str(home),
            "MEMORYD_MEMORY_DIR": str(home / "memories"),
            "MEMORYD_STORE": "coder/default",
            "MEMORYD_LEASE": lease.lease,
        }
    assert (os.listdir(home), daemon.leases()) == ([], [])


def test_a_file_where_memory_goes_is_refused_and_untouched(daemon, home):
    (home / "memories").write_text("mine")
    for request in (lambda: daemon.client.mount("coder", home), lambda: daemon.client.detach(home)):
        with pytest.raises(InvalidHome, match="memories is a file"):
            request()
    assert (tree(home), daemon.names()) == ({"memories": "mine"}, [])


def test_mounting_again_leaves_the_link_and_counts_as_use(daemon, home):
    first = daemon.json("mount", "coder", home)
    link, used = (home / "memories").lstat(), daemon.client.show("coder").last_used
    daemon.let_pass(3600)
    assert daemon.json("mount", "coder", home)["lease"] == first["lease"]
    assert (home / "memories").lstat().st_ctime_ns == link.st_ctime_ns
    assert daemon.client.show("coder").last_used[:13] > used[:13]


def test_the_link_stays_until_its_last_lease_is_released(client, home):
    first, second = client.mount("coder", home), client.mount("coder", home)
    first.release()
    assert (home / "memories").is_symlink()
    second.release()
    assert os.listdir(home) == []


def test_a_home_leased_to_another_store_is_refused_naming_the_holder(daemon, home, holder):
    lease = daemon.client.mount("reviewer", home, task="41", pid=holder.pid)
    with pytest.raises(HomeBusy, match=rf"reviewer/default by task 41 \(pid {holder.pid}, sleep\)"):
        daemon.client.mount("coder", home)
    assert (os.readlink(home / "memories"), daemon.names()) == (lease.path, ["reviewer/default"])


@pytest.mark.parametrize("target", ["dangling", "folder", "store"])
def test_a_link_with_no_lease_is_replaced_and_nothing_is_merged(daemon, home, tmp_path, target):
    daemon.seed("reviewer", {"secret.md": "theirs"})
    tree(tmp_path / "folder", {"secret.md": "theirs"})
    old = daemon.folder("reviewer") / "files" if target == "store" else tmp_path / target
    (home / "memories").symlink_to(old)
    lease = daemon.client.mount("coder", home)
    assert (os.readlink(home / "memories"), daemon.files("coder")) == (lease.path, {})
    assert tree(old) == ({} if target == "dangling" else {"secret.md": "theirs"})


def test_a_late_release_leaves_the_next_lease_alone(daemon, home, holder):
    old = daemon.client.mount("coder", home, pid=holder.pid)
    holder.kill()
    holder.wait()
    for store in ("reviewer", "coder"):
        with daemon.client.mount(store, home) as new:
            old.release()
            assert os.readlink(home / "memories") == new.path


def test_detach_turns_a_link_into_an_empty_folder(daemon, home):
    daemon.seed("coder", {"MEMORY.md": "tabs"})
    daemon.client.mount("coder", home)
    assert daemon.client.detach(home).found == "link"
    assert not (home / "memories").is_symlink()
    assert (os.listdir(home / "memories"), daemon.leases()) == ([], [])
    assert daemon.files("coder") == {"MEMORY.md": "tabs"}


def test_detach_makes_a_missing_folder_and_keeps_a_real_one(client, home):
    assert client.detach(home).found == "nothing"
    (home / "memories/note.md").write_text("local")
    assert client.detach(home).found == "folder"
    assert tree(home) == {"memories/note.md": "local"}


def test_a_home_may_not_overlap_the_state_folder(daemon, tmp_path):
    (tmp_path / "alias").symlink_to(daemon.state / "stores")
    for home in (daemon.state, daemon.state / "stores", tmp_path, tmp_path / "alias"):
        with pytest.raises(InvalidHome, match="overlaps the state folder"):
            daemon.client.mount("coder", home)
    assert daemon.names() == []


def test_a_missing_home_is_refused(daemon, tmp_path):
    with pytest.raises(InvalidHome, match="doesn't exist"):
        daemon.client.mount("coder", tmp_path / "typo")
    assert daemon.names() == []


def test_relative_paths_give_absolute_links(stopped, tmp_path, monkeypatch):
    stopped.privileged = True  # Or it may not see the working folder of a root caller.
    daemon = stopped.start(state_dir="state")
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    names = ["by client", "by\nsocket", os.fsdecode(b"by command \xff")]
    for name in names:
        (work / name).mkdir()
    daemon.client.mount("coder", names[0])
    daemon.raw("io.memoryd.Host.Mount", store="coder", home=names[1])
    daemon.command("mount", "coder", names[2], cwd=work)
    links = {os.readlink(work / name / "memories") for name in names}
    assert links == {str(daemon.folder("coder") / "files")}
    assert len(daemon.restart().leases()) == 3


def test_different_names_never_share_a_store(daemon):
    names = [
        "研究-1",
        "客服-1",
        "a.b",
        "ab",
        "a/b",
        "a%2Fb",
        "@ab",
        "a/b/c",
        "研" * 128,
        "研" * 127,
    ]
    for name in names:
        daemon.seed(name, {"who": name})
    assert [daemon.files(name) for name in names] == [{"who": name} for name in names]
    listed = daemon.names()
    daemon.stop()
    for path in daemon.state.glob("catalog.db*"):
        path.unlink()
    assert daemon.start().names() == listed
    assert len(listed) == len(names)


def test_composed_and_decomposed_names_are_one_store(daemon):
    daemon.seed("jos\u00e9", {"a": "1"})
    daemon.seed("jose\u0301", {"b": "2"})
    assert daemon.names() == ["jos\u00e9/default"]
    assert daemon.files("jos\u00e9") == {"a": "1", "b": "2"}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("James", "only by case from james/default"),
        ("JAMES/other", "only by case from james/default"),
        ("james/Default/talk", "only by case from james/default"),
        ("..", "can't be '..'"),
        ("", "is empty"),
        ("james/", "profile's name is empty"),
        ("x" * 300, "300 characters"),
    ],
)
def test_a_bad_name_is_refused_with_its_cause(daemon, home, name, cause):
    daemon.seed("james", {})
    with pytest.raises(InvalidName, match=cause):
        daemon.client.mount(name, home)
    assert (daemon.names(), os.listdir(home)) == (["james/default"], [])


def test_two_spellings_racing_to_be_first_leave_one_store(daemon, home):
    first = lambda: daemon.client.mount("james", home)  # noqa: E731
    with daemon.paused("create a store", first) as slower:
        daemon.client.mount("James", daemon.home())
    assert isinstance(slower.exception(), InvalidName)
    assert daemon.names() == ["James/default"]


def test_reading_an_unknown_store_creates_nothing(daemon):
    for read in (daemon.client.show, daemon.client.conflicts, daemon.client.pin):
        with pytest.raises(NoSuchStore):
            read("nobody")
    assert os.listdir(daemon.state / "stores") == []


@pytest.mark.parametrize("umask", [0o777, 0])
def test_stores_are_private_and_usable_under_any_umask(stopped, umask):
    daemon = stopped.start(umask=umask)
    daemon.seed("coder", {"a": "1"})
    for folder in (daemon.state, daemon.folder("coder"), daemon.folder("coder") / "files"):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert daemon.files("coder") == {"a": "1"}


def test_a_source_home_chooses_the_profile(daemon, home):
    source = "~/.hermes/profiles/research"
    lease = daemon.client.mount("coder", home, runtime="hermes", source_home=source)
    assert (lease.store, lease.env["HERMES_HOME"]) == ("coder/research", str(home))
    ours = ["--source-home", "/home/alice/.hermes"]
    mounted = daemon.json("mount", "coder", daemon.home(), *ours, env={"HOME": "/home/alice"})
    assert mounted["store"] == "coder/default"
    with pytest.raises(InvalidArgument, match="name only the agent"):
        daemon.client.mount("coder/other", home, source_home=source)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"runtime": "hermez"}, "no runtime 'hermez'. Use one of: .*hermes"),
        ({"pid": 2**31 - 1}, "no running process"),
        ({"pid": 0}, "no running process"),
        ({"ttl_seconds": 0}, "above 0"),
        ({"task": "x" * 300}, "256 characters"),
        ({"mode": "bind"}, "mode: Input should be"),
    ],
)
def test_a_bad_option_changes_nothing(daemon, home, options, cause):
    with pytest.raises(InvalidArgument, match=cause):
        daemon.client.mount("coder", home, **options)
    assert (daemon.names(), os.listdir(home)) == ([], [])


def test_release_can_be_repeated_but_an_unknown_lease_is_an_error(client, home):
    lease = client.mount("coder", home)
    assert lease.release() == lease.release()
    with pytest.raises(NoSuchLease):
        client.release("nonsense")


def test_a_stuck_store_delays_only_itself(daemon, home):
    stuck = lambda: daemon.client.mount("slow", home)  # noqa: E731
    with ThreadPoolExecutor(64) as pool, daemon.paused("link a home", stuck):
        waiting = [pool.submit(daemon.client.mount, "slow", daemon.home()) for _ in range(64)]
        daemon.seed("fast", {"a": "1"})
        assert not any(each.done() for each in waiting)
    assert len({each.result().lease for each in waiting}) == 64
