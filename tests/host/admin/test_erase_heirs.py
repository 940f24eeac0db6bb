"""Which of the files that came as the erased one went are named as its heirs."""

import os
from pathlib import Path

import pytest

from memoryd.store.merge import successors
from tests.host.admin.test_erase_paths import named_by
from tests.support.files import tree

HEAD = "---\nname: note\ndescription: a note about the user\ntype: project\n---\n"
SECRET = f"{HEAD}Ana has had the flu since May, and her doctor says that she should stay at home\n"
MORE = "".join(f"line {n} is about x{n}\n" for n in range(30))


def words(letter):
    return " ".join(letter * count for count in range(1, 60))


CASES = {
    "a template": (SECRET, {f"{c}.md": f"{HEAD}{words(c)}" for c in "abcde"}, ""),
    "binary files": ("\0face", {"a.pdf": "\0one", "b.pdf": "\0two"}, ""),
    "a grown file": (SECRET, {"a": SECRET + MORE} | {c: HEAD + words(c) for c in "bcd"}, "a"),
    "several copies": (SECRET, {c: SECRET + MORE + c for c in "abcd"}, "abcd"),
}


@pytest.mark.parametrize("case", CASES)
def test_only_those_with_its_own_words_are_named(daemon, case):
    old, new, named = CASES[case]
    daemon.seed("coder", {"secret": old})
    with daemon.client.mount("coder") as lease:
        os.unlink(f"{lease.path}/secret")
        tree(Path(lease.path), new)
    assert named_by(daemon.client.erase("coder", path="secret")) == set(named)


def test_much_other_new_text_hides_no_heir():
    def file(text):
        return successors.File(str(hash(text)), text.encode)

    new = {str(n): file(f"{n} {'x' * 500_000}") for n in range(30)} | {"z": file(SECRET + MORE)}
    assert successors.holding_much_of([file(SECRET)], new) == ["z"]
