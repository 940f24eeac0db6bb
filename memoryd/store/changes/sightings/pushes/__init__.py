"""Noting what the lines of a push have taken from others, as history shows it.

A host that has those others needs no such notes. But they may be gone from the hub by the time that
an overdue erasure comes, whose own host has destroyed them too.
"""
