"""Finding and removing a path or a text in every location where a store holds content."""
