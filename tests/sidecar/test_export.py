"""A real spool, exporters and transports against a scripted backend."""

import asyncio
import time
from collections import Counter
from email.utils import formatdate

import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from grpc import StatusCode
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_paef.otlp.json_codec import from_json
from otel_paef.otlp.wire import Signal, count_items, split_spans
from otel_paef.sidecar.export import exporter as exporter_module
from otel_paef.sidecar.export.backends import find_backends
from otel_paef.sidecar.export.endpoints import PREFIX
from otel_paef.sidecar.export.exporter import Exporter
from otel_paef.sidecar.export.file_transport import FileTransport
from otel_paef.sidecar.export.grpc_transport import GrpcTransport
from otel_paef.sidecar.export.http_transport import HttpTransport
from otel_paef.sidecar.protocol import RETRY_TRAILER, STATUS_TRAILER
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.spool.database import StorageError
from otel_paef.sidecar.spool.packing import batch_of, span_batches, unpack
from otel_paef.sidecar.spool.spool import Spool
from tests.sidecar.traffic import ids, logs, request, span
from tests.support.sink import Answer, Received

TRACES, LOGS = Signal.TRACES, Signal.LOGS


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(exporter_module, "_FIRST_PAUSE", 0.005)


@pytest.fixture
def export(tmp_path, sink):
    """Queues the requests, and exports until `left` spans and `logs_left` log records are queued."""

    async def run(url, requests, variables, left, logs_left, settings):
        spool = Spool(tmp_path / "spool.db", {"b": ""}, settings)
        (backend,) = find_backends(
            ServeSettings(export=(url,)), {PREFIX + k: v for k, v in variables.items()}, []
        )
        kind = GrpcTransport if url.startswith("grpc") else HttpTransport
        transports = [kind(backend.endpoints[signal], signal, "test") for signal in (TRACES, LOGS)]
        spans_exporter = Exporter("b", TRACES, transports[0], spool, settings)
        exporters = [spans_exporter, Exporter("b", LOGS, transports[1], spool, settings, spans_exporter)]
        tasks = []
        try:
            async with asyncio.timeout(60):
                for item in requests:
                    signal, body = item if isinstance(item, tuple) else (TRACES, item)
                    await spool.accept((), batch_of(signal, body, count_items(body)))
                tasks = [asyncio.create_task(exporter.run()) for exporter in exporters]
                while True:
                    ledger = await spool.ledger()
                    if ledger["b", TRACES, "queued"] <= left and ledger["b", LOGS, "queued"] <= logs_left:
                        break
                    await asyncio.sleep(0.005)
        finally:
            for exporter in exporters:
                exporter.stop()
            await asyncio.gather(*tasks)
            await asyncio.gather(*(transport.close() for transport in transports), spool.close())
        signal = LOGS if any(isinstance(item, tuple) for item in requests) else TRACES
        entries = {key[2]: count for key, count in ledger.items() if key[:2] == ("b", signal) and count}
        entries.pop("bytes", None)
        assert entries.pop("accepted") == sum(entries.values())
        return entries

    def export(*requests, grpc=False, variables=None, left=0, logs_left=0, **settings):
        url = sink.grpc_url if grpc else sink.http_url
        return asyncio.run(run(url, requests, variables or {}, left, logs_left, ServeSettings(**settings)))

    return export


def first(*answers):
    waiting = list(answers)
    return lambda _: waiting.pop(0) if waiting else None


def is_grpc(status):
    return isinstance(status, StatusCode)


