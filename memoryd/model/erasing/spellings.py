"""The many ways to write one text, brought to one canonical form.

A text is in some content if its canonical form is in one of the content's *readings*. A reading
decodes the bytes, undoes none or more kinds of escape, and takes the canonical form of that. Each
kind of escape gives a further reading and replaces none, so `C:\\new` is still found as it stands.

Every step is a substitution, which lets `Traced` map a match back to the bytes that it came from.
"""

import html
import json
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html.entities import html5
from itertools import accumulate

Span = tuple[int, int]


@dataclass(frozen=True)
class Step:
    """Replaces each match of `pattern` with what `change` makes of it."""

    pattern: re.Pattern[str]
    change: Callable[[str], str]
    at_once: Callable[[str], str] | None = None
    """A faster way to the same result, for when no offsets are wanted."""

    def __call__(self, text: str) -> str:
        if self.at_once:
            return self.at_once(text)
        return self.pattern.sub(lambda match: self.change(match[0]), text)


# Decoding. It starts from Latin-1, in which a character's offset is its byte's.

_WINDOWS = "".join(bytes([n]).decode("cp1252", errors="ignore") or chr(n) for n in range(256))
_STRAY = re.compile("[\udc80-\udcff]")
_NOT_ASCII = re.compile("[^\0-\x7f]+")


def decode(content: bytes) -> str:
    """As UTF-8. A byte that is no part of a character is read as Windows-1252."""
    try:
        return content.decode()
    except UnicodeDecodeError:
        text = content.decode(errors="surrogateescape")
        return _STRAY.sub(lambda match: _WINDOWS[ord(match[0]) & 0xFF], text)


def _utf8(raw: str) -> str:
    return decode(raw.encode("latin-1"))


def misread(text: str) -> str:
    """What its UTF-8 looks like as Windows-1252."""
    return text.encode().decode("latin-1").translate(_WINDOWS)


def _line(raw: str) -> str:
    """Some Windows-1252, such as the end of „Groß“, is UTF-8 by chance. The line decides."""
    text = raw.encode("latin-1").decode(errors="surrogateescape")
    strays = len(_STRAY.findall(text))
    sound = sum(map(len, _NOT_ASCII.findall(text))) - strays
    return raw.translate(_WINDOWS) if strays >= sound else _utf8(raw)


_SEPARATOR = "\xc2\x85|\xe2\x80[\xa8\xa9]"
UTF8 = Step(re.compile(f"{_SEPARATOR}|(?:(?!{_SEPARATOR})[^\0-\x7f])+"), _utf8, _utf8)
WINDOWS_LINES = Step(re.compile("[\x80-\xff](?:[^\r\n]*[\x80-\xff])?"), _line)


# Escapes


def _backslash(escape: str) -> str:
    kind = escape[1]
    if kind in "\r\n":  # The line goes on, in YAML and TOML.
        return ""
    if escape.startswith("\\u{"):
        return chr(int(escape[3:-1], 16))
    if kind in "ubfnrt":
        return str(json.loads(f'"{escape}"'))
    return chr(int(escape[2:], 16)) if kind in "xU" else kind


def _other_backslash(escape: str) -> str:
    if escape[1] in "_\r\n":
        return " "
    return decode(escape.encode().decode("unicode_escape").encode("latin-1"))


def _entity(entity: str) -> str:
    return html.unescape(entity) if entity[1] == "#" else html5.get(entity[1:], entity)


def _read_again(text: str) -> str:
    """UTF-8 that was once taken for Windows-1252 or Latin-1, and saved as that reading."""
    raw = bytes(ord(char) if char <= "\xff" else _WINDOWS.index(char) for char in text)
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return text


def _uncommented(lines: str) -> str:
    """Spaces take the marks' places, so that no offset moves."""
    return re.sub(r"(?m)^[ \t]*[#/]+", lambda mark: " " * len(mark[0]), lines)


_HEX = "[0-9a-fA-F]"
_TRAIL = f"[\x80-\xbf{_WINDOWS[0x80:0xA0]}]"
_UNSPACED = "[\u0e00-\u0eff\u3001-\u30ff\u3400-\u9fff\uac00-\ud7a3\uff01-\uff9f]"
_BACKSLASHES = Step(
    re.compile(
        rf"\\(?:u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}|u{_HEX}{{4}}|x{_HEX}{{2}}"
        rf"|u\{{(?:10{_HEX}{{4}}|0?{_HEX}{{1,5}})\}}"
        rf"|U00(?:0{_HEX}|10){_HEX}{{4}}|[bfnrt -/:-@\[-`{{-~]|[\r\n]\s*)"
    ),
    _backslash,
)
_OTHER_BACKSLASHES = Step(
    re.compile(rf"\\[_\r\n]|(?:\\x[89a-fA-F]{_HEX}|\\[23][0-7]{{2}}){{2,}}"), _other_backslash
)
"""Those with a second meaning: YAML's no-break space, Markdown's hard break, and UTF-8 as Python
and git print bytes."""
_ENTITIES = Step(
    re.compile(rf"&(?:#[0-9]{{1,7}}|#[xX]{_HEX}{{1,6}}|[A-Za-z0-9]{{2,31}});"), _entity
)
_ESCAPES = (
    Step(re.compile(r"""'(?:\\{1,2}'|"'")'"""), lambda _: "'"),  # A quote in the shell.
    _BACKSLASHES,
    _BACKSLASHES,  # JSON in a JSON string, as in a tool call's arguments.
    _ENTITIES,
    _ENTITIES,
    Step(
        re.compile(rf"%{_HEX}{{2}}(?:%{_HEX}{{2}})*"),
        lambda run: decode(bytes.fromhex(run.replace("%", ""))),
    ),
    Step(re.compile(r"[\r\n][ \t]*>[ \t>]*"), lambda _: "\n"),  # A wrapped quotation.
    Step(re.compile("''|\"\""), lambda pair: pair[0]),  # A quote in YAML, CSV or SQL.
    Step(re.compile(r"(?<![^\n\0])[ \t]*(#|//)(?!#).*(?:\n[ \t]*\1(?!#).*)+"), _uncommented),
    Step(re.compile(r"<br ?/?>"), lambda _: " "),
    Step(
        re.compile(f"[\xc2-\xdf]{_TRAIL}|[\xe0-\xef]{_TRAIL}{{2}}|[\xf0-\xf4]{_TRAIL}{{3}}"),
        _read_again,
    ),
    # Some scripts are wrapped anywhere, and not at a space.
    Step(re.compile(rf"(?<={_UNSPACED})[ \t]*(?:\r\n?|\n)[ \t]*(?={_UNSPACED})"), lambda _: ""),
)


