import hashlib
import json
import random
import sqlite3
import tracemalloc
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memoryd.model import api
from memoryd.model.api.admin import Erase
from memoryd.model.erasing import goes_with, spellings
from memoryd.model.erasing.content import Content
from memoryd.model.erasing.digest import Erasure
from memoryd.model.erasing.text import Text
from memoryd.model.errors import InvalidArgument

SAME = [
    ("René", "Rene\u0301"),
    ("Rene\u0301", "René"),
    ("René", "René".encode("cp1252")),
    ("Zoë", "部長 and ".encode() + b"Zo\xeb"),
    ("Groß", "„Groß“".encode("cp1252")),
    ("café »", "« café\xa0»".encode("cp1252")),
    ("René", "René".encode("utf-16")),
    ("部長", "部長".encode("utf-16")),
    ("Ana Silva", "Ana\xa0Silva".encode("utf-16-be")),
    ("Ana Silva", b"\1" + "Ana  Silva".encode("utf-16-le")),
    *(
        ("Ana Silva", f"Ana{gap}Silva")
        for gap in (
            "\xa0",
            "  ",
            "\t",
            "\u3000",
            "\n    ",
            "\r\n> > ",
            "\r",
            r"\n",
            "%20",
            "&nbsp;",
        )
    ),
    ("Ana\n Silva", "Ana Silva"),
    ("a > b", "a\n> b"),
    ("one\n\ntwo", "one \r\n \r\n\r\n two"),
    ("Ana Silva", "# see Ana\n# Silva"),
    ("Ana Silva", "x\n  // see Ana\r\n  // Silva"),
    ("Ana Silva", "Ana\\\nSilva"),
    ("Ana Silva", "Ana<br>Silva"),
    ("山田太郎", "これは山田\n  太郎です"),
    ("Müller", r"M\u{fc}ller"),
    ("Müller", "MÃ¼ller"),
    ("Müller", r"M\u00c3\u00bcller"),
    ("O'Brien", "O\u2019Brien".encode().decode("cp1252")),
    ("O'Brien", r"'O'\''Brien'"),
    ("O'Brien", "'O'\"'\"'Brien'"),
    ("AT&T", r"AT\u0026T"),
    ("AT&T", r"AT\u0026amp;T"),
    ("AT&T", r"AT\&T"),
    ("AT&T", "AT&#x26;T"),
    ("AT&T", "\uff21\uff34\uff06\uff34"),
    ("Müller", r"M\u00FCller"),
    ("Müller", r"Mu\u0308ller"),
    ("Müller", r"M\\u00fcller"),
    ("Müller", r"M\xfcller"),
    ("Müller", "M&uuml;ller"),
    ("Müller", "M%C3%bcller"),
    ("Müller", "M\u200bül\xadler"),
    ("Müller", r"M\xc3\xbcller"),
    ("Müller", r"M\303\274ller"),
    ("Müller", "M\\xFC\\\n  ller"),
    ("Ana Silva", "Ana\\\n  \\ Silva"),
    ("Ana Silva", r"Ana\_Silva"),
    ("a_b", r"a\_b"),
    ("O'Brien", "'Pat O''Brien'"),
    ('Bo "B" Ng', '"Bo ""B"" Ng"'),
    ("AT&T", "AT&amp;amp;T"),
    ("2019", r"Ana\u2019s 2019"),
    ("u123456", r"CORP\u123456"),
    ("a/b", r"a\/b"),
    ("hi 😀", r"hi \uD83D\ude00"),
    (r"C:\new", r"C:\new"),
    (r"C:\new", r"C:\\new"),
    ("5%25", "5%25"),
    ("O'Brien", "O\u2019Brien"),
    ("office", "o\ufb03ce"),
    ("한국어", "\u1112\u1161\u11ab\u1100\u116e\u11a8\u110b\u1165"),
]
DIFFERENT = [
    ("René", "Ren部長 approves deploys"),
    ("René", "Ren部長 ".encode() + b"\xff"),
    ("René", "Ren郩".encode("utf-16")),
    ("Rene", "Rene\u0301"),
    ("Ana Silva", "AnaSilva"),
    ("Ana Silva", "- Ana\n- Silva"),
    ("Ana Silva", "Ana\n# Silva"),
    ("Ana Silva", "## Ana\n## Silva"),
    ("Ana Silva", "Thanks to Ana\r\n \r\nSilva Street"),
    ("Ana Silva", "> Ana\n>\n> Silva"),
    ("Ana Silva", "# Ana\n#\n# Silva"),
    ("山田太郎", "山田\n\n太郎"),
    ("2019", r"Ana\u2019s"),
    ("2019", r"Ana\\u2019s"),
    ("42", "4²"),
    ("Globex", "GLOBEX"),
    ("扡", b"\0ab"),
]
OTHER_CASE = [
    ("Globex", "GLOBEX"),
    ("straße", "STRASSE"),
    ("οδός", "ΟΔΌΣ"),
    ("müller", r"M\u00dcLLER"),
    ("istanbul", "İstanbul"),
]


