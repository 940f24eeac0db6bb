"""Deciding a conflict by a merge, in an editor, and many at once."""

import asyncio
import json
from pathlib import Path

import pytest

from memoryd import AsyncClient, InvalidArgument, NotFound, StaleRevision, StoreBusy
from tests.host.admin.test_conflicts import clash
from tests.support import faults
from tests.support.files import holding, tree

BASE = "# Plan\n\n- Deploy on Mondays\n- Use tabs\n\n# People\n\n- Ana reviews\n- Bo is away\n"
OURS, THEIRS = BASE.replace("Mondays", "Tuesdays"), BASE.replace("Mondays", "Fridays")
LATER = OURS.replace("- Bo is away\n", "").replace("# People\n\n", "# People\n\n- Cy is new\n")
TAKE_THEIRS = "sed -i -e '/^<<<<<<</,/^=======/d' -e '/^>>>>>>>/d'"


def three_way(daemon, base=BASE, ours=OURS, theirs=THEIRS, path="a.md", **options):
    daemon.probe("skip", "notice writes")
    daemon.seed("coder", {path: base}, **options)
    lease = daemon.client.mount("coder", daemon.home(), mode="copy", **options)
    daemon.seed("coder", {path: ours}, **options)
    tree(Path(lease.path), {path: theirs})
    return lease.release().migration.conflicts[0].id


@pytest.fixture
def id(daemon):
    """A conflict whose file has been worked on since."""
    id = three_way(daemon)
    daemon.seed("coder", {"a.md": LATER})
    return id


def resolve(daemon, *arguments, **options):
    return daemon.command("conflicts", "resolve", "coder", *arguments, **options)


def left_over(daemon):
    return {daemon.root / "user" / path: text for path, text in tree(daemon.root / "user").items()}


def test_a_merge_has_both_forms_of_the_clash_and_all_later_work(daemon, id):
    reply = json.loads(resolve(daemon, id[:3], "--keep", "merge", "--json").stdout)
    both = LATER.replace("Tuesdays\n", "Tuesdays\n- Deploy on Fridays\n")
    assert (daemon.files("coder"), daemon.conflicts("coder")) == ({"a.md": both}, [])
    assert reply["id"] == id
    assert {LATER, THEIRS} <= set(tree(Path(reply["set_aside"])).values())


@pytest.mark.parametrize(
    ("path", "ours", "theirs", "both"),
    [
        ("a.md", "# A\n\n- x\n- y\n", "# A\n\n- x\n- z\n", "# A\n\n- x\n- y\n- z\n"),
        ("a.json", '{"a": 1}', '{"b": 2}', '{"a": 1, "b": 2}'),
        ("a.yaml", "a: 1\n", "b: 2\n", "a: 1\nb: 2\n"),
    ],
)
def test_sides_with_no_common_past_are_joined(daemon, path, ours, theirs, both):
    daemon.client.resolve_conflict(
        "coder", clash(daemon, {path: ours}, {path: theirs}), keep="merge"
    )
    assert daemon.files("coder")[path].replace(" ", "") == both.replace(" ", "")


def test_two_rewrites_of_an_entry_become_two_entries(daemon):
    sides = (f"Likes tea\n§\nDeploys on {day}" for day in ("Mondays", "Tuesdays", "Fridays"))
    id = three_way(daemon, *sides, path="MEMORY.md", runtime="hermes")
    daemon.client.resolve_conflict("coder", id, keep="merge")
    entries = daemon.files("coder")["MEMORY.md"].split("\n§\n")
    assert entries == ["Likes tea", "Deploys on Tuesdays", "Deploys on Fridays"]


