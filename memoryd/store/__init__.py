"""One store: its folder, files, conflicts and database."""
