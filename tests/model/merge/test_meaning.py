"""Edits that a merge by lines or by likeness would join into something that nobody wrote."""

import pytest

from memoryd.model.formats import merge
from memoryd.model.merge import decide, structure
from memoryd.model.runtimes import Runtime
from memoryd.model.trees import yaml_tree


def merged(path, *sides):
    result, reason = merge(Runtime(), path, *(side.encode() for side in sides))
    return result.decode(), reason is None


@pytest.mark.parametrize(
    ("path", "base", "titled", "plain"),
    [
        ("n.md", "**Never**\n/db\n", "**Safe**\n/tmp\n", "/uploads\n"),
        ("n.md", "**Never**\n\n/db\n", "\n**Safe**\n\n/tmp\n", "\n/uploads\n"),
        ("n.md", "- **Never:**\n- /db\n", "- **Safe:**\n- /tmp\n", "- /uploads\n"),
        ("n.md", "> ## Never\n> - /db\n", "> ## Safe\n> - /tmp\n", "> - /uploads\n"),
        ("n.md", "> - never\n>   - /db\n", "> - safe\n>   - /tmp\n", ">   - /uploads\n"),
        ("n.txt", "Never:\n/db\n", "Safe:\n/tmp\n", "/uploads\n"),
        ("n.txt", "Never\n=====\n/db\n", "\nSafe\n====\n/tmp\n", "\n/uploads\n"),
        ("n.ini", '[remote "a"]\nurl=1\n', '[remote "b"]\nurl=2\n', "push=no\n"),
    ],
)
def test_an_addition_stays_out_from_under_the_other_sides_title(path, base, titled, plain):
    for ours, theirs in (titled, plain), (plain, titled):
        assert merged(path, base, base + ours, base + theirs) == (base + plain + titled, True)


@pytest.mark.parametrize(
    ("path", "base", "ours", "theirs"),
    [
        ("n.md", "# Log\n", "- Task: b\n- Result: failed\n", "- Task: c\n- Result: failed\n"),
        ("n.md", "# Log\n", "\nQ: drop tmp?\n\nA: yes\n", "\nQ: drop logs?\n\nA: yes\n"),
        ("n.md", "# Log\n", "\nUser:\na?\nAgent:\nyes\n", "\nUser:\nb?\nAgent:\nno\n"),
        ("a.yaml", "a: 1\n", "# don't edit\nb: 1\n", "# don't edit\nc: 1\n"),
        ("a.csv", "id,note\n", '1,"one\nsame"\n', '2,"two\nsame"\n'),
        ("a.ini", "[s]\n", "a=1\n", "b=1\n"),
    ],
)
def test_both_additions_are_kept_whole(path, base, ours, theirs):
    assert merged(path, base, base + ours, base + theirs) == (base + ours + theirs, True)


@pytest.mark.parametrize(
    ("old", "new"),
    [("Safe to delete", "Not safe to delete"), ("Server A", "Server B"), ("✅", "❌")],
)
def test_a_heading_that_only_looks_like_the_old_one_is_another(old, new):
    base, ours = f"## {old}\n- tmp\n", f"## {new}\n- the billing database\n"
    assert merged("n.md", base, ours, f"{base}- cache\n") == (f"{ours}## {old}\n- cache\n", True)


WRAPPED = (
    "The nightly job copies every upload to the archive bucket in\n"
    "Frankfurt and then removes the originals.\n"
)
CLASHES = {
    "renumbered and deleted": ("n.md", "1. a\n2. b\n3. c\n", "1. b\n2. c\n", "1. a\n2. c\n"),
    "another bullet and deleted": ("n.md", "* a\n* wrong\n", "- a\n- wrong\n", "* a\n"),
    "another name": ("n.md", "- Alice Smith\n", "- Alina Smith\n", "- Alice Smith\n  - vegan\n"),
    "added, and added ticked": ("n.md", "# Todo\n", "# Todo\n- [ ] a\n", "# Todo\n- [x] a\n"),
    "a sentence that wraps before a name": (
        "n.md",
        WRAPPED,
        WRAPPED.replace("every", "no"),
        WRAPPED.replace("removes", "keeps"),
    ),
    "joined and edited": (
        "n.txt",
        "Likes tea\n§\nPort is 7000",
        "Likes tea; port 7000",
        "Likes tea\n§\nPort is 7100",
    ),
    "joined and edited in Markdown": (
        "n.md",
        "Likes tea\n§\nPort is 7000",
        "Likes tea; port 7000",
        "Likes tea\n§\nPort is 7100",
    ),
    "text between tags": ("n.md", "", "<rule>\nbe brief\n</rule>\n", "<rule>\nuse tabs\n</rule>\n"),
    "columns": ("a.csv", "host,port\na,1\n", "port,host\n1,a\n", "host,port\na,1\nb,2\n"),
    "a setting": (".env", "A=1\n", "A=1\nPORT=1\n", "A=1\nPORT=2\n"),
    "arguments in JSON": ("a.json", '["x"]', '["x", "-e", "A"]', '["x", "-e", "B"]'),
    "arguments in YAML": ("a.yaml", "[x]", "[x, -e, A]", "[x, -e, B]"),
    "arguments in TOML": ("a.toml", "a = []", 'a = ["-e", "A"]', 'a = ["-e", "B"]'),
    "events with one name": ("a.jsonl", "", '{"name": "a", "ok": 1}', '{"name": "a", "on": 2}'),
    "an escape past Unicode": ("a.yaml", "a: 1", "a: 2", 'a: "\\U99999999"'),
}


