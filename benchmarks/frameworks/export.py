"""Sets up the OpenTelemetry SDK to append OTLP/JSON lines to a file."""

from __future__ import annotations

import base64
import json
import re
import sys
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict
from opentelemetry import _logs, trace
from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

_ID = re.compile(r'("(?:traceId|spanId|parentSpanId)":")([^"]+)')
_LOCAL_FOLDERS = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[2]))


class _FileExporter:
    def __init__(self, path: Path, encode: Any) -> None:
        self._path, self._encode = path, encode

    def export(self, batch: Any) -> None:
        request = MessageToDict(self._encode(batch), use_integers_for_enums=True)
        line = json.dumps(request, separators=(",", ":"))
        line = _ID.sub(lambda match: match[1] + base64.b64decode(match[2]).hex(), line)
        for folder in _LOCAL_FOLDERS:
            line = line.replace(f"{folder}/", "")
        with self._path.open("ab", buffering=0) as file:
            file.write(f"{line}\n".encode())

    def shutdown(self, *args: Any, **kwargs: Any) -> None:
        pass


def append_request(path: Path, body: bytes) -> None:
    """Adds the spans of an OTLP/HTTP request."""
    _FileExporter(path, ExportTraceServiceRequest.FromString).export(body)


def export_to(path: Path, service: str) -> tuple[TracerProvider, LoggerProvider]:
    resource = Resource.create({"service.name": service})
    spans, logs = TracerProvider(resource=resource), LoggerProvider(resource=resource)
    spans.add_span_processor(BatchSpanProcessor(_FileExporter(path, encode_spans), schedule_delay_millis=150))
    logs.add_log_record_processor(
        BatchLogRecordProcessor(_FileExporter(path, encode_logs), schedule_delay_millis=150)
    )
    trace.set_tracer_provider(spans)
    _logs.set_logger_provider(logs)
    return spans, logs
