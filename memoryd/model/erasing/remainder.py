"""What is left of a text without the words of an erased one, which it may have been made from.

It goes by words, so that wrapping, quoting or indenting makes nothing new. A line that is partly
old keeps its other words, since nobody can tell whether those matter.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from itertools import accumulate, chain, groupby, islice

from memoryd.model.changes import lines_of
from memoryd.model.erasing import BLANK, composed

_RUN = 4
"""So many words in a row are seldom the same by chance."""
_MOST_BRACKETS = 3
_UNSPACED = "\u0e00-\u0e7f\u2e80-\u9fff\uf900-\ufaff"
_MARKS = "\u0300-\u036f\u3099\u309a"
_WORD = re.compile(rf"[{_UNSPACED}][{_MARKS}]*|(?:[^\W_{_UNSPACED}][{_MARKS}]*)+")
_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{4}")
_CHARACTER = re.compile(f"{_ESCAPE.pattern}|.", re.DOTALL)
_JSON_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\w.+-]+')
Words = tuple[str, ...]
PartlyOld = dict[Words, list[int]]
"""Runs of words, each with the places of those that are old in that company only."""


class OldWords:
    """The erased lines, and those of their runs of words that some new texts have too."""

    def __init__(
        self,
        lines: Set[bytes],
        in_order: Iterable[Sequence[bytes]],
        new: Iterable[bytes],
        partly: PartlyOld,
    ) -> None:
        """Lines that are also given `in_order` have runs that go on past a line's end."""
        self._raw, self._partly = lines, partly
        self._lines: set[Words] = set()
        self._runs: set[int] = set()
        self._wanted: set[int] = set()
        for text in new:
            words = [each for _, each in self._split(text) if each]
            self._wanted.update(map(hash, _runs(tuple(chain(*words)), _RUN)))
            self._wanted.update(hash(each) for each in words if len(each) < _RUN)
        if self._wanted:
            ordered = list(in_order)
            for old in *ordered, *([line] for line in lines - set(chain(*ordered))):
                self._take(old)

    def _take(self, lines: Sequence[bytes]) -> None:
        tail: Words = ()
        for words in map(_words, lines):
            if hash(words[:_RUN]) in self._wanted:
                self._lines.add(words)
            stream = tail + words
            for size in range(2, _RUN + 1):
                self._runs |= self._wanted.intersection(map(hash, _runs(stream, size)))
            tail = stream[1 - _RUN :]

    def _split(self, text: bytes) -> Iterator[tuple[bytes, Words | None]]:
        """Each line with its words, or with None if it is an old one that says something."""
        for line, bare in zip(text.splitlines(keepends=True), lines_of(text), strict=False):
            is_old = bare in self._raw and has_words(bare)
            yield line, None if is_old else _words(bare)

    def remainder(self, text: bytes, former: Iterable[bytes]) -> bytes:
        """Of one of the new texts. `former` are the lines that its own file had."""
        lines = list(self._split(text))
        stream = tuple(chain(*(words for _, words in lines if words)))
        # A short line counts as part of a longer one only if that may be an edit of it.
        replaced = set(map(_words, set(former) - set(lines_of(text)))) - {()}
        quoted = _in_any(stream, replaced | {e for e in self._lines if len(e) >= _RUN})
        quoted |= self._in_partly_old(stream)
        in_runs = self._in_runs(stream)
        kept: list[bytes] = []
        has_lost = False
        ends = accumulate(len(words or ()) for _, words in lines)
        for (line, words), end in zip(lines, ends, strict=True):
            places = range(end - len(words or ()), end)
            old = [at in in_runs or at in quoted for at in places]
            if words == ():  # It may part two entries.
                if kept or not has_lost:
                    kept.append(line)
            elif all(old) or words in self._lines or hash(words) in self._runs:
                has_lost = True
            elif 2 * sum(old) >= len(old) or not quoted.isdisjoint(places):
                kept.append(_blanked_json(line, old) if _is_json(line) else _blanked(line, old))
            else:
                kept.append(line)
        left = b"".join(kept)
        new = (line for line in lines_of(left) if line not in self._raw)
        return left if any(_words(e) or len(e.strip()) > _MOST_BRACKETS for e in new) else b""

    def _in_partly_old(self, stream: Words) -> set[int]:
        sizes = set(map(len, self._partly))
        runs = (each for size in sizes for each in enumerate(_runs(stream, size)))
        return {start + at for start, run in runs for at in self._partly.get(run, ())}

    def _in_runs(self, stream: Words) -> set[int]:
        starts = (at for at, run in enumerate(_runs(stream, _RUN)) if hash(run) in self._runs)
        return {at for start in starts for at in range(start, start + _RUN)}


