"""What the integration tests send."""

from otel_paef.demo.scenarios import SCENARIOS
from otel_paef.otlp.wire import Signal, count_items
from tests.support.recordings import CAPTURES, requests_in

DEMO_SPANS = sum(2 + 2 * len(scenario.calls) for scenario in SCENARIOS)


def captured_requests(*stacks):
    """(signal, body) of each request that these instrumented frameworks sent, in order."""
    return [request for stack in stacks for request in requests_in(CAPTURES / f"{stack}.otlp.jsonl.gz")]


def spans_in(requests):
    return sum(count_items(body) for signal, body in requests if signal is Signal.TRACES)
