"""Random notes, edits to them, and an independent reading of where each line stands."""

import re
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count

from markdown_it import MarkdownIt

ID = re.compile(r"\b[A-Z]\d+\b")
HOLDS = {
    "section": ["item"] * 4 + ["paragraph", "fence", "table", "section"],
    "item": ["item"],
    "table": ["row"],
}


@dataclass(eq=False)
class Thing:
    """Its text begins with an id, which a rewrite keeps."""

    kind: str
    id: str
    words: str
    children: list = field(default_factory=list)

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()

    def parents(self):
        return {child.id: each for each in self.walk() for child in each.children}

    def find(self, id):
        return next((each for each in self.walk() if each.id == id), None)

    def text(self, level=1, indent=""):
        line = f"{self.id} {self.words}"
        if self.kind == "item":
            below = (child.text(level, f"{indent}  ") for child in self.children)
            return f"{indent}- {line}\n" + "".join(below)
        if self.kind == "row":
            return f"| {line} | yes |\n"
        if self.kind == "table":
            return f"| {line} | done |\n|---|---|\n" + "".join(e.text() for e in self.children)
        if self.kind == "fence":
            return f"```sh\n# {line}\n```\n"
        if self.kind == "paragraph":
            return f"{line}.\n"
        text, last = f"{'#' * level} {line}\n", None
        for child in sorted(self.children, key=lambda each: each.kind == "section"):
            text += ("" if last == child.kind == "item" else "\n") + child.text(level + 1)
            last = child.kind
        return text


class Writer:
    """Makes things whose ids begin with its letter, and edits notes."""

    def __init__(self, random, letter):
        self.random, self._letter, self._numbers = random, letter, count()

    def words(self):
        return " ".join("".join(self.random.choices("abcdefghijklmnop", k=5)) for _ in range(3))

    def new(self, kind, depth=1):
        thing = Thing(kind, f"{self._letter}{next(self._numbers)}", self.words())
        size = {"section": 4, "table": 2, "item": self.random.choice([0, 0, 2])}.get(kind, 0)
        least = int(kind == "table")
        for _ in range(self.random.randint(least, size) if depth > 0 else least):
            thing.children.append(self.new(self.random.choice(HOLDS[kind]), depth - 1))
        thing.children.sort(key=lambda each: each.kind == "section")
        return thing

    def notes(self):
        root = self.new("section", 0)
        root.children = [self.new("section", 2) for _ in range(self.random.randint(1, 3))]
        return root

    def put(self, parent, thing):
        parent.children.insert(self.random.randint(0, len(parent.children)), thing)
        parent.children.sort(key=lambda each: each.kind == "section")

    def add(self, target):
        if target.kind in HOLDS:
            self.put(target, self.new(self.random.choice(HOLDS[target.kind])))

    def edit(self, root, actions, among=None):
        """A copy with these actions taken, each on a random thing."""
        root = deepcopy(root)
        for action in actions:
            things = [each for each in root.walk() if among is None or each.id in among]
            if not things:
                break
            thing = self.random.choice(things)
            parent = root.parents().get(thing.id)
            if action == "add":
                self.add(thing)
            elif action == "rewrite":
                thing.words += f" {self.words()[:5]}"
            elif parent and action == "delete":
                parent.children.remove(thing)
            elif parent and action == "move" and thing.kind in ("item", "paragraph", "fence"):
                parent.children.remove(thing)
                sections = [each for each in root.walk() if each.kind == "section"]
                self.put(
                    self.random.choice(sections) if parent.kind == "section" else parent, thing
                )
        return root


def parents(text):
    """Each id, with that of the heading, item or table that CommonMark finds it under."""
    found, headings, above = [], [(0, None)], []
    for token in MarkdownIt("commonmark").enable("table").parse(text):
        if token.type == "heading_open":
            while headings[-1][0] >= (level := int(token.tag[1])):
                headings.pop()
            above.append(level)
        elif token.type in ("list_item_open", "table_open"):
            above.append(None)
        elif token.type in ("heading_close", "list_item_close", "table_close"):
            above.pop()
        for id in ID.findall(token.content):
            named = [each for each in above if isinstance(each, str)]
            found.append((id, named[-1] if named else headings[-1][1]))
            if above and isinstance(above[-1], int):
                headings.append((above[-1], id))
            elif above and above[-1] is None:
                above[-1] = id
    return found
