"""A store's files as a real folder in a home: making it, merging it back, and its states."""
