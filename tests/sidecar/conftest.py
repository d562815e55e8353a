import os
import tarfile

import pytest

from tests.support.recordings import FIXTURES
from tests.support.sink import Sink


@pytest.fixture(autouse=True)
def no_ambient_exporter_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def sink():
    with Sink() as sink:
        yield sink


@pytest.fixture
def spool_of_format_1(tmp_path):
    """Fills `tmp_path` as version 0.1.0 left it at a kill -9, with two backends.

    The first has taken run 1 and the second nothing. Both are owed a log record, a metric and the first two
    spans of run 2, which left a carry. Three spans of run 3 are open.
    """
    with tarfile.open(FIXTURES / "spool-format-1.tar.xz") as archive:
        for name in archive.getnames():
            (tmp_path / name).write_bytes(archive.extractfile(name).read())
