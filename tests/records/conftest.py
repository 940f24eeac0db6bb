import pytest


@pytest.fixture
def store(client):
    return client.store("@alice")
