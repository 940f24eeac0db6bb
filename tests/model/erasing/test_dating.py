import pytest
from hypothesis import given
from hypothesis import strategies as st

from memoryd.model import credits
from memoryd.model.credits import Credit
from memoryd.model.erasing import dating
from memoryd.model.erasing.cut_dates import after_cut
from memoryd.model.erasing.sources import Source


@given(st.lists(st.none() | st.floats(-1e6, 1e6)).filter(any))
def test_an_age_comes_back_no_earlier_and_changes_no_author(ages):
    authors = [Credit(("1",), "a", 1.5)] * len(ages)
    text = dating.with_ages(credits.encode(authors), [ages])
    assert credits.decode(text, len(ages)) == authors
    for age, back in zip(ages, *dating.ages_in(text, len(ages)), strict=True):
        assert back is None if age is None else -1e-9 < back - age < 0.0011


@pytest.mark.parametrize(
    "runs", ["1", "[[1, 3]]", '[["x", 2]]', "[[[], 2]]", "[[NaN, 2]]", "[[Infinity, 2]]", "[[1]]"]
)
def test_what_does_not_fit_the_lines_gives_no_ages(runs):
    assert dating.ages_in(f'{{"ages": [{runs}]}}', 2) == []


LINES = [b"one", b"two old words", b"three"]


def test_the_ages_of_words_stay_with_their_line_through_a_cut():
    text = dating.with_ages(None, [], [{1: [None, 0.5, 0.5]}])
    assert dating.word_ages_in(text, LINES) == [{1: [None, 0.5, 0.5]}]
    cut = after_cut(text, b"\n".join(LINES), b"\n".join(LINES[1:]))
    assert dating.word_ages_in(cut, LINES[1:]) == [{0: [None, 0.5, 0.5]}]
    assert after_cut(text, b"\n".join(LINES), b"one\n") is None


@pytest.mark.parametrize(
    "line",
    ["1", "[1]", "[3, [[1, 1]]]", '["1", [[1, 3]]]', "[1, [[1, 2]]]", "[1, [[NaN, 3]]]", "[1, 3]"],
)
def test_what_does_not_fit_the_words_gives_no_ages(line):
    assert dating.word_ages_in(f'{{"words": [[{line}]]}}', LINES) == []


def test_so_do_its_cores():
    text = dating.with_cores(None, [set(), {(1, 3), (1, 2)}, set()])
    cut = after_cut(text, b"\n".join(LINES), b"\n".join(LINES[1:]))
    assert dating.cores_in(cut, LINES[1:]) == {LINES[1]: {(1, 2), (1, 3)}}


@pytest.mark.parametrize("core", ["1", "[1]", "[3, 0, 1]", "[1, 0, 9]", "[1, 2, 1]", "[1, NaN, 3]"])
def test_what_is_no_short_line_gives_no_core(core):
    assert dating.cores_in(f'{{"cores": [{core}]}}', LINES) == {}


WHOLE, SHORT = Source(("file", "folder"), 1.5), Source(("other",), -2, (1, 3), 4)


def test_and_so_do_its_sources():
    text = dating.with_sources(None, {0: {WHOLE}, 1: {WHOLE, SHORT}})
    assert dating.sources_in(text, LINES) == {0: {WHOLE}, 1: {WHOLE, SHORT}}
    cut = after_cut(text, b"\n".join(LINES), b"\n".join(LINES[1:]))
    assert dating.sources_in(cut, LINES[1:]) == {0: {WHOLE, SHORT}}
    assert dating.sources_in(dating.only_with_sources_at(text, {"other"}, {}), LINES) == {
        1: {SHORT}
    }


@pytest.mark.parametrize(
    "entry",
    [
        "1",
        "[[[3, 9]], 1, null, null]",
        "[[[0.5, 1]], 1, null, null]",
        "[[[0, 1]], NaN, null, null]",
        "[[[0, 1]], 1, [0, 1e18], null]",
        "[[[0, 1]], 1, [1], null]",
    ],
)
def test_what_does_not_fit_the_lines_gives_no_source(entry):
    assert dating.sources_in(f'{{"sources": [[["file"], [{entry}]]]}}', LINES) == {}