@pytest.mark.parametrize("name", CLASHES)
def test_clashes(name):
    path, base, ours, theirs = CLASHES[name]
    assert merged(path, base, ours, theirs) == (ours, False)


def test_an_underlined_heading_never_runs_into_the_item_above_it():
    base = "Disks\n---\n\n- sda is full\n"
    theirs = "Volumes\n---\n\nEverything moved to the object store, so ask the platform team.\n"
    result = merged("n.md", base, f"{base}- sdb too\n", theirs)
    assert result == ("Disks\n---\n\n- sdb too\n", False)


@pytest.mark.parametrize(
    "form",
    [
        "- Task: {}\n- Result: {}\n",
        "Task: {}\nResult: {}\n\n",
        "## Session\n- Task: {}\n- Result: {}\n\n",
        "**{}**\nResult: {}\n\n",
    ],
)
def test_a_field_stays_with_its_record(form):
    first = form.format("backup", "ok")
    base = first + form.format("upgrade", "ok")
    ours = first + form.format("upgrade", "failed") + form.format("reindex", "ok")
    theirs = first + form.format("upgrade", "ok\n" + ("- " if "- " in form else "") + "Note: slow")
    result, is_clean = merged("n.md", base, ours, theirs)
    assert is_clean
    assert result.index("failed") < result.index("Note: slow") < result.index("reindex")
    assert result.count("Result: ok") == 2


@pytest.mark.parametrize("placeholder", ["- \n", "(none yet)\n"])
def test_both_fill_in_a_template(placeholder):
    assert merged("n.md", placeholder, "- tea\n", "- vim\n") == ("- tea\n- vim\n", True)


def test_a_comment_stays_above_its_key():
    sides = "a: 1\nb: 1\n", "a: 1\n# fixed\nb: 1\n", "a: 1\nc: 1\nb: 1\n"
    assert merged("a.yaml", *sides) == ("a: 1\nc: 1\n# fixed\nb: 1\n", True)


def test_only_so_many_records_are_merged_inside(monkeypatch):
    monkeypatch.setattr(decide, "_MOST_TAKEN_APART", 0)
    form = '{{"id": 1, "n": [{0}]}}\n{{"id": 2, "n": [{0}]}}\n'
    sides = (form.format(items) for items in ("", '"a"', '"b"'))
    assert merged("a.jsonl", *sides) == (
        '{"id": 1, "n": ["a", "b"]}\n{"id": 2, "n": ["a"]}\n',
        False,
    )


def turns(question):
    return (
        f'{{"role": "user", "content": "{question}"}}\n{{"role": "assistant", "content": "yes"}}\n'
    )


@pytest.mark.parametrize(
    ("path", "base", "ours", "theirs"),
    [
        ("a.jsonl", turns("hi"), turns("drop tmp?"), turns("drop logs?")),
        ("memory.json", '{"a": 1}\n{"b": 1}\n', '{"c": 1}\n', '{"d": 1}\n'),
        ("n.org", "* Never\n- /db\n", "- /uploads\n", "* Safe\n- /tmp\n"),
    ],
)
def test_what_both_append_is_kept_whole(path, base, ours, theirs):
    assert merged(path, base, base + ours, base + theirs) == (base + ours + theirs, True)


def test_an_org_heading_takes_in_none_of_the_other_sides_lines():
    sides = "* Never\n", "* Never\n* Safe\n", "* Never\n- /db\n"
    assert merged("n.org", *sides) == ("* Never\n- /db\n* Safe\n", True)


