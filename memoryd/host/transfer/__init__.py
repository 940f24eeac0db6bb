"""Memory on its way in and out: exports, imports, forks and backups."""
