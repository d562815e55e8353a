import os

import pytest

from tests.support.sink import Sink


@pytest.fixture(autouse=True)
def no_ambient_exporter_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def sink():
    with Sink() as sink:
        yield sink
