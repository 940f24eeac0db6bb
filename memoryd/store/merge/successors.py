"""Judging which new file is a lost one under another name. It does no I/O of its own.

Nothing records a rename, so content must show it. Notes made from one template are alike without
being one file, so a match counts only if nothing else comes close to it. A wrong match would put
an edit into a stranger, while a missed one only leaves two files.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import pairwise

from memoryd.model.groups import family_of, in_git

ALIKE = 0.6
"""The least share of their pairs of words that two versions of one file have in common."""
_LEAD = 0.15
"""By how much the best match must beat every other."""
_MOST_WORK = 12_000_000
"""Of bytes read and pairs of words compared. Past it, only equal content shows a rename."""
_LEAST_WORK = 20
_FEW = 2
_BLANK = {sha256(content).hexdigest() for content in (b"", b"\n", b"\r\n")}
_BACKUP = re.compile(r"(~|\.(bak|orig|tmp|swp)\b[^/]*)$")


@dataclass(frozen=True, eq=False)
class File:
    """A file's content, which is read only if its digest doesn't settle the matter."""

    digest: str
    text: Callable[[], bytes | None]


Files = Mapping[str, File]


@dataclass
class Successors:
    """The new name of each lost file that has one."""

    sure: dict[str, str] = field(default_factory=dict)
    possible: dict[str, str] = field(default_factory=dict)


@dataclass
class NewNames:
    """Where erased files may have gone."""

    same: dict[str, str] = field(default_factory=dict)
    """Those that hold just what an erased one did, with its digest. Nothing else goes with them."""
    unsure: list[str] = field(default_factory=list)


class _TooMuchWork(Exception):
    pass


def _pairs_in(text: bytes | None) -> Iterator[int]:
    return map(hash, pairwise([b"", *(text or b"").split()]))


class _Scores:
    """How alike files are, from 0 to 1, in time that is linear in their size."""

    def __init__(self) -> None:
        self._left = _MOST_WORK
        self._pairs: dict[File, Counter[int]] = {}

    def _spend(self, work: int) -> None:
        self._left -= _LEAST_WORK + work
        if self._left < 0:
            raise _TooMuchWork

    def _pairs_of(self, file: File) -> Counter[int]:
        if file not in self._pairs:
            text = file.text() or b""
            self._spend(len(text))
            self._pairs[file] = Counter(_pairs_in(text))
        return self._pairs[file]

    def of(self, one: File, other: File) -> float:
        few, many = sorted((self._pairs_of(one), self._pairs_of(other)), key=len)
        self._spend(len(few) + len(many))
        return 2 * (few & many).total() / (few.total() + many.total() or 1)


def are_alike(one: File, other: File) -> bool:
    return one.digest == other.digest or _Scores().of(one, other) >= ALIKE


def find(lost: Files, new: Files, staying: Files) -> Successors:
    """Match the files that one side has lost with those that it has gained."""
    found = Successors()
    new = {path: file for path, file in new.items() if not _BACKUP.search(path)}
    _by_digest(lost, new, staying, found)
    with suppress(_TooMuchWork):
        _by_likeness(lost, new, staying, found)
    _by_folder(lost, new, staying, found)
    return found


def since_leaving(
    erased: Mapping[str, str], now: Mapping[str, str], known: Mapping[str, str]
) -> NewNames:
    """By digests alone: what has changed on a side where erased files have left their names."""
    left = {digest for path, digest in erased.items() if now.get(path) != digest}
    changed = [p for p in sorted(now) if now[p] != known.get(p) and not (p in erased or in_git(p))]
    counts, families = Counter(now.values()), Counter(map(family_of, now))
    same = {
        path: now[path]
        for path in changed
        if now[path] in left
        and path not in known
        and counts[now[path]] == families[family_of(path)] == 1  # A log may hold later rows.
    }
    if left <= set(same.values()):
        return NewNames(same)
    return NewNames(same, [path for path in changed if path not in same])


def of_erased(erased: Files, now: Files, known: Collection[str]) -> list[str]:
    """What may be these files, on a side that had the `known` names and has `now`.

    An old name may have been given to another file since, as when a log is rotated.
    """
    lost = [file for p, file in erased.items() if p not in now or not are_alike(file, now[p])]
    new = {p: file for p, file in now.items() if not (p in erased or p in known or in_git(p))}
    return holding_much_of(lost, new) if lost and new else []


def holding_much_of(lost: Sequence[File], new: Files) -> list[str]:
    """The new files that have half of a lost one's words, whatever else they have.

    What many of them share, such as a template, counts only if the lost file has little else.
    """
    digests = {file.digest for file in lost} - _BLANK
    found = {path for path, file in new.items() if file.digest in digests}
    wanted = [set(_pairs_in(file.text())) for file in lost]
    holders: dict[int, list[str]] = {pair: [] for pairs in wanted for pair in pairs}
    for path, file in new.items():
        for pair in holders.keys() & _pairs_in(file.text()):
            holders[pair].append(path)
    for pairs in wanted:
        telling = [pair for pair in pairs if len(holders[pair]) <= _FEW]
        if len(telling) * 10 < len(pairs):
            telling = list(pairs)
        counts = Counter(path for pair in telling for path in holders[pair])
        found.update(path for path, count in counts.items() if count * 2 >= len(telling))
    return sorted(found)


def _by_digest(lost: Files, new: Files, staying: Files, found: Successors) -> None:
    common = _BLANK | {file.digest for file in staying.values()}
    gained = _grouped({path: file.digest for path, file in new.items()})
    for digest, paths in _grouped({path: file.digest for path, file in lost.items()}).items():
        if not (twins := gained.get(digest)):
            continue
        found.possible |= dict.fromkeys(paths, twins[0])
        if digest in common:
            continue
        if len(paths) == len(twins) == 1:
            found.sure[paths[0]] = twins[0]
            continue
        before, after = (_grouped({p: posixpath.basename(p) for p in e}) for e in (paths, twins))
        for name, named in before.items():
            if len(named) == len(after.get(name, ())) == 1:
                found.sure[named[0]] = after[name][0]


def _by_likeness(lost: Files, new: Files, staying: Files, found: Successors) -> None:
    scores, taken = _Scores(), set(found.sure.values())
    free = [path for path in sorted(new) if path not in taken]
    if not free:
        return
    for path in sorted(lost.keys() - found.possible.keys()):
        ranked = sorted(((scores.of(lost[path], new[each]), each) for each in free), reverse=True)
        score, best = ranked[0]
        if score >= ALIKE / 2:
            found.possible[path] = best
        if score < ALIKE or _are_of_a_series(path, best):
            continue
        others = [file for each, file in (*lost.items(), *staying.items()) if each != path]
        rivals = [each for each, _ in ranked[1:2]] + [scores.of(e, new[best]) for e in others]
        if score - max(rivals, default=0) >= _LEAD:
            found.sure[path] = best


def _are_of_a_series(one: str, other: str) -> bool:
    """Such as the notes of two days."""
    one, other = posixpath.basename(one), posixpath.basename(other)
    return one != other and re.sub(r"\d+", "0", one) == re.sub(r"\d+", "0", other)


def _by_folder(lost: Files, new: Files, staying: Files, found: Successors) -> None:
    """A file whose content shows nothing goes with its folder, if all of that went one way."""
    went: dict[str, set[str]] = defaultdict(set)
    for path, successor in found.sure.items():
        if posixpath.basename(path) == posixpath.basename(successor):
            went[posixpath.dirname(path)].add(posixpath.dirname(successor))
    standing, taken = set(map(posixpath.dirname, staying)), set(found.sure.values())
    for path in sorted(lost.keys() - found.sure.keys()):
        folder, name = posixpath.split(path)
        if folder not in standing and len(went[folder]) == 1:
            successor = posixpath.join(*went[folder], name)
            if successor in new and successor not in taken:
                found.sure[path] = successor
                taken.add(successor)


def _grouped(keys: Mapping[str, str]) -> dict[str, list[str]]:
    """The paths that have each key."""
    groups: dict[str, list[str]] = {}
    for path in sorted(keys):
        groups.setdefault(keys[path], []).append(path)
    return groups
