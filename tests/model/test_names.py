import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memoryd import InvalidName
from memoryd.model.names import StoreName
from memoryd.model.profiles import hermes_profile
from tests.support.needs import PROJECT

VECTORS = json.loads((PROJECT / "tests/data/hermes-profiles.json").read_text())["vectors"]


@pytest.mark.parametrize(
    ("text", "folder"),
    [
        ("coder", "agents/coder/default"),
        ("Coder 2/a.b_c", "agents/Coder%202/a.b_c"),
        ("coder/default/ISSUE-7", "conversations/coder/default/ISSUE-7"),
        ("@alice@example.com", "users/alice@example.com"),
        ("é~%", "agents/%C3%A9%7E%25/default"),
    ],
)
def test_the_folder_of_a_name(text, folder):
    assert StoreName.parse(text).folder == folder


@pytest.mark.parametrize("text", ["@", "@a/b", "/a", "a//b", " a", "a\n", "a/.", "a/b/c/d", "\x1b"])
def test_bad_names(text):
    with pytest.raises(InvalidName):
        StoreName.parse(text)


@given(st.text() | st.text("研a%~./@", min_size=30, max_size=140))
def test_a_name_is_refused_or_has_a_folder_of_its_own(text):
    try:
        name = StoreName.parse(text)
    except InvalidName:
        return
    assert StoreName.parse(str(name)) == name
    assert all(len(part.encode()) <= 255 for part in name.folder.split("/"))
    assert StoreName.of_folder(name.folder) == (None if "~" in name.folder else name)


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: repr(vector["source_home"]))
def test_hermes_profiles(vector):
    assert hermes_profile(vector["source_home"], "/home/alice", "/") == vector["profile"]
