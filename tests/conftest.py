import re

import pytest

from benchmarks.frameworks.fixtures import unpack
from tests.support.postgres import Postgres

_SLOW = re.compile(
    r"tests/(api|cli|content|integration|monitoring|offline|reports/html|sidecar|store|teaching|testing)/"
    r"|/test_(commands?|failed_tests|history|imports|must_fix|recordings|rule_process|tutorial)\.py"
)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: starts a sidecar, a browser, a database or many commands")


def pytest_collection_modifyitems(items):
    for item in items:
        if _SLOW.search(item.nodeid) or "postgres" in item.fixturenames:
            item.add_marker("slow")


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
