"""A store's records: their tables, the layers' rules, and search."""
