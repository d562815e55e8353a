"""Made-up traffic of ordinary web services, as OpenTelemetry's HTTP and database instrumentations record it.

A shop answers a request with up to five queries. A third of the time it also calls a stock service, whose
spans of that trace arrive in another request. A trace has 4.4 spans on average.
"""

import random
from collections.abc import Iterator

from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

from benchmarks.sidecar.traffic import Message, message_of
from otel_paef.otlp.records import PARENT_IS_REMOTE, PARENT_REMOTENESS_KNOWN, Origin, SpanRecord
from otel_paef.otlp.wire import Signal, join_spans
from tests.sidecar.traffic import START

PER_AGENT_SPAN = 9
_TABLES = ("orders", "customers", "items", "payments", "shipments")


def among_services(messages: list[Message], spans_per_request: int) -> list[Message]:
    """The messages, with nine of the services' spans for each of theirs spread evenly among them."""
    requests, mixed, owed = service_requests(spans_per_request), [], 0
    for message in messages:
        mixed.append(message)
        owed += PER_AGENT_SPAN * message.spans
        while owed > 0:
            for body in next(requests):
                mixed.append(message_of(Signal.TRACES, body))
                owed -= mixed[-1].spans
    return mixed


def service_requests(spans_per_request: int) -> Iterator[list[bytes]]:
    """Without end, groups of requests that together hold whole traces. Each service sends its own."""
    draw = random.Random(0)
    while True:
        shop: list[SpanRecord] = []
        stock: list[SpanRecord] = []
        while len(stock) < spans_per_request:
            _add_trace(draw, shop, stock)
        starts = range(0, len(shop), spans_per_request)
        yield [join_spans(stock), *(join_spans(shop[start : start + spans_per_request]) for start in starts)]


def _add_trace(draw: random.Random, shop: list[SpanRecord], stock: list[SpanRecord]) -> None:
    trace_id = draw.randbytes(16)

    def record(service: str, library: str, name: str, parent: bytes, attributes: dict) -> SpanRecord:
        is_remote = library == "fastapi" and parent
        flags = PARENT_REMOTENESS_KNOWN | (PARENT_IS_REMOTE if is_remote else 0)
        start = START + draw.randrange(10**9)
        span = Span(
            trace_id=trace_id,
            span_id=draw.randbytes(8),
            parent_span_id=parent,
            flags=flags,
            name=name,
            kind=Span.SPAN_KIND_SERVER if library == "fastapi" else Span.SPAN_KIND_CLIENT,
            start_time_unix_nano=start,
            end_time_unix_nano=start + draw.randrange(10**8),
            attributes=_pairs(attributes),
        )
        origin = _origin(service, library)
        return SpanRecord(trace_id, span.span_id, parent, flags, origin, span.SerializeToString())

    def handle(service: str, parent: bytes, queries: int) -> list[SpanRecord]:
        table = draw.choice(_TABLES)
        server = record(service, "fastapi", f"GET /{table}/{{id}}", parent, _server(draw, service, table))
        asked = draw.choices(_TABLES, k=queries)
        return [
            *(record(service, "psycopg", f"SELECT {t}", server.span_id, _query(t)) for t in asked),
            server,
        ]

    *inner, root = handle("shop", b"", draw.randrange(6))
    if draw.random() < 1 / 3:
        inner.append(record("shop", "httpx", "GET", root.span_id, _client(draw)))
        stock += handle("stock", inner[-1].span_id, 1)
    shop += [*inner, root]


def _server(draw: random.Random, service: str, table: str) -> dict:
    return {
        "http.request.method": "GET",
        "http.route": f"/{table}/{{id}}",
        "http.response.status_code": 200,
        "url.scheme": "https",
        "url.path": f"/{table}/{draw.randrange(10**7)}",
        "server.address": f"{service}.example.com",
        "server.port": 443,
        "client.address": f"10.0.{draw.randrange(256)}.{draw.randrange(256)}",
        "network.protocol.version": "1.1",
        "user_agent.original": "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
    }


def _client(draw: random.Random) -> dict:
    return {
        "http.request.method": "GET",
        "http.response.status_code": 200,
        "url.full": f"https://stock.example.com/items/{draw.randrange(10**7)}",
        "server.address": "stock.example.com",
        "server.port": 443,
        "network.protocol.version": "1.1",
    }


def _query(table: str) -> dict:
    return {
        "db.system.name": "postgresql",
        "db.namespace": "shop",
        "db.operation.name": "SELECT",
        "db.collection.name": table,
        "db.query.text": f"SELECT id, status, created_at, updated_at FROM {table} WHERE id = $1 LIMIT 50",
        "server.address": "db.example.com",
        "server.port": 5432,
    }


def _origin(service: str, library: str) -> Origin:
    resource = {
        "service.name": service,
        "service.version": "2.4.1",
        "service.instance.id": f"{service}-7d9c6b5f4-x2k8p",
        "deployment.environment.name": "production",
        "telemetry.sdk.language": "python",
        "telemetry.sdk.name": "opentelemetry",
        "telemetry.sdk.version": "1.37.0",
    }
    scope = {"name": f"opentelemetry.instrumentation.{library}", "version": "0.58b0"}
    return Origin(
        ResourceSpans(resource={"attributes": _pairs(resource)}).SerializeToString(),
        ScopeSpans(scope=scope).SerializeToString(),
    )


def _pairs(attributes: dict) -> list[KeyValue]:
    return [
        KeyValue(key=key, value={"int_value" if isinstance(value, int) else "string_value": value})
        for key, value in attributes.items()
    ]
