"""Small OTLP requests, and strategies that draw arbitrary ones."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue, KeyValueList
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

TRACE_ID = bytes(range(1, 17))
UNKNOWN_FIELD = b"\xba\x3e\x06future"
"""Field 999, which no OTLP message has."""

seeded = settings(
    max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def span(number=1, **fields):
    defaults = {"trace_id": TRACE_ID, "span_id": number.to_bytes(8), "name": f"span {number}"}
    return Span(**defaults | fields)


def request(*spans, service="shop"):
    resource = {"attributes": [{"key": "service.name", "value": {"string_value": service}}]}
    scope = {"scope": {"name": "test"}, "spans": spans}
    return ExportTraceServiceRequest(resource_spans=[{"resource": resource, "scope_spans": [scope]}])


def json_span(number=1, **fields):
    return {"traceId": TRACE_ID.hex(), "spanId": f"{number:016x}", "name": f"span {number}"} | fields


def json_request(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def _pairs(values):
    return st.lists(st.builds(KeyValue, key=st.text(max_size=5), value=values), max_size=3)


def _ids(size):
    return st.binary(min_size=size, max_size=size).filter(any)


_values = st.recursive(
    st.one_of(
        st.builds(AnyValue),
        st.builds(AnyValue, string_value=st.text(max_size=8)),
        st.builds(AnyValue, bool_value=st.booleans()),
        st.builds(AnyValue, int_value=st.integers(-(2**63), 2**63 - 1)),
        st.builds(AnyValue, double_value=st.floats(allow_nan=False)),
        st.builds(AnyValue, bytes_value=st.binary(max_size=8)),
    ),
    lambda inner: (
        st.builds(AnyValue, array_value=st.builds(ArrayValue, values=st.lists(inner, max_size=3)))
        | st.builds(AnyValue, kvlist_value=st.builds(KeyValueList, values=_pairs(inner)))
    ),
    max_leaves=4,
)
_times = st.integers(0, 2**64 - 1)

spans = st.builds(
    Span,
    trace_id=_ids(16),
    span_id=_ids(8),
    parent_span_id=st.just(b"") | _ids(8),
    trace_state=st.text(max_size=5),
    flags=st.integers(0, 2**32 - 1),
    name=st.text(max_size=8),
    kind=st.integers(0, 9),
    start_time_unix_nano=_times,
    end_time_unix_nano=_times,
    attributes=_pairs(_values),
    dropped_attributes_count=st.integers(0, 9),
    events=st.lists(st.builds(Span.Event, time_unix_nano=_times, attributes=_pairs(_values)), max_size=2),
    links=st.lists(st.builds(Span.Link, trace_id=_ids(16), span_id=_ids(8)), max_size=2),
    status=st.none() | st.builds(Status, code=st.integers(0, 2), message=st.text(max_size=5)),
)
