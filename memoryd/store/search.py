"""Listing and searching records, and the passages of the store's text files beside them.

One FTS5 table indexes both: a record under its `seq`, and a passage under minus its id.
"""

import json
import os
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

from memoryd import fs
from memoryd.model import ranking, records, words
from memoryd.model.api import records as api
from memoryd.model.api.records import Record
from memoryd.model.layers import LAYERS, RECALLED
from memoryd.model.runtimes import Runtime
from memoryd.store import steady, vectors
from memoryd.store.records import Records
from memoryd.store.store import Scan
from memoryd.store.vectors import Embedder

_MOST_FILE = 1_000_000
_HITS = 1000
"""A word with more hits than this is common, and doesn't count for a turn's neighbours."""
_WEIGHED = 100
"""And the best this many of that ranking are looked at one by one."""
_PLACE = "episode, turn, iif(turn IS NULL, 0, instr(data, '?'))"
_ORDERS = {
    "newest": "at DESC, seq DESC",
    "recent": "seq DESC",
    "tick": "tick DESC, episode DESC, seq DESC",
}


def listed(table: Records, request: api.List, scope: str | None) -> list[Record]:
    visible, values = table.where(request)
    usual = {
        "tick": RECALLED,
        "recent": table.settings.window if request.layer == "episode" else -1,
    }
    limit = usual.get(request.order, -1) if request.limit is None else request.limit
    whose = "" if scope is None and request.layer == "scratch" else "AND scope = ?"
    found = table.select(
        f"layer = ? {whose} AND {visible} ORDER BY {_ORDERS[request.order]} LIMIT ? OFFSET ?",
        *(request.layer, *([scope or ""] if whose else []), *values, limit, request.offset),
    )
    return found[::-1] if request.order == "recent" else found


def covers_files(request: api.Search) -> bool:
    narrowed = request.category or request.tag or request.episode or request.modality
    return request.layer in (None, "file") and not narrowed


def search(table: Records, request: api.Search, embedder: Embedder | None = None) -> list[Record]:
    layers = [
        n
        for n, rules in LAYERS.items()
        if request.layer == n or (not request.layer and rules.searched)
    ]
    visible, values = table.where(request)
    visible += f" AND +layer IN ({', '.join(map(repr, layers))})"
    if request.kind == "ranked" and (terms := words.terms(request.query)):
        found = _ranked(table, request, terms, embedder, visible, values)
    else:
        everything = table.each(visible, *values, newest_first=True)
        passages = _passages(table, "1") if covers_files(request) else ()
        wanted = _folded(request.query)
        found = (
            each
            for each in chain(everything, passages)
            if any(wanted in _folded(text) for text in records.searchable(each))
        )
    return list(islice(found, request.limit))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _hit(row: int, score: float, episode: str | None, turn: int | None, asks: int) -> ranking.Hit:
    spot = (None, row) if turn is None or episode is None else (episode, turn)
    return ranking.Hit(spot, score, bool(asks))


