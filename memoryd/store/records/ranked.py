"""Ranked search: finding the hits that `model.search.ranking` weighs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from memoryd.model.api.records import Record
from memoryd.model.search import ranking, words
from memoryd.model.search.ranking import Hit, Turn
from memoryd.store.records import passages, vectors, word_index
from memoryd.store.records.table import Records
from memoryd.store.records.visible import Visible

_COMMON = 1000
"""A word with more hits than this is common, and doesn't count for a turn's neighbours."""
_WEIGHED = 100
"""The best this many are looked at one by one."""


@dataclass(frozen=True)
class Ranked:
    """One search for a question in plain words, by its words and, with a model, its meaning."""

    table: Records
    visible: Visible
    limit: int

    def find(self, query: str, embedder: vectors.Embedder | None) -> Iterator[Record]:
        """Best first."""
        query = query[: words.MOST_QUERY].encode(errors="replace").decode()
        by_word, together = self._by_words(words.terms(query))
        unit = ranking.best_word(by_word if any(by_word) else [together])
        alone, turns = self._leading(by_word, together)
        if embedder and vectors.are_from(self.table.db, embedder):
            subject = ranking.without_speakers(query, turns)
            cosines = vectors.nearest(
                self.table.db, embedder, subject, self.visible, ranking.NEAREST
            )
            alone, turns = self._leading([*by_word, ranking.by_meaning(cosines, unit)], together)
        for score, row in sorted([*alone, *ranking.weigh(query, turns, unit)], reverse=True):
            yield from (replace(each, score=score) for each in self._at(row))

    def _at(self, row: int) -> list[Record]:
        if row > 0:
            return self.table.by_row(row)
        return passages.by_row(self.table.db, self.table.now, row)

    def _by_words(self, terms: list[str]) -> tuple[list[list[Hit]], list[Hit]]:
        """The hits of each rare word, and the best of those that have common ones."""
        matches = dict.fromkeys('("' + '" OR "'.join(words.forms(term)) + '")' for term in terms)
        common = list(filter(self._is_common, matches))
        rare = [match for match in matches if match not in common]
        by_word = [self._hits(match, _COMMON) for match in rare]
        if not common:
            return by_word, []
        # Scoring every record that has a common word is slow, so that is the last resort.
        either, most = f"({' OR '.join(common)})", max(_WEIGHED, self.limit)
        narrow = f"({' OR '.join(rare)}) AND {either}" if any(by_word) else " AND ".join(common)
        together = self._hits(narrow, most)
        if len({hit.address for each in (*by_word, together) for hit in each}) < self.limit:
            together += self._hits(either, most)
        return by_word, together

    def _is_common(self, match: str) -> bool:
        return word_index.has_more_than(self.table.db, match, _COMMON)

    def _hits(self, match: str, most: int) -> list[Hit]:
        return word_index.hits(self.table.db, match, self.visible, most)

    def _leading(
        self, by_word: list[list[Hit]], together: list[Hit]
    ) -> tuple[list[tuple[float, int]], list[Turn]]:
        """The scores and rows of the best that stand alone, and the best turns."""
        scores = ranking.combine(by_word)
        for address, score, _ in together:
            scores[address] = max(scores.get(address, 0), score * (1 + ranking.EPISODE))
        addresses = ranking.leading(scores, max(_WEIGHED, 6 * self.limit))
        alone = [(scores[address], address[1]) for address in addresses if address[0] is None]
        in_episodes = {address: scores[address] for address in addresses if address[0] is not None}
        return alone, self.table.turns(in_episodes, self.visible)
