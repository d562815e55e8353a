"""What the integration tests send."""

from otel_paef.demo.scenarios import SCENARIOS
from otel_paef.otlp.files import read_requests
from otel_paef.otlp.wire import Signal, count_items
from tests.integration.programs import ROOT

DEMO_SPANS = sum(2 + 2 * len(scenario.calls) for scenario in SCENARIOS)


def captured_requests(*stacks):
    """(signal, body) of each request that these instrumented frameworks sent, in order."""
    requests = []
    for stack in stacks:
        with open(ROOT / f"tests/fixtures/captures/{stack}.otlp.jsonl.gz", "rb") as file:
            requests += [(request.signal, request.data) for request in read_requests(file)]
    return requests


def spans_in(requests):
    return sum(count_items(body) for signal, body in requests if signal is Signal.TRACES)
