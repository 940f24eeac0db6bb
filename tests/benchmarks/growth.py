"""What an add costs at 100,000 records beside 1,000."""

import random
import time

from memoryd import Step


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
