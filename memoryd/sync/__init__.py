"""Sharing stores between hosts through PostgreSQL.

The hub holds the latest version of each file and record. A host pulls what changed since the head
that it last saw, merges that three-way against the versions it last saw, and pushes the difference
on condition that the head hasn't moved. PostgreSQL's row lock on the store orders the pushes.
"""
