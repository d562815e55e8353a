import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_paef.otlp.wire import (
    OtlpError,
    Rejection,
    attribute_keys,
    count_items,
    join_spans,
    split_logs,
    split_spans,
)
from tests.otlp.messages import TRACE_ID, UNKNOWN_FIELD, request, seeded, span, spans


@seeded
@given(st.lists(spans, min_size=1, max_size=3))
def test_known_and_unknown_fields_survive_splitting_and_joining(drawn):
    sent = request(*drawn)
    resource = sent.resource_spans[0]
    scope = resource.scope_spans[0]
    for message in (resource, resource.resource, scope, scope.scope, *scope.spans, *scope.spans[0].events):
        message.MergeFromString(UNKNOWN_FIELD)

    records, rejected = split_spans(sent.SerializeToString())

    assert not rejected
    assert [(r.trace_id, r.span_id, r.parent_id, r.flags) for r in records] == [
        (s.trace_id, s.span_id, s.parent_span_id, s.flags) for s in drawn
    ]
    assert (
        ExportTraceServiceRequest.FromString(join_spans(records)).SerializeToString()
        == sent.SerializeToString()
    )


def test_joining_writes_each_origin_once():
    requests = [request(span(1)), request(span(2), service="bank"), request(span(3))]
    records = [record for each in requests for record in split_spans(each.SerializeToString()).spans]

    joined = ExportTraceServiceRequest.FromString(join_spans(records))

    names = [[[s.name for s in scope.spans] for scope in each.scope_spans] for each in joined.resource_spans]
    assert names == [[["span 1", "span 3"]], [["span 2"]]]


@pytest.mark.parametrize(
    "fields",
    [
        {"trace_id": b"short"},
        {"trace_id": bytes(16)},
        {"span_id": b""},
        {"span_id": bytes(8)},
        {"parent_span_id": b"short"},
        {"links": [{"trace_id": b"short", "span_id": b"12345678"}]},
    ],
)
def test_an_invalid_id_costs_only_its_span(fields):
    records, rejected = split_spans(request(span(1), span(2, **fields)).SerializeToString())

    assert [record.span_id[-1] for record in records] == [1]
    assert rejected == {Rejection.INVALID_ID: 1}


def test_a_parent_of_zeros_makes_a_root_and_an_empty_link_is_allowed():
    records, rejected = split_spans(request(span(parent_span_id=bytes(8), links=[{}])).SerializeToString())

    assert (records[0].parent_id, rejected) == (b"", {})


def test_invalid_utf8_costs_only_its_span():
    sent = request(span(1), span(2)).SerializeToString().replace(b"span 1", b"span \xff")

    records, rejected = split_spans(sent)

    assert [record.span_id[-1] for record in records] == [2]
    assert rejected == {Rejection.UNDECODABLE: 1}


def test_an_undecodable_resource_costs_only_its_spans():
    bad = request(span(1), span(2)).SerializeToString().replace(b"shop", b"sho\xff")

    records, rejected = split_spans(bad + request(span(3)).SerializeToString())

    assert [record.span_id[-1] for record in records] == [3]
    assert rejected == {Rejection.UNDECODABLE: 2}


def test_keys_are_read_beside_a_field_of_the_wrong_wire_type():
    odd = span(1, attributes=[{"key": "odd"}])
    odd.MergeFromString(b"\x52\x01\xff")  # dropped_attributes_count, as bytes
    sent = request(odd, span(2, attributes=[{"key": "sound"}]))

    assert attribute_keys(split_spans(sent.SerializeToString()).spans) == ({"odd", "sound"}, False)


def test_a_cut_request_is_an_error_and_an_empty_one_is_not():
    with pytest.raises(OtlpError):
        split_spans(request(span()).SerializeToString()[:-3])
    assert split_spans(b"") == ([], {})


def test_only_log_records_that_name_a_span_are_split_out():
    records = [
        {"trace_id": TRACE_ID, "span_id": b"12345678"},
        {"trace_id": TRACE_ID},
        {"severity_text": "INFO"},
    ]
    sent = ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": records}]}])

    assert [record.span_id for record in split_logs(sent.SerializeToString())] == [b"12345678"]
    assert count_items(sent.SerializeToString()) == 3
