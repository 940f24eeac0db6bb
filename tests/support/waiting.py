import time


def eventually(probe, timeout=30):
    """Wait for something that happens in the background, and return it."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return result
