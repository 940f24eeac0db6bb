"""The Python clients of the daemon. They use only the standard library, so a task starts fast."""
