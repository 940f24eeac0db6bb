"""Hermes's memory files: entries between lines that hold only a `§`."""

from memoryd.model.trees.node import Kind, Node, linked

DELIMITER = "\n§\n"


def read(text: str) -> Node:
    body = text.rstrip("\n")
    entries = [Node(Kind.ENTRY, each, each.strip()) for each in body.split(DELIMITER) if body]
    root = Node(
        Kind.ROOT, children=entries, tail=text[len(body) :], separator=DELIMITER, spacing=""
    )
    return linked(root)
