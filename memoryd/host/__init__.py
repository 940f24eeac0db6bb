"""Many stores: the catalog, leases, mounts, migration, pruning and recovery.

Everything here blocks, and is called from worker threads. Locks are taken in one order:
a home's, then a store's, then the lock of the agent or user that owns it, then the catalog's.
"""
