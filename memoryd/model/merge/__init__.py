"""Merging and comparing versions of a file. `formats` chooses which way a file is merged.

`structure.merge` is the way in. It tries `lines`, which merges as git does, and takes that result
if every line is still where its author put it. Otherwise it merges the three trees:

    match     which node of a side each node of the base has become
    repeats   which new nodes the two sides have in common
    decide    what lives, under which parent, and what clashes
    arrange   in which order, and with which white space
    audit     what the result would double or drop

Two modules only save time: `appends` joins items that both sides added at the end, and `folding`
leaves out what neither side touched in a large file.

"Ours" is the store's side, which stays live wherever the two clash.
"""

MAX_SIZE = 4_000_000
"""A larger file is treated as binary."""


def is_text(content: bytes) -> bool:
    return len(content) <= MAX_SIZE and b"\0" not in content
