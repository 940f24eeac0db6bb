"""The ways to give a task a store, each with the same few steps."""
