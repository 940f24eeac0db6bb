"""Words, dates and the ranking of what a search finds."""
