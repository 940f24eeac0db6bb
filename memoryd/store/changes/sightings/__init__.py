"""By when each line first stood at each path. Every host notes that, since it may yet join a hub.

Another host's erasure of a path takes what was there in time, and may be heard of much later. By
then snapshots are thinned, a change has joined its steps, and a line that was moved still has its
first author. So this is noted as it happens, and for as long as the line is anywhere in the store.
A sighting holds keys, and no content.
"""
