import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from memoryd.model.erasing.text import Text
from memoryd.model.formats import format_of
from memoryd.model.shipped_runtimes import HERMES


def cut(path, content, text="Elm", runtime=HERMES):
    raw = content.encode(errors="surrogateescape")
    left = format_of(runtime, path, raw).cut(raw, Text(text))
    return left and left.content.decode(errors="surrogateescape")


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a", "a\rElm\rb", "a\rb"),
        ("a", "a\nElm\r\nb\rElm Elm\nc\r\nElm", "a\nb\rc\r\n"),
        ("a.md", "\ufeffElm\nb\n", "\ufeffb\n"),
        ("a.md", "é\udce9 部\n\xa0\nE\u200blm é\nü\n", "é\udce9 部\n\xa0\nü\n"),
        ("a.md", "[x] Elm\n[y] figs\n", "[y] figs\n"),
        ("MEMORY.md", "a\r§\rElm\rrow\r§\rb", "a\r§\rb"),
        ("MEMORY.md", "a\n\udca7\nElm\nrow", "a"),
        ("a.md", "# Law\nkeep\nElm\n§\nElm\nElm\n§\nb\n", "# Law\nkeep\n§\nb\n"),
        ("a.md", "# Elm\nkeep\n§\nb", "# [?]\nkeep\n§\nb"),
        ("a.md", "a\u2028Elm\u2029b\x85c", "a\u2028b\x85c"),
        ("a.md", "部\u2028長Elmé\x85é\u2028Elm\nb\n", "部\u2028é\nb\n"),
        ("a.jsonl", '{"a": "Elm\u2028x"}\n{"a": 1}\n', '{"a": 1}\n'),
        ("a.toml", 'a = ["figs", "Elm"]\nb = {c = "Elm", d = 1}\n', 'a = ["figs"]\nb = {d = 1}\n'),
        ("a.toml", "a = ['Elm', # c\n  '],']\nb = 1 # Elm\n", "a = [# c\n'],']\nb = 1\n"),
        ("a.toml", 'a = ["""\nfigs\nElm\n""", 1]\n', 'a = ["""\nfigs\n""", 1]\n'),
        ("a.json", '{"a": ["figs", "Elm",], "b": ["Elm",],}', '{"a": ["figs",], "b": [],}'),
        ("a.json", '// Elm\n["//", /* Elm */ 1, // c\n"Elm"]', '["//", 1// c\n]'),
        ("a.json", "{\n  a: 'Elm',\n  b: 1\n}\n", "{\n  b: 1\n}\n"),
        ("a.xml", "<m><f>figs</f><f>Elm</f></m>", "<m><f>figs</f><f></f></m>"),
        ("a.xml", '<p n="Elm" x="1>">a\nElm\nb<!--Elm--></p>', '<p x="1>">a\nb<!----></p>'),
        ("feed", "<?xml?><m>a<![CDATA[Elm]]></m>", "<?xml?><m>a<![CDATA[]]></m>"),
        ("a.csv", 'n,x\nBo,"Elm\nflat ""2"""\n5" k,2\n', 'n,x\n5" k,2\n'),
        ("a.csv", 'n,"Elm, Row",y\n1,2,3\n', "n,[erased],y\n1,2,3\n"),
        ("a.csv", "Elm,1\n", ""),
        ("a.yaml", "a: Elm\n# Elm\nb: 1\n", "b: 1\n"),
        ("MEMORY.md", "\ufeffElm\nrow\n§\nb", "\ufeffb"),
        ("MEMORY.md", "Elm\nrow", ""),
        ("MEMORY.md.bak.1", "Elm\nrow", ""),
        ("a.json", '{"facts": ["Likes figs", "Lives at 9 Elm Row"]}', '{"facts": ["Likes figs"]}'),
        ("a.json", '[\n  "a",\n  "Elm"\n]\n', '[\n  "a"\n]\n'),
        ("a.json", '\ufeff["Elm",1.50 , "\\u0045lm", "\\/"]', '\ufeff[1.50 , "\\/"]'),
        ("a.json", '{"Elm": {"a": 1}, "b": {"c": "Elm", "d": []}}', '{"b": {"d": []}}'),
        ("a.json", '{"a":["Elm"],"b":"]\\",{"}', '{"a":[],"b":"]\\",{"}'),
        ("a.json", '"Elm"\n', "null\n"),
        ("a.json", '{"a": "Elm"}\n{"a": "figs"}\n', '{"a": "figs"}\n'),
        ("a.JSON.bak.2", '["Elm", 1]', "[1]"),
        ("state", '["Elm", 1]', "[1]"),
        ("a.jsonl", '{"a": "Elm", "b": 1}\n{"a": "figs"}\n', '{"a": "figs"}\n'),
        ("a.toml", 'a = [\n  "Elm",\n  "figs",\n]\nb = "Elm"\n', 'a = [\n  "figs",\n]\n'),
        ("a.toml", "not toml\nElm\n", "not toml\n"),
        ("a.yaml", "a:\n  - Elm\n  - figs\n", "a:\n  - figs\n"),
        ("a.yaml", "a:\n  b: 1\nElm:\n  c: 2\n\n  d: 3\ne: 4\n", "a:\n  b: 1\ne: 4\n"),
        ("a.yml", "- at: Oak\n- at: Elm\n  likes: figs\n", "- at: Oak\n- likes: figs\n"),
        ("a.yaml", "Al:\n- tea\nElm:\n- figs\nZ:\n- z\n", "Al:\n- tea\nZ:\n- z\n"),
        ("a.yaml", "Al:\n  age: 3\nElm:\n# c\n  age: 40\n", "Al:\n  age: 3\n"),
        ("a.yaml", "- a: 1\n- at: Elm\n# c\n  b: 2\n", "- a: 1\n- \n# c\n  b: 2\n"),
        ("a.yaml", "- é\r\n- Elm and\r\n  more\r\n- - Elm\r\n  - b\r\n", "- é\r\n- - b\r\n"),
        ("a.yaml", "a: [figs, Elm]\nb: {c: Elm, d: 1}\n", "a: [figs]\nb: {d: 1}\n"),
        ("a.yaml", "a: |\n  figs\n  Elm\nElm: |\n  x\nb: 1\n", "a: |\n  figs\nb: 1\n"),
        ("a.yaml", "a:  # Elm\n  # Elm\n  b: 1\n---\nElm\n", "a:\n  b: 1\n---\n"),
        ("a.yml", "- a: 1\n- at: Elm\n  to: Elm\n- b: 2\n", "- a: 1\n- b: 2\n"),
    ],
)
def test_a_cut_takes_the_smallest_part_that_holds_the_text(path, before, after):
    assert cut(path, before) == after


