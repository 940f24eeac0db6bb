"""A mount from its request to its end: homes, links, copies and migrations."""
