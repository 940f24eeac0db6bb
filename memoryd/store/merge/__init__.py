"""Taking changes into a store's files, and keeping what clashes as a conflict."""
