import pytest

from memoryd.model.units import parse_duration, show_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        (0, 0),
        ("0", 0),
        ("30s", 30),
        ("1h30m", 5400),
        ("1.5H", 5400),
        ("2160h", 7776000),
        (" 90 days ", 7776000),
        ("2w", 1209600),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text", [90, "90", True, False, "-5d", "", "d", "1h30", "6M", "9" * 14 + "w"]
)
def test_what_is_not_a_duration(text):
    with pytest.raises(ValueError, match=r"duration|years"):
        parse_duration(text)


def test_durations_are_shown_in_two_units():
    assert [show_duration(n) for n in (0, 0.25, 61, 86401, 273600)] == [
        "0s",
        "250ms",
        "1m1s",
        "1d",
        "3d4h",
    ]
