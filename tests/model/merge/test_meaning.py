"""Edits that a merge by lines or by likeness would join into something that nobody wrote."""

import pytest

from memoryd.model.formats import merge
from memoryd.model.merge import decide
from memoryd.model.runtimes import Runtime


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
