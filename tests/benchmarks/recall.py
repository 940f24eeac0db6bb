"""Evidence recall@10 on LoCoMo, through the socket.

The file is gzipped JSON: a list of conversations, each with `turns` (id, episode, date, text)
and `questions` (question, category, evidence). A question scores the share of its evidence turns
that are among the first ten results.
"""

import gzip
import json
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean

from memoryd import Step


def measure(daemon, path):
    """The scores of the questions, by conversation and by category."""
    scores = defaultdict(list)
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
            score = mean(each in found for each in asked["evidence"])
            for group in ("all", f"conversation {number}", f"category {asked['category']}"):
                scores[group].append(score)
    return scores


def _time(turn):
    return datetime.strptime(turn["date"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC).isoformat()
