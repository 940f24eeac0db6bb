"""Keeping one place, or one thing that was said many times, from filling a list of results."""

import json
import re
from collections import Counter
from collections.abc import Hashable, Sequence

from memoryd.model.api.records import Record
from memoryd.model.search import dates
from memoryd.model.search.ranking import Form, Turn

SAME_SECTION: dict[Form, float] = {"turn": 0.95, "item": 0.93, "prose": 0.4}
"""For each better result from its section. Paragraphs there say much the same, but items don't."""
_LEAST_SHARE = 0.4
SAME_FILE = 0.9
"""For all but the best from a file."""
MOST_OF_A_FILE, FLOODING = 8, 0.25
"""For those after so many from one file, so that others come into the first ten."""
_BULLET = re.compile(r"^(?:[-*+•]|\d+[.)]) ")


def spread(turns: Sequence[Turn]) -> list[Turn]:
    """Best first, after each passage has lost a little for the better ones from the same place."""
    taken: Counter[Hashable] = Counter()
    by_section, by_file = [], []
    for turn in sorted((turn for turn in turns if turn.file), key=_best_first):
        share = max(SAME_SECTION[turn.form] ** taken[turn.group], _LEAST_SHARE)
        taken[turn.group] += 1
        by_section.append(turn._replace(score=turn.score * share))
    for turn in sorted(by_section, key=_best_first):
        if better := taken[turn.file]:
            share = SAME_FILE if better < MOST_OF_A_FILE else FLOODING
            turn = turn._replace(score=turn.score * share)
        taken[turn.file] += 1
        by_file.append(turn)
    return sorted([*by_file, *(turn for turn in turns if not turn.file)], key=_best_first)


def _best_first(turn: Turn) -> tuple[float, int, int]:
    """Of equals the one with the later date, then the later record or the earlier passage."""
    return -turn.score, -int(turn.at[:10].replace("-", "") or 0), -turn.row


def gist(record: Record) -> Hashable:
    """Equal for results that are repeats of each other.

    One line under two people's names is no repeat. In the notes of two days it is.
    """
    if record.redacted:
        return record.id
    text = _BULLET.sub("", " ".join((record.text or "").casefold().split())).rstrip(".")
    if record.layer == "file":
        place = dates.without_dates(f"{record.source} {record.heading or ''}")
        return text, tuple(re.findall(r"[^\W_]+", place))
    return record.layer, record.key, text, json.dumps([record.body, record.actual], sort_keys=True)
