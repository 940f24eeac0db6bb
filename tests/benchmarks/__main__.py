"""`make bench`: every row, or those of the groups named in ARGS. See docs/performance.md."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path
from statistics import mean

from memoryd import Step
from tests.benchmarks import growth, host, peers, recall
from tests.benchmarks.harness import Served, ms, row
from tests.support.needs import PROJECT

MODEL = PROJECT / ".venv-model"
QUIET = {"MEM0_TELEMETRY": "False", "AGNO_TELEMETRY": "false", "HF_HUB_OFFLINE": "1"}


def records(root):
    texts = growth.sentences(1)
    given = {"stock": list(islice(texts, 10_000)), "adds": list(islice(texts, 300))}
    given["queries"] = [" ".join(text.split()[:4]) for text in islice(texts, 40)]
    with Served(root / "records").running() as daemon:
        store = daemon.client.store("@u")
        store.batch([Step("add", text=text) for text in given["stock"]])
        ours = (
            peers.timed(store.facts.add, given["adds"]),
            peers.timed(store.search, given["queries"]),
        )
    for peer in ("mem0", "agno", "fts5"):
        command = [PROJECT / ".venv-peers/bin/python", "-P", peers.__file__, peer, root, MODEL]
        env = QUIET | {"HOME": str(root), "PATH": os.environ["PATH"]}
        subprocess.run(
            command, input=json.dumps(given), text=True, env=env, capture_output=True, check=True
        )
        theirs = json.loads((root / f"{peer}.json").read_text())
        for work, us, them in zip(("add", "search"), ours, theirs, strict=True):
            target = 15 if peer == "mem0" else None
            row(
                f"{peer} / our {work}, at 10,000 records",
                ms(them, us),
                them / us,
                target,
                at_least=True,
            )


def growing(root):
    with Served(root / "growing").running() as daemon:
        for layer in ("fact", "episode"):
            small, large = map(mean, growth.measure(daemon, layer).values())
            row(
                f"Add to the {layer} layer, at 100,000 / at 1,000",
                ms(large, small),
                large / small,
                2,
            )


def recalling(root):
    if not (data := os.environ.get("LOCOMO")):
        row("Evidence recall@10", "needs LOCOMO=FILE")
        return
    for name, model, target in ("without", "", 78), ("with", str(MODEL), 82):
        daemon = Served(root / name)
        daemon.env["MEMORYD_SEARCH__MODEL"] = model
        with daemon.running():
            scores = recall.measure(daemon, data)["all"]
        work = f"Evidence recall@10, {name} a model"
        row(work, f"{len(scores)} questions", 100 * mean(scores), target, at_least=True, unit="%")


GROUPS = {
    each.__name__: each
    for each in (
        host.mounting,
        host.migrating,
        host.crowded,
        host.at_scale,
        host.lasting,
        records,
        growing,
        recalling,
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - GROUPS.keys():
        sys.exit(f"there is no group {min(unknown)}. Use any of: {', '.join(GROUPS)}.")
    for peer in ("rsync", "find", "systemd-tmpfiles"):
        if not shutil.which(peer):
            sys.exit(f"the benchmarks run beside {peer}. Install it.")
    for name in sys.argv[1:] or GROUPS:
        with tempfile.TemporaryDirectory() as scratch:
            GROUPS[name](Path(scratch))
