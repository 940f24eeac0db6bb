import shutil

import pytest

from tests.support import hermes

pytestmark = hermes.needed


@pytest.fixture
def model():
    with hermes.Model() as model:
        yield model


def test_hermes_remembers_across_homes_and_a_crash_and_only_as_itself(daemon, model):
    model.script = [hermes.remember("Staging freezes on Fridays")]
    shutil.rmtree(hermes.task(daemon, model, "coder"))
    assert "Staging freezes" not in model.heard("system")
    daemon.restart()

    hermes.task(daemon, model, "coder")
    assert "Staging freezes on Fridays" in model.heard("system")

    hermes.task(daemon, model, "reviewer")
    assert model.heard("system")
    assert "Staging freezes" not in model.heard("system")