PASSING = [429, 502, 503, 504, None]
PASSING += [StatusCode[name] for name in ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE")]
PASSING += [StatusCode.UNAVAILABLE, StatusCode.DATA_LOSS]
LASTING = [301, 401, 403, 404, 500, StatusCode.UNAUTHENTICATED, StatusCode.INTERNAL, StatusCode.UNIMPLEMENTED]


@pytest.mark.parametrize("status", PASSING + LASTING, ids=str)
def test_a_fault_that_says_nothing_of_the_spans_loses_none(export, sink, caplog, status):
    sink.script = first(*[Answer(status, b"echo of a prompt")] * 2)
    assert export(request(span(1)), grpc=is_grpc(status)) == {"exported": 1}
    assert ids(sink.spans) == [(1, 1)]
    (notice,) = [record for record in caplog.records if "Cannot export" in record.message]
    assert notice.levelname == ("WARNING" if status in PASSING else "ERROR")
    assert "echo" not in caplog.text


@pytest.mark.parametrize(
    "answer",
    [
        Answer(200, b"<!doctype html>", {"Content-Type": "text/html"}),
        Answer(400, b"Client sent an HTTP request to an HTTPS server."),
        Answer(StatusCode.RESOURCE_EXHAUSTED, b"RATE_LIMITED: ingestion rate limit exceeded"),
    ],
)
def test_an_answer_that_only_looks_final_loses_nothing(export, sink, answer):
    sink.script = first(answer)
    assert export(request(span(1)), grpc=is_grpc(answer.status)) == {"exported": 1}
    assert len(sink.attempts) == 2


def test_pauses_grow(export, sink):
    sink.script = first(*[Answer(503)] * 6)
    export(request(span(1)))
    assert sink.attempts[6].at - sink.attempts[5].at >= 0.8 * 0.005 * 2**5


def retry_trailers(name):
    delay = RetryInfo(retry_delay={"nanos": 300_000_000})
    status = Status(code=StatusCode.RESOURCE_EXHAUSTED.value[0])
    status.details.add().Pack(delay)
    return {name: (delay if name == RETRY_TRAILER else status).SerializeToString()}


@pytest.mark.parametrize(
    ("answer", "seconds"),
    [
        (lambda: Answer(429, headers={"Retry-After": "1"}), 1),
        (lambda: Answer(503, headers={"Retry-After": formatdate(time.time() + 1.5, usegmt=True)}), 0.45),
        (lambda: Answer(StatusCode.RESOURCE_EXHAUSTED, headers=retry_trailers(RETRY_TRAILER)), 0.3),
        (lambda: Answer(StatusCode.RESOURCE_EXHAUSTED, headers=retry_trailers(STATUS_TRAILER)), 0.3),
    ],
)
def test_a_backends_retry_delay_is_obeyed(export, sink, answer, seconds):
    sink.script = lambda _: answer() if len(sink.attempts) == 1 else None
    assert export(request(span(1)), grpc=is_grpc(answer().status)) == {"exported": 1}
    assert sink.attempts[1].at - sink.attempts[0].at >= seconds


@pytest.mark.parametrize("grpc", [False, True])
def test_a_backend_that_does_not_answer_in_time_is_tried_again(export, sink, grpc):
    sink.script = lambda _: time.sleep(0.5) if len(sink.attempts) == 1 else None
    assert export(request(span(1)), grpc=grpc, variables={"TIMEOUT": "200"}) == {"exported": 1}
    assert len(sink.attempts) >= 2


PARTIAL = ExportTraceServiceResponse(partial_success={"rejected_spans": 1}).SerializeToString()


@pytest.mark.parametrize(
    "answer",
    [
        Answer(200, PARTIAL),
        Answer(200, b'{"partialSuccess": {"rejectedSpans": "1"}}', {"Content-Type": "application/json"}),
        Answer(StatusCode.OK, PARTIAL),
    ],
)
def test_a_partial_success_is_counted_and_not_retried(export, sink, answer):
    sink.script = first(answer)
    assert export(request(span(1), span(2)), grpc=is_grpc(answer.status)) == {"exported": 1, "refused": 1}
    assert len(sink.attempts) == 1


def test_a_partial_success_that_rejects_every_span_is_a_refusal_and_loses_none(export, sink):
    sink.script = first(*[Answer(200, PARTIAL)] * 3)
    assert export(request(span(1))) == {"exported": 1}


def test_a_backend_that_relapses_into_refusing_everything_loses_nothing(export, sink):
    sink.script = lambda _: Answer(400) if len(sink.attempts) != 68 and len(sink.attempts) < 74 else None
    assert export(request(*map(span, range(1, 301)))) == {"exported": 300}


def test_many_refused_spans_cost_only_themselves(export, sink):
    sink.script = lambda received: Answer(400) if b"poison" in received.body else None
    spans = [span(trace, name="fine" if trace % 7 else "poison") for trace in range(1, 101)]
    assert export(request(*spans)) == {"exported": 86, "refused": 14}


@pytest.mark.parametrize("body", [b"OK", bytes(5 << 20)], ids=["junk", "huge"])
def test_a_success_with_an_unreadable_body_is_a_success(export, sink, body):
    sink.script = first(Answer(200, body))
    assert export(request(span(1))) == {"exported": 1}
    assert len(sink.attempts) == 1


@pytest.mark.parametrize("status", [400, StatusCode.INVALID_ARGUMENT], ids=str)
def test_a_refused_span_costs_only_itself(export, sink, status):
    sink.script = lambda received: Answer(status) if b"poison" in received.body else None
    mixed = request(span(1), span(2, name="poison"), span(2, 2), span(3))
    assert export(mixed, request(span(4)), grpc=is_grpc(status)) == {"exported": 4, "refused": 1}
    assert ids(sink.spans) == [(1, 1), (2, 2), (3, 1), (4, 1)]
    assert max(Counter(attempt.body for attempt in sink.attempts).values()) == 1


@pytest.mark.parametrize(
    "answer",
    [
        Answer(413),
        Answer(400, b"http: request body too large"),
        Answer(StatusCode.RESOURCE_EXHAUSTED, b"Received message larger than max"),
    ],
)
def test_only_a_span_that_is_too_large_alone_is_lost(export, sink, answer):
    sink.script = lambda received: answer if len(received.body) > 3000 else None
    spans = [span(1, number, name="x" * (9000 if number == 5 else 500)) for number in range(1, 21)]
    assert export(request(*spans), grpc=is_grpc(answer.status)) == {"exported": 19, "too_large": 1}
    assert ids(sink.spans) == [(1, number) for number in range(1, 21) if number != 5]


def test_exhaustion_that_says_nothing_of_size_is_halved_and_held(export, sink):
    exhausted = Answer(StatusCode.RESOURCE_EXHAUSTED, b"max live traces exceeded")
    sink.script = lambda received: (
        exhausted if len(sink.attempts) < 12 or len(received.body) > 99_000 else None
    )
    assert export(request(*(span(n, name="x" * 20_000) for n in range(1, 21))), grpc=True) == {"exported": 20}


def test_a_log_record_that_has_no_json_form_costs_only_itself(export, sink):
    body = logs("fine", "broken").replace(b"broken", b"brok\xff\xff")
    entries = export((LOGS, body), variables={"PROTOCOL": "http/json"})
    assert entries == {"exported": 1, "refused": 1}


def test_a_span_that_always_draws_a_500_is_held_and_blocks_nothing(export, sink):
    sink.script = lambda received: Answer(500) if b"poison" in received.body else None
    bad = request(span(1), span(1, 2, name="poison"), span(2))
    assert export(bad, request(span(3)), left=1, batch_bytes=1) == {"exported": 3, "queued": 1}
    assert ids(sink.spans) == [(1, 1), (2, 1), (3, 1)]


def test_batches_fit_a_default_grpc_server(export, sink):
    spans = split_spans(request(*(span(1, n, name="x" * 100_000) for n in range(1, 101)))).spans
    batches = span_batches(spans, ServeSettings().batch_bytes)
    assert export(*(unpack([batch.packed]) for batch in batches), grpc=True) == {"exported": 100}
    assert len(sink.attempts) == 4


@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json", "grpc"])
def test_headers_compression_and_encoding_come_from_the_environment(export, sink, protocol):
    variables = {"HEADERS": "x-api-key=s3cret", "COMPRESSION": "gzip", "PROTOCOL": protocol}
    export(request(span(1)), grpc=protocol == "grpc", variables=variables)
    (received,) = sink.accepted
    assert received.spans == [span(1)]
    assert received.headers["x-api-key"] == "s3cret"
    if protocol != "grpc":
        assert received.headers["content-encoding"] == "gzip"
        assert received.headers["content-type"].endswith(protocol.removeprefix("http/"))


@pytest.mark.parametrize("status", [404, StatusCode.UNIMPLEMENTED], ids=str)
def test_logs_for_a_backend_that_takes_only_spans_are_dropped_and_counted(export, sink, status):
    sink.script = lambda received: Answer(status) if received.signal is LOGS else None
    assert export((LOGS, logs("a", "b")), request(span(1)), grpc=is_grpc(status)) == {"unsupported": 2}
    assert ids(sink.spans) == [(1, 1)]


def test_logs_are_kept_while_the_whole_backend_answers_404(export, sink):
    sink.script = lambda _: Answer(404) if len(sink.attempts) < 6 and not sink.accepted else None
    assert export((LOGS, logs("a", "b")), request(span(1))) == {"exported": 2}


def test_logs_that_a_backend_keeps_failing_give_way_before_their_share_is_full(export, sink):
    sink.script = lambda received: Answer(500) if received.signal is LOGS else None
    requests = [(LOGS, logs(f"line {number}")) for number in range(50)]
    entries = export(*requests, request(span(1)), logs_left=45, max_spool_bytes=1 << 20, batch_bytes=1)
    assert entries == {"overflow": 5, "queued": 45}


def test_logs_cannot_fill_the_spool(export):
    with pytest.raises(StorageError, match="share for logs"):
        export(*((LOGS, logs(f"line {number}")) for number in range(70)), max_spool_bytes=1 << 20)


def test_a_large_request_of_logs_is_halved(export, sink):
    sink.script = lambda received: Answer(413) if len(received.body) > 3000 else None
    assert export((LOGS, logs(*["x" * 500] * 20))) == {"exported": 20}


def test_files_are_capped_and_a_torn_line_is_mended(tmp_path):
    transport = FileTransport(tmp_path, TRACES, max_bytes=40_000)
    for trace in range(1, 101):
        asyncio.run(transport.send(request(span(trace, name="x" * 1000))))
        if trace == 98:
            with max(tmp_path.iterdir()).open("ab") as file:
                file.write(b'{"resourceSp')
    lines = [line for path in sorted(tmp_path.iterdir()) for line in path.read_bytes().splitlines()]
    kept = [ids(Received(TRACES, from_json(TRACES, line).request, {}).spans)[0][0] for line in lines]
    assert kept == list(range(101 - len(kept), 101))
    assert 30_000 < sum(map(len, lines)) <= 40_000
