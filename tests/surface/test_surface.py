"""Programs keep working: nothing that a release offered ever disappears."""

import ast
from pathlib import Path

import pytest

from tests.surface.listing import surface

RELEASES = sorted(Path(__file__).parent.glob("*.txt"))
pytestmark = pytest.mark.parametrize("saved", RELEASES, ids=lambda path: path.stem)


def requirements(lines):
    parts = (line.partition(" requires ") for line in lines)
    return {label: set(ast.literal_eval(names)) for label, _, names in parts if names}


def test_all_that_a_release_offered_is_still_offered(saved):
    offered = {line for line in saved.read_text().splitlines() if " requires " not in line}
    assert sorted(offered - set(surface())) == []


def test_no_call_requires_more_than_it_did(saved):
    then, now = requirements(saved.read_text().splitlines()), requirements(surface())
    assert {label: now[label] for label in then if not now[label] <= then[label]} == {}
