"""What is only there for speed gives the result of the long way."""

import os
import random
import re

from memoryd.model.merge import appends, structure
from memoryd.model.trees import markdown

ROUNDS = int(os.environ.get("ROUNDS", 3000))
WORDS = (
    *("Use", "use", "tabs", "none", "1.", "7", "`make`", "**bold**", "Task:", "[x]", "done."),
    *("a rather long remark about the nightly build of the parser", "é", " ", "#", "<b>", "-"),
)
MARKUP = (
    *("", "# Notes", "##", "####### x", "#x", "  # In", "\t# Tab", "> # Quoted", "- # Item", "-"),
    *("---", "===", "* * *", "```", "~~~", "<!--", "-->", "| a |", "|---|", "[a]: b '", "'"),
    *("  - below", "    code", "Steps:", "**Bold**", "> quote", "1. first", "#\tx", "\\# x"),
)


def lines(chance, most, start, markup):
    def line():
        if chance.random() < markup:
            return chance.choice(MARKUP)
        return start + " ".join(chance.choices(WORDS, k=chance.choice([1, 1, 2, 3])))

    return "".join(f"{line()}\n" for _ in range(chance.randint(1, most)))


def test_appends_are_joined_as_the_merge_by_structure_joins_them():
    chance, taken = random.Random(1), 0
    for _ in range(ROUNDS * 10):
        base = lines(chance, 6, chance.choice(["- ", ""]), 0.4) + lines(chance, 2, "- ", 0.02)
        ours, theirs = (base + lines(chance, 2, "- ", 0.02) for _ in range(2))
        if joined := appends.merge(base, ours, theirs):
            taken += 1
            expected = structure.merge_lines(markdown.read, base, ours, theirs)
            assert (joined, None) == expected, (base, ours, theirs)
    assert taken > ROUNDS / 20


def test_headings_are_found_as_the_parser_finds_them(monkeypatch):
    chance = random.Random(1)
    texts = [lines(chance, 5, chance.choice(["- ", ""]), 0.6) for _ in range(ROUNDS)]
    plain = [text for text in texts if not markdown._NEEDS_PARSER.search(text)]

    def blocks():
        return [list(markdown._blocks(text.splitlines(keepends=True))) for text in plain]

    found = blocks()
    monkeypatch.setattr(markdown, "_NEEDS_PARSER", re.compile(""))
    assert found == blocks() and sum(map(bool, found)) > ROUNDS / 50
