"""The judge's scores as the GenAI conventions' `gen_ai.evaluation.result` log events."""

from collections.abc import Sequence

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, ScopeLogs
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from otel_paef.model.finding import Finding
from otel_paef.otlp.records import SpanRecord
from otel_paef.verdicts.settings import EvaluationSettings

EVENT_NAME = "gen_ai.evaluation.result"
_W3C_FLAGS = 0xFF


def evaluation_events(
    spans: Sequence[SpanRecord], judged: Sequence[Finding], settings: EvaluationSettings, now_ns: int
) -> bytes:
    """A serialised logs request. Each event names its step's span and has that span's resource."""
    request = ExportLogsServiceRequest()
    by_id = {span.span_id.hex(): span for span in spans}
    scopes: dict[bytes, ScopeLogs] = {}
    for finding in judged:
        span = by_id.get(finding.span_id)
        if span is None or finding.scored_as is None:
            continue
        if span.origin.resource not in scopes:
            source = ResourceSpans.FromString(span.origin.resource)
            resource = request.resource_logs.add(resource=source.resource, schema_url=source.schema_url)
            scopes[span.origin.resource] = resource.scope_logs.add(scope={"name": "otel_paef.judge"})

        failed = finding.score < settings.threshold(finding.scored_as)
        values = {
            "name": AnyValue(string_value=f"paef.{finding.scored_as.lower()}"),
            "score.value": AnyValue(double_value=finding.score),
            "score.label": AnyValue(string_value="fail" if failed else "pass"),
            "explanation": AnyValue(string_value=finding.reasoning or finding.evidence),
        }
        scopes[span.origin.resource].log_records.append(
            LogRecord(
                time_unix_nano=now_ns,
                observed_time_unix_nano=now_ns,
                event_name=EVENT_NAME,
                trace_id=span.trace_id,
                span_id=span.span_id,
                flags=span.flags & _W3C_FLAGS,
                attributes=[KeyValue(key=f"gen_ai.evaluation.{k}", value=v) for k, v in values.items()],
            )
        )
    return request.SerializeToString()
