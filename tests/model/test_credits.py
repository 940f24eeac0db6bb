import pytest
from hypothesis import given
from hypothesis import strategies as st

from memoryd.model import credits
from memoryd.model.credits import Credit

A, B = Credit(("1",), "a", 1.5), Credit(("2", "3"), "b", 2)


@given(st.lists(st.sampled_from([A, B, None])))
def test_authors_come_back_as_they_were(authors):
    assert credits.decode(credits.encode(authors), len(authors)) == authors


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        credits.encode([A, A, B]),
        '{"authors": [], "runs": [[1, 2]]}',
        '{"authors": [[["1"], "a", 1]], "runs": [[-1, 2]]}',
        '{"authors": [[["1"], "a", 1]], "runs": [[1, 3], [1, -1]]}',
        '{"authors": [[[1], "a", 1]], "runs": [[1, 2]]}',
        '{"authors": [[["1"], "a", 1e99]], "runs": [[1, 2]]}',
    ],
)
def test_what_does_not_fit_the_lines_gives_no_authors(text):
    assert credits.decode(text, 2) == [None, None]


def test_a_text_with_two_authors_gets_neither_once_the_lines_have_moved():
    lines = [b"same", b"own", b"same"]
    assert credits.moved(lines, [A, A, B], lines) == [A, A, B]
    assert credits.moved(lines, [A, A, B], [b"new", b"own", b"same"]) == [None, A, None]


def test_a_text_that_one_author_wrote_twice_keeps_that_author():
    later = Credit(A.tasks, A.host, 12)
    assert credits.moved([b"same", b"same"], [A, later], [b"same"]) == [A]


@given(st.lists(st.none() | st.floats(-1e6, 1e6)).filter(any))
def test_an_age_comes_back_no_earlier_and_changes_no_author(ages):
    authors = [A] * len(ages)
    text = credits.with_ages(credits.encode(authors), [ages])
    assert credits.decode(text, len(ages)) == authors
    for age, back in zip(ages, *credits.ages_in(text, len(ages)), strict=True):
        assert back is None if age is None else -1e-9 < back - age < 0.0011


@pytest.mark.parametrize(
    "runs", ["1", "[[1, 3]]", '[["x", 2]]', "[[[], 2]]", "[[NaN, 2]]", "[[Infinity, 2]]", "[[1]]"]
)
def test_what_does_not_fit_the_lines_gives_no_ages(runs):
    assert credits.ages_in(f'{{"ages": [{runs}]}}', 2) == []


LINES = [b"one", b"two old words", b"three"]


def test_the_ages_of_words_stay_with_their_line_through_a_cut():
    text = credits.with_ages(None, [], [{1: [None, 0.5, 0.5]}])
    assert credits.word_ages_in(text, LINES) == [{1: [None, 0.5, 0.5]}]
    cut = credits.after_cut(text, b"\n".join(LINES), b"\n".join(LINES[1:]))
    assert credits.word_ages_in(cut, LINES[1:]) == [{0: [None, 0.5, 0.5]}]
    assert credits.after_cut(text, b"\n".join(LINES), b"one\n") is None


@pytest.mark.parametrize(
    "line",
    ["1", "[1]", "[3, [[1, 1]]]", '["1", [[1, 3]]]', "[1, [[1, 2]]]", "[1, [[NaN, 3]]]", "[1, 3]"],
)
def test_what_does_not_fit_the_words_gives_no_ages(line):
    assert credits.word_ages_in(f'{{"words": [[{line}]]}}', LINES) == []


def test_so_do_its_cores():
    text = credits.with_cores(None, [set(), {(1, 3), (1, 2)}, set()])
    cut = credits.after_cut(text, b"\n".join(LINES), b"\n".join(LINES[1:]))
    assert credits.cores_in(cut, LINES[1:]) == {LINES[1]: {(1, 2), (1, 3)}}


@pytest.mark.parametrize("core", ["1", "[1]", "[3, 0, 1]", "[1, 0, 9]", "[1, 2, 1]", "[1, NaN, 3]"])
def test_what_is_no_short_line_gives_no_core(core):
    assert credits.cores_in(f'{{"cores": [{core}]}}', LINES) == {}
