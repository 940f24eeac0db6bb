"""What is left of a text without the words of an erased one, which it may have been made from.

It goes by words, so that wrapping, quoting or indenting makes nothing new. A line that is partly
old keeps its other words, since nobody can tell whether those matter.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby

from memoryd.model.erasing import BLANK, spellings

_RUN = 4
"""So many words in a row are seldom the same by chance."""
_UNSPACED = "\u0e00-\u0e7f\u2e80-\u9fff\uf900-\ufaff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
Words = tuple[str, ...]


class OldWords:
    """The lines of the erased text, and its runs of words."""

    def __init__(self, lines: Iterable[bytes], texts: Iterable[Sequence[bytes]]) -> None:
        """The `texts` give lines in their order, for runs that go on past a line's end."""
        self._lines = {_words(_decoded(line)) for line in lines}
        streams = [tuple(w for line in text for w in _words(_decoded(line))) for text in texts]
        self._runs = {hash(run) for each in (*self._lines, *streams) for run in _runs(each, _RUN)}
        self._short = {hash(run) for each in streams for n in (2, 3) for run in _runs(each, n)}

    def remainder(self, text: bytes, former: Iterable[bytes]) -> bytes:
        """`former` are the lines that its own file had, of which it may hold edits."""
        raw = text.splitlines(keepends=True)
        lines = [_decoded(line) for line in raw]
        words = list(map(_words, lines))
        replaced = {_words(_decoded(line)) for line in former} - {(), *words}
        stream = tuple(word for each in words for word in each)
        in_runs, in_edits = self._in_runs(stream), _in_any(stream, replaced)
        kept: list[bytes] = []
        has_lost = False
        for number, end in enumerate(accumulate(map(len, words))):
            places = range(end - len(words[number]), end)
            old = [at in in_runs or at in in_edits for at in places]
            if not places:  # It may part two entries.
                if kept or not has_lost:
                    kept.append(raw[number])
            elif all(old) or words[number] in self._lines or hash(words[number]) in self._short:
                has_lost = True
            elif 2 * sum(old) >= len(old) or not in_edits.isdisjoint(places):
                kept.append(_blanked(lines[number], old).encode(errors="replace"))
            else:
                kept.append(raw[number])
        return b"".join(kept) if any(_WORD.search(_decoded(line)) for line in kept) else b""

    def _in_runs(self, stream: Words) -> set[int]:
        starts = (at for at, run in enumerate(_runs(stream, _RUN)) if hash(run) in self._runs)
        return {at for start in starts for at in range(start, start + _RUN)}


def _in_any(stream: Words, lines: set[Words]) -> set[int]:
    """The places at which the stream has one of these lines whole."""
    by_start, found = defaultdict(list), set[int]()
    for line in lines:
        by_start[line[:_RUN]].append(line)
    for size in set(map(len, by_start)):
        for at, run in enumerate(_runs(stream, size)):
            for line in by_start.get(run, ()):
                if stream[at : at + len(line)] == line:
                    found.update(range(at, at + len(line)))
    return found


def _runs(words: Words, size: int) -> Iterator[Words]:
    return (words[at : at + size] for at in range(len(words) - size + 1))


def _decoded(line: bytes) -> str:
    return unicodedata.normalize("NFC", spellings.decode(line))


def _words(line: str) -> Words:
    return tuple(word.casefold() for word in _WORD.findall(line))


def _blanked(line: str, old: Sequence[bool]) -> str:
    pairs = zip(_WORD.finditer(line), old, strict=True)
    runs = [[word for word, _ in run] for is_old, run in groupby(pairs, lambda p: p[1]) if is_old]
    for run in reversed(runs):
        line = f"{line[: run[0].start()]}{BLANK}{line[run[-1].end() :]}"
    return line
