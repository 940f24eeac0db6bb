"""Adding and searching, beside other memory libraries and as a store grows."""

import json
import os
import random
import subprocess
from contextlib import contextmanager
from itertools import islice
from statistics import mean, median

from memoryd import Step
from tests.benchmarks import peers
from tests.benchmarks.harness import MODEL, Served, ms, row, seconds
from tests.support.needs import PROJECT

QUIET = {"MEM0_TELEMETRY": "False", "AGNO_TELEMETRY": "false", "HF_HUB_OFFLINE": "1"}


def sentences(seed):
    """Endless text whose words are about as unevenly used as a language's."""
    chance = random.Random(seed)
    while True:
        yield " ".join(f"w{int(chance.paretovariate(0.35)) % 50_000}" for _ in range(14))


@contextmanager
def peer_process(peer, root, stock):
    """Yields a function that has the peer do some work, and returns its times."""
    command = [PROJECT / ".venv-peers/bin/python", "-P", peers.__file__, peer, root, MODEL]
    env, log = QUIET | {"HOME": str(root), "PATH": os.environ["PATH"]}, root / f"{peer}.log"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with log.open("w") as errors, subprocess.Popen(command, env=env, stderr=errors, **pipes) as it:

        def timed(work, inputs):
            print(json.dumps([work, inputs]), file=it.stdin, flush=True)
            reply = it.stdout.readline()
            assert reply, log.read_text()
            return json.loads(reply)

        print(json.dumps(stock), file=it.stdin)
        timed("add", [])  # Wait until it is ready.
        yield timed


def recording(root):
    for peer in "mem0", "agno", "fts5":
        texts = sentences(1)
        queries = (" ".join(text.split()[:4]) for text in texts)
        stock = list(islice(texts, 10_000))
        with Served(root / peer).running() as ours, peer_process(peer, root, stock) as timed:
            (store := ours.client.store("@u")).batch([Step("add", text=text) for text in stock])
            os.sync()
            for name, work, inputs, count in (
                ("add", store.facts.add, texts, 50),
                ("search", store.search, queries, 10),
            ):
                us, them = [], []
                for _ in range(10):  # In turns, to share the noise.
                    us += peers.timed(work, given := list(islice(inputs, count)))
                    them += timed(name, given)
                us, them = median(us), median(them)
                label = f"{peer} / our {name}, at 10,000 records"
                row(label, ms(them, us), them / us)


def growing(root):
    texts = sentences(1)
    with Served(root / "growing").running() as ours:
        for layer in ("fact", "episode"):
            adds = [filled(ours, layer, size, texts) for size in (100_000, 1000)]
            rounds = [[seconds(add) for add in adds] for _ in range(500)]
            large, small = map(mean, zip(*rounds, strict=True))
            label = f"Add to the {layer} layer, at 100,000 / at 1,000"
            row(label, ms(large, small), large / small)


def filled(daemon, layer, size, texts):
    """A function that adds one more record to a store of this size."""
    store = daemon.client.store(f"{layer}-{size}")
    for start in range(0, size, 1000):
        place = {"layer": layer, "episode": f"e{start}"}
        store.batch([Step("add", text=text, **place) for text in islice(texts, 1000)])
    add = (store.facts if layer == "fact" else store.episodes).add
    return lambda: add(next(texts))
