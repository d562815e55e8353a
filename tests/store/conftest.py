import pytest

from tests.store.replica import Replica
from tests.store.traffic import Traffic


@pytest.fixture
def traffic():
    made = Traffic()
    with made.observer:
        yield made


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None


@pytest.fixture
def replica(tmp_path, url):
    with Replica(tmp_path / "data", url) as made:
        yield made
