"""Requests for records: finding the store, who is asking, and what they may see."""
