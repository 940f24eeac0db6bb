from math import inf

import pytest

from memoryd.model.erasing.descent import Replaced
from memoryd.model.erasing.words import words_of

FOAL = "the zebra has a foal"


def dates_of(new, *, is_made=False, is_same_file=True):
    replaced, old = Replaced(min), [words_of(FOAL.encode()), words_of(b"pin 4711")]
    replaced.add(old, [[1] * 5, [2, 3]])
    if is_same_file:
        replaced.add_short(old[1], [2, 3])
    words = words_of(new.encode())
    (found,) = replaced.dates_of([words], {words} if is_made else set())
    return found


@pytest.mark.parametrize(
    ("new", "dates"),
    [
        (f"{FOAL} now", [1, 1, 1, 1, 1, inf]),
        ("the zebra has a mare", [1, 1, 1, 1, inf]),
        ("my pin 4711 is gone for good", [inf, 2, 3, inf, inf, inf, inf]),
        ("the zebra has a long way to go from here", [inf] * 10),
        ("a foal", [inf, inf]),
    ],
)
def test_an_edits_words_are_as_old_as_in_the_line_it_replaced(new, dates):
    assert dates_of(new) == dates


def test_a_short_line_dates_nothing_in_another_file():
    assert dates_of("pin 4711 too", is_same_file=False) == [inf] * 3


def test_each_word_counts_in_a_line_that_a_merge_made():
    assert dates_of("4711 tea zebra", is_made=True) == [3, inf, 1]
