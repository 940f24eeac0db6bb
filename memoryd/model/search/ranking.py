"""Combining the scores of a query's words into a ranking.

A conversation's turn often makes sense only beside its neighbours: a question names the subject,
and the answer holds the fact. So each word also counts, at a discount, for the turns around the one
that has it, and a little for its whole episode.

A file's sections are ranked as episodes are, with passages for turns. The words of a section's
path, headings and date count for each of its passages.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import Literal, NamedTuple

from memoryd.model.search import dates, words

REACH = {-2: 0.3, -1: 0.4, 1: 0.6, 2: 0.5}
"""The share of a word's score that a turn this many turns later gets."""
_REACH_OF_QUESTION = REACH | {1: 0.9}
EPISODE = 0.3
HEADING, FILE = 0.6, 0.4
"""The share of a word's score that a passage gets if its heading, or its file, has that word."""
_OPENING = 5
"""So many of a section's first passages can be found by its heading alone."""
BARE_HEADING = 0.9
PAIR = 0.3
"""The share that two of the query's words get again where they stand together."""
LEAST_RARITY = 0.2
AGED, _OLD = 0.2, 3 * 365
"""What a fact loses by being so many days older than the newest that matches."""
SPEAKER, FIRST_SPEAKER = 1.6, 1.9
"""For a turn like `Ann: ...` when the query names Ann, whose name is too common to score. The one
that it names first is mostly its subject."""
DETAIL, ANSWERS_WHEN, QUESTION = 1.2, 1.5, 0.8
"""For a turn that gives a time or a name, gives the time asked for, or ends by asking."""
LENGTH = 0.1
"""BM25 favours short texts, but among turns the short ones are mostly pleasantries."""
_USUAL_LENGTH = 120
_MOST_READ = 1000
MEANING = 1.5
"""What the closest text by meaning gets, as a share of the best score of any one word."""
NEAREST = 100
_NAME = re.compile(r' (?<=[a-z,] )"?([A-Z][a-z]+)')

_BULLET = re.compile(r"\s*(?:[-*+•]|\d+[.)])?\s*(?:[\[(]?\d\d?:\d\d[\d:]*[\])]?\W*)?")

Form = Literal["turn", "item", "prose"]
"""What a passage is: a turn of a conversation, an item of a list or table, or anything else."""
Address = tuple[str | int | None, int]
"""Where a hit is: an episode and a turn in it, a section's id and a passage's, or for anything else
None and its row. A section's own words are at its id twice."""


class Hit(NamedTuple):
    """A record or a passage that matched, with its score and whether it asks a question."""

    address: Address
    score: float
    asks: bool
    file: bytes | None = None


class Turn(NamedTuple):
    """An episode record or a passage that may be among the results, with its score so far."""

    row: int
    score: float
    text: str
    at: str
    """Empty for a passage whose file states no date."""
    group: str | int | None = None
    file: bytes | None = None
    form: Form = "turn"


def speaker(text: str) -> tuple[str, ...]:
    """The words of the name in `Ann Lee: hello`, which may come after a bullet and a time."""
    start = _BULLET.match(text)
    label, colon, _ = text[start.end() if start else 0 :][:40].partition(":")
    names = tuple(words.folded(label).replace("*", "").split())
    return names if colon and len(names) <= 3 else ()


def scaled(hits: list[Hit], share: float) -> list[Hit]:
    return hits if share == 1 else [hit._replace(score=hit.score * share) for hit in hits]


def with_least_rarity(hits: list[Hit], rarity: float) -> list[Hit]:
    """To FTS5 a word that half the rows have is worth nothing, and a small store has many such."""
    return scaled(hits, max(LEAST_RARITY / rarity, 1))


def combine(hits_by_word: Iterable[list[Hit]]) -> dict[Address, float]:
    """Each word's hits come best first."""
    totals: dict[Address, float] = defaultdict(float)
    groups: dict[str | int | None, float] = defaultdict(float)
    files: dict[bytes | None, float] = defaultdict(float)
    file_of: dict[str | int | None, bytes | None] = {}
    for hits in hits_by_word:
        for address, score in _with_neighbours(hits).items():
            totals[address] += score
        in_group: dict[str | int, float] = {}
        in_file: dict[bytes, float] = {}
        for (group, turn), score, _, file in hits:
            if group == turn:
                groups[group] += HEADING * score
            elif group is not None:
                in_group.setdefault(group, score)
            if file:
                file_of[group] = file
                in_file.setdefault(file, score)
        # A word that is in many episodes or files says little about any of them.
        for group, score in in_group.items():
            groups[group] += EPISODE * score / len(in_group) ** 0.5
        for file, score in in_file.items():
            files[file] += FILE * score / len(in_file) ** 0.5
    # What stands alone is its own episode, so that facts and turns compete on equal terms.
    return {
        (group, turn): score
        + (EPISODE * score if group is None else groups[group] + files[file_of.get(group)])
        for (group, turn), score in totals.items()
    }


