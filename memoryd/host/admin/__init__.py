"""What operators ask for: status, history, conflicts, pruning, checks and erasure."""
