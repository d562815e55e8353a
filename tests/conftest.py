import pytest

from benchmarks.frameworks.fixtures import unpack
from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    """A folder with the recordings of real frameworks, as `analyze` reads them."""
    folder = tmp_path_factory.mktemp("recordings")
    unpack(folder)
    return folder


@pytest.fixture(scope="session")
def postgres():
    """One PostgreSQL for all tests. A test that kills it must start it again."""
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """The URL of an empty database."""
    return postgres.new_url()
