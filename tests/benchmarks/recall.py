"""Evidence recall through the socket, beside plain FTS5 on the same data.

A question scores the share of its items of evidence that a result lies in: among the first ten, and
among the first that fit in 2,000 characters. Both files are gzipped JSON.

LOCOMO is a list of conversations, each with `turns` (id, episode, date, text) and `questions`
(question, evidence). COOKBOOK has `files`, a text for each path, and `questions`, whose evidence is
ranges of lines (path, first, last).
"""

import gzip
import json
import os
import re
import sqlite3
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path
from statistics import mean

from memoryd import Step
from tests.benchmarks.harness import MODEL, Served, row

ROOM, MOST = 2000, 50


@dataclass
class Corpus:
    """One store. A place is a path and a line, or an episode record's id and 0."""

    questions: list
    """Each with its items of evidence: a path or an id, and a first and a last line."""
    files: dict = field(default_factory=dict)
    steps: list = field(default_factory=list)

    def plain_pieces(self):
        """Records, and files cut at blank lines, headings and list items: each after its place."""
        yield from ((step.id, 0, step.text) for step in self.steps)
        for path, text in self.files.items():
            for piece in re.finditer(r"(?m)^.*\S.*(\n(?![-*+] |\d+\. |#+ ).*\S.*)*", text):
                yield path, text.count("\n", 0, piece.start()) + 1, piece[0]


def as_episodes(talks):
    for talk in talks:
        steps = [
            Step("add", t["id"], t["text"], layer="episode", episode=t["episode"], at=_time(t))
            for t in talk["turns"]
        ]
        yield Corpus(_questions(talk, {step.id: (step.id, 0, 0) for step in steps}), steps=steps)


def as_daily_notes(talks):
    for talk in talks:
        files, places = {}, {}
        for turn in talk["turns"]:
            day = _time(turn)[:10]
            text = files.get(path := f"memory/{day}.md", f"# {day}\n\n")
            files[path] = f"{text}- {' '.join(turn['text'].split())}\n"
            places[turn["id"]] = path, (line := text.count("\n") + 1), line
        yield Corpus(_questions(talk, places), files)


def as_documents(book):
    questions = [
        (each["question"], [(e["path"], e["first"], e["last"]) for e in each["evidence"]])
        for each in book["questions"]
    ]
    yield Corpus(questions, book["files"])


def _questions(talk, places):
    """Evidence that names no turn counts as missed."""
    asked = (each for each in talk["questions"] if each["evidence"])
    return [(e["question"], [places.get(id, ("", 0, 0)) for id in e["evidence"]]) for e in asked]


def _time(turn):
    return datetime.strptime(turn["date"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC).isoformat()


SETS = {
    "LoCoMo as episodes": ("LOCOMO", as_episodes),
    "LoCoMo as daily notes": ("LOCOMO", as_daily_notes),
    "the cookbook": ("COOKBOOK", as_documents),
}


def by_fts5(corpus):
    with closing(sqlite3.connect(":memory:")) as db:
        columns = "name UNINDEXED, line UNINDEXED, text, tokenize = 'porter unicode61'"
        db.execute(f"CREATE VIRTUAL TABLE pieces USING fts5 ({columns})")
        db.executemany("INSERT INTO pieces VALUES (?, ?, ?)", corpus.plain_pieces())
        sql = f"SELECT * FROM pieces WHERE pieces MATCH ? ORDER BY rank LIMIT {MOST}"
        for question, _ in corpus.questions:
            match = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question))
            yield db.execute(sql, [match]).fetchall()


def by_memoryd(daemon, name, corpus):
    """A passage's heading is shown with it, so it counts towards the room."""
    store = daemon.client.store(name)
    daemon.seed(name, corpus.files)
    store.batch(corpus.steps)
    for _ in range(len(list(corpus.plain_pieces())) // 500 + 1):  # Each makes more of the vectors.
        store.search("any")
    for question, _ in corpus.questions:
        found = store.search(question, limit=10)
        if sum(len(each.text) for each in found) < ROOM:
            found += [e for e in store.search(question, limit=MOST) if e.id not in _ids(found)]
        yield [(e.source or e.id, e.line or 0, (e.heading or "") + e.text) for e in found]


def _ids(records):
    return {each.id for each in records}


def scores(corpus, answers):
    """For each question: in the first ten, and in the room."""
    for (_, evidence), found in zip(corpus.questions, answers, strict=True):
        fitting = sum(used <= ROOM for used in accumulate(len(text) for *_, text in found))
        yield [
            mean(
                any(name == path and first <= line <= last for name, line, _ in found[:count])
                for path, first, last in evidence
            )
            for count in (10, fitting)
        ]


def recalling(root):
    corpora = {}
    for title, (variable, read) in SETS.items():
        if path := os.environ.get(variable):
            corpora[title] = list(read(json.loads(gzip.decompress(Path(path).read_bytes()))))
        else:
            row(f"Evidence recall, {title}", f"needs {variable}=FILE")
    found = defaultdict(lambda: defaultdict(list))
    for way, model in ("no model", ""), ("with a model", str(MODEL)):
        daemon = Served(root / way)
        daemon.env["MEMORYD_SEARCH__MODEL"] = model
        with daemon.running():
            for title, stores in corpora.items():
                for number, corpus in enumerate(stores):
                    if not model:
                        found[title]["plain FTS5"] += scores(corpus, by_fts5(corpus))
                    name = f"{title.split()[-1]}-{number}"
                    found[title][way] += scores(corpus, by_memoryd(daemon, name, corpus))
    for title, ways in found.items():
        for way, each in ways.items():
            at_ten, in_room = (100 * mean(column) for column in zip(*each, strict=True))
            figures = f"{in_room:.1f}% in {ROOM:,} characters"
            row(f"Recall@10, {title}, {way}", figures, at_ten, unit="%")
