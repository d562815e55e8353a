"""`serve` and `analyze` are shells on one core, and so must annotate alike."""

import random

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from otel_paef.otlp.wire import Signal, groups, join_groups
from tests.support.commands import command
from tests.support.recordings import CAPTURES, requests_in
from tests.support.sidecar import embedded


def items(requests, signal):
    bodies = (body for kind, body in requests if kind is signal)
    return [(origin, item) for body in bodies for origin, group in groups(body) for item in group]


def spans_in(requests):
    """With their fields in one order."""
    return sorted(
        (o, Span.FromString(item).SerializeToString()) for o, item in items(requests, Signal.TRACES)
    )


@pytest.mark.parametrize("capture", ["langgraph_openinference", "openai_v2_logs", "vercel_ai_7"])
def test_a_capture_is_annotated_alike_however_it_is_batched(tmp_path, sink, capture):
    source, output = CAPTURES / f"{capture}.otlp.jsonl.gz", tmp_path / "analyzed.jsonl"
    command("analyze", source, "--output", output, exit_code=0)
    captured = requests_in(source)
    with embedded(tmp_path / "data", sink.grpc_url, settle=600) as sidecar:
        for signal in (Signal.TRACES, Signal.LOGS):
            shuffled = items(captured, signal)
            random.Random(1).shuffle(shuffled)
            for start in range(0, len(shuffled), 50):
                sidecar.send(join_groups((o, [item]) for o, item in shuffled[start : start + 50]), signal)
        sidecar.flush()
    served = [(received.signal, received.body) for received in sink.accepted]
    assert any(b"paef.trace.root_cause" in body for _, body in served)
    assert spans_in(served) == spans_in(requests_in(output))
    assert sorted(items(served, Signal.LOGS)) == sorted(items(captured, Signal.LOGS))
