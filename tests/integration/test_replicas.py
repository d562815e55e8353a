"""Two replicas behind the Collector's load-balancing exporter."""

import json

import pytest

from otel_paef.demo.scenarios import SCENARIOS
from otel_paef.otlp.wire import Signal, groups, join_groups
from tests.integration.programs import Collector, free_address
from tests.integration.traffic import DEMO_SPANS, captured_requests, spans_in
from tests.support.chats import Chat
from tests.support.demo_traces import record
from tests.support.sidecar import Serve
from tests.support.sink import Sink, attributes_of

# Traces are released only when a sidecar is stopped, so that no result depends on the machine's
# speed. No tool profile is learned, since each replica learns its own.
SETTINGS = {
    "PAEF_SERVE_SETTLE": "600",
    "PAEF_SERVE_REMOTE_QUIET": "600",
    "PAEF_SERVE_DRAIN_ON_STOP": "true",
    "PAEF_SERVE_STOP_TIMEOUT": "50",
    "PAEF_MEASURES_PROFILE_CALLS": "100000",
}


@pytest.fixture(scope="module")
def requests():
    """In pieces of three spans or log records, so that every trace is routed several times."""
    return [
        (signal, join_groups([(origin, items[first : first + 3])]))
        for signal, body in captured_requests("pydantic_ai", "langgraph_openinference", "openai_v2_logs")
        for origin, items in groups(body)
        for first in range(0, len(items), 3)
    ]


@pytest.fixture(scope="module")
def from_one_sidecar(otelcol, requests, tmp_path_factory):
    folder = tmp_path_factory.mktemp("one") / "paef"
    with Sink() as sink, Serve(folder, "--export", sink.http_url, env=SETTINGS) as sidecar:
        send(sidecar, requests)
        assert sidecar.stop() == 0
        assert len(sink.spans) == spans_in(requests)
        assert any(attributes_of(span).get("paef.step.verdict") == "root_cause" for span in sink.spans)
        return by_id(sink.spans)


class Fleet:
    def __init__(self, otelcol, start, folder, *overlays, flags=()):
        self._start, self._folder = start, folder
        self._addresses = [free_address(), free_address()]
        self.sink = start(Sink())
        env = {"BACKEND_URL": self.sink.http_url, "REPLICAS": json.dumps(self._addresses)}
        self.collector = start(Collector(otelcol, folder, "replicas.yaml", *overlays, flags=flags, **env))
        self.replicas = [self.start_replica(0), self.start_replica(1)]

    def start_replica(self, number):
        flags = "--grpc", self._addresses[number], "--export", self.collector.annotated_url
        return self._start(Serve(self._folder / f"paef-{number}", *flags, env=SETTINGS))

    def accepted(self):
        self.collector.wait_until_all_is_sent()
        return [replica.metrics()("paef_spans_accepted_total") for replica in self.replicas]

    def finish(self):
        assert all(self.accepted())
        assert [replica.stop() for replica in self.replicas] == [0, 0]
        return self.sink.spans


def send(receiver, requests):
    for signal, body in requests:
        receiver.send(body, signal)


def by_id(spans):
    return {(span.trace_id.hex(), span.span_id.hex()): attributes_of(span) for span in spans}


def test_two_replicas_annotate_as_one_does(otelcol, requests, from_one_sidecar, start, tmp_path):
    assert Signal.LOGS in {signal for signal, _ in requests}
    fleet = Fleet(otelcol, start, tmp_path)
    send(fleet.collector, requests)

    spans = fleet.finish()
    assert by_id(spans) == from_one_sidecar
    assert len(spans) == len(from_one_sidecar)


def test_killing_a_replica_and_the_collector_loses_nothing(
    otelcol, requests, from_one_sidecar, start, tmp_path
):
    fleet = Fleet(otelcol, start, tmp_path)
    # Each third has spans of most traces: some are in the spool, some in flight, some in the queue.
    send(fleet.collector, requests[0::3])
    assert all(fleet.accepted())
    send(fleet.collector, requests[1::3])
    fleet.replicas[0].kill()
    send(fleet.collector, requests[2::3])
    fleet.collector.kill()
    start(fleet.collector)
    fleet.replicas[0] = fleet.start_replica(0)

    spans = fleet.finish()
    assert by_id(spans) == from_one_sidecar
    assert len(spans) == len(from_one_sidecar)


def test_routing_by_service_keeps_an_agents_runs_together(otelcol, start, tmp_path):
    fleet = Fleet(
        otelcol, start, tmp_path, flags=["--set=exporters.load_balancing.routing_attributes=[service.name]"]
    )
    fleet.collector.send(record(SCENARIOS * 10)[1].SerializeToString())
    assert sorted(fleet.accepted()) == [0, 10 * DEMO_SPANS]


def test_routing_by_conversation_keeps_its_turns_together(otelcol, start, tmp_path):
    fleet = Fleet(otelcol, start, tmp_path, "conversations.yaml")
    for number in range(20):
        chat = Chat(session=f"session-{number}", first_trace=10 * number + 1)
        chat.turn("Where is my parcel?").turn("Where is my parcel?")
        for span in (span for turn in chat.turns for span in turn.spans):
            span.attributes["session.id"] = f"session-{number}"
        fleet.collector.send(chat.request(1, 2))

    marks = [attributes_of(span) for span in fleet.finish()]
    assert sum(found.get("paef.conversation.signal") == "repeated_request" for found in marks) == 20
    assert not any("paef.route" in found for found in marks)
