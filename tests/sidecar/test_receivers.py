"""OTLP's rules for a receiver, over real sockets. Most tests share a sidecar, each with its own traces."""

import base64
import gzip
import json
import random
import zlib
from itertools import count

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from otel_paef.common.compression import zstd
from otel_paef.otlp.records import Origin
from otel_paef.otlp.wire import Signal, groups, join_groups
from otel_paef.sidecar.protocol import RETRY_TRAILER, STATUS_TRAILER
from otel_paef.sidecar.receive import intake
from tests.otlp import messages
from tests.otlp.messages import UNKNOWN_FIELD, json_request, json_span
from tests.sidecar.traffic import agent_run, ids, logs, metrics, request, span
from tests.support.sidecar import embedded
from tests.support.sink import Sink, attributes_of, eventually

JSON = {"Content-Type": "application/json"}
traces = count(1)


@pytest.fixture(scope="module")
def backend():
    with Sink() as sink:
        yield sink


@pytest.fixture(scope="module")
def shared(tmp_path_factory, backend):
    with embedded(tmp_path_factory.mktemp("data"), backend.http_url) as sidecar:
        yield sidecar


@pytest.fixture
def sidecar(shared, backend):
    shared.flush()
    backend.accepted.clear()
    return shared


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_the_sdks_exporters_send_a_run_and_the_backend_gets_its_root_cause(sidecar, backend, protocol):
    if protocol == "grpc":
        exporter = GrpcExporter(sidecar.grpc_address, insecure=True, compression=grpc.Compression.Gzip)
    else:
        exporter = HttpExporter(f"{sidecar.http_url}/v1/traces", compression=Compression.Gzip)
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("shop")
    *steps, root = agent_run(1, fails=True)
    with tracer.start_as_current_span(root.name, attributes=attributes_of(root)):
        for step in steps:
            tracer.start_span(step.name, attributes=attributes_of(step)).end()
    provider.shutdown()
    sidecar.flush()
    verdicts = [attributes_of(span).get("paef.step.verdict") for span in backend.spans]
    assert verdicts == ["ok", "root_cause", "propagated", None]
    assert attributes_of(backend.spans[-1])["paef.trace.verdict"] == "failed"


def test_a_trace_with_no_agent_step_leaves_byte_for_byte(sidecar, backend):
    ((origin, (data,)),) = groups(request(span(next(traces), flags=0x301, trace_state="a=b")))
    origin = origin._replace(resource=origin.resource + UNKNOWN_FIELD, scope=origin.scope + UNKNOWN_FIELD)
    assert not sidecar.call(join_groups([(origin, [data + UNKNOWN_FIELD])])).HasField("partial_success")
    sidecar.flush()
    assert list(groups(backend.accepted[0].body)) == [(origin, [data + UNKNOWN_FIELD])]


@pytest.mark.parametrize("signal", Signal)
def test_an_empty_request_is_a_success_and_nothing_is_exported(sidecar, backend, signal):
    assert not sidecar.call(b"", signal).HasField("partial_success")
    response = sidecar.post(b"", signal)
    assert (response.status, response.headers["Content-Type"]) == (200, "application/x-protobuf")
    response = sidecar.post(b"{}", signal, JSON)
    assert (response.status, response.headers["Content-Type"], response.data) == (
        200,
        "application/json",
        b"{}",
    )
    sidecar.flush()
    assert backend.accepted == []


