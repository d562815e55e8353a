import os
from contextlib import ExitStack

import pytest

from tests.integration import peers

REQUIRED = os.environ.get("REQUIRE_PEERS") == "1"


def _peer(name):
    @pytest.fixture(name=name, scope="session")
    def path():
        if found := peers.find(name):
            return found
        remedy = "run `python tests/integration/peers.py` (needs Go)"
        if name not in peers.GO_PROGRAMS:
            remedy = "install Prometheus, such as with `apt-get install prometheus`"
        return (pytest.fail if REQUIRED else pytest.skip)(f"{name} is missing: {remedy}")

    return path


otelcol = _peer("otelcol")
jaeger = _peer("jaeger")
actionlint = _peer("actionlint")
promtool = _peer("promtool")
prometheus = _peer("prometheus")


@pytest.fixture
def package_index():
    if not REQUIRED:
        pytest.skip("downloads packages into a new environment: set REQUIRE_PEERS=1")


@pytest.fixture
def start():
    """Enters a context for the rest of the test."""
    with ExitStack() as stack:
        yield stack.enter_context
