"""A line as words, so that wrapping, quoting or indenting makes no difference."""

import json
import re
import string
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence, Set
from contextlib import suppress
from itertools import groupby, islice

from memoryd.model.erasing import BLANK, composed

RUN = 4
"""So many words in a row are seldom the same by chance."""
_LONG = 50
_UNSPACED = "\u0e00-\u0e7f\u2e80-\u9fff\uf900-\ufaff"
_MARKS = "\u0300-\u036f\u3099\u309a"
_WORD = re.compile(rf"[{_UNSPACED}][{_MARKS}]*|(?:[^\W_{_UNSPACED}][{_MARKS}]*)+")
_ASCII_WORDS = bytes(e if bytes([e]).isalnum() else ord(" ") for e in bytes(range(256)).lower())
"""Translates to lower case, with spaces for all but letters and digits."""
_AROUND = (string.punctuation + string.whitespace).encode()
_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{4}")
_CHARACTER = re.compile(f"{_ESCAPE.pattern}|.", re.DOTALL)
_JSON_TOKEN = re.compile(rb'"(?>[^"\\]++|\\.)*+"|[\w.+-]+')
Words = tuple[str, ...]
Cores = Set[tuple[int, int]]
"""Where a line has the short ones that it was made from: between which of its words."""


def has_words(line: bytes) -> bool:
    return bool(_WORD.search(_decoded(line)))


def bare(line: bytes) -> bytes:
    """As a quotation of it may have it: without the marks around it, and in any case."""
    return line.strip(_AROUND).lower()


def in_any(stream: Words, lines: set[Words]) -> set[int]:
    """The places at which the stream has one of these lines whole."""
    return {at for start, end in whole_in(lines)(stream) for at in range(start, end)}


def whole_in(lines: Collection[Words]) -> Callable[[Words], Iterator[tuple[int, int]]]:
    """Makes a search for where each of these lines begins and ends in a stream.

    A long one isn't found again inside itself, as a row of zeros would be at every word.
    """
    sizes = defaultdict(set)
    for line in lines:
        sizes[line[:RUN]].add(len(line))
    lengths, lasts = set(map(len, sizes)), {(len(line), line[-RUN:]) for line in lines}

    def find(stream: Words) -> Iterator[tuple[int, int]]:
        taken: dict[tuple[Words, int], int] = {}
        for at, run in (each for length in lengths for each in enumerate(runs(stream, length))):
            for size in sizes.get(run, ()):
                end = at + size
                may_fit = end <= len(stream) and (size, stream[max(at, end - RUN) : end]) in lasts
                if may_fit and taken.get((run, size), 0) <= at and stream[at:end] in lines:
                    taken[run, size] = end if size > _LONG else 0
                    yield at, end

    return find


def runs(words: Words, size: int) -> Iterator[Words]:
    return zip(*[words[start:] for start in range(size)], strict=False)


def _decoded(line: bytes) -> str:
    text = line.decode(errors="surrogateescape")
    return _ESCAPE.sub(lambda match: chr(int(match[0][2:], 16)), text)


def words_of(line: bytes) -> Words:
    if line.isascii() and b"\\u" not in line:  # The same, several times as fast.
        return tuple(line.translate(_ASCII_WORDS).decode().split())
    return tuple(composed(word).casefold() for word in _WORD.findall(_decoded(line)))


def blanked(line: bytes, old: Sequence[bool]) -> bytes:
    """With a mark in place of each run of its old words."""
    return _blanked_json(line, old) if _is_json(line) else _blanked(line, old)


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
        if not any(own := list(islice(flags, len(words_of(token[0]))))):
            return token[0]
        # A word may begin with the letter of an escape.
        left = re.sub(rb"(\\\\)|\\(?=\()", rb"\1", _blanked(token[0], own))
        return left if left.startswith(b'"') else b'"%s"' % left

    return _JSON_TOKEN.sub(blanked, line)
