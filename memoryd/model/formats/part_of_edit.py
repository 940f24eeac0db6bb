"""A file as an edit would have left it, had that only added some of its new lines."""

from collections.abc import Callable, Iterator, Sequence, Set
from itertools import accumulate

from memoryd.model import formats
from memoryd.model.changes import lines_of
from memoryd.model.erasing.spellings import Span
from memoryd.model.erasing.words import has_words
from memoryd.model.merge import align, endings
from memoryd.model.merge.endings import Plain
from memoryd.model.runtimes import Runtime

_BREAKS = b"", "§".encode()


def adding_only(
    runtime: Runtime, path: str, before: bytes, after: bytes, wanted: Set[bytes]
) -> bytes | None:
    """None if a data file can't have those lines without the others."""
    sides = Plain.of(before), Plain.of(after)
    old, new = (side.text.encode(errors="surrogateescape") for side in sides)
    is_free = formats.format_of(runtime, path, after).has_free_lines
    kept = _spliced(old, new, wanted) if is_free else _with_values(runtime, path, old, new, wanted)
    return kept and endings.restore(kept.decode(errors="surrogateescape"), sides[0], *sides)


def _spliced(before: bytes, after: bytes, wanted: Set[bytes]) -> bytes:
    old, new = lines_of(before), lines_of(after)
    lines: list[bytes] = []
    done = 0
    for edit in align.edits(old, new):
        lines += old[done : edit.end]
        lines += _kept(new[edit.new_start : edit.new_end], wanted, lines[-1] if lines else b"")
        done = edit.end
    return b"".join(line + b"\n" for line in (*lines, *old[done:]))


def _kept(run: Sequence[bytes], wanted: Set[bytes], above: bytes) -> list[bytes]:
    """The wanted among new lines in a row, with the breaks that set them apart."""
    unwanted = _unwanted(run, wanted)
    kept: list[bytes] = []
    for at, line in enumerate(run):
        is_doubled = _is_break(line) and _is_break(kept[-1] if kept else above)
        if at not in unwanted and not (is_doubled and at - 1 in unwanted):
            kept.append(line)
        else:
            unwanted.add(at)
    while kept and _is_break(kept[-1]) and not _is_break(run[-1]):
        kept.pop()
    return kept if any(map(has_words, kept)) else []


def _unwanted(run: Sequence[bytes], wanted: Set[bytes]) -> set[int]:
    """A line of marks, such as a fence, goes unless a wanted line is the next with a word."""

    def is_after_wanted(lines: Sequence[bytes]) -> list[bool]:
        flags = accumulate(lines, lambda last, e: e if has_words(e) else last, initial=b"")
        return [line in wanted for line in flags][1:]

    near = zip(run, is_after_wanted(run), is_after_wanted(run[::-1])[::-1], strict=True)
    return {
        at
        for at, (line, follows, precedes) in enumerate(near)
        if not _is_break(line) and not (line in wanted and (follows or precedes))
    }


def _is_break(line: bytes) -> bool:
    return line.strip() in _BREAKS


def _with_values(
    runtime: Runtime, path: str, old: bytes, new: bytes, wanted: Set[bytes]
) -> bytes | None:
    """What the wanted lines add to the rest is merged into the old, so that commas come right."""
    remove = formats.format_of(runtime, path, new).remove
    only_wanted = remove(new, list(_added(old, new, lambda line: line not in wanted)))
    neither = remove(new, list(_added(old, new, lambda _: True)))
    if not (only_wanted and neither):
        return None
    merged, clash = formats.merge(runtime, path, neither.content, old, only_wanted.content)
    if not old:
        merged, clash = only_wanted.content, None
    values = (line.strip(b" \t,") for line in wanted & set(lines_of(new)) if has_words(line))
    return merged if not clash and all(each in merged for each in values) else None


def _added(old: bytes, new: bytes, chosen: Callable[[bytes], bool]) -> Iterator[Span]:
    """Where the chosen ones of the new lines are, less their indents and commas."""
    lines = lines_of(new)
    starts = list(accumulate((len(line) + 1 for line in lines), initial=0))
    bare_old, bare = ([e.strip(b" \t,") for e in each] for each in (lines_of(old), lines))
    for edit in align.edits(bare_old, bare):
        for at in range(edit.new_start, edit.new_end):
            if has_words(lines[at]) and chosen(lines[at]):
                start = starts[at] + lines[at].index(bare[at])
                yield start, start + len(bare[at])
