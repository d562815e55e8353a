import json
import math
from base64 import b64encode

import pytest
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_paef.otlp.json_codec import from_json, to_json
from otel_paef.otlp.wire import OtlpError, Rejection, Signal
from tests.otlp.messages import TRACE_ID, json_request, json_span, request, seeded, span, spans


def read(*sources):
    data, rejected = from_json(Signal.TRACES, json.dumps(json_request(*sources)).encode())
    return list(ExportTraceServiceRequest.FromString(data).resource_spans[0].scope_spans[0].spans), rejected


def with_value(value):
    return json_span(attributes=[{"key": "k", "value": value}])


def nested(levels):
    value = {"stringValue": "core"}
    for _ in range(levels):
        value = {"arrayValue": {"values": [value]}}
    return value


@seeded
@given(st.lists(spans, min_size=1, max_size=3))
def test_any_span_survives_json(drawn):
    sent = request(*drawn)

    data, rejected = from_json(Signal.TRACES, to_json(Signal.TRACES, sent.SerializeToString()))

    assert not rejected
    assert ExportTraceServiceRequest.FromString(data) == sent


@seeded
@given(spans, st.booleans())
def test_protobufs_own_json_is_read_too(drawn, snake_case):
    text = json_format.MessageToJson(request(drawn), preserving_proto_field_name=snake_case)

    assert ExportTraceServiceRequest.FromString(from_json(Signal.TRACES, text.encode()).request) == request(
        drawn
    )


def test_json_is_written_as_otlp_specifies():
    values = [{"int_value": 7}, {"double_value": math.nan}, {"bytes_value": b"\xff"}, {"string_value": ""}]
    sent = span(kind=3, start_time_unix_nano=5, attributes=[{"key": "k", "value": value} for value in values])

    written = json.loads(to_json(Signal.TRACES, request(sent).SerializeToString()))

    expected = [{"intValue": "7"}, {"doubleValue": "NaN"}, {"bytesValue": "/w=="}, {"stringValue": ""}]
    assert written["resourceSpans"][0]["scopeSpans"][0]["spans"] == [
        json_span(
            kind=3, startTimeUnixNano="5", attributes=[{"key": "k", "value": value} for value in expected]
        )
    ]


def test_logs_and_metrics_survive_json_with_hex_ids():
    ids = {"trace_id": TRACE_ID, "span_id": b"12345678"}
    record = ids | {"severity_number": 9, "body": {"string_value": "hello"}}
    point = {"count": 3, "sum": 0.0, "bucket_counts": [1, 2], "explicit_bounds": [0.5], "exemplars": [ids]}
    metric = {"name": "latency", "histogram": {"aggregation_temporality": 2, "data_points": [point]}}
    for signal, sent in {
        Signal.LOGS: ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": [record]}]}]),
        Signal.METRICS: ExportMetricsServiceRequest(
            resource_metrics=[{"scope_metrics": [{"metrics": [metric]}]}]
        ),
    }.items():
        text = to_json(signal, sent.SerializeToString())

        assert TRACE_ID.hex().encode() in text
        assert type(sent).FromString(from_json(signal, text).request) == sent


@pytest.mark.parametrize("spelling", [TRACE_ID.hex().upper(), b64encode(TRACE_ID).decode()])
def test_ids_may_be_upper_case_or_base64(spelling):
    assert read(json_span(traceId=spelling))[0][0].trace_id == TRACE_ID


def test_unknown_fields_and_nulls_are_ignored():
    assert read(json_span(future={"a": 1}, parentSpanId=None, status=None)) == ([span()], {})


@pytest.mark.parametrize(
    ("value", "field", "expected"),
    [
        ({"stringValue": "cut \ud83d"}, "string_value", "cut \ufffd"),
        ({"stringValue": "whole \U0001f600"}, "string_value", "whole \U0001f600"),
        ({"intValue": 2**63 - 1}, "int_value", 2**63 - 1),
        ({"intValue": 1e21}, "double_value", 1e21),
        ({"doubleValue": math.inf}, "double_value", math.inf),
    ],
)
def test_values_that_real_exporters_send(value, field, expected):
    assert getattr(read(with_value(value))[0][0].attributes[0].value, field) == expected


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (json_span(traceId="abc"), Rejection.INVALID_ID),
        (json_span(spanId="z" * 16), Rejection.INVALID_ID),
        (json_span(spanId=7), Rejection.INVALID_ID),
        (json_span(startTimeUnixNano="-1"), Rejection.UNDECODABLE),
        (json_span(attributes={"k": "v"}), Rejection.UNDECODABLE),
        (with_value({"intValue": 1.5}), Rejection.UNDECODABLE),
        (with_value(nested(48)), Rejection.UNDECODABLE),
        ("a span", Rejection.UNDECODABLE),
    ],
)
def test_a_bad_span_costs_only_itself(bad, reason):
    assert read(bad, json_span(2)) == ([span(2)], {reason: 1})


def test_nesting_that_protobuf_can_parse_is_kept():
    assert not read(with_value(nested(47)))[1]


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b'{"resourceSpans": [', b'{"resourceSpans": 1}', b'{"resourceSpans": [1]}', b"[" * 100_000],
    ids=lambda body: repr(body[:24]),
)
def test_a_broken_request_is_an_error(body):
    with pytest.raises(OtlpError):
        from_json(Signal.TRACES, body)
