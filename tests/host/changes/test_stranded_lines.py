"""A revert keeps the lines that a task only moved, if their old file can't have them back."""

import json
import random

import pytest

TEXT = "- first\n- café is open\n- 四\n"
BLOCKS = "Run:\n```\nmake all\n```\n\n\nTitle\n=====\n\n| a | b |\n|---|---|\n| 1 | 2 |\n"


def as_json(**members):
    return json.dumps(members, indent=2) + "\n"


def strand(tasks, name, moved, before, after, rest="- rest\n"):
    """`moved` is the old file, of which `rest` is left until a later task deletes it."""
    old = f"old.{name.rpartition('.')[2]}"
    tasks.writes("first", {old: moved} | ({name: before} if before else {}))
    tasks.writes("mover", {old: rest, name: after})
    tasks.writes("later", {old: None})
    return tasks.client.revert("coder", task="mover").warnings


@pytest.mark.parametrize("is_by_id", [False, True])
@pytest.mark.parametrize("end", ["", "\0"], ids=["text", "binary"])
def test_they_stay_and_the_reply_says_so(tasks, end, is_by_id):
    tasks.writes("first", {"old.md": f"{TEXT}- rest\n{end}"})
    tasks.writes("mover", {"old.md": f"- rest\n{end}", "new.md": f"{TEXT}- mine\n"})
    tasks.writes("later", {"old.md": None})
    which = {"id": tasks.change("mover").id} if is_by_id else {"task": "mover"}
    warnings = tasks.client.revert("coder", **which).warnings
    assert tasks.daemon.files("coder") == {"new.md": TEXT}
    assert len(warnings) == 2 and "new.md keeps 3 moved lines that can't go back." in warnings


@pytest.mark.parametrize(
    ("name", "moved", "before", "after", "left"),
    [
        ("a.md", "## Deploy\n- x\n", "", "## Deploy\n- x\n- own\n", "## Deploy\n- x\n"),
        ("a.md", "- x\n", "", "# Own\n\n- x\n- own\n", "- x\n"),
        ("a.md", "## B\n- x\n", "# A\n", "# A\n\n## B\n- x\n\n## Own\n", "# A\n\n## B\n- x\n"),
        ("a.md", "- x\n", "- y\r\n- z", "- own\r\n- x\r\n- z", "- y\r\n- x\r\n- z"),
        ("a.md", BLOCKS, "- y\n\n", f"- y\n\n{BLOCKS}- own\n", f"- y\n\n{BLOCKS}"),
        ("a.md", "- x\n", "", "- x\n```\nown\n```\n", "- x\n"),
        ("a.md", "---\nk: v\n---\n", "", "---\nk: v\n---\nown\n", "---\nk: v\n---\n"),
        ("a.md", "- Likes C++\n", "- Likes C\n", *["- Likes C\n- Likes C++\n"] * 2),
        ("a.md", "x\n", "y", "y\n§\nx\n§\nown", "y\n§\nx"),
        ("a.md", "x\n", "y", "own\n§\nx\n§\nown too\n§\ny", "x\n§\ny"),
        ("a.sh", "f() {\n  make\n}\n", "", "own\nf() {\n  make\n}\n", "f() {\n  make\n}\n"),
        ("a.yaml", "b: 2\n", "n: 1\n", "n: 0\nb: 2\nown: 1\n", "n: 1\nb: 2\n"),
        ("a.toml", "b = 2\n", "", "b = 2\nown = 1\n", "b = 2\n"),
    ],
)
def test_the_tasks_own_lines_go_from_beside_them(tasks, name, moved, before, after, left):
    warnings = strand(tasks, name, f"- rest\n{moved}", before, after)
    assert tasks.daemon.files("coder") == {name: left}
    assert len(warnings) == 2 and "that can't go back." in str(warnings)


@pytest.mark.parametrize("after", [{"b": 2, "own": 1}, {"own": 1, "b": 2}, {"b": 2}])
def test_a_member_of_json_stays_whatever_became_of_its_comma(tasks, after):
    moved, rest = as_json(a=1, b=2, z=3), as_json(a=1, z=3)
    strand(tasks, "a.json", moved, as_json(n=1), as_json(n=1, **after), rest)
    assert tasks.daemon.files("coder") == {"a.json": as_json(n=1, b=2)}


def test_under_a_key_of_the_tasks_own_the_change_stays_live(tasks):
    after = as_json(n=1, own={"b": 2})
    warnings = strand(tasks, "a.json", as_json(a=1, b=2), as_json(n=1), after, as_json(a=1))
    assert "a.json has 1 moved line that can't go back or stand alone" in str(warnings)
    assert (tasks.daemon.files("coder"), tasks.change("mover").state) == ({"a.json": after}, "live")


def test_another_binary_file_that_stays_doubles_no_mended_line(tasks):
    tasks.writes("first", {"old.md": f"{TEXT}\0", "cache.bin": "\0one"})
    tasks.writes("mover", {"old.md": None, "new.md": f"{TEXT}- own\n", "cache.bin": "\0two"})
    tasks.writes("later", {"cache.bin": "\0three"})
    tasks.client.revert("coder", task="mover")
    assert tasks.daemon.files("coder") == {"old.md": f"{TEXT}\0", "cache.bin": "\0three"}


def written(suffix, keys):
    if suffix == "json":
        return as_json(**dict.fromkeys(keys, 1))
    if suffix == "txt":
        return "\n§\n".join(keys)
    return "".join(key + {"md": "\n\n", "yaml": ": 1\n", "toml": " = 1\n"}[suffix] for key in keys)


@pytest.mark.parametrize("suffix", ["md", "txt", "json", "yaml", "toml"])
def test_in_any_order_just_the_tasks_own_go(tasks, suffix):
    shuffle = random.Random(suffix).shuffle
    first, moving, left = {}, {}, {}
    for n in range(20):
        had, moved = [f"had{n}a", f"had{n}b"], [f"moved{n}a", f"moved{n}b"]
        shuffle(mixed := [*had, *moved, f"own{n}a", f"own{n}b"])
        first[f"old{n}.{suffix}"] = written(suffix, [f"rest{n}", *moved])
        first[f"new{n}.{suffix}"] = written(suffix, [key for key in mixed if key in had])
        moving[f"old{n}.{suffix}"] = written(suffix, [f"rest{n}"])
        moving[f"new{n}.{suffix}"] = written(suffix, mixed)
        left[f"new{n}.{suffix}"] = written(suffix, [key for key in mixed if "own" not in key])
    tasks.writes("first", first)
    tasks.writes("mover", moving)
    tasks.writes("later", dict.fromkeys(first.keys() - left.keys()))
    tasks.client.revert("coder", task="mover")
    assert tasks.daemon.files("coder") == left