def test_logs_and_metrics_are_forwarded_unchanged(sidecar, backend):
    sidecar.send(logs("started") + UNKNOWN_FIELD, Signal.LOGS)
    sidecar.call(metrics(), Signal.METRICS)
    sidecar.flush()
    assert [received.body for received in backend.requests(Signal.LOGS)] == [logs("started") + UNKNOWN_FIELD]
    assert [received.body for received in backend.requests(Signal.METRICS)] == [metrics()]


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_bad_spans_cost_only_themselves(sidecar, backend, protocol):
    trace = next(traces)
    spans = [span(trace), span(trace, 2, trace_id=b"short"), span(trace, 0), span(trace, 4, name="broken")]
    body = request(*spans).replace(b"broken", b"brok\xff\xff")
    before = sidecar.metrics()("paef_spans_rejected_total")
    if protocol == "grpc":
        response = sidecar.call(body)
    else:
        response = ExportTraceServiceResponse.FromString(sidecar.post(body).data)
    assert response.partial_success.rejected_spans == 3
    assert response.partial_success.error_message == "2 invalid_id, 1 undecodable"
    sidecar.flush()
    assert ids(backend.spans) == [(trace, 1)]
    assert sidecar.metrics()("paef_spans_rejected_total") == before + 3


def test_json_as_real_clients_send_it(sidecar, backend):
    trace = next(traces).to_bytes(16)
    document = json_request(
        json_span(0xAB, traceId=trace.hex(), spanId="00000000000000AB", startTimeUnixNano=5, future=1),
        json_span(2, traceId=base64.b64encode(trace).decode(), kind="SPAN_KIND_CLIENT"),
        json_span(3, traceId="not an id"),
    )
    response = sidecar.post(json.dumps(document), headers={"Content-Type": "application/json; charset=utf-8"})
    assert response.json()["partialSuccess"]["rejectedSpans"] == "1"
    sidecar.flush()
    assert ids(backend.spans) == [(int.from_bytes(trace), 2), (int.from_bytes(trace), 0xAB)]


COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_compressed_bodies_whole_cut_off_and_too_large(sidecar, backend, encoding):
    compress, headers = COMPRESSORS[encoding], {"Content-Encoding": encoding}
    body = compress(request(span(next(traces))))
    assert sidecar.post(body[:-4], headers=headers).status == 400
    assert sidecar.post(compress(bytes((64 << 20) + 1), 1), headers=headers).status == 413
    assert sidecar.post(body, headers=headers).status == 200
    sidecar.flush()
    assert len(backend.spans) == 1


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_a_request_above_4_mib_is_accepted(sidecar, backend, protocol):
    trace = next(traces)
    body = request(*(span(trace, number, name="x" * (1 << 20)) for number in range(1, 7)))
    sidecar.call(body) if protocol == "grpc" else sidecar.send(body)
    sidecar.flush()
    assert len(backend.spans) == 6


@pytest.mark.parametrize(
    ("method", "path", "body", "headers", "status"),
    [
        ("POST", "/v1/traces", b"\x0a\xff", {"Content-Type": "application/x-protobuf"}, 400),
        ("POST", "/v1/logs", b"\x0a\xff", {"Content-Type": "application/x-protobuf"}, 400),
        ("POST", "/v1/traces", b'{"resourceSpans": [', JSON, 400),
        ("POST", "/v1/traces", b"[" * 100_000, JSON, 400),
        ("POST", "/v1/trace", b"{}", JSON, 404),
        ("GET", "/v1/traces", None, {}, 405),
        ("POST", "/v1/traces", b"x", {"Content-Type": "text/plain"}, 415),
        ("POST", "/v1/traces", b"{}", {**JSON, "Content-Encoding": "snappy"}, 415),
    ],
    ids=lambda value: str(value)[:12],
)
def test_every_http_error_carries_a_status_with_a_message(sidecar, method, path, body, headers, status):
    response = sidecar.request(method, path, body, headers)
    assert response.status == status
    if headers.get("Content-Type") == "application/json":
        assert response.json()["message"]
    else:
        assert Status.FromString(response.data).message


def test_an_undecodable_grpc_request_is_an_invalid_argument(sidecar):
    with pytest.raises(grpc.RpcError) as error:
        sidecar.call(b"\x0a\xff")
    assert error.value.code() is grpc.StatusCode.INVALID_ARGUMENT


