"""Authors that leave a store with its lines, and those that come with lines from elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from memoryd.model import credits
from memoryd.model.credits import Credit, Credits
from memoryd.store.changes import authors, files
from memoryd.store.changes.authors import ELSEWHERE, Author
from memoryd.store.changes.files import File
from memoryd.store.database import Database


@dataclass
class Crediting:
    """Reads and fills in the authors of the files of the newest snapshot."""

    _db: Database
    tracked: dict[str, File | None] = field(init=False)

    def __post_init__(self) -> None:
        self.tracked = authors.tracked(self._db)

    def lines(self, path: str) -> list[bytes]:
        return files.lines_in(self._db, self.tracked.get(path))

    def of(self, path: str, this_host: str | None = None) -> Credits:
        numbers = authors.of_lines(self._db, path)
        known = {
            number: Credit(tuple(each.tasks), each.host or this_host, each.at)
            for number, each in authors.by_number(self._db, numbers).items()
            if each.host != ELSEWHERE
        }
        return [known.get(number) for number in numbers]

    def adopt(self, path: str, lines: Sequence[bytes], theirs: Credits) -> None:
        """Give their authors to those of the lines that are live, unless they were written here."""
        db, live = self._db, self.lines(path)
        numbers = authors.of_lines(db, path)
        if len(numbers) != len(live) or len(theirs) != len(lines):
            return
        pairs = list(zip(numbers, credits.moved(lines, theirs, live), strict=True))
        ours = authors.by_number(db, numbers)
        with db.write():
            new = {(n, credit): self._number(ours.get(n), credit) or n for n, credit in set(pairs)}
            if (adopted := [new[each] for each in pairs]) != numbers:
                authors.set_lines(db, path, self.tracked[path], adopted)

    def _number(self, ours: Author | None, credit: Credit | None) -> int | None:
        """None if the line's author stays. It keeps the change that brought it here."""
        if credit is None or (ours and ours.host is None):
            return None
        author = Author(ours.changes if ours else [], list(credit.tasks), credit.host, credit.at)
        return authors.number(self._db, author)
