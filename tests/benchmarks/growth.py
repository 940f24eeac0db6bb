"""What an add costs at 100,000 records beside 1,000: `python -m tests.benchmarks.growth`."""

import random
import tempfile
import time
from pathlib import Path
from statistics import mean, median

from memoryd import Step
from tests.support.daemon import Daemon


def sentences(seed):
    """Endless text whose words are about as unevenly used as a language's."""
    chance = random.Random(seed)
    while True:
        yield " ".join(f"w{int(chance.paretovariate(0.35)) % 50_000}" for _ in range(14))


def fill(store, count, layer, texts):
    for start in range(0, count, 1000):
        store.batch(
            [Step("add", text=next(texts), layer=layer, episode=f"e{start}") for _ in range(1000)]
        )


def measure(daemon, layer):
    """Seconds for each add, by the store's size. The two stores take turns, to share the noise."""
    texts = sentences(1)
    stores = {size: daemon.client.store(f"{layer}-{size}") for size in (1000, 100_000)}
    times = {size: [] for size in stores}
    for size, store in stores.items():
        fill(store, size, layer, texts)
    for _ in range(500):
        for size, store in stores.items():
            text, started = next(texts), time.perf_counter()
            (store.facts if layer == "fact" else store.episodes).add(text)
            times[size].append(time.perf_counter() - started)
    return times


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        daemon = Daemon(Path(scratch)).start()
        try:
            for layer in ("fact", "episode"):
                small, large = measure(daemon, layer).values()
                print(
                    f"{layer:8} median {median(small) * 1e3:.2f} ms, {median(large) * 1e3:.2f} ms: "
                    f"{median(large) / median(small):.2f} times; "
                    f"mean {mean(large) / mean(small):.2f} times"
                )
        finally:
            daemon.stop()