def raw(content):
    return content if isinstance(content, bytes) else content.encode()


def by_digest(text, content, **options):
    erasure = Erasure.of(Erase("coder", text=text, **options))
    stored = json.dumps(erasure, default=vars)
    return api.load(Erasure, json.loads(stored)).texts([content])


@pytest.mark.parametrize(("text", "spelled"), SAME)
def test_a_text_is_found_however_it_is_spelled_and_so_is_its_digest(text, spelled):
    content = Content.of(raw(spelled))
    assert Text(text).is_in(content)
    assert [each.canonical for each in by_digest(text, content)] == [Text(text).canonical]


@pytest.mark.parametrize(
    ("text", "spelled"), [each for each in SAME if each[0] not in ("部長", "Groß", "café »")]
)
def test_each_spelling_is_found_deep_in_a_binary_file(text, spelled):
    noise = random.Random(1).randbytes(150_000)
    assert Text(text).is_in(Content.of(noise + b"\0\0" + raw(spelled) + b"\0\0" + noise))


@pytest.mark.parametrize("encoding", ["utf-32", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("lines", [0, 200_000])
def test_a_text_is_found_in_utf_32(encoding, lines):
    assert Text("Ana Silva").is_in(Content.of(("é\n" * lines + "Ana Silva").encode(encoding)))


@pytest.mark.parametrize(("text", "other"), DIFFERENT)
def test_other_characters_never_match(text, other):
    content = Content.of(raw(other))
    assert not any(each.is_in(content) for each in [Text(text), *by_digest(text, content)])


@pytest.mark.parametrize(("text", "other"), OTHER_CASE)
def test_case_is_folded_only_on_request(text, other):
    content = Content.of(raw(other))
    assert (Text(text).is_in(content), Text(text, ignore_case=True).is_in(content)) == (False, True)
    (found,) = by_digest(text, content, ignore_case=True)
    assert found.is_in(content)


@pytest.mark.parametrize("text", ["", " \xa0", "\u200b", "a\0", "\ud800"])
def test_a_text_with_nothing_to_see_is_refused(text):
    with pytest.raises(InvalidArgument):
        Text(text)


@pytest.mark.parametrize(("filler", "step"), [(b"x", 1), (b"x\n", 3), ("部".encode(), 4)])
def test_the_edge_of_a_chunk_neither_hides_a_match_nor_makes_one(filler, step):
    for shift in range(-12, 4, step):
        before = (filler * (2**21 // len(filler) - 20)).ljust(2**21 + shift, b"y")
        content = before + "Ana\xa0Silva Ren部長".encode() + filler * 9
        assert Text("Ana Silva").spans(content) == [(len(before), len(before) + 10)]
        assert not Text("René").is_in(Content.of(content))


def test_a_large_file_is_searched_in_bounded_memory():
    chunk, text = random.Random(1).randbytes(1 << 20), Text("door code 4471")
    assert not text.is_in(Content.of(chunk))
    tracemalloc.start()
    found = text.is_in(Content("big", lambda: [*[chunk] * 60, b"door  code 4471"]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found and peak < 30_000_000


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_text_that_a_database_splits_between_pages_is_found(tmp_path, journal):
    text, split = "door code 4471", 0
    for at in [*range(800, 830, 3), *range(4890, 4925, 3)]:
        with closing(sqlite3.connect(path := tmp_path / f"{at}.db", isolation_level=None)) as db:
            db.executescript(f"PRAGMA journal_mode={journal}; CREATE TABLE notes (text)")
            db.execute("INSERT INTO notes VALUES (?)", [("x" * at + text).ljust(9000, "y")])
            data = path.with_name(path.name + ("-wal" if journal == "WAL" else "")).read_bytes()
        split += text.encode() not in data
        assert Text(text).is_in(Content.of(data)) and by_digest(text, Content.of(data))
        assert not Text("x4471").is_in(Content.of(data))
    assert split > 5


PIECES = [
    *"#\u2028\x85Ã¼aeI<\\ \n\r>é\u0301\u0338\u200b\xa0ß部İﬁ\u1100\u1161",
    r"\u00e9",
    "&lt;",
    "%C3",
    "%A9",
]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.booleans())
def test_a_reading_is_the_same_with_offsets_and_its_canonical_form_is_final(text, ignore_case):
    for reading, steps in spellings.readings(text, ignore_case):
        assert spellings.Traced(text.encode(), [spellings.UTF8, *steps]).text == reading
        assert spellings.canonical(reading, ignore_case) == reading


def test_an_erasure_that_release_0_1_stored_still_applies():
    def mark(spelled):
        digest = hashlib.sha256(b"\1" + spelled.encode()).hexdigest()
        return {"length": len(spelled), "digest": digest, "encoding": "utf-8"}

    stored = {"id": "1", "store": "coder/default", "salt": "01"}
    text = api.load(Erasure, stored | {"scope": "text", "marks": [mark("a  b")]})
    assert text.texts([Content.of(b"xa  by")]) == [Text("a  b")]
    path = api.load(Erasure, stored | {"scope": "path", "marks": [mark("notes")]})
    assert path.path(["other", "notes/a.md"]) == "notes"


def test_a_host_on_release_0_1_gets_marks_that_it_understands():
    erasure = Erasure.of(Erase("coder", text="Müller", ignore_case=True))
    marks = {(mark.digest, mark.length, mark.encoding) for mark in erasure.marks}
    for spelled, encoding in ("Müller", "utf-8"), ("MÜLLER", "cp1252"), (r"M\u00fcller", "utf-8"):
        needle = spelled.encode(encoding)
        digest = hashlib.sha256(bytes.fromhex(erasure.salt) + needle).hexdigest()
        assert (digest, len(needle), encoding) in marks
    assert len(Erasure.of(Erase("coder", path="café.md")).marks) == 1


@pytest.mark.parametrize(("given", "stored"), [("café", "cafe\u0301"), ("cafe\u0301", "café")])
def test_a_path_matches_composed_or_not(given, stored):
    found = Erasure.of(Erase("coder", path=given)).path([f"{stored}/a.md"])
    assert goes_with(f"{stored}/a.md", given) and goes_with(f"{stored}/a.md", found)


@pytest.mark.parametrize("ignore_case", [False, True])
@pytest.mark.parametrize(("text", "spelled"), [*SAME, *OTHER_CASE])
def test_sifting_binary_data_loses_no_match(text, spelled, ignore_case):
    practised = Text(text, ignore_case)
    assert not practised.is_in(Content.of(bytes([0, 255]) * 150_000))
    for data in raw(spelled) + b"\0\0", b"\0\x01\xfe\xff" + raw(spelled), b"\0" + raw(spelled):
        assert practised.is_in(Content.of(data)) == Text(text, ignore_case).is_in(Content.of(data))
