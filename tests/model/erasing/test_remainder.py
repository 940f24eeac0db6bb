"""What is left of a text without the words of an erased one."""

import pytest

from memoryd.model.erasing.remainder import OldWords, added_words
from memoryd.model.erasing.words import whole_in

OLD = "# User\n- likes zebras\nthe door code is 4471 and the key lies under the mat\n"


@pytest.mark.parametrize(
    ("old", "text", "left"),
    [
        (OLD, OLD, ""),
        (OLD, OLD.upper().replace("\n", "\r\n"), ""),
        (OLD, OLD.replace(" and", "\nand").replace(" mat", "\n  mat"), ""),
        (OLD, f"{OLD}- likes green tea\n", "- likes green tea\n"),
        (OLD, f"{OLD}\nUser has an allergy\n§\nnew\n", "User has an allergy\n§\nnew\n"),
        (OLD, OLD.replace("zebras", "zebras, mostly"), "- (erased), mostly\n"),
        (OLD, OLD.replace("4471", "9000"), "(erased) 9000 (erased)\n"),
        (OLD, "# Drinks\r\n\r\ncaf\xe9\r\n", "# Drinks\r\n\r\ncaf\xe9\r\n"),
        ('{"pin": "4471", "pet": "zebra"}', '{\n "pet": "zebra",\n "pin": "4471"\n}\n', ""),
        ('{"who": "Zoë Müller"}', '{"who": "Zo\\u00eb M\\u00fcller"}', ""),
        (
            "the zebra has stripes\n",
            "the zebra has stripes\nAnn told Bob once more that the zebra has stripes\n",
            "Ann told Bob once more that (erased)\n",
        ),
        (
            '{"a": "zebra"}',
            r'{"a": "zebra", "b": "\ud83d\ude00"}',
            r'{"(erased)": "(erased)", "b": "\ud83d\ude00"}',
        ),
        (
            r'{"a": ["x\nzebra", "\\y", -4.5, true]}',
            r'{"a": ["x\nzebra", "\\y", -4.5, true], "b": 1}',
            r'{"(erased)": ["(erased)", "\\(erased)", "-(erased)", "(erased)"], "b": 1}',
        ),
        ("nzebra\n", r'["tea\nzebra"]', '["tea(erased)"]'),
        ("Al has HIV and a dog\n", "Al has HIV, tea and a dog\n", "(erased), tea (erased)\n"),
        ("Al has HIV and lives in Leeds\n", "Al has HIV, tea\n", "(erased), tea\n"),
        ("| Al | HIV | Leeds |\n", "| Al | HIV | tea |\n", "| (erased) | tea |\n"),
        ("Al has a cat\n", "Al has a dog\nAl has to go\n", "(erased) dog\nAl has to go\n"),
        ("so the old dog is now very fat\n", "the dog is ill\n", "the dog is ill\n"),
        (OLD, "+++ 😀\n", "+++ 😀\n"),
        ("门的密码是四四七一\n", "门的密码是四四七一已确认\n", "(erased)已确认\n"),
    ],
)
def test_no_old_line_stays_and_no_new_word_goes(old, text, left):
    lines = old.encode().splitlines()
    words = OldWords(set(lines), [lines], [text.encode()], {}, {})
    assert words.remainder(text.encode(), lines) == left.encode()


def test_a_line_of_another_file_is_not_taken_for_replaced():
    lines, new = OLD.encode().splitlines(), b"User likes zebras no longer\n"
    assert OldWords(set(lines), [lines], [new], {}, {}).remainder(new, []) == new


def test_what_another_host_added_to_a_line_goes_only_beside_its_neighbours():
    partly = added_words([b"we never drink green tea"], [b"we drink green tea"])
    new = b"we never\ndrink green tea, mostly\nnever ride at night\nnever\n"
    left = b"we (erased)\ndrink green tea, mostly\nnever ride at night\nnever\n"
    assert OldWords(set(), [], [new], partly, {}).remainder(new, []) == left


def test_a_long_line_is_not_found_again_inside_itself():
    zeros = ("0",) * 10_000
    assert list(whole_in({zeros})(zeros * 2)) == [(0, 10_000), (10_000, 20_000)]
    assert list(whole_in({zeros[:2]})(zeros[:3])) == [(0, 2), (1, 3)]