def test_a_request_of_too_many_traces_is_too_large(sidecar, monkeypatch):
    monkeypatch.setattr(intake, "MAX_TRACES_PER_REQUEST", 2)
    assert sidecar.post(request(*(span(next(traces)) for _ in range(2)))).status == 200
    assert sidecar.post(request(*(span(next(traces)) for _ in range(3)))).status == 413


def test_millions_of_empty_parts_are_too_large_and_as_many_bytes_of_text_are_not(sidecar):
    empty_spans = join_groups([(Origin(b"", b""), [b""] * 600_000)])
    assert sidecar.post(empty_spans).status == 413
    empty_links = span(next(traces)).SerializeToString() + b"\x6a\x00" * 600_000
    assert sidecar.post(join_groups([(Origin(b"", b""), [empty_links])])).status == 413
    assert sidecar.post(b"\x0a\x00" * 600_000, Signal.LOGS).status == 413
    assert sidecar.post(b'{"resourceSpans": [%s{}]}' % (b"{}," * 600_000), headers=JSON).status == 413
    assert sidecar.post(request(span(next(traces), name="\x12\x00" * 600_000))).status == 200


@pytest.mark.parametrize(("count", "status"), [(5, 200), (50, 413)])
def test_a_resource_counts_once_for_each_trace(tmp_path, count, status):
    body = messages.request(*(span(n + 1) for n in range(count)), service="x" * 1000).SerializeToString()
    with embedded(tmp_path, max_request_bytes=10_000) as sidecar:
        assert sidecar.post(body).status == status


def test_the_outcome_service_is_mounted(sidecar):
    outcomes = {"outcomes": [{"trace_id": "ab" * 16, "correctness": 1}]}
    assert sidecar.request("POST", "/v1/outcomes", json.dumps(outcomes), JSON).json()["accepted"] == 1
    assert sidecar.metrics()("paef_outcomes_accepted_total") == 1


def test_a_request_over_the_limit_gets_the_permanent_error_and_is_counted(tmp_path):
    body = request(span(1, name="x" * 20_000))
    with embedded(tmp_path, max_request_bytes=10_000) as sidecar:
        assert sidecar.post(body).status == 413
        assert sidecar.post(iter([body[:9000], body[9000:]])).status == 413
        for compression in (None, grpc.Compression.Gzip):
            with pytest.raises(grpc.RpcError) as error:
                sidecar.call(body, compression=compression)
            assert error.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
            # Our own refusal: one by gRPC itself cancels the handler, which may then count nothing.
            assert "serve.max_request_bytes" in error.value.details()
            assert RETRY_TRAILER not in dict(error.value.trailing_metadata())
        assert eventually(lambda: sidecar.metrics()("paef_requests_refused_total", reason="too_large") == 4)
        assert sidecar.metrics()("paef_spans_accepted_total") == 0


def test_a_full_spool_tells_senders_to_retry_soon(tmp_path, sink):
    with embedded(tmp_path, sink.http_url, max_spool_bytes=200_000, settle=600) as sidecar:
        assert sidecar.request("GET", "/readyz").status == 200
        sidecar.send(request(span(1, name=random.Random(1).randbytes(200_000).hex())))
        response = sidecar.post(request(span(2)))
        assert (response.status, response.headers["Retry-After"]) == (503, "1")
        with pytest.raises(grpc.RpcError) as error:
            sidecar.call(request(span(2)))
        trailers = dict(error.value.trailing_metadata())
        assert error.value.code() is grpc.StatusCode.UNAVAILABLE
        assert RetryInfo.FromString(trailers[RETRY_TRAILER]).retry_delay.seconds == 1
        assert Status.FromString(trailers[STATUS_TRAILER]).details[0].Is(RetryInfo.DESCRIPTOR)
        assert sidecar.request("GET", "/readyz").status == 503
        assert sidecar.request("GET", "/healthz").status == 200
        sidecar.flush()
        sidecar.send(request(span(2)))
        sidecar.flush()
    assert ids(sink.spans) == [(1, 1), (2, 1)]
