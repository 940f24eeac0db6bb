"""Combining the scores of a query's words into a ranking.

A turn of talk often makes sense only beside its neighbours: a question names the subject, and the
answer holds the fact. So each word also counts, at a discount, for the turns around the one that
has it, and a little for its whole episode.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

REACH = {-2: 0.3, -1: 0.4, 1: 0.6, 2: 0.4}
"""The share of a word's score that a turn this many places later gets."""
EPISODE = 0.3
SPEAKER = 1.6
"""For a turn like `Ann: ...` when the query names Ann, whose name is too common to score."""
LENGTH = 0.2
"""BM25 favours short texts, but among turns the short ones are mostly small talk."""
_USUAL_LENGTH = 120
MEANING = 1.1
"""What the closest text by meaning gets, as a share of the best score of any one word."""
NEAREST = 100
_UNRELATED, _CLOSE = 0.15, 0.5
"""Cosines: below the first a text gets nothing, and below the second not the full share."""

Spot = tuple[str | None, int]
"""An episode and a turn in it; or for anything else None and its row."""


class Hit(NamedTuple):
    spot: Spot
    score: float


def combine(hits_by_word: Iterable[list[Hit]]) -> dict[Spot, float]:
    totals: dict[Spot, float] = defaultdict(float)
    episodes: dict[str | None, float] = defaultdict(float)
    for hits in hits_by_word:
        best = dict(hits)
        in_episode: dict[str, float] = {}
        for (episode, turn), score in hits:
            if episode is not None:
                in_episode[episode] = max(score, in_episode.get(episode, 0))
                for distance, share in REACH.items():
                    if share * score > best.get((episode, turn + distance), 0):
                        best[episode, turn + distance] = share * score
        for spot, score in best.items():
            totals[spot] += score
        for episode, score in in_episode.items():
            episodes[episode] += score
    # What stands alone is its own episode, so that facts and turns compete on equal terms.
    return {
        spot: score + EPISODE * (score if spot[0] is None else episodes[spot[0]])
        for spot, score in totals.items()
    }


def weight_of_turn(text: str, terms: Collection[str]) -> float:
    speaker, colon, _ = text[:40].partition(":")
    named = colon and any(word in terms for word in speaker.lower().split())
    length = min(len(text) or _USUAL_LENGTH, 4 * _USUAL_LENGTH) / _USUAL_LENGTH
    return float((SPEAKER if named else 1) * length**LENGTH)


def by_meaning(cosines: Sequence[Hit], hits_by_word: Iterable[list[Hit]]) -> list[Hit]:
    """The nearest vectors, best first, as the hits of one more word, on the words' own scale."""
    if not cosines:
        return []
    best_word = max((hit.score for hits in hits_by_word for hit in hits), default=1)
    floor = max(cosines[-1].score if len(cosines) == NEAREST else 0, _UNRELATED)
    span = max(cosines[0].score, _CLOSE) - floor
    return [
        Hit(spot, MEANING * best_word * (cosine - floor) / span)
        for spot, cosine in cosines
        if cosine > floor
    ]
