"""The OTLP service of each signal."""

from typing import Any, NamedTuple

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from otel_paef.otlp.wire import Signal

PROTOBUF = "application/x-protobuf"
JSON = "application/json"
MAX_RESPONSE_BYTES = 4 << 20
# The standard place for a retry delay, and the one where the Python SDK looks.
STATUS_TRAILER = "grpc-status-details-bin"
RETRY_TRAILER = "google.rpc.retryinfo-bin"


class Service(NamedTuple):
    name: str
    request: Any
    response: Any
    rejected_field: str


_PACKAGE = "opentelemetry.proto.collector"
SERVICES = {
    Signal.TRACES: Service(
        f"{_PACKAGE}.trace.v1.TraceService",
        ExportTraceServiceRequest,
        ExportTraceServiceResponse,
        "rejected_spans",
    ),
    Signal.LOGS: Service(
        f"{_PACKAGE}.logs.v1.LogsService",
        ExportLogsServiceRequest,
        ExportLogsServiceResponse,
        "rejected_log_records",
    ),
    Signal.METRICS: Service(
        f"{_PACKAGE}.metrics.v1.MetricsService",
        ExportMetricsServiceRequest,
        ExportMetricsServiceResponse,
        "rejected_data_points",
    ),
}