@pytest.mark.parametrize(
    ("path", "ours", "theirs"),
    [
        ("a.json", '{"port": 1}', '{"port": 2}'),
        ("a.json", '{"a": 1}', '{"b": '),
        ("a.toml", "port = 1\n", "port = 2\n"),
        ("a.md", "---\nname: a\n---\n", "---\nname: b\n---\n"),
        ("a.bin", "\0a", "\0b"),
        ("MEMORY.md", "ours", "x" * 2200),
    ],
    ids=["one key", "broken", "toml", "front matter", "binary", "past the limit"],
)
def test_a_merge_that_cannot_hold_both_is_refused(daemon, path, ours, theirs):
    id = clash(daemon, {path: ours}, {path: theirs})
    with pytest.raises(InvalidArgument, match=r"[Kk]eep both"):
        daemon.client.resolve_conflict("coder", id, keep="merge")
    assert (daemon.files("coder")[path], daemon.conflicts("coder")) == (ours, [{path: theirs}])


def test_taking_the_conflict_whole_says_when_that_undoes_other_work(daemon, id):
    assert "also undid" in resolve(daemon, id, "--keep", "conflict").stderr
    assert daemon.files("coder") == {"a.md": THEIRS}
    assert resolve(daemon, three_way(daemon, path="b.md"), "--keep", "conflict").stderr == ""


def test_the_editor_gets_only_the_clash_marked(daemon, id):
    marks = "<<<<<<< store\n- Deploy on Tuesdays\n=======\n- Deploy on Fridays\n>>>>>>> conflict\n"
    env = {"VISUAL": f'f() {{ cat "$1"; {TAKE_THEIRS} "$1"; }}; f', "EDITOR": "false"}
    done = resolve(daemon, id, "--edit", "--json", env=env)
    assert done.stderr == LATER.replace("- Deploy on Tuesdays\n", marks)
    assert json.loads(done.stdout)["live"] == ["a.md"]
    assert daemon.files("coder") == {"a.md": LATER.replace("Tuesdays", "Fridays")}
    assert list((daemon.root / "user").iterdir()) == []


@pytest.mark.parametrize(
    ("editor", "why", "is_kept"),
    [
        ("true", "unchanged", False),
        ("false", "status 1", False),
        ("no-such-editor", "status 127", False),
        ("truncate -s 0", "empty", False),
        ("rm", "can't be edited", False),
        ("sed -i s/tabs/spaces/", "markers", True),
        ("sed -i -e /^\\<\\</d -e /^\\>\\>/d", "markers", True),
        ("printf '\\377' >", "UTF-8", True),
        (f'f() {{ {TAKE_THEIRS} "$1"; false; }}; f', "status 1", True),
    ],
)
def test_an_unfinished_edit_decides_nothing(daemon, id, editor, why, is_kept):
    said = resolve(daemon, id, "--edit", env={"EDITOR": editor}, status=1).stderr
    assert why in said
    assert [str(path) in said for path in left_over(daemon)] == [True] * is_kept
    assert (daemon.files("coder"), len(daemon.conflicts("coder"))) == ({"a.md": LATER}, 1)


def test_a_terminated_command_leaves_no_file(daemon, id):
    resolve(daemon, id, "--edit", env={"EDITOR": "kill $PPID; true"}, status=143)
    assert list((daemon.root / "user").iterdir()) == []


def test_an_edit_never_overwrites_what_was_written_meanwhile(daemon, id):
    editor = f"echo '- Di too' >> {daemon.folder('coder')}/files/a.md; {TAKE_THEIRS}"
    said = resolve(daemon, id, "--edit", env={"EDITOR": editor}, status=1).stderr
    ((path, text),) = left_over(daemon).items()
    assert "has changed" in said and str(path) in said
    assert text == LATER.replace("Tuesdays", "Fridays")
    assert daemon.files("coder") == {"a.md": f"{LATER}- Di too\n"}


def test_a_write_during_a_merge_is_not_replaced(daemon, id):
    def merge():
        daemon.client.resolve_conflict("coder", id, keep="merge")

    with daemon.paused("join two sides", merge) as future:
        tree(daemon.folder("coder") / "files", {"a.md": "new\n"})
    assert isinstance(future.exception(), StoreBusy)
    assert daemon.files("coder") == {"a.md": "new\n"}


def test_a_files_name_is_never_a_command_and_its_own_marks_may_stay(daemon):
    name, heading = "$(touch x) '.md", "Heading\r\n=======\r\n\r\n"
    id = clash(daemon, {name: f"{heading}ours\r\n"}, {name: f"{heading}theirs\r\n"})
    resolve(daemon, id, "--edit", env={"EDITOR": TAKE_THEIRS})
    assert daemon.files("coder") == {name: f"{heading}theirs\r\n"}
    assert not (daemon.root / "x").exists()