def _with_neighbours(hits: list[Hit]) -> dict[Address, float]:
    best = {address: score for address, score, *_ in hits if address[0] != address[1]}
    for (group, turn), score, asks, _ in hits:
        if group == turn:
            for place in range(turn, turn + _OPENING + 1):
                best.setdefault((group, place), 0)
        elif group is not None:
            for distance, share in (_REACH_OF_QUESTION if asks else REACH).items():
                if share * score > best.get(near := (group, turn + distance), 0):
                    best[near] = share * score
    return best


def leading(scores: dict[Address, float], most: int) -> list[Address]:
    """Of equals, the later."""
    least = min(sorted(scores.values())[-most:], default=0)
    addresses = [address for address, score in scores.items() if score >= least]
    return sorted(addresses, key=lambda address: (-scores[address], -address[1]))[:most]


def best_of_files(
    scores: dict[Address, float], hits_by_word: Iterable[list[Hit]], most: int
) -> list[Address]:
    """One from each of the best files, which a file with many hits could keep from `leading`."""
    hits = (hit for hits in hits_by_word for hit in hits if hit.file)
    best: dict[bytes | None, Address] = {}
    for (group, turn), *_, file in hits:
        address = group, turn + (group == turn)
        if file not in best or scores[address] > scores[best[file]]:
            best[file] = address
    return sorted(best.values(), key=lambda address: -scores[address])[:most]


def best_word(hits_by_word: Iterable[list[Hit]]) -> float:
    """The unit for whatever is added to the words' scores."""
    return max((hit.score for hits in hits_by_word for hit in hits), default=1)


def weigh(query: str, turns: Sequence[Turn], unit: float) -> Iterator[Turn]:
    """Each with its score by when it was said, and in a conversation by whom and how."""
    speakers = _speakers(turns)
    named = [term for term in words.terms(query) if term in speakers]
    periods, asks_when = set(dates.periods(query)), dates.asks_when(query)
    for turn in turns:
        score = turn.score
        if turn.at and any(period.may_be_told(turn.at) for period in periods):
            score += unit
        if turn.form == "turn":
            score *= _as_spoken(turn.text, named, speakers, asks_when=asks_when)
        elif turn.group == -turn.row:
            score *= BARE_HEADING
        yield turn._replace(score=score)


def _as_spoken(whole: str, named: list[str], speakers: set[str], *, asks_when: bool) -> float:
    text, names = whole[:_MOST_READ], speaker(whole)
    length = min(len(text) or _USUAL_LENGTH, 4 * _USUAL_LENGTH) / _USUAL_LENGTH
    factor: float = length**LENGTH
    if any(name in names for name in named):
        factor *= FIRST_SPEAKER if named[0] in names else SPEAKER
    if dates.tells_when(text):
        factor *= DETAIL * (ANSWERS_WHEN if asks_when else 1)
    if any(name.lower() not in speakers for name in _NAME.findall(text)):
        factor *= DETAIL
    if whole.rstrip().endswith("?"):
        factor *= QUESTION
    return factor


def by_age(facts: Sequence[Turn]) -> Iterator[Turn]:
    """Of two that say about as much of a subject, the newer is more likely to hold."""
    days = [date.fromisoformat(fact.at[:10]).toordinal() for fact in facts]
    newest = max(days, default=0)
    for fact, day in zip(facts, days, strict=True):
        lost = AGED * min((newest - day) / _OLD, 1)
        yield fact._replace(score=fact.score * (1 - lost)) if lost else fact


def _speakers(turns: Iterable[Turn]) -> set[str]:
    return {name for turn in turns if turn.form == "turn" for name in speaker(turn.text)}


def without_speakers(query: str, turns: Iterable[Turn]) -> str:
    """To a model, a query with a name in it is closest to the greetings that have that name."""
    speakers = _speakers(turns)
    rest = re.sub(r"(\w+)(['\u2019]s)?", lambda m: "" if m[1].lower() in speakers else m[0], query)
    return rest if re.search(r"\w", rest) else query


def by_meaning(closest: Sequence[Hit], unit: float) -> list[Hit]:
    """The nearest vectors, best first, as the hits of one more word, on the words' own scale.

    Each comes with its closeness, where 0 is unrelated and 1 is close.
    """
    if not closest:
        return []
    floor = max(closest[-1].score if len(closest) == NEAREST else 0, 0)
    span = max(closest[0].score, 1) - floor
    return [
        hit._replace(score=MEANING * unit * (hit.score - floor) / span)
        for hit in closest
        if hit.score > floor
    ]
