"""Archives: an ordinary tar file whose last member, manifest.json, has every other's digest.

The manifest holds `format`, `kind` (store or backup), `files` (a SHA-256 for each path), whatever
that kind adds, and `digest`: the SHA-256 of all the rest, as compact JSON with sorted keys.
"""

import bz2
import gzip
import hashlib
import io
import json
import lzma
import os
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, BinaryIO, cast

from memoryd import fs
from memoryd.model.errors import InvalidSource, NewerFormat

FORMAT = 2
"""Format 1 lacks only members and keys that are optional, so one reader serves both."""
MANIFEST = "manifest.json"
_MOST_MANIFEST = 512_000_000
_MOST_PARTS = fs.MAX_DEPTH + 8
"""In a backup, a store's own place comes before the deepest path that it may hold."""
_BROKEN = (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError)
_MISREAD = (ValueError, LookupError, OverflowError, RecursionError)
"""tarfile raises these too, for headers that it doesn't expect."""
_OPENERS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
"""By how a compressed file begins."""
_UNREAD = b"PK\3\4", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf"
"""zip, zstd and 7z, which are refused as archives rather than as faulty text."""


class Writer:
    """An archive that is being written, with the digest of each file added so far."""

    def __init__(self, tar: tarfile.TarFile, about: dict[str, Any]) -> None:
        self._tar = tar
        self.about = about
        """Further keys for the manifest, which is written last."""
        self.digests: dict[str, str] = {}
        self.bytes = 0

    def add(self, folder: fs.Folder, prefix: str = "") -> None:
        """Everything in a folder that nothing else is changing."""
        for entry in fs.walk(folder):
            member = tarfile.TarInfo(prefix + entry.path)
            member.mode, member.mtime = entry.stat.st_mode & 0o777, entry.stat.st_mtime
            member.uid, member.gid = entry.stat.st_uid, entry.stat.st_gid
            if entry.is_folder:
                member.type = tarfile.DIRTYPE
                self._tar.addfile(member)
            elif entry.is_file:
                member.size = entry.stat.st_size
                self.digests[member.name] = folder.digest(entry.path)
                self.bytes += member.size
                with folder.reading(entry.path) as file:
                    self._tar.addfile(member, file)
            self._tar.members.clear()  # type: ignore[attr-defined]


@contextmanager
def writing(file: BinaryIO, about: dict[str, Any]) -> Iterator[Writer]:
    with tarfile.open(fileobj=file, mode="w", format=tarfile.PAX_FORMAT) as tar:
        yield (writer := Writer(tar, dict(about)))
        manifest = {"format": FORMAT, **writer.about, "files": writer.digests}
        content = json.dumps(manifest | {"digest": _digest(manifest)}, indent=1).encode()
        member = tarfile.TarInfo(MANIFEST)
        member.size, member.mode = len(content), 0o600
        tar.addfile(member, io.BytesIO(content))


def _digest(manifest: dict[str, Any]) -> str:
    text = json.dumps(manifest, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def looks_like_one(head: bytes) -> bool:
    return head[257:262] == b"ustar" or head.startswith((*_OPENERS, *_UNREAD))


def is_unpacked(folder: fs.Folder) -> bool:
    """Whether its manifest is one of ours, and not some other program's."""
    with suppress(OSError, ValueError, RecursionError):
        if folder.is_file(MANIFEST):
            match json.loads(folder.read(MANIFEST, _MOST_MANIFEST)):
                case {
                    "format": int(),
                    "kind": "store" | "backup",
                    "files": dict(),
                    "digest": str(),
                }:
                    return True
    return False


def verify_unpacked(folder: fs.Folder) -> dict[str, Any]:
    """Returns the manifest."""
    paths = [entry.path for entry in fs.walk(folder) if entry.is_file and entry.path != MANIFEST]
    return _verify(folder.read(MANIFEST), {path: folder.digest(path) for path in paths})


def unpack(
    file: BinaryIO,
    target: fs.Folder,
    admit: Callable[[tarfile.TarInfo], None],
    *,
    keep_owners: bool = False,
) -> dict[str, Any]:
    """Unpack durably into staging, verify, and return the manifest.

    `admit` sees each member before it is written, and raises to refuse the archive.
    """
    digests: dict[str, str] = {}
    folders: dict[str, tarfile.TarInfo] = {}
    manifest = b""
    try:
        with _open(file) as tar:
            while member := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]
                if not (path := _checked_path(member)):
                    continue
                if path == MANIFEST and member.isreg() and member.size < _MOST_MANIFEST:
                    manifest = b"".join(_chunks(tar, member))
                    continue
                admit(member)
                if member.isdir():
                    with target.child(path, create=True):
                        folders[path] = member
                else:
                    mode, mtime_ns = member.mode | 0o400, _mtime_ns(member)
                    target.write(
                        path, _chunks(tar, member), mode=mode, mtime_ns=mtime_ns, sync=False
                    )
                    digests[path] = target.digest(path)
                if keep_owners:
                    target.chown(path, (member.uid, member.gid))
    except (*_BROKEN, *_MISREAD) as error:
        raise _damaged(f"it can't be unpacked ({error})") from None
    except (FileExistsError, NotADirectoryError):
        raise _damaged("it holds one path twice") from None
    except OSError as error:
        if error.errno is not None:
            raise
        raise _damaged("it can't be decompressed") from None  # bz2 has no error of its own.
    verified = _verify(manifest, digests)
    for path, member in sorted(folders.items(), reverse=True):
        target.set_folder(path, mode=member.mode | 0o700, mtime_ns=_mtime_ns(member))
    fs.sync_files(target, digests)
    fs.sync_paths(target, {*folders, *map(os.path.dirname, digests)})
    return verified