def _ranked(
    table: Records,
    request: api.Search,
    terms: list[str],
    embedder: Embedder | None,
    visible: str,
    values: list[object],
) -> Iterator[Record]:
    files, depth = int(covers_files(request)), min(request.limit, 2**32)
    query = request.query[: words.MOST_QUERY].encode(errors="replace").decode()
    sql = f"""
        SELECT search.rowid, -bm25(search), {_PLACE}
        FROM search LEFT JOIN records ON seq = search.rowid
        WHERE search MATCH ? AND iif(search.rowid < 0, {files}, {visible})
        ORDER BY 2 DESC, 1 DESC LIMIT ?"""

    def hits(match: str, most: int = max(_WEIGHED, depth)) -> list[ranking.Hit]:
        return [_hit(*row) for row in table.db.read(sql, match, *values, most)]

    count = f"SELECT count(*) FROM (SELECT 1 FROM search WHERE search MATCH ? LIMIT {_HITS + 1})"
    matches = dict.fromkeys('("' + '" OR "'.join(words.forms(term)) + '")' for term in terms)
    common = [match for match in matches if table.db.value(count, match) > _HITS]
    rare = [match for match in matches if match not in common]
    by_word = [hits(match, _HITS) for match in rare]
    together = []
    if common:
        # Scoring every record that has a common word is slow, so that is the last resort.
        either = f"({' OR '.join(common)})"
        together = hits(
            f"({' OR '.join(rare)}) AND {either}" if any(by_word) else " AND ".join(common)
        )
        if len({hit.spot for each in (*by_word, together) for hit in each}) < depth:
            together += hits(either)

    def best(*more: list[ranking.Hit]) -> tuple[list[tuple[float, int]], list[ranking.Turn]]:
        """The scores and rows of what stands alone, and the turns."""
        scores = ranking.combine([*by_word, *more])
        for spot, score, _ in together:
            scores[spot] = max(scores.get(spot, 0), score * (1 + ranking.EPISODE))
        spots = ranking.leading(scores, max(_WEIGHED, 6 * depth))
        rows = table.db.read(
            f"""SELECT seq, episode, turn, json_extract(data, '$.text'), at
                FROM (SELECT value AS spot FROM json_each(?)) CROSS JOIN records
                ON episode = json_extract(spot, '$[0]') AND turn = json_extract(spot, '$[1]')
                WHERE turn NOT NULL AND {visible}""",
            *(json.dumps([spot for spot in spots if spot[0] is not None]), *values),
        )
        return [(scores[spot], spot[1]) for spot in spots if spot[0] is None], [
            ranking.Turn(seq, scores[episode, turn], text or "", at)
            for seq, episode, turn, text, at in rows
        ]

    final, turns = best()
    unit = ranking.best_word(by_word if any(by_word) else [together])
    if embedder and vectors.are_from(table.db, embedder):
        rows = table.db.read(
            f"""SELECT vector, row, {_PLACE} FROM vectors LEFT JOIN records ON seq = row
                WHERE iif(row < 0, {files}, {visible})""",
            *values,
        )
        asked = embedder.embed(ranking.without_speakers(query, turns))
        nearest = embedder.nearest(asked, [row[0] for row in rows], ranking.NEAREST)
        cosines = [_hit(rows[place][1], cosine, *rows[place][2:]) for place, cosine in nearest]
        final, turns = best(ranking.by_meaning(cosines, unit))
    final += ranking.weigh(query, turns, unit)
    for score, row in sorted(final, reverse=True):
        found = table.select("seq = ?", row) if row > 0 else _passages(table, "id = ?", -row)
        yield from (replace(each, score=score) for each in found)


def _passages(table: Records, clause: str, *arguments: object) -> Iterator[Record]:
    sql = f"SELECT path, line, text, mtime FROM passages JOIN texts USING (path) WHERE {clause}"
    for raw, line, text, mtime in table.db.read(sql, *arguments):
        path = os.fsdecode(raw)
        passage = records.blank(f"{path}:{line}", "file", min(max(mtime, 0), table.now))
        yield replace(passage, text=text, source=path)


def index_files(table: Records, files: fs.Folder, runtime: Runtime) -> None:
    """Bring the passages up to date. Only files that have changed are read."""
    known = {
        os.fsdecode(path): stamp for path, stamp in table.db.read("SELECT path, stamp FROM texts")
    }
    entries = {
        entry.path: entry
        for entry in Scan.of(files).files
        if entry.stat.st_size <= _MOST_FILE
        and not (runtime.ignores(entry.path) or "/.git/" in f"/{entry.path}")
    }
    stale = [path for path, entry in entries.items() if known.get(path) != steady.stamp(entry)]
    if not (gone := [*stale, *(known.keys() - entries.keys())]):
        return
    with table.db.write(durable=False) as sql:
        sql.executemany("DELETE FROM texts WHERE path = ?", [[os.fsencode(path)] for path in gone])
        for entry in map(entries.__getitem__, stale):
            raw, content = os.fsencode(entry.path), b""
            stamp = steady.stamp(entry) if steady.is_settled(entry) else None
            with suppress(OSError):
                content = b"".join(files.chunks(entry.path, _MOST_FILE))
            sql.execute("INSERT INTO texts VALUES (?, ?, ?)", (raw, stamp, entry.stat.st_mtime))
            text = "" if b"\0" in content else content.decode("utf-8-sig", errors="replace")
            for line, passage in words.passages(text):
                row = sql.execute(
                    "INSERT INTO passages VALUES (NULL, ?, ?, ?)", (raw, line, passage)
                )
                indexed = -(row.lastrowid or 0), words.indexed(passage)
                sql.execute("INSERT INTO search (rowid, words) VALUES (?, ?)", indexed)