# The canonical form

_INVISIBLE = (
    "\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufe00-\ufe0f\ufeff"
)
_TYPOGRAPHY = {
    **dict.fromkeys("\u2018\u2019\u02bc", "'"),
    **dict.fromkeys("\u201c\u201d", '"'),
    **dict.fromkeys("\u2010\u2011", "-"),
}
_LIGATURES_AND_WIDTHS = "\ufb00-\ufb06\uff01-\uffee"
_HIDDEN = re.compile(f"[{_INVISIBLE}]")
_VARIANT = re.compile(f"[{''.join(_TYPOGRAPHY)}{_LIGATURES_AND_WIDTHS}]")


def _plain(match: re.Match[str]) -> str:
    return _TYPOGRAPHY.get(match[0]) or unicodedata.normalize("NFKC", match[0])


def _letters(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _VARIANT.sub(_plain, _HIDDEN.sub("", text)))


def _caseless(text: str) -> str:
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFD", _letters(text)).casefold()
    return unicodedata.normalize("NFC", folded.replace("i\u0307", "i"))  # Turkish İ is an i too.


_ENDS = "\r\n\x85\u2028\u2029"
_BLANK_LINE = re.compile(rf"[{_ENDS}](?>(?<=\r)\n)?+[^\S{_ENDS}]*+[{_ENDS}]")


def _one_space(text: str) -> str:
    paragraphs = (" ".join(each.split()) for each in _BLANK_LINE.split(f".{text}."))
    return "\n\n".join(filter(None, paragraphs))[1:-1]


# An accent joins the letter before it, so that letter is taken along.
_ACCENTED = "[A-Za-z<=>]?[^\0-\x7f\x85\u2028\u2029]+"
_LETTERS = Step(re.compile(_ACCENTED), _letters, _letters)
_CASELESS = Step(re.compile(f"{_ACCENTED}|[A-Z]"), _caseless, _caseless)
_SPACES = Step(re.compile(r"\s{2,}|[^\S ]"), _one_space, _one_space)


def _finish(ignore_case: bool) -> tuple[Step, Step]:
    return _CASELESS if ignore_case else _LETTERS, _SPACES


def canonical(text: str, ignore_case: bool) -> str:
    """Composed, with plain punctuation, nothing invisible, and one space for any white space.

    White space with a blank line in it stays a blank line, since no name is wrapped over one.
    """
    letters, spaces = _finish(ignore_case)
    return spaces(letters(text))


def readings(text: str, ignore_case: bool) -> Iterator[tuple[str, list[Step]]]:
    """Each reading of decoded content, with the steps that lead to it."""
    yield canonical(text, ignore_case), [*_finish(ignore_case)]
    yield from _unescaped(text, _ESCAPES, ignore_case)
    if _OTHER_BACKSLASHES.pattern.search(text):
        yield from _unescaped(text, (_OTHER_BACKSLASHES, *_ESCAPES), ignore_case)


def _unescaped(
    text: str, escapes: tuple[Step, ...], ignore_case: bool
) -> Iterator[tuple[str, list[Step]]]:
    steps: list[Step] = []
    for step in escapes:
        if (undone := step(text)) != text:
            text = undone
            steps.append(step)
            yield canonical(text, ignore_case), [*steps, *_finish(ignore_case)]


class Traced:
    """A reading that knows where each of its characters came from.

    Inside one substitution, such as a run of characters beyond ASCII, it knows only the run. That
    is enough, since whatever ends a line or a value also ends a run.
    """

    def __init__(self, content: bytes, steps: list[Step]) -> None:
        self.text = content.decode("latin-1")
        self._changes = [self._apply(step) for step in steps]

    def _apply(self, step: Step) -> list[tuple[int, int, int, int]]:
        """Each substitution that moved what follows: where it is now, and where it was."""
        changes: list[tuple[Span, int]] = []

        def change(match: re.Match[str]) -> str:
            new = step.change(match[0])
            if len(new) != len(match[0]):
                changes.append((match.span(), len(new) - len(match[0])))
            return new

        self.text = step.pattern.sub(change, self.text)
        shifts = accumulate(growth for _, growth in changes)
        return [
            (start + shift - growth, end + shift, start, end)
            for ((start, end), growth), shift in zip(changes, shifts, strict=True)
        ]

    def source(self, span: Span) -> Span:
        start, end = span
        for changes in reversed(self._changes):
            start, end = _before(changes, start)[0], _before(changes, end - 1)[1]
        return start, end


def _before(changes: list[tuple[int, int, int, int]], offset: int) -> Span:
    """What the character at this offset was made from."""
    index = bisect_right(changes, offset, key=lambda change: change[0])
    if index:
        _, new_end, old_start, old_end = changes[index - 1]
        if offset < new_end:
            return old_start, old_end
        offset += old_end - new_end
    return offset, offset + 1
