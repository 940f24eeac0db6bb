import pytest

from tests.support.needs import PROJECT
from tests.support.targets import TARGETS, resolve


@pytest.mark.parametrize("name", TARGETS)
def test_each_target_is_a_function_that_some_test_uses(name):
    assert callable(getattr(*resolve(name)))
    users = [path for path in PROJECT.glob("tests/**/*.py") if f'"{name}"' in path.read_text()]
    assert len(users) > 1
