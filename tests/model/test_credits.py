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
