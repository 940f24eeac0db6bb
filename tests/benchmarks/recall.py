"""Evidence recall@10 on LoCoMo, through the socket.

The file is gzipped JSON: a list of conversations, each with `turns` (id, episode, date, text)
and `questions` (question, category, evidence). A question scores the share of its evidence turns
that are among the first ten results.
"""

import gzip
import json
import os
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean

from memoryd import Step
from tests.benchmarks.harness import MODEL, Served, row


def recalling(root):
    if not (data := os.environ.get("LOCOMO")):
        row("Evidence recall@10", "needs LOCOMO=FILE")
        return
    for name, model, target in ("without", "", 78), ("with", str(MODEL), 82):
        daemon = Served(root / name)
        daemon.env["MEMORYD_SEARCH__MODEL"] = model
        with daemon.running():
            scores = measure(daemon, data)
        work = f"Evidence recall@10, {name} a model"
        row(work, f"{len(scores)} questions", 100 * mean(scores), target, at_least=True, unit="%")


def measure(daemon, path):
    """Each question's score."""
    scores = []
    for number, talk in enumerate(json.loads(gzip.decompress(Path(path).read_bytes())), 1):
        store = daemon.client.store(f"talk-{number}")
        steps = [
            Step("add", text=turn["text"], layer="episode", episode=turn["episode"], at=_time(turn))
            for turn in talk["turns"]
        ]
        added = store.batch(steps).results
        turns = {each.id: turn["id"] for each, turn in zip(added, talk["turns"], strict=True)}
        for asked in (each for each in talk["questions"] if each["evidence"]):
            found = {turns[each.id] for each in store.search(asked["question"], limit=10)}
            scores.append(mean(each in found for each in asked["evidence"]))
    return scores


def _time(turn):
    return datetime.strptime(turn["date"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC).isoformat()
