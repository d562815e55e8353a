import pytest

from benchmarks.frameworks.fixtures import unpack


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    """A folder with the recordings of real frameworks, as `analyze` reads them."""
    folder = tmp_path_factory.mktemp("recordings")
    unpack(folder)
    return folder
