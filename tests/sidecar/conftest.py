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
    unpack_spool(1, tmp_path)


@pytest.fixture
def spool_of_format_2(tmp_path):
    """Fills `tmp_path` as commit a1f8f74 left it at a kill -9, with one backend that took nothing.

    It is owed run 1, a log record, and the first two steps of a scripted run whose next two are held back.
    Two spans of run 2 are held back, three of run 3 are open, and plain traces 4 and 5 share a bundle.
    """
    unpack_spool(2, tmp_path)


def unpack_spool(version, folder):
    with tarfile.open(FIXTURES / f"spool-format-{version}.tar.xz") as archive:
        for name in archive.getnames():
            (folder / name).write_bytes(archive.extractfile(name).read())
