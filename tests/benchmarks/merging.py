"""Merges from real repositories' histories, and how a merge's time grows with its file."""

import json
import lzma
import os
import random
import tomllib
from collections import Counter
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

import yaml

from memoryd.model.formats import merge
from memoryd.model.merge import diffs
from memoryd.model.runtimes import Runtime
from tests.benchmarks.harness import in_turns, ms, row

PARSERS = {
    ".json": json.loads,
    ".toml": tomllib.loads,
    ".yaml": lambda text: list(yaml.safe_load_all(text)),
    ".yml": lambda text: list(yaml.safe_load_all(text)),
}


def parses(path, text):
    try:
        PARSERS.get(Path(path).suffix, str)(text)
    except (ValueError, yaml.YAMLError):
        return False
    return True


def lines(path, text):
    """Without the blank ones. In JSON a comma comes and goes with the next item."""
    found = [line for line in text.removeprefix("\ufeff").splitlines() if line.strip()]
    return [line.rstrip(",") for line in found] if path.endswith(".json") else found


def places_of(line, base, side):
    """Each place where a side added the line, as the span of the base's lines that it replaced."""
    opcodes = SequenceMatcher(None, base, side, autojunk=False).get_opcodes()
    return [(i, j) for tag, i, j, k, m in opcodes if tag != "equal" and line in side[k:m]]


def parents_of(line, side):
    """The nearest line above each of its copies that is indented less."""
    depths = [len(each) - len(each.lstrip()) for each in side]
    return {
        next((side[above] for above in reversed(range(n)) if depths[above] < depths[n]), None)
        for n, each in enumerate(side)
        if each == line
    }


def is_put_apart(line, base, ours, theirs):
    """Whether both sides added it, and at different places or under different parents."""
    first, second = places_of(line, base, ours), places_of(line, base, theirs)
    is_apart = not any(a <= d and c <= b for a, b in first for c, d in second)
    return first and second and (is_apart or not parents_of(line, ours) & parents_of(line, theirs))


def faults(case, ours, theirs, result, is_clean):
    """What is wrong with one result, by name, each with the lines in question."""
    path, texts = case["path"], (case["base"] or "", ours, theirs, result, case["committed"])
    base, first, second, merged, committed = (lines(path, text) for text in texts)
    added = (set(first) | set(second)) - set(base) if is_clean else set()
    extra = Counter(merged) - (Counter(first) | Counter(second) | Counter(committed))
    return {
        "dropped a line that both have": (set(first) & set(second)) - set(merged),
        "clean, and dropped an added line": added - set(merged),
        "doubled a line": {e for e in extra if not is_put_apart(e, base, first, second)},
        "no longer parses": parses(path, ours) and not parses(path, result),
    }


def results(file):
    """Each merge in both orders: the case, its two sides, the result and whether it is clean."""
    with lzma.open(file, "rt") as rows:
        for case in map(json.loads, rows):
            for ours, theirs in (case["first"], case["second"]), (case["second"], case["first"]):
                sides = (each.encode() for each in (case["base"] or "", ours, theirs))
                result, reason = merge(Runtime(), case["path"], *sides)
                yield case, ours, theirs, result.decode(), reason is None


def real(file):
    counts, wrong = Counter(), Counter()
    for case, ours, theirs, result, is_clean in results(file):
        wrong.update({k: bool(v) for k, v in faults(case, ours, theirs, result, is_clean).items()})
        group = "refused" if case["git"] is None else "made"
        counts[group] += 1
        counts[group, "clean"] += is_clean
        counts[group, "as committed"] += is_clean and result == case["committed"]
        counts[group, "as git"] += is_clean and result == case["git"]
    for fault, count in wrong.items():
        row(f"Real merges: {fault}", f"{count:d} of {counts['refused'] + counts['made']}")
    for what, part, whole in [
        ("that git refuses: clean", ("refused", "clean"), "refused"),
        ("of those: equal to the commit", ("refused", "as committed"), ("refused", "clean")),
        ("that git makes: clean, with its bytes", ("made", "as git"), "made"),
        ("that git makes: equal to the commit", ("made", "as committed"), "made"),
    ]:
        share = 100 * counts[part] / (counts[whole] or 1)
        row(f"Real merges {what}", f"{counts[part]} of {counts[whole]}", share, unit="%")


def logs(count):
    """Three versions of a log whose lines are drawn from 150, for each way of changing it."""
    draw = random.Random(1)
    stock = [f"- stock line {n:03}\n" for n in range(150)]
    base = draw.choices(stock, k=count)
    yield "appends", base, [*base, "- ours\n"], [*base[1:], "- theirs\n"]
    ours = [f"- ours {n}\n" if n % 200 == 0 else line for n, line in enumerate(base)]
    theirs = [f"- theirs {n}\n" if n % 200 == 1 else line for n, line in enumerate(base)]
    yield "scattered edits", base, ours, theirs
    base = [f"```\n{line}```\n" for line in base[: count * 2 // 3]]
    yield "fenced blocks", base, [*base, "```\nours\n```\n"], [*base[1:], "```\ntheirs\n```\n"]


def merged_cleanly(*sides):
    assert merge(Runtime(), "log.md", *sides)[1] is None


def merging(_scratch):
    if file := os.environ.get("MERGES"):
        real(file)
    else:
        row("Real merges", "needs MERGES=FILE")
    for (name, *small), (_, *large) in zip(logs(23_500), logs(235_000), strict=True):
        sizes = [["".join(side).encode() for side in each] for each in (large, small)]
        times = in_turns(3, *(partial(merged_cleanly, *each) for each in sizes))
        row(f"Merge of a 4 MB log and of 400 kB: {name}", ms(*times), times[0] / times[1])
        works = (partial(diffs.unified, "log.md", each[0], each[2], "a", "b") for each in sizes)
        times = in_turns(3, *works)
        row(f"Diff of the same: {name}", ms(*times), times[0] / times[1])
