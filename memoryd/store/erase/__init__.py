"""Finding and removing a path or a text in every location where a store holds content.

`plan` says what a location is. The list of them is in `host.admin.erase_locations`.
"""
