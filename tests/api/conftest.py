import shutil

import pytest

from benchmarks.paef.traffic import RUN_NS, START_NS
from tests.store.traffic import spans
from tests.support.sidecar import embedded


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """A data folder in which release 1.1 breaks a tool, and the trace ids of that release."""
    data = tmp_path_factory.mktemp("api") / "data"
    with embedded(data, settle=0) as sidecar:
        sidecar.send(spans(200, release="1.0")[0])
        sidecar.flush()
        body, trace_ids = spans(40, range(30), release="1.1", start_ns=START_NS + 200 * RUN_NS)
        sidecar.send(body)
        sidecar.flush()
    return data, trace_ids


@pytest.fixture
def data(recorded, tmp_path):
    return shutil.copytree(recorded[0], tmp_path / "data")
