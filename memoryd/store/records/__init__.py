"""A store's records: their tables, the layers' rules, and search.

Each table's SQL is in one module: `table`, `revisions`, `requests`, `notes`, `word_index`,
`passages`, `vectors` and `hub_queues`. The others decide what to ask of those.
"""
