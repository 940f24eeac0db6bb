"""The algorithms that merge and compare versions of a file. `formats` chooses among them."""

MAX_SIZE = 4_000_000
"""A larger file is treated as binary."""


def is_text(content: bytes) -> bool:
    return len(content) <= MAX_SIZE and b"\0" not in content