@pytest.mark.parametrize(
    ("path", "content", "text"),
    [
        ("a.md", "Elm\0", "Elm"),
        ("a.json", "[1, 2]", ","),
        ("a.toml", 'Elm = ["a",\n  "figs"]\n', "Elm"),
        ("a.toml", 'a = ["Elm", "figs"\n', "Elm"),
        ("a.json", '{"a": ["figs", "Elm", "te', "Elm"),
        ("a.json", "[2, 2, 3, 3]", "2, 3"),
        ("a.xml", "<m><Elm>figs</Elm></m>", "Elm"),
        ("a.toml", "[oak]\na = 1\n[Elm]\nb = 2\n", "Elm"),
        ("a.yaml", "a: &x Elm\nb: *x\n", "Elm"),
    ],
)
def test_a_cut_that_would_break_the_file_is_not_made(path, content, text):
    assert cut(path, content, text) is None


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("## Bob\n- tea\n## @\n\n- figs\n", "## Bob\n- tea\n## [erased]\n\n- figs\n"),
        ("## @\r\n### Diet\r\n", "## [erased]\r\n### Diet\r\n"),
        ("## @\n- @\n\n## Bob\n", "\n## Bob\n"),
        ("- Bob\n- @\n  - figs\n- @\n- Al\n", "- Bob\n- [erased]\n  - figs\n- Al\n"),
        ("> 1. Bob\n> 2. @ has\n>    figs\n", "> 1. Bob\n> 2. [erased]\n>    figs\n"),
        ("Bob:\ntea\n@:\nfigs\n", "Bob:\ntea\n[erased]:\nfigs\n"),
        ("**@**\n\n- figs\n", "**[erased]**\n\n- figs\n"),
        ("@:\nBob:\ntea\n", "Bob:\ntea\n"),
        ("- tea\n\n@\n- figs\n", "- tea\n\n[erased]\n- figs\n"),
        ("tea\n\n@\n===\nfigs\n", "tea\n\n[erased]\n===\nfigs\n"),
        ("[bob]\na=1\n[@]\nb=2\n", "[bob]\na=1\n[erased]\nb=2\n"),
        ("|a| @ |\n|-|-|\n|1|2|\n|@|3|\n", "|a| [erased] |\n|-|-|\n|1|2|\n"),
        ('```json\n{"a": "@", "b": 1}\n```\n- @\n', '```json\n{"b": 1}\n```\n'),
        ('~~~\r\n[\r\n1,\r\n"@"\r\n]\r\n~~~\r\n', "~~~\r\n[\r\n1\r\n]\r\n~~~\r\n"),
        ('```\n{"a": "@", "b": 1}\n{"a": 2}\n```\n', '```\n{"a": 2}\n```\n'),
        ("```@\n# a\n```\n", "```\n# a\n```\n"),
        ("---\n@:\n  a: 1\nb: @\n---\nc\n", "---\n'[erased]':\n  a: 1\n---\nc\n"),
    ],
)
def test_what_stood_under_an_erased_line_never_falls_to_another(before, after):
    assert cut("a.md", before.replace("@", "Ana Silvano"), "Ana Silva") == after


def test_a_stand_in_is_never_longer_than_its_line_and_never_a_match():
    assert cut("a.md", "# Al\n- a\n", "Al") == "# ?\n- a\n"
    assert cut("a.md", "# The erased\n- a\n", "erased") == "# [?]\n- a\n"


