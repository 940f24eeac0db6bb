"""Telling old from new at a path that another host has erased. `keeping` keeps what is new."""