def has_words(line: bytes) -> bool:
    return bool(_WORD.search(_decoded(line)))


def sharing_words(lines: Iterable[bytes], others: Iterable[bytes]) -> list[bytes]:
    """Those of the lines that have any word of the others."""
    theirs = _every_word(others)
    return [line for line in lines if theirs and not theirs.isdisjoint(_words(line))]


def added_words(lines: Iterable[bytes], others: Iterable[bytes]) -> PartlyOld:
    """Their words that none of the others has. Alone, such a word may be anybody's."""
    theirs, found = _every_word(others), PartlyOld()
    for words in map(_words, lines):
        for run in _runs(words, min(len(words), _RUN)):
            if added := [at for at, word in enumerate(run) if word not in theirs]:
                found[run] = added
    return found


def _every_word(lines: Iterable[bytes]) -> set[str]:
    return {word for line in lines for word in _words(line)}


def _in_any(stream: Words, lines: set[Words]) -> set[int]:
    """The places at which the stream has one of these lines whole."""
    sizes, found = defaultdict(set), set[int]()
    for line in lines:
        sizes[line[:_RUN]].add(len(line))
    for length in set(map(len, sizes)):
        for at, run in enumerate(_runs(stream, length)):
            for size in sizes.get(run, ()):
                if stream[at : at + size] in lines:
                    found.update(range(at, min(at + size, len(stream))))
    return found


def _runs(words: Words, size: int) -> Iterator[Words]:
    return zip(*(words[start:] for start in range(size)), strict=False)


def _decoded(line: bytes) -> str:
    text = line.decode(errors="surrogateescape")
    return _ESCAPE.sub(lambda match: chr(int(match[0][2:], 16)), text)


def _words(line: bytes) -> Words:
    return tuple(composed(word).casefold() for word in _WORD.findall(_decoded(line)))


def _blanked(line: bytes, old: Sequence[bool]) -> bytes:
    """The rest keeps its bytes."""
    characters = _CHARACTER.findall(line.decode(errors="surrogateescape"))
    pairs = zip(_WORD.finditer(_decoded(line)), old, strict=False)
    runs = [[word for word, _ in run] for is_old, run in groupby(pairs, lambda p: p[1]) if is_old]
    parts: list[str] = []
    end = 0
    for run in runs:
        parts += *characters[end : run[0].start()], BLANK
        end = run[-1].end()
    return "".join(parts + characters[end:]).encode(errors="surrogateescape")


def _is_json(line: bytes) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(line), dict | list)
    return False


def _blanked_json(line: bytes, old: Sequence[bool]) -> bytes:
    """Value by value, since no text could later be erased from JSON that doesn't parse."""
    flags = iter(old)

    def blanked(token: re.Match[bytes]) -> bytes:
        if not any(own := list(islice(flags, len(_words(token[0]))))):
            return token[0]
        # A word may begin with the letter of an escape.
        left = re.sub(rb"(\\\\)|\\(?=\()", rb"\1", _blanked(token[0], own))
        return left if left.startswith(b'"') else b'"%s"' % left

    return _JSON_TOKEN.sub(blanked, line)
