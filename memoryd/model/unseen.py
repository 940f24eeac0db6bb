"""Characters that a model reads and a person doesn't see.

Unicode's tag characters mirror ASCII and draw nothing, so they can hide a whole instruction in a
note. Joiners are no such thing: emoji and Persian need them.
"""

import re

_TAG = "[\U000e0000-\U000e007f]"
_FLAGS = "|".join(
    "\U0001f3f4" + "".join(chr(0xE0000 + ord(letter)) for letter in region) + "\U000e007f"
    for region in ("gbeng", "gbsct", "gbwls")
)
"""Those of England, Scotland and Wales are written with tags."""
_TAGS = re.compile(f"({_FLAGS})|{_TAG}")
_CONTROLS = re.compile("[\0-\b\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
PROBLEM = "has invisible tag characters, which can hide instructions from people"


def without(text: str) -> str:
    """For a prompt: with no tags, and nothing that would steer a terminal or reorder a line."""
    return _CONTROLS.sub("", without_tags(text))


def without_tags(text: str) -> str:
    return _TAGS.sub(r"\1", text)


def first_line_with_tags(text: str) -> int | None:
    for found in _TAGS.finditer(text):
        if not found[1]:  # It is no flag.
            return text.count("\n", 0, found.start()) + 1
    return None