def _open(file: BinaryIO) -> tarfile.TarFile:
    try:
        return tarfile.open(fileobj=cast(IO[bytes], _Guarded(file)), mode="r:")
    except tarfile.ReadError:
        raise InvalidSource(
            "it isn't a tar file, plain or compressed with gzip, bzip2 or xz, or it is damaged. "
            "If it is another kind of archive or a file of records, unpack it and import that."
        ) from None


def _chunks(tar: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
    content = tar.extractfile(member)
    while content and (chunk := content.read(fs.CHUNK)):
        yield chunk


def _mtime_ns(member: tarfile.TarInfo) -> int:
    return int(min(max(member.mtime, 0), 2**33) * 1e6) * 1000


def _checked_path(member: tarfile.TarInfo) -> str:
    parts = [part for part in member.name.split("/") if part not in ("", ".")]
    shown = repr(member.name[:200])
    if member.name.startswith("/") or ".." in parts:
        raise _refused(f"its member {shown} leads outside")
    if not (member.isreg() or member.isdir()) or member.issparse() or member.size < 0:
        raise _refused(f"its member {shown} is a link or a special file")
    if len(parts) > _MOST_PARTS or any(len(os.fsencode(part)) > 255 for part in parts):
        raise _refused(f"its member {shown} has too long a path")
    return "/".join(parts)


def _verify(content: bytes, digests: dict[str, str]) -> dict[str, Any]:
    if not content:
        raise InvalidSource(
            f"it has no {MANIFEST} at its top, so memoryd didn't pack it, or it is damaged. "
            "If it holds a folder of memories or an export, unpack it and import that folder."
        )
    try:
        manifest: dict[str, Any] = json.loads(content)
        if manifest["format"] > FORMAT:
            raise NewerFormat(f"the archive has format {manifest['format']}. Upgrade memoryd.")
        sound = manifest.pop("digest") == _digest(manifest)
        listed = dict(manifest["files"])
    except (ValueError, TypeError, KeyError, RecursionError):
        sound = False
    if not sound:
        raise _damaged(f"its {MANIFEST} is damaged")
    for path in sorted(listed.keys() | digests.keys()):
        if path not in listed:
            raise _refused(f"{path[:200]!r} has been added to it. Remove that, and try again")
        if listed[path] != digests.get(path):
            fault = "doesn't match its digest" if path in digests else "is missing"
            raise _damaged(f"{path[:200]!r} {fault}")
    return manifest


def _damaged(fault: str) -> InvalidSource:
    return InvalidSource(f"the archive is damaged: {fault}. Nothing was changed.")


def _refused(fault: str) -> InvalidSource:
    return InvalidSource(f"the archive is refused: {fault}. Nothing was changed.")


class _Guarded:
    """A reader that decompresses, and refuses a header so large that it would exhaust memory."""

    def __init__(self, file: BinaryIO) -> None:
        head = file.read(16)
        file.seek(0)
        opener = next((each for start, each in _OPENERS.items() if head.startswith(start)), None)
        self._file = opener(file) if opener else file
        self.seek, self.tell = self._file.seek, self._file.tell

    def read(self, size: int) -> bytes:
        if not 0 <= size <= 2 * fs.CHUNK:
            raise tarfile.ReadError("a header is too large")
        return self._file.read(size)
