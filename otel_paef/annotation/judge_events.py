"""The judge's scores as the GenAI conventions' `gen_ai.evaluation.result` log events."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, ScopeLogs
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from otel_paef.model.judgement import Judgement
from otel_paef.model.results import Evaluation
from otel_paef.otlp.records import SpanRecord
from otel_paef.verdicts.settings import EvaluationSettings

EVENT_NAME = "gen_ai.evaluation.result"
_W3C_FLAGS = 0xFF


class _Score(NamedTuple):
    span_id: str
    name: str
    value: float
    fails: bool
    explanation: str


def evaluation_events(
    spans: Sequence[SpanRecord],
    judgement: Judgement,
    evaluation: Evaluation,
    settings: EvaluationSettings,
    now_ns: int,
) -> bytes:
    """A serialised logs request. Each event names its span and has that span's resource."""
    request = ExportLogsServiceRequest()
    by_id = {span.span_id.hex(): span for span in spans}
    scopes: dict[bytes, ScopeLogs] = {}
    for score in _scores(judgement, evaluation, settings):
        if (span := by_id.get(score.span_id)) is None:
            continue
        if span.origin.resource not in scopes:
            source = ResourceSpans.FromString(span.origin.resource)
            resource = request.resource_logs.add(resource=source.resource, schema_url=source.schema_url)
            scopes[span.origin.resource] = resource.scope_logs.add(scope={"name": "otel_paef.judge"})

        values = {
            "name": AnyValue(string_value=f"paef.{score.name}"),
            "score.value": AnyValue(double_value=score.value),
            "score.label": AnyValue(string_value="fail" if score.fails else "pass"),
            "explanation": AnyValue(string_value=score.explanation),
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


def _scores(judgement: Judgement, evaluation: Evaluation, settings: EvaluationSettings) -> Iterator[_Score]:
    if judgement.chance is not None:
        explanation = f"The judge put the chance that the run failed at {judgement.chance:.0%}."
        yield _Score(
            evaluation.top_span_id, "failure_chance", judgement.chance, judgement.fails_run, explanation
        )
        if not judgement.fails_run:
            return
    for found in judgement.findings:
        if found.scored_as:
            fails = found.score < settings.threshold(found.scored_as)
            yield _Score(
                found.span_id, found.scored_as.lower(), found.score, fails, found.reasoning or found.evidence
            )
