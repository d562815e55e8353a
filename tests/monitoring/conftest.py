import pytest

from tests.store.traffic import Traffic


@pytest.fixture
def traffic():
    made = Traffic()
    with made.observer:
        yield made
