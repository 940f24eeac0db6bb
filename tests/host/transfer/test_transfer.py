import bz2
import gzip
import io
import lzma
import os
import subprocess
import tarfile

import pytest

from memoryd import AlreadyExists, InvalidArgument, InvalidName, InvalidSource, LimitExceeded
from tests.support.daemon import DAY
from tests.support.files import tree

FILES = {"MEMORY.md": "tabs", "topics/go.md": "gofmt", os.fsdecode(b"odd\n\xff"): "name"}


@pytest.fixture
def exported(daemon, tmp_path):
    daemon.seed("coder", FILES)
    daemon.command("export", "coder", "coder.tar")
    return tmp_path / "coder.tar"


def test_an_export_is_an_ordinary_tar_archive_and_imports_anywhere(daemon, home, second, tmp_path):
    daemon.seed("coder", FILES)
    (daemon.folder("coder") / "files/MEMORY.md").chmod(0o640)
    tree(home / "memories", {"MEMORY.md": "spaces"})
    daemon.client.mount("coder", home)
    daemon.client.export("coder", archive := tmp_path / "coder.tar")
    subprocess.run(["tar", "-xf", archive, "--one-top-level"], cwd=tmp_path, check=True)
    assert tree(tmp_path / "coder/files") == FILES

    for _ in range(2):
        second.command("import", archive)
        assert (second.files("coder"), second.conflicts("coder")) == (
            FILES,
            [{"MEMORY.md": "spaces"}],
        )
    assert (second.folder("coder") / "files/MEMORY.md").stat().st_mode & 0o777 == 0o640
    assert [each.cause for each in second.client.log("coder").snapshots] == ["import"]


@pytest.mark.parametrize("packer", [gzip, bz2, lzma])
def test_an_import_merges_by_the_migrations_rules_and_may_be_compressed(daemon, exported, packer):
    daemon.seed("other", {"MEMORY.md": "mine"})
    exported.write_bytes(packer.compress(exported.read_bytes()))
    daemon.client.import_("other", exported)
    assert daemon.files("other") == FILES | {"MEMORY.md": "mine"}
    assert daemon.conflicts("other") == [{"MEMORY.md": "tabs"}]


def with_member(name, kind=tarfile.REGTYPE, **fields):
    def change(path):
        member = tarfile.TarInfo(name)
        member.type = kind
        for key, value in fields.items():
            setattr(member, key, value)
        with tarfile.open(path, "a", format=tarfile.PAX_FORMAT) as tar:
            tar.addfile(member, io.BytesIO())

    return change


def sparse_header_cut_short():
    header = bytearray(tarfile.TarInfo("files/a").tobuf(tarfile.GNU_FORMAT))
    header[148:157], header[482] = b" " * 8 + tarfile.GNUTYPE_SPARSE, 1  # Another block follows.
    header[148:155] = b"%06o\0" % sum(header)
    return bytes(header)


def with_bytes(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (with_bytes(lambda data: data.replace(b"gofmt", b"gofnt")), "match its digest"),
        (
            with_bytes(lambda data: data.replace(b"coder/default", b"coder/dEfault")),
            "manifest.json is",
        ),
        (with_bytes(lambda data: data[:3000]), "damaged"),
        (with_bytes(lambda data: gzip.compress(data)[:-200]), "damaged"),
        (with_bytes(lambda data: bz2.compress(data)[:-200]), "damaged"),
        (with_bytes(lambda data: bz2.compress(data)[:20] + bytes(900)), "damaged"),
        (with_bytes(lambda _: b"PK\3\4\xff"), "another kind of archive"),
        (with_bytes(lambda data: b"\x89PNG\0"), "isn't an archive"),
        (with_bytes(lambda _: sparse_header_cut_short()), "damaged"),
        (with_member("files/extra"), "extra"),
        (with_member("files/MEMORY.md"), "twice"),
        (with_member("../escape"), "leads outside"),
        (with_member("/escape"), "leads outside"),
        (with_member("files/link", tarfile.SYMTYPE, linkname="../.."), "a link"),
        (with_member("files/link", tarfile.LNKTYPE, linkname="../x"), "a link"),
        (with_member("files/fifo", tarfile.FIFOTYPE), "special"),
        (with_member("files/a", pax_headers={"x": "y" * 3_000_000}), "damaged"),
    ],
)
def test_a_damaged_or_unsafe_archive_is_refused_whole(daemon, exported, spoil, cause):
    spoil(exported)
    with pytest.raises(InvalidSource, match=cause):
        daemon.client.import_("other", exported)
    assert (daemon.names(), os.listdir(daemon.state / "staging")) == (["coder/default"], [])


def test_an_archive_that_unpacks_past_the_limits_is_refused(daemon, exported):
    with pytest.raises(LimitExceeded, match="migration_size"):
        daemon.restart(limits__migration_size=8).client.import_("other", exported)
    assert daemon.names() == ["coder/default"]


def test_a_plain_folder_imports_and_is_left_alone(daemon, home):
    tree(home, FILES)
    assert len(daemon.client.import_("coder", home).stores[0].migration.added) == 3
    assert len(daemon.client.import_("coder", home).stores[0].migration.skipped) == 3
    assert daemon.files("coder") == tree(home) == FILES
    with pytest.raises(InvalidArgument, match="names no store"):
        daemon.client.import_(None, home)


def test_a_multica_state_folder_imports_every_store(daemon, home):
    stores = {"a/default": "1", "a/research_fbdca6927c27ab8c": "2", "b/default": "3"}
    tree(home / "hermes-state", {f"{name}/MEMORY.md": text for name, text in stores.items()})
    tree(home, {"hermes-state/ bad/default/MEMORY.md": "4", "config.json": "{}"})
    assert "is skipped" in daemon.command("import", home).stderr
    assert {name: daemon.files(name)["MEMORY.md"] for name in daemon.names()} == stores
    tree(home / "hermes-state", {"c/default/MEMORY.md": "5", "C/other/MEMORY.md": "6"})
    with pytest.raises(InvalidName, match="only by case"):
        daemon.client.import_(None, home)
    assert len(daemon.names()) == 3


def test_an_import_brings_a_trashed_store_back_first(daemon, home):
    daemon.seed("coder", {"old": "1"})
    daemon.let_pass(91 * DAY)
    daemon.client.prune()
    tree(home, {"new": "2"})
    daemon.client.import_("coder", home)
    assert daemon.files("coder") == {"old": "1", "new": "2"}


def test_a_fork_is_a_store_of_its_own(daemon):
    daemon.seed("coder", FILES)
    daemon.command("fork", "coder", "coder/trial")
    daemon.seed("coder/trial", {"MEMORY.md": "changed"})
    assert (daemon.files("coder"), len(daemon.files("coder/trial"))) == (FILES, 3)
    with pytest.raises(AlreadyExists):
        daemon.client.fork("coder", "coder/trial")


@pytest.mark.parametrize(
    ("target", "cause"), [("state/x.tar", "state folder"), (".", "regular file")]
)
def test_an_archive_is_never_written_over_a_folder_or_into_the_state(
    daemon, exported, target, cause
):
    assert cause in daemon.command("backup", target, status=1).stderr
    assert daemon.client.check().problems == []
