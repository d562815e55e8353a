import pytest

from tests.history.traffic import Traffic


@pytest.fixture
def traffic():
    made = Traffic()
    with made.observer:
        yield made
