"""A store's snapshots: taking, reading and restoring them."""
