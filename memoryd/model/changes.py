"""Changes and authors, as values. Their fields' names are the format of store.db."""

import hashlib
import json
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, Self, TypeVar

from memoryd.model.merge import align

T = TypeVar("T")
State = Literal["live", "held", "rejected", "reverted"]
Gone = dict[str, list[int]]
"""By their keys, the authors of lines that went. Lines that are alike have one each, in order."""
Authored = tuple[Sequence[bytes], Sequence[int]]
"""A file's lines, and the author of each."""
Reassigned = dict[str, tuple[list[int], list[int]]]
"""By a line's key, the authors of its copies before a step and after it."""

UNKNOWN = 0
"""The number that stands for no author."""
_KEY_SIZE = 8
_MOST_TEXT = 64_000_000


@dataclass(frozen=True)
class Actor:
    """A task, a command or another host that changes a store."""

    source: str
    """What its change is known by: a lease, or for a command the change's own id."""
    cause: str
    """`task`, or the command."""
    task: str | None = None
    caller: str | None = None
    host: str | None = None

    @classmethod
    def of_task(cls, source: str, task: str | None) -> Self:
        """A task that has no name goes by its lease, or its lines would seem to be nobody's."""
        return cls(source, "task", task or source)

    def as_json(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))


def text_in(chunks: Iterable[bytes]) -> bytes | None:
    """None if it is binary, or too large to take apart."""
    text = bytearray()
    for chunk in chunks:
        text += chunk
        if b"\0" in chunk or len(text) > _MOST_TEXT:
            return None
    return bytes(text)


def lines_of(content: bytes) -> list[bytes]:
    """Without what is no edit: a BOM, and the line ends."""
    return content.removeprefix(BOM_UTF8).splitlines()


def line_counts(content: bytes) -> Counter[bytes]:
    return Counter(lines_of(content))


def without_lines(content: bytes, unwanted: Collection[bytes]) -> bytes:
    kept = (e for e in content.splitlines(keepends=True) if b"".join(lines_of(e)) not in unwanted)
    return b"".join(kept)


def without_copies(content: bytes, counts: Counter[bytes]) -> bytes:
    """Less the last so many of each line."""
    kept, left = [], Counter(counts)
    for line in reversed(content.splitlines(keepends=True)):
        bare = b"".join(lines_of(line))
        if left[bare] > 0:
            left[bare] -= 1
        else:
            kept.append(line)
    return b"".join(reversed(kept))


def shared_lines(old: bytes, new: bytes) -> bytes:
    """The new content, less the lines that it adds to the old."""
    lines = lines_of(old)
    carried, _ = carry_over(lines, range(len(lines)), lines_of(new))
    pairs = zip(new.splitlines(keepends=True), carried, strict=False)
    return b"".join(line for line, origin in pairs if origin is not None)


def key_of(line: bytes) -> str:
    return hashlib.blake2b(line, digest_size=_KEY_SIZE).hexdigest()


def keys_of_starts(line: bytes, ends: Iterable[int], ending: bytes) -> Iterator[tuple[int, str]]:
    """For each end in turn, the key of the line up to there with the ending. It reads it once."""
    so_far, start = hashlib.blake2b(digest_size=_KEY_SIZE), 0
    for end in ends:
        so_far.update(line[start:end])
        whole, start = so_far.copy(), end
        whole.update(ending)
        yield end, whole.hexdigest()


def carry_over(
    old: Sequence[bytes], authors: Sequence[int], new: Sequence[bytes]
) -> tuple[list[int | None], Gone]:
    """The author of each line that stayed, and those of the lines that went."""
    carried: list[int | None] = []
    gone: Gone = {}
    done, edits = 0, align.edits(old, new)
    authors = _firsts_staying(old, authors, edits)
    for edit in edits:
        carried += authors[done : edit.start]
        carried += [None] * (edit.new_end - edit.new_start)
        for n in range(edit.start, edit.end):
            if old[n].strip():
                gone.setdefault(key_of(old[n]), []).append(authors[n])
        done = edit.end
    return _repeats_last([*carried, *authors[done:]], new, edits), gone


