from opentelemetry.proto.logs.v1 import logs_pb2

from otel_paef.otlp.records import LogRecord
from otel_paef.otlp.span import decode_logs, decode_span
from otel_paef.otlp.wire import split_spans
from tests.otlp.messages import TRACE_ID, request, span


def test_spans_that_repeat_a_list_each_have_their_own():
    tags = {"key": "tags", "value": {"array_value": {"values": [{"string_value": "a"}, {"int_value": 0}]}}}
    records = split_spans(request(span(1, attributes=[tags]), span(2, attributes=[tags])).SerializeToString())
    decode_span(records.spans[0]).attributes["tags"].clear()
    assert decode_span(records.spans[1]).attributes == {"tags": ["a", 0]}


def test_each_log_record_has_its_body_when_some_are_alike():
    texts = ["hello", "bye", "hello"]
    logs = [logs_pb2.LogRecord(time_unix_nano=n, body={"string_value": text}) for n, text in enumerate(texts)]
    events = decode_logs([LogRecord(TRACE_ID, b"\x01", log.SerializeToString()) for log in logs])
    assert [event.body for event in events["01"]] == texts
