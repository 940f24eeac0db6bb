"""Ranked search: the queries that find the hits which `model.ranking` weighs."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from memoryd.model.api.records import Record
from memoryd.model.search import ranking, words
from memoryd.model.search.ranking import Hit, Spot, Turn
from memoryd.store.records import passages, vectors
from memoryd.store.records.table import Records

_COMMON = 1000
"""A word with more hits than this is common, and doesn't count for a turn's neighbours."""
_WEIGHED = 100
"""The best this many are looked at one by one."""
_PLACE = "episode, turn, iif(turn IS NULL, 0, instr(data, '?'))"


@dataclass(frozen=True)
class Ranked:
    table: Records
    visible: str
    """The condition that a record must meet, whose arguments are `values`."""
    values: Sequence[object]
    with_files: bool
    limit: int

    def find(self, query: str, embedder: vectors.Embedder | None) -> Iterator[Record]:
        """Best first."""
        query = query[: words.MOST_QUERY].encode(errors="replace").decode()
        by_word, together = self._by_words(words.terms(query))
        unit = ranking.best_word(by_word if any(by_word) else [together])
        alone, turns = self._leading(by_word, together)
        if embedder and vectors.are_from(self.table.db, embedder):
            cosines = self._nearest(ranking.without_speakers(query, turns), embedder)
            alone, turns = self._leading([*by_word, ranking.by_meaning(cosines, unit)], together)
        for score, row in sorted([*alone, *ranking.weigh(query, turns, unit)], reverse=True):
            yield from (replace(each, score=score) for each in self._at(row))

    def _at(self, row: int) -> list[Record]:
        if row > 0:
            return self.table.select("seq = ?", row)
        return list(passages.select(self.table, "id = ?", -row))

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
        if len({hit.spot for each in (*by_word, together) for hit in each}) < self.limit:
            together += self._hits(either, most)
        return by_word, together

    def _is_common(self, match: str) -> bool:
        sql = f"SELECT 1 FROM search WHERE search MATCH ? LIMIT 1 OFFSET {_COMMON}"
        return bool(self.table.db.value(sql, match))

    def _hits(self, match: str, most: int) -> list[Hit]:
        sql = f"""
            SELECT search.rowid, -bm25(search), {_PLACE}
            FROM search LEFT JOIN records ON seq = search.rowid
            WHERE search MATCH ? AND iif(search.rowid < 0, {self.with_files:d}, {self.visible})
            ORDER BY 2 DESC, 1 DESC LIMIT ?"""
        return [_hit(*row) for row in self.table.db.read(sql, match, *self.values, most)]

    def _nearest(self, query: str, embedder: vectors.Embedder) -> list[Hit]:
        rows = self.table.db.read(
            f"""SELECT vector, row, {_PLACE} FROM vectors LEFT JOIN records ON seq = row
                WHERE iif(row < 0, {self.with_files:d}, {self.visible})""",
            *self.values,
        )
        nearest = embedder.nearest(embedder.embed(query), [row[0] for row in rows], ranking.NEAREST)
        return [_hit(rows[place][1], cosine, *rows[place][2:]) for place, cosine in nearest]

    def _leading(
        self, by_word: list[list[Hit]], together: list[Hit]
    ) -> tuple[list[tuple[float, int]], list[Turn]]:
        """The scores and rows of the best that stand alone, and the best turns."""
        scores = ranking.combine(by_word)
        for spot, score, _ in together:
            scores[spot] = max(scores.get(spot, 0), score * (1 + ranking.EPISODE))
        spots = ranking.leading(scores, max(_WEIGHED, 6 * self.limit))
        alone = [(scores[spot], spot[1]) for spot in spots if spot[0] is None]
        return alone, self._turns({spot: scores[spot] for spot in spots if spot[0] is not None})

    def _turns(self, scores: dict[Spot, float]) -> list[Turn]:
        rows = self.table.db.read(
            f"""SELECT seq, episode, turn, json_extract(data, '$.text'), at
                FROM (SELECT value AS spot FROM json_each(?)) CROSS JOIN records
                ON episode = json_extract(spot, '$[0]') AND turn = json_extract(spot, '$[1]')
                WHERE turn NOT NULL AND {self.visible}""",
            json.dumps(list(scores)),
            *self.values,
        )
        return [Turn(seq, scores[episode, n], text or "", at) for seq, episode, n, text, at in rows]


def _hit(row: int, score: float, episode: str | None, turn: int | None, asks: int) -> Hit:
    spot = (None, row) if turn is None or episode is None else (episode, turn)
    return Hit(spot, score, bool(asks))