def _repeats_last(
    carried: list[int | None], new: Sequence[bytes], edits: Sequence[align.Edit]
) -> list[int | None]:
    """Of alike lines in a row, nothing shows which an edit added. It is taken to have appended."""
    done = 0
    for edit in (each for each in edits if each.new_start < each.new_end):
        start, end, line = edit.new_end, edit.new_end, new[edit.new_end - 1]
        if end > done:
            while start > edit.new_start and new[start - 1] == line:
                start -= 1
            while end < len(new) and new[end] == line:
                end += 1
            carried[start:end] = sorted(carried[start:end], key=lambda each: each is None)
            done = end
    return carried


def _firsts_staying(
    old: Sequence[bytes], authors: Sequence[int], edits: Sequence[align.Edit]
) -> list[int]:
    """Of alike lines in a row, nothing shows which an edit took if it took no other line."""
    found = list(authors)
    for number, edit in enumerate(edits):
        if len(set(old[edit.start : edit.end])) != 1:
            continue
        low = edits[number - 1].end if number else 0
        high = edits[number + 1].start if number + 1 < len(edits) else len(old)
        start, end = edit.start, edit.end
        while start > low and old[start - 1] == old[edit.start]:
            start -= 1
        while end < high and old[end] == old[edit.start]:
            end += 1
        by_age = sorted(range(start, end), key=found.__getitem__)
        count = len(by_age) - (edit.end - edit.start)
        stay, go = ([found[at] for at in sorted(e)] for e in (by_age[:count], by_age[count:]))
        found[start:end] = stay[: edit.start - start] + go + stay[edit.start - start :]
    return found


def gather(found: Gone, more: Gone) -> None:
    """Of lines that went at different times or places, it is only known who wrote any of them."""
    mixed = [key for key in more if key in found and not set(found[key]).issubset(more[key])]
    found |= more | {key: sorted({*found[key], *more[key]}) for key in mixed}


def together(parts: Iterable[Gone]) -> Gone:
    found: Gone = {}
    for part in parts:
        gather(found, part)
    return found


def filled(
    carried: Sequence[int | None], lines: Sequence[bytes], known: Gone, author: int
) -> list[int]:
    """A new line is the author's, unless it has only been moved or brought back.

    Alike lines keep their authors if as many come as went. Otherwise each is its first author's.
    """
    keys = [key_of(line) for each, line in zip(carried, lines, strict=True) if each is None]
    counts = Counter(key for key in keys if len(known.get(key, ())) > 1)
    turns = {
        key: iter(known[key] if count == len(known[key]) else [min(known[key])] * count)
        for key, count in counts.items()
    }
    new = (next(turns[key]) if key in turns else known.get(key, [author])[0] for key in keys)
    return [next(new) if each is None else each for each in carried]


def given_back(
    authors: Sequence[int], lines: Sequence[bytes], known: Gone, takers: Collection[int]
) -> list[int]:
    """The authors of the lines, once it is known that the `takers` only moved some of theirs."""
    pairs = zip(authors, lines, strict=True)
    carried = [None if each in takers and key_of(line) in known else each for each, line in pairs]
    return filled(carried, lines, known, UNKNOWN)


def by_key(lines: Sequence[bytes], authors: Sequence[int]) -> Gone:
    found: Gone = {}
    for line, author in zip(lines, authors, strict=True):
        if line.strip():
            found.setdefault(key_of(line), []).append(author)
    return found


def reassigned(old: Authored, new: Authored) -> Reassigned:
    """The lines that are still there, but not as often or not by the same authors."""
    before, after = by_key(*old), by_key(*new)
    return {key: (each, after[key]) for key, each in before.items() if after.get(key, each) != each}


def with_authors(lines: Sequence[bytes], authors: Sequence[int], known: Gone) -> list[int]:
    """In place of those that it has, each line that is known gets the next of its key's."""
    turns = {key: iter(each) for key, each in known.items()}
    pairs = zip(map(key_of, lines), authors, strict=True)
    return [next(turns[key]) if key in turns else each for key, each in pairs]


def runs_of(values: Iterable[T]) -> list[tuple[T, int]]:
    """Each value, with how many times it stands in a row."""
    return [(each, len(list(run))) for each, run in groupby(values)]


def packed(values: Iterable[float]) -> str:
    """The authors of a file's lines, or the dates of a line's words, as runs in JSON."""
    return json.dumps(runs_of(values), separators=(",", ":"))


def unpacked(runs: str) -> list[Any]:
    return [value for value, count in json.loads(runs) for _ in range(count)]
