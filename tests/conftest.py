import pytest

from benchmarks.frameworks.fixtures import unpack
from tests.support.postgres import Postgres

_SLOW = tuple(
    f"tests/{name}"
    for name in (
        *("api", "content", "integration", "monitoring", "reports/html", "sidecar", "teaching", "testing"),
        *("cli/test_demo", "problems/test_history", "rules/test_rule_process", "store/test_postgres"),
        *("test_imports", "test_tutorial"),
    )
)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: starts a sidecar, a browser, a database or another program")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(_SLOW) or "postgres" in item.fixturenames or "postgresql" in item.name:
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
