"""Reading other programs' files of records, and finding whose they are in a Rex folder."""

import os
from dataclasses import dataclass, replace

from memoryd import fs
from memoryd.model.api.records import Record
from memoryd.model.errors import InvalidArgument, InvalidName, InvalidSource, LimitExceeded
from memoryd.model.names import StoreName, check_part
from memoryd.model.records import formats
from memoryd.model.records.formats import rex
from memoryd.model.records.formats.fields import Parsed, at
from memoryd.model.units import counted, show_size

MOST_BYTES = 200_000_000


@dataclass(frozen=True)
class Share:
    """One store's records in a source."""

    name: StoreName
    parsed: Parsed


def read(folder: fs.Folder, path: str, now: float) -> Parsed:
    with at(folder.join(path)):
        if len(content := folder.read(path, MOST_BYTES + 1)) > MOST_BYTES:
            raise LimitExceeded(f"a file of records has at most {show_size(MOST_BYTES)}. Split it.")
        return formats.parse(content, now)


def shares_of(parsed: Parsed, wanted: StoreName | None, warnings: list[str]) -> list[Share]:
    """A file with several owners' records is split, so that no store gets another's."""
    warnings += parsed.warnings
    owners = dict.fromkeys(parsed.owners.values())
    if wanted and len(owners) <= 1:
        for other in owners.keys() - {str(wanted), wanted.parts[0]}:
            warnings.append(
                f"the source says that this is {other}'s memory, and it is in {wanted}."
            )
        return [Share(wanted, parsed)]
    if not owners:
        raise InvalidArgument("this source names no store. Name the store to import it into.")
    owned: dict[str | None, list[Record]] = {}
    for record in parsed.records:
        owned.setdefault(parsed.owners.get(record.id), []).append(record)
    shares = []
    for owner, its in owned.items():
        try:
            if (name := _store_of(owner)) == wanted or not wanted:
                shares.append(Share(name, replace(parsed, records=its)))
            else:
                warnings.append(f"the import leaves out {counted(len(its), 'record')} of {name}.")
        except InvalidName as error:
            warnings.append(f"the import leaves out {counted(len(its), 'record')}: {error}")
    if not shares:
        advice = "Leave the store out" if wanted else "Export one owner's, and name a store for it"
        raise InvalidSource(
            f"it has the memory of {counted(len(owners), 'owner')}, and none for "
            f"{wanted or 'a name that a store can have'}. {advice}."
        )
    return shares


def _store_of(owner: str | None) -> StoreName:
    if owner is None:
        raise InvalidName("the source gives no owner.")
    # A slash or a sign in an id must not make it the name of somebody else's store.
    check_part(owner.removeprefix("@"), "owner")
    return StoreName.parse(owner)


def _rex_files(root: fs.Folder, *folders: str) -> list[str]:
    paths = (os.path.join(folder, name) for folder in folders for name in rex.FILES)
    return [path for path in paths if root.is_file(path)]


def rex_shares(
    root: fs.Folder, wanted: StoreName | None, now: float, warnings: list[str]
) -> list[Share] | None:
    """Each user's records in a Rex root or a user's folder; None for any other folder."""
    loose = _rex_files(root, "")
    users = {n: found for n in root.names() if (found := _rex_files(root, n, f"{n}/memory"))}
    if not (loose or users):
        return None
    owned: dict[StoreName, list[str]] = {}
    if wanted and users.keys() <= {"memory"}:
        owned[wanted] = _rex_files(root, "", "memory")
    elif users.keys() == {"memory"}:  # Every user's folder would go to the same @memory.
        raise InvalidArgument("it is one user's folder. Name the store to import it into.")
    else:
        for folder, paths in users.items():
            try:
                owned.setdefault(StoreName.parse(f"@{folder}"), []).extend(paths)
            except InvalidName as error:
                warnings.append(f"{root.join(folder)} is skipped: {error}")
        if loose:  # They are from before Rex had users, and are never a named user's.
            owned.setdefault(StoreName.parse(rex.DEFAULT_USER), []).extend(loose)
        if wanted and wanted not in owned:
            raise InvalidSource(
                f"it has several users' memory, and none for {wanted}. Leave the store out."
            )
    shares = []
    for name, paths in owned.items():
        if wanted in (None, name):
            parts = [read(root, path, now) for path in paths]
            together = [record for part in parts for record in part.records]
            untimed = {id for part in parts for id in part.untimed}
            shares.append(Share(name, Parsed("rex", together, untimed=untimed)))
    if others := _other_entries(root, users):
        warnings.append(
            f"{root.path} is read as Rex's, so these are left out: {', '.join(others[:5])}"
            f"{', ...' if len(others) > 5 else ''}. Import notes from a folder without Rex's files."
        )
    return shares


def _other_entries(root: fs.Folder, users: dict[str, list[str]]) -> list[str]:
    """What lies in the root and in the users' folders, besides Rex's files and their backups."""
    known = {*users, *(os.path.dirname(path) for paths in users.values() for path in paths)}
    found = []
    for path in sorted({"", *known}):
        with root.child(path) as folder:
            names = [name for name in folder.names() if not name.startswith(tuple(rex.FILES))]
        found += [os.path.join(path, name) for name in names]
    return [path for path in found if path not in known]
