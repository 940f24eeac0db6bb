"""Listing and searching records, and the passages of the store's text files beside them."""

import unicodedata
from itertools import chain, islice

from memoryd.model import records
from memoryd.model.api import records as api
from memoryd.model.api.records import Record
from memoryd.model.records.layers import LAYERS, RECALLED
from memoryd.model.search import words
from memoryd.store.records import passages, word_index
from memoryd.store.records.ranked import Ranked
from memoryd.store.records.table import Records
from memoryd.store.records.vectors import Embedder
from memoryd.store.records.visible import Visible


def listed(table: Records, request: api.List, scope: str | None) -> list[Record]:
    """Of scratch, one scope's or with None everyone's."""
    usual = {
        "tick": RECALLED,
        "recent": table.settings.window if request.layer == "episode" else -1,
    }
    limit = usual.get(request.order, -1) if request.limit is None else request.limit
    found = table.page(request, scope if request.layer == "scratch" else "", limit)
    return found[::-1] if request.order == "recent" else found


def covers_files(request: api.Search) -> bool:
    narrowed = request.category or request.tag or request.episode or request.modality
    return request.layer in (None, "file") and not narrowed


def search(table: Records, request: api.Search, embedder: Embedder | None = None) -> list[Record]:
    usual = [name for name, rules in LAYERS.items() if rules.searched]
    layers = [request.layer] if request.layer else usual
    visible = Visible.of(request, table.moment, layers, with_files=covers_files(request))
    if request.kind == "ranked" and words.terms(request.query):
        ranked = Ranked(table, visible, min(request.limit, 2**32))
        with word_index.including(table.db, table.sensitive_rows(visible)):
            return list(islice(ranked.find(request.query, embedder), request.limit))
    everything = chain(
        table.each(visible, newest_first=True),
        passages.each(table.db, table.now) if visible.with_files else (),
    )
    shown = everything if request.sensitive == "show" else map(records.redacted, everything)
    wanted = _folded(request.query)
    return list(islice((each for each in shown if _contains(each, wanted)), request.limit))


def _contains(record: Record, wanted: str) -> bool:
    return not wanted or any(wanted in _folded(text) for text in records.searchable(record))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
