"""Ranked search: finding the hits that `model.search.ranking` weighs."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace

from memoryd.model.api.records import Record
from memoryd.model.search import dates, ranking, variety, words
from memoryd.model.search.ranking import Hit, Turn
from memoryd.store.records import passages, vectors, word_index
from memoryd.store.records.table import Records
from memoryd.store.records.visible import Visible

_COMMON = 1000
"""A word with more hits than this is common, and doesn't count for a turn's neighbours."""
_WEIGHED = 100
"""The best this many are looked at one by one."""
_AMONG_REPEATS = 5000
"""Or this many, if so many of those were repeats that too few are left."""


@dataclass(frozen=True)
class Ranked:
    """One search for a question in plain words, by its words and, with a model, its meaning."""

    table: Records
    visible: Visible
    limit: int
    embedder: vectors.Embedder | None
    _common: dict[str, bool] = field(default_factory=dict)

    def find(self, query: str) -> list[Record]:
        """Best first, and each thing once."""
        query = dates.with_whole_months(query[: words.MOST_QUERY].encode(errors="replace").decode())
        found: dict[Hashable, Record] = {}
        for weighed in max(_WEIGHED, 6 * self.limit), max(_AMONG_REPEATS, 6 * self.limit):
            found, seen = {}, 0
            for record in self._candidates(query, weighed):
                if len(found) == self.limit:
                    break
                first = found.setdefault(gist := variety.gist(record), record)
                if record.at > first.at and not dates.periods(query):
                    found[gist] = replace(record, score=first.score)  # As of its last saying.
                seen += 1
            if len(found) in (self.limit, seen):
                break
        return list(found.values())

    def _candidates(self, query: str, weighed: int) -> Iterator[Record]:
        by_word, together = self._by_words(words.wanted(query), weighed)
        unit = ranking.best_word(by_word if any(by_word) else [together])
        by_word += self._by_pairs(query)
        alone, turns = self._leading(by_word, together, weighed)
        if self.embedder and vectors.are_from(self.table.db, self.embedder):
            subject = ranking.without_speakers(query, turns)
            closest = vectors.nearest(
                self.table.db, self.embedder, subject, self.visible, ranking.NEAREST
            )
            by_word.append(ranking.by_meaning(closest, unit))
            alone, turns = self._leading(by_word, together, weighed)
        for turn in variety.spread([*ranking.by_age(alone), *ranking.weigh(query, turns, unit)]):
            yield from (replace(each, score=turn.score) for each in self._at(turn.row))

    def _at(self, row: int) -> list[Record]:
        if row > 0:
            return self.table.by_row(row)
        return passages.by_row(self.table.db, self.table.now, row)

    def _by_words(self, wanted: list[list[str]], most: int) -> tuple[list[list[Hit]], list[Hit]]:
        """The hits of each rare word, and the best of those that have common ones."""
        matches = dict.fromkeys(map(_any_of, wanted))
        common = list(filter(self._is_common, matches))
        rare = [match for match in matches if match not in common]
        by_word = list(map(self._of_rare, rare))
        if not common:
            return by_word, []
        # Scoring every record that has a common word is slow, so that is the last resort.
        either = f"({' OR '.join(common)})"
        narrow = f"({' OR '.join(rare)}) AND {either}" if any(by_word) else " AND ".join(common)
        together = self._hits(narrow, most)
        if len({hit.address for each in (*by_word, together) for hit in each}) < self.limit:
            together += self._hits(either, most)
        return by_word, together

    def _by_pairs(self, query: str) -> list[list[Hit]]:
        """Two common words are slow to find side by side, and say little there."""
        telling = (
            pair
            for pair in words.pairs(query)
            if not all(self._is_common(_any_of([word])) for word in pair.split())
        )
        return [ranking.scaled(self._of_rare(f'"{pair}"'), ranking.PAIR) for pair in telling]

    def _is_common(self, match: str) -> bool:
        if match not in self._common:
            self._common[match] = word_index.has_more_than(self.table.db, match, _COMMON)
        return self._common[match]

    def _of_rare(self, match: str) -> list[Hit]:
        hits = self._hits(match, _COMMON)
        # A score is less than its word's rarity times the saturation, which spares most a query.
        if not hits or hits[0].score >= ranking.LEAST_RARITY * word_index.SATURATION:
            return hits
        return ranking.with_least_rarity(hits, word_index.rarity(self.table.db, match))

    def _hits(self, match: str, most: int) -> list[Hit]:
        return word_index.hits(self.table.db, match, self.visible, most)

    def _leading(
        self, by_word: list[list[Hit]], together: list[Hit], most: int
    ) -> tuple[list[Turn], list[Turn]]:
        """The best that stand alone, and the best turns and passages."""
        scores = ranking.combine(by_word)
        for (group, turn), score, *_ in together:
            # A section's own words stand for its first passage.
            for address in [(group, turn), (group, turn + 1)] if group == turn else [(group, turn)]:
                scores[address] = max(scores.get(address, 0), score * (1 + ranking.EPISODE))
        addresses = ranking.leading(scores, most)
        addresses += ranking.best_of_files(scores, [*by_word, together], self.limit)
        best = {address: scores[address] for address in addresses}
        alone = {row: score for (group, row), score in best.items() if group is None}
        in_episodes = {at: score for at, score in best.items() if isinstance(at[0], str)}
        in_files = {at: score for at, score in best.items() if isinstance(at[0], int)}
        turns = self.table.turns(in_episodes, self.visible) if in_episodes else []
        turns += passages.turns(self.table.db, in_files) if in_files else []
        return self.table.standing_alone(alone) if alone else [], turns


def _any_of(forms: list[str]) -> str:
    return '("' + '" OR "'.join(forms) + '")'