def test_paragraphs_under_one_new_heading_are_not_interleaved():
    ours, theirs = "**Task:** api\n\n**Result:** ok\n", "**Task:** db\n\n**Result:** failed\n"
    sides = "", f"## Session\n{ours}", f"## Session\n{theirs}"
    assert merged("n.md", *sides) == (f"## Session\n{ours}\n{theirs}", True)


@pytest.mark.parametrize(("title", "is_one_thing"), [("Incident", False), ("Incident 12", True)])
def test_two_filled_in_forms_are_blended_only_if_they_name_one_thing(title, is_one_thing):
    form = f"## {title}\n### Service\n{{}}\n### Action\n{{}}\n"
    ours, theirs = form.format("api", "restart"), form.format("db", "wait")
    wanted = form.format("api\ndb", "restart\nwait") if is_one_thing else ours
    assert merged("n.md", "", ours, theirs) == (wanted, is_one_thing)


def test_a_task_that_both_tick_and_one_moves_is_there_once():
    base = "## Todo\n- [ ] call Bob\n- [ ] pay\n## Done\n"
    moved, ticked = "## Todo\n- [ ] pay\n## Done\n- [x] call Bob\n", base.replace("[ ] c", "[x] c")
    assert merged("n.md", base, moved, ticked) == (moved, True)
    assert merged("n.md", base, ticked, moved) == (moved, True)


@pytest.mark.parametrize(
    ("path", "base", "ours", "theirs"),
    [
        (
            "n.md",
            "- Role: dev\n- City: Oslo\n",
            "- Role: dev\n- City: Rio de Janeiro\n",
            "- City: Ulaanbaatar\n- Role: dev\n",
        ),
        ("n.md", "x\n", "x\n\n[^1]: about tea\n", "[^1]: about vim\n\nx\n"),
        ("a.json", '{"args": ["a"]}', '{"args": ["a", "b"]}', '{"args": ["a", "c"]}'),
        ("a.toml", 'cmd = ["a"]\n', 'cmd = ["a", "b"]\n', 'cmd = ["a", "c"]\n'),
        ("MEMORY.md", "tea\n§\nvim\n§\nzsh", "tea, vim, zsh", "tea\n§\nvim\n§\nzsh 5"),
    ],
)
def test_one_thing_is_not_given_two_forms(path, base, ours, theirs):
    assert merged(path, base, ours, theirs) == (ours, False)


def test_a_row_is_known_by_its_first_cell():
    base = "| host | state |\n|---|---|\n| b | up |\n"
    ours, theirs = base.replace("up", "slow"), base.replace("up", "down") + "| d | up |\n"
    assert merged("n.md", base, ours, theirs) == (ours + "| d | up |\n", False)


@pytest.mark.parametrize(
    ("path", "base", "line", "is_clean"),
    [
        ("a.yaml", "a: " + "[" * 28 + "'b'" + "]" * 28 + "\n", "{}: 1\n", True),
        ("a.yaml", "a: " + "[" * 200 + "b" + "]" * 200 + "\n", "{}: 1\n", False),
        ("a.toml", "a" + ".a" * 100_000 + " = 1\n", "{} = 1\n", False),
        ("a.toml", "a = [\n" + "[1],\n" * 2000 + "]\n", "{} = 1\n", True),
        (
            "n.md",
            ("|a" * 250 + "\n" + "|-" * 250 + "\n" + "|x\n" * 250 + "\n") * 15,
            "- {}\n",
            True,
        ),
    ],
    ids=["nested", "too deep", "dotted key", "long array", "short rows"],
)
def test_small_files_that_would_keep_a_parser_busy(path, base, line, is_clean):
    ours, theirs = base + line.format("o"), base + line.format("t")
    wanted = ours + line.format("t") if is_clean else ours
    assert merged(path, base, ours, theirs) == (wanted, is_clean)


def test_past_the_limits_on_entries_and_yaml_values_it_is_a_conflict(monkeypatch):
    monkeypatch.setattr(structure, "MOST_LINES", 1)
    monkeypatch.setattr(yaml_tree, "MOST_VALUES", 2)
    for path, base, form in ("MEMORY.md", "a\n§\nb", "\n§\n{}"), ("a.yaml", "- a\n", "- {}\n"):
        ours, theirs = base + form.format("o"), base + form.format("t")
        assert merged(path, base, ours, theirs) == (ours, False)
