"""Answering for changes: reading them, deciding those that are held, and reverting."""