def test_a_cut_makes_no_match_of_the_lines_that_it_brings_together():
    left = cut("a.md", "Owner is Ana\nCall Ana Silva\nSilva Street\n", "Ana Silva")
    assert left == "Owner is Ana\n\nSilva Street\n" == cut("a.md", left, "Ana Silva")


LINES = st.lists(
    st.tuples(st.sampled_from(["# ", "## ", "- ", "  - ", "    - "]), st.booleans()), max_size=8
)


def parents(content):
    """For each line that is kept, the lines that it stands under."""
    found, above = {}, []
    for line in content.splitlines():
        mark, _, words = line.rpartition(" ")
        depth = len(mark) + (10 if "-" in mark else 0)
        above = [each for each in above if each[0] < depth]
        found[words] = [each[1] for each in above]
        above.append((depth, words if words.startswith("kept") else "erased"))
    return {words: each for words, each in found.items() if words.startswith("kept")}


@settings(derandomize=True, deadline=None, max_examples=500)
@given(LINES)
def test_every_kept_line_stands_under_what_it_stood_under(lines):
    content = "".join(f"{m}{'Elm' if goes else 'kept'}{n}\n" for n, (m, goes) in enumerate(lines))
    assert parents(cut("a.md", content)) == parents(content)


def test_a_text_over_several_values_takes_those():
    assert cut("a.json", '{"a": {"pin": 4471, "b": 1}}', '"pin": 4471') == '{"a": {"b": 1}}'
    assert cut("a.json", '{"pin": 4471, "b": 1}', '{"pin"') == '{"b": 1}'
    assert cut("a.json", "[1, 22, 33, 4]", "2, 3") == "[1, 4]"


WORDS = st.sampled_from(["Elm", "é Elm", "figs", '"],{', "\\", "部\n"])
VALUES = st.recursive(
    WORDS | st.integers() | st.none(), lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner)
)


def expected(value):
    def stays(item):
        return not (isinstance(item, str) and "Elm" in item)

    if isinstance(value, dict):
        return {k: expected(v) for k, v in value.items() if stays(k) and stays(v)}
    return [expected(v) for v in value if stays(v)] if isinstance(value, list) else value


@settings(derandomize=True, deadline=None)
@given(st.lists(VALUES, max_size=4), st.sampled_from([None, 2]), st.booleans())
def test_json_keeps_every_value_that_does_not_hold_the_text(value, indent, escaped):
    content = json.dumps(value, indent=indent, ensure_ascii=escaped)
    assert json.loads(cut("a.json", content)) == expected(value)


def leaves(value, above=()):
    if isinstance(value, dict):
        return [leaf for key, item in value.items() for leaf in leaves(item, (*above, key))]
    if isinstance(value, list):
        return [leaf for item in value for leaf in leaves(item, (*above, "-"))]
    return [] if value is None else [(*above, value)]


@settings(derandomize=True, deadline=None)
@given(st.lists(VALUES, max_size=4), st.sampled_from([None, True, False]), st.booleans())
def test_yaml_keeps_every_other_value_under_its_own_keys(value, flow, unicode):
    content = yaml.dump(
        value, default_flow_style=flow, allow_unicode=unicode, sort_keys=False, width=10
    )
    assert leaves(yaml.safe_load(cut("a.yaml", content))) == leaves(expected(value))


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a.org", "* Al\ntea\n* Elm\nfigs\n", "* Al\ntea\n* [?]\nfigs\n"),
        ("a.org", "* Al\n** Elm\n# c\n- figs\n", "* Al\n** [?]\n# c\n- figs\n"),
        ("a.org", "* Al\n* Elm\n** Diet\n", "* Al\n* [?]\n** Diet\n"),
        ("a.org", "* Al\n** Elm\n* Bo\n", "* Al\n* Bo\n"),
        ("a.ini", "[al]\n[Elm]\n# c\nk=2\n", "[al]\n[?]\n# c\nk=2\n"),
        ("a.ini", "[al]\n[Elm] ; c\nk=2\n", "[al]\n[erased]\nk=2\n"),
        ("a.ini", "[al]\n[Elm]\n[bo] ; c\n", "[al]\n[bo] ; c\n"),
        ("a.md", "# Al\n# Elm\n[photo]\nfigs\n", "# Al\n# [?]\n[photo]\nfigs\n"),
        (
            "a.md",
            "- Who: Al\n- Has: tea\n- Who: Elm\n- Is: ill\n",
            "- Who: Al\n- Has: tea\n- [erased]\n- Is: ill\n",
        ),
        (
            "a.md",
            "Who: Al\r\nIs: in\r\n\r\nWho: Elm\r\nIs: ill\r\n",
            "Who: Al\r\nIs: in\r\n\r\n[erased]\r\nIs: ill\r\n",
        ),
        ("a.md", "- Who: Al\n- Has: Elm\n- Is: in\n", "- Who: Al\n- Is: in\n"),
        ("a.md", "Al\n\n- Is: in\n\nElm\n\n- Is: ill\n", "Al\n\n- Is: in\n\n[?]\n\n- Is: ill\n"),
    ],
)
def test_lines_below_an_erased_heading_do_not_fall_to_the_one_above(path, before, after):
    assert cut(path, before) == after
