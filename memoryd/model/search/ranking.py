"""Combining the scores of a query's words into a ranking.

A conversation's turn often makes sense only beside its neighbours: a question names the subject,
and the answer holds the fact. So each word also counts, at a discount, for the turns around the one
that has it, and a little for its whole episode.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from memoryd.model.search import dates, words

REACH = {-2: 0.3, -1: 0.4, 1: 0.6, 2: 0.5}
"""The share of a word's score that a turn this many turns later gets."""
_REACH_OF_QUESTION = REACH | {1: 0.9}
EPISODE = 0.3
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
_UNRELATED, _CLOSE = 0.15, 0.4
"""Cosines: below the first a text gets nothing, and below the second not the full share."""
_NAME = re.compile(r' (?<=[a-z,] )"?([A-Z][a-z]+)')

Address = tuple[str | None, int]
"""Where a hit is: an episode and a turn in it, or for anything else None and its row."""


class Hit(NamedTuple):
    """A record or a passage that matched, with its score and whether it asks a question."""

    address: Address
    score: float
    asks: bool


class Turn(NamedTuple):
    """An episode record that may be among the results, with its score so far."""

    row: int
    score: float
    text: str
    at: str

    def speaker(self) -> list[str]:
        label, colon, _ = self.text[:40].partition(":")
        return names if colon and len(names := label.lower().split()) <= 3 else []


def combine(hits_by_word: Iterable[list[Hit]]) -> dict[Address, float]:
    """Each word's hits come best first."""
    totals: dict[Address, float] = defaultdict(float)
    episodes: dict[str | None, float] = defaultdict(float)
    for hits in hits_by_word:
        best = {address: score for address, score, _ in hits}
        in_episode: dict[str, float] = {}
        for (episode, turn), score, asks in hits:
            if episode is not None:
                in_episode.setdefault(episode, score)
                for distance, share in (_REACH_OF_QUESTION if asks else REACH).items():
                    if share * score > best.get(near := (episode, turn + distance), 0):
                        best[near] = share * score
        for address, score in best.items():
            totals[address] += score
        # A word that is in many episodes says little about any of them.
        spread = len(in_episode) ** 0.5
        for episode, score in in_episode.items():
            episodes[episode] += score / spread
    # What stands alone is its own episode, so that facts and turns compete on equal terms.
    return {
        address: score + EPISODE * (score if address[0] is None else episodes[address[0]])
        for address, score in totals.items()
    }


def leading(scores: dict[Address, float], most: int) -> list[Address]:
    """Of equals, the later."""
    least = min(sorted(scores.values())[-most:], default=0)
    addresses = [address for address, score in scores.items() if score >= least]
    return sorted(addresses, key=lambda address: (-scores[address], -address[1]))[:most]


def best_word(hits_by_word: Iterable[list[Hit]]) -> float:
    """The unit for whatever is added to the words' scores."""
    return max((hit.score for hits in hits_by_word for hit in hits), default=1)


def weigh(query: str, turns: Sequence[Turn], unit: float) -> Iterator[tuple[float, int]]:
    """Each turn's final score, by who said it, when, and what it says; and its row."""
    speakers = _speakers(turns)
    named = [term for term in words.terms(query) if term in speakers]
    periods, asks_when = set(dates.periods(query)), dates.asks_when(query)
    for turn in turns:
        score, text, speaker = turn.score, turn.text[:_MOST_READ], turn.speaker()
        if periods and any(period.may_be_told(turn.at) for period in periods):
            score += unit
        if any(name in speaker for name in named):
            score *= FIRST_SPEAKER if named[0] in speaker else SPEAKER
        if dates.tells_when(text):
            score *= DETAIL * (ANSWERS_WHEN if asks_when else 1)
        if any(name.lower() not in speakers for name in _NAME.findall(text)):
            score *= DETAIL
        if turn.text.rstrip().endswith("?"):
            score *= QUESTION
        length = min(len(text) or _USUAL_LENGTH, 4 * _USUAL_LENGTH) / _USUAL_LENGTH
        yield score * length**LENGTH, turn.row


def _speakers(turns: Iterable[Turn]) -> set[str]:
    return {name for turn in turns for name in turn.speaker()}


def without_speakers(query: str, turns: Iterable[Turn]) -> str:
    """To a model, a query with a name in it is closest to the greetings that have that name."""
    speakers = _speakers(turns)
    rest = re.sub(r"(\w+)(['\u2019]s)?", lambda m: "" if m[1].lower() in speakers else m[0], query)
    return rest if re.search(r"\w", rest) else query


def by_meaning(cosines: Sequence[Hit], unit: float) -> list[Hit]:
    """The nearest vectors, best first, as the hits of one more word, on the words' own scale."""
    if not cosines:
        return []
    floor = max(cosines[-1].score if len(cosines) == NEAREST else 0, _UNRELATED)
    span = max(cosines[0].score, _CLOSE) - floor
    return [
        Hit(address, MEANING * unit * (cosine - floor) / span, asks)
        for address, cosine, asks in cosines
        if cosine > floor
    ]
