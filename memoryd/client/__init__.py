"""Talking to the daemon, with the standard library alone so that a task starts fast."""
