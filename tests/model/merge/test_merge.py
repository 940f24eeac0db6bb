import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memoryd.model.formats import merge
from memoryd.model.merge import entries, lines
from memoryd.model.runtimes import HERMES, Runtime
from tests.support import needs


def text(words):
    return "".join(f"{word}\n" for word in words.split()).encode()


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged", "clean"),
    [
        ("a", "a x", "a y", "a x y", True),
        ("", "x both", "both y", "x both y", True),
        ("old new", "new", "old reworded", "reworded", True),
        ("a b", "A b", "a B", "A B", True),
        ("a b c", "a c", "a B c", "a B c", True),
        ("a b", "a B", "a B y", "a B y", True),
        ("a b c", "a X c", "a Y c z", "a X c z", False),
        ("#A - x #B - x", "#B - x y", "#B - x - x", "#B - x y - x", True),
        ("a", "a #A high", "a #B high", "a #A high #B high", True),
        ("``` x make ``` #A b", "#A ```sh make ``` b", "#A b", "#A ```sh make ``` b", True),
        ("a ~~~ x ~~~ b", "~~~sh y ~~~ b", "a b", "~~~sh y ~~~ b", True),
    ],
)
def test_lines(base, ours, theirs, merged, clean):
    assert lines.merge(text(base), text(ours), text(theirs)) == (text(merged), clean)


@pytest.mark.parametrize(
    ("ours", "theirs", "merged"),
    [
        (b"```sh\ncd x\nmake\n```\n", b"```sh\ncd x\nls\n```\n", None),
        (b"- build\n  - done\n", b"- deploy\n  - done\n", None),
        (b"- a\n  - x\n- b\n", b"- a\n  - y\n", b"- a\n  - x\n  - y\n- b\n"),
    ],
)
def test_a_line_in_another_block_or_under_another_bullet_is_no_repeat(ours, theirs, merged):
    assert lines.merge(b"", ours, theirs) == (merged or ours + theirs, True)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_adding_after_a_last_line_that_has_no_end(newline):
    ours, theirs = (newline.join([b"a", word]) for word in (b"x", b"y"))
    assert lines.merge(b"a", ours, theirs) == (newline.join([b"a", b"x", b"y"]), True)


@st.composite
def sides(draw):
    """A base, and two sets of edits to it. Every line is different, as in a list of memories."""
    base = [f"base {n}\n" for n in range(draw(st.integers(0, 9)))]

    def edited(name):
        result = []
        for n, line in enumerate([*base, ""]):
            action = draw(st.sampled_from(["keep"] * 6 + ["add", "drop", "reword", "agree"]))
            new = {"add": [f"{name} {n}\n"], "reword": [f"{name} {n}\n"], "agree": [f"both {n}\n"]}
            result += new.get(action, []) + ([] if action in ("drop", "reword") else [line])
        return result

    ends = [draw(st.sampled_from(["\n"] * 5 + [""])) for _ in range(3)]
    texts = ("".join(each) for each in (base, edited("ours"), edited("theirs")))
    return [(t and t[:-1] + end).encode() for t, end in zip(texts, ends, strict=True)]


@given(sides())
def test_a_merge_never_drops_or_doubles_an_addition(three):
    merged, clean = lines.merge(*three)
    base, ours, theirs, result = (each.splitlines() for each in (*three, merged))
    assert set(ours) - set(base) <= set(result) <= set(ours + theirs)
    assert not clean or set(theirs) - set(base) <= set(result)
    assert not clean or not (set(base) - set(ours) | set(base) - set(theirs)) & set(result)
    assert all(result.count(line) == 1 for line in result if not line.startswith(b"both"))


BLOCKS = ["#A", "#B", "- a", "``` make ```", "```sh make ```", "```sh cd make ```", "``` ls ```"]


@settings(max_examples=500)
@given(st.lists(st.lists(st.sampled_from(BLOCKS), max_size=4), min_size=3, max_size=3))
def test_a_merge_leaves_no_fenced_block_torn(three):
    merged, _ = lines.merge(*(text(" ".join(blocks)) for blocks in three))
    fences = [line for line in merged.split() if line.startswith(b"```")]
    assert fences[1::2] == [b"```"] * len(fences[::2])


@needs.program("git")
@given(sides())
def test_a_merge_agrees_with_git_wherever_that_is_clean(three):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in zip(("base", "ours", "theirs"), three, strict=True):
            Path(folder, name).write_bytes(content)
        command = ["git", "merge-file", "-p", "ours", "base", "theirs"]
        git = subprocess.run(command, cwd=folder, capture_output=True)
    assert git.returncode > 0 or lines.merge(*three) == (git.stdout, True)


@given(*[st.lists(st.sampled_from(["a", "b", "c\nd", "é"]), unique=True)] * 3)
def test_entries_merge_as_sets(base, ours, theirs):
    merged, clean = entries.merge(*map(entries.join, (base, ours, theirs)), 2200)
    base, ours, theirs = map(set, (base, ours, theirs))
    assert (set(entries.parse(merged)), clean) == ((ours & theirs) | (ours | theirs) - base, True)


@pytest.mark.parametrize(
    ("path", "base", "ours", "theirs"),
    [
        ("image", b"\0", b"\0a", b"\0b"),
        ("notes.md", None, b"a\n", b"b\n"),
        ("a.json", b"[\n]\n", b"[\n1\n]\n", b"[\n2\n]\n"),
        ("MEMORY.md", b"", b"a", b"caf\xe9"),
    ],
)
def test_what_cannot_be_merged_leaves_ours_and_gives_a_reason(path, base, ours, theirs):
    result, reason = merge(HERMES, path, base, ours, theirs)
    assert (result, bool(reason)) == (ours, True)


def test_a_runtime_can_ask_for_whole_files():
    assert merge(Runtime(merge="whole"), "a", b"", b"x\n", b"y\n")[0] == b"x\n"
