from pathlib import Path

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans

from otel_paef.core import stages
from otel_paef.core.screening import are_plain
from otel_paef.dialects.registry import DIALECTS
from otel_paef.model.step import HINT_KEYS
from otel_paef.otlp.files.reading import FileRequest, read_requests
from otel_paef.otlp.span import decode_span
from otel_paef.otlp.wire import Signal, attribute_keys, split_spans
from otel_paef.verdicts.settings import EvaluationSettings
from tests.sidecar.traffic import request, span

CAPTURES = sorted((Path(__file__).parents[1] / "fixtures" / "captures").glob("*.otlp.*"))
HTTP = {"http.request.method": "GET", "url.full": "https://example.com/gen_ai.operation.name"}


def is_plain(*spans, scope="opentelemetry.instrumentation.httpx"):
    keys = attribute_keys(split_spans(request(*spans)).spans)
    return are_plain(keys, [ScopeSpans(scope={"name": scope}).SerializeToString()])


def test_http_spans_are_plain_whatever_their_values_say():
    assert is_plain(span(1, attributes=HTTP), span(1, 2, 1))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_one_span_of_any_dialect_is_enough(dialect):
    for marks in [{mark: "x"} for mark in dialect.marks] or [{}]:
        assert not is_plain(span(1, attributes=HTTP), span(1, 2, 1, marks), scope=f"{dialect.scope}.x")
    for mark in dialect.own_marks:
        assert not is_plain(span(1, 2, 1, {mark: "x"}), span(1, attributes=HTTP))


def test_a_hint_or_a_dropped_attribute_is_enough():
    assert not any(is_plain(span(1, attributes={key: "x"})) for key in HINT_KEYS.values())
    assert not is_plain(span(1, dropped_attributes_count=1), span(1, 2, 1))


def test_evaluation_passes_over_plain_spans():
    records = split_spans(request(span(1, attributes=HTTP), span(1, 2, 1, status={"code": 2}))).spans
    assert are_plain(attribute_keys(records), [records[0].origin.scope])
    context = stages.Context(EvaluationSettings(), b"key")
    result = stages.evaluate(stages.Trace(records[0].trace_id, records), context)
    assert result == stages.Result(records)


def test_the_keys_are_those_that_decoding_finds():
    with open(CAPTURES[0], "rb") as file:
        requests = [
            r for r in read_requests(file) if isinstance(r, FileRequest) and r.signal is not Signal.LOGS
        ]
    records = split_spans(b"".join(r.data for r in requests)).spans
    assert (
        attribute_keys(records).keys == {key for r in records for key in decode_span(r).attributes} != set()
    )
