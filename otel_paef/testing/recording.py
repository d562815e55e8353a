"""Collects the spans and GenAI log records that this process produces during a block of code."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pytest
from opentelemetry import context, trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status, TracesData
from opentelemetry.sdk import trace as sdk_trace

from otel_paef.otlp.json_codec import to_json
from otel_paef.otlp.wire import Signal

try:
    from opentelemetry import logs
    from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
    from opentelemetry.logs._internal import ProxyLogger
    from opentelemetry.sdk import logs as sdk_logs
    from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
except ImportError:  # before 1.46, the logs API had private names
    from opentelemetry import _logs as logs  # type: ignore[no-redef]
    from opentelemetry._logs._internal import ProxyLogger  # type: ignore[no-redef,import-not-found]
    from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
    from opentelemetry.sdk._logs import _internal as sdk_logs  # type: ignore[no-redef,attr-defined]
    from opentelemetry.sdk._logs.export import SimpleLogRecordProcessor

_CASE = "paef.hint.case"
_REFERENCE = "paef.hint.reference"

_owners: dict[bytes, str] = {}
"""The case of each trace, so that a span which ends during a later test still goes to its own."""


class Recording:
    def __init__(self) -> None:
        self.spans: list[sdk_trace.ReadableSpan] = []
        self._logs: list[Any] = []

    def export(self, batch: Sequence[Any]) -> None:
        """Takes log records as an exporter would. The application's own logs stay out of the file."""
        for item in batch:
            record = item.log_record
            name = record.event_name or (record.attributes or {}).get("event.name")
            if record.trace_id and str(name).startswith("gen_ai."):
                self._logs.append(item)

    def new_traces(self) -> list[tuple[bytes, bytes]]:
        """The ids of each trace that began in this recording, and of its last span. Ask before encoding."""
        ids = {
            s.context.trace_id.to_bytes(16): s.context.span_id.to_bytes(8) for s in self.spans if s.context
        }
        return [(trace_id, span_id) for trace_id, span_id in ids.items() if trace_id not in _owners]

    def as_json_lines(self, case: str, reference: str | None) -> bytes:
        """The recording as OTLP/JSON lines.

        The hints go on the encoded copy, so that the application's exporters never see them.
        """
        if not self.spans:
            return b""
        request = encode_spans(self.spans)
        spans = [s for resource in request.resource_spans for sc in resource.scope_spans for s in sc.spans]
        for span in spans:
            if own := _hint(span, _CASE):
                _owners[span.trace_id] = own
        for span in spans:
            owner = _owners.setdefault(span.trace_id, str(case))
            if not _hint(span, _CASE):
                span.attributes.add(key=_CASE, value=AnyValue(string_value=owner))
            if reference and not span.parent_span_id and not _hint(span, _REFERENCE):
                span.attributes.add(key=_REFERENCE, value=AnyValue(string_value=str(reference)))
        lines = [to_json(Signal.TRACES, request.SerializeToString())]
        if self._logs:
            lines.append(to_json(Signal.LOGS, encode_logs(self._logs).SerializeToString()))
        return b"".join(line.rstrip(b"\n") + b"\n" for line in lines)


def failure_line(case: str, traces: Iterable[tuple[bytes, bytes]]) -> bytes:
    """A span that says that a test failed, and links to its traces. It omits the error, which is content."""
    data, now = TracesData(), time.time_ns()
    span = (
        data.resource_spans.add()
        .scope_spans.add()
        .spans.add(
            trace_id=secrets.token_bytes(16),
            span_id=secrets.token_bytes(8),
            name="failed test",
            start_time_unix_nano=now,
            end_time_unix_nano=now,
            status=Status(code=Status.STATUS_CODE_ERROR),
            links=[Span.Link(trace_id=trace_id, span_id=span_id) for trace_id, span_id in traces],
        )
    )
    for key, text in ((_CASE, case), ("test.case.result.status", "fail")):
        span.attributes.add(key=key, value=AnyValue(string_value=text))
    return to_json(Signal.TRACES, data.SerializeToString()).rstrip(b"\n") + b"\n"


def _hint(span: Span, key: str) -> str | None:
    values = (attribute.value for attribute in span.attributes if attribute.key == key)
    return next((value.string_value or str(value.int_value) for value in values), None)


@contextmanager
def recording() -> Iterator[Recording]:
    """Listens where every SDK provider hands over to its processors.

    Adding a processor would reach only the global provider, and could never be undone.
    """
    recorded = Recording()
    exporter: Any = recorded
    on_log = SimpleLogRecordProcessor(exporter).on_emit
    # A span around the whole session would otherwise make all tests one run.
    token = context.attach(trace.set_span_in_context(trace.INVALID_SPAN))
    try:
        with pytest.MonkeyPatch.context() as patch:
            _stand_in_for_global_providers(patch)
            _listen(patch, sdk_trace.SynchronousMultiSpanProcessor, "on_end", recorded.spans.append)
            _listen(patch, sdk_trace.ConcurrentMultiSpanProcessor, "on_end", recorded.spans.append)
            for hub in (
                sdk_logs.SynchronousMultiLogRecordProcessor,
                sdk_logs.ConcurrentMultiLogRecordProcessor,
            ):
                _listen(patch, hub, "on_emit", on_log)
                # A provider without processors would skip building the record.
                patch.setattr(hub, "enabled", lambda *_, **__: True, raising=False)
            yield recorded
    finally:
        context.detach(token)


def _stand_in_for_global_providers(patch: pytest.MonkeyPatch) -> None:
    """Makes the API's tracers and loggers record for as long as the application has set no provider.

    A global provider can be set only once, so setting one here would shut out the application's own.
    """
    tracers = sdk_trace.TracerProvider(shutdown_on_exit=False)
    loggers = sdk_logs.LoggerProvider(shutdown_on_exit=False)

    def tracer_for(proxy: Any) -> object:
        scope = proxy._instrumenting_module_name, proxy._instrumenting_library_version, proxy._schema_url
        return tracers.get_tracer(*scope, proxy._attributes)

    def logger_for(proxy: Any) -> object:
        return loggers.get_logger(proxy._name, proxy._version, proxy._schema_url, proxy._attributes)

    _replace_no_op(patch, trace.ProxyTracer, "_tracer", trace.NoOpTracer, tracer_for)
    _replace_no_op(patch, ProxyLogger, "_logger", logs.NoOpLogger, logger_for)


def _replace_no_op(
    patch: pytest.MonkeyPatch, proxy_type: type, name: str, no_op: type, stand_in: Callable[[Any], object]
) -> None:
    original = getattr(proxy_type, name)

    def delegate(proxy: object) -> object:
        real = original.fget(proxy)
        return stand_in(proxy) if isinstance(real, no_op) else real

    patch.setattr(proxy_type, name, property(delegate))


def _listen(patch: pytest.MonkeyPatch, owner: type, method: str, listener: Callable[[Any], None]) -> None:
    original = getattr(owner, method)

    def listening(self: object, item: object) -> None:
        original(self, item)
        listener(item)

    patch.setattr(owner, method, listening)
