"""Reading a text as a tree of nodes that keep its every character.

Each module here is one format's reader. A reader takes text with LF line ends, and raises
`Unreadable` if it isn't of that format or would take too much work.
"""