def test_a_program_gives_its_own_merge(daemon):
    id = clash(daemon, {"a.json": '{"a": 1}'}, {"a.json": '{"a": 2}'})
    revision = daemon.client.show_conflict("coder", id, marked=True).revision
    for error, options in (
        (InvalidArgument, {"keep": "merge", "content": '{"a": '}),
        (InvalidArgument, {"keep": "merge", "content": '"\ud800"'}),
        (InvalidArgument, {"keep": "store", "content": "{}"}),
        (StaleRevision, {"keep": "merge", "content": "{}", "revision": "0"}),
    ):
        with pytest.raises(error):
            daemon.client.resolve_conflict("coder", id, **options)
    options = {"keep": "merge", "content": '{"a": 3}', "revision": revision}
    asyncio.run(AsyncClient(daemon.socket).resolve_conflict("coder", id, **options))
    assert daemon.files("coder") == {"a.json": '{"a": 3}'}


def test_deciding_many_goes_on_past_a_failure(daemon):
    clash(daemon, {"a": "\0a", "b": "b\n", "c": "c\n"}, {"a": "\0x", "b": "y\n", "c": "z\n"})
    reply = json.loads(resolve(daemon, "--all", "--keep", "merge", "--json", status=1).stdout)
    assert [each["live"] for each in reply["resolved"]] == [["b"], ["c"]]
    assert daemon.files("coder") == {"a": "\0a", "b": "b\ny\n", "c": "c\nz\n"}
    (failed,) = reply["failed"]
    done = resolve(daemon, "nothing", failed["id"], "--keep", "store", status=1)
    assert "nothing" in done.stderr and "Decided 1 of 2" in done.stdout
    assert "Decided 0 of 0" in resolve(daemon, "--all", "--edit").stdout


@pytest.mark.parametrize(
    "arguments", ["a", "--keep store", "a --all --keep store", "a --edit --keep store"]
)
def test_unclear_options_are_wrong_usage(stopped, arguments):
    assert "Give either" in resolve(stopped, *arguments.split(), status=2).stderr


def test_an_ambiguous_start_of_an_id_decides_nothing(daemon):
    clash(daemon, {f"{n}": "ours" for n in range(17)}, {f"{n}": "theirs" for n in range(17)})
    starts = [each.id[0] for each in daemon.client.conflicts("coder").conflicts]
    for start, why in (max(starts, key=starts.count), "several"), ("", "no such"):
        with pytest.raises(NotFound, match=why):
            daemon.client.resolve_conflict("coder", start, keep="store")


@pytest.mark.parametrize("is_decided", [False, True])
@pytest.mark.parametrize("what", [{"text": "Mondays"}, {"path": "a.md"}])
def test_an_erasure_reaches_a_conflicts_base(daemon, id, what, is_decided):
    if is_decided:
        daemon.client.resolve_conflict("coder", id, keep="store")
    assert holding(daemon.folder("coder") / "conflicts", "Mondays")
    daemon.client.erase("coder", **what)
    assert holding(daemon.state, "Mondays") == []


def test_a_base_never_becomes_a_conflict_of_its_own(daemon, second, id, tmp_path):
    daemon.command("export", "coder", tmp_path / "coder.tar")
    second.command("import", tmp_path / "coder.tar")
    assert second.conflicts("coder") == [{"a.md": THEIRS}]


def test_a_kill_while_merging_neither_loses_nor_doubles(tmp_path):
    def merge(_, client, id):
        client.resolve_conflict("coder", id, keep="merge")

    def verify(daemon, id, _):
        if daemon.conflicts("coder"):
            merge(daemon, daemon.client, id)
        both = OURS.replace("Tuesdays\n", "Tuesdays\n- Deploy on Fridays\n")
        assert daemon.files("coder") == {"a.md": both}

    faults.sweep(tmp_path, "kill", three_way, merge, verify)
