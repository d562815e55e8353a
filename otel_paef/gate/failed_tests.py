"""Fails the runs of a test that failed, which their own spans may not show."""

from collections.abc import Iterable, Sequence
from dataclasses import fields

from opentelemetry.proto.trace.v1 import trace_pb2

from otel_paef.dialects.hints import read_hints
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import Basis, TraceVerdict
from otel_paef.otlp.records import SpanRecord
from otel_paef.otlp.span import Span, decode_span

_STATUS = "test.case.result.status"
"""OpenTelemetry's attribute for a test's result, `pass` or `fail`."""


class FailedTestRun(Evaluation):
    """A run whose test failed. It has no steps if the test failed before the agent ran."""

    __slots__ = ()


def failure_spans(records: Iterable[SpanRecord]) -> list[Span]:
    """The spans that say that a test failed."""
    spans = (decode_span(record) for record in records if _STATUS.encode() in record.data)
    return [span for span in spans if span.text(_STATUS) == "fail"]


def with_failed_tests(runs: Sequence[Evaluation], failures: Iterable[Span]) -> list[Evaluation]:
    """The runs, with those of failed tests marked as failed.

    Each of the `failures` fails the run in its own trace, and those in the traces that it links to.
    """
    by_trace = {run.trace_id: run for run in runs}
    for span in failures:
        links = trace_pb2.Span.FromString(span.record.data).links
        named = {span.record.trace_id.hex(), *(link.trace_id.hex() for link in links)}
        for run in [by_trace[trace_id] for trace_id in named if trace_id in by_trace] or [_no_run(span)]:
            values = {field.name: getattr(run, field.name) for field in fields(run)}
            values["verdict"] = TraceVerdict.FAILED
            by_trace[run.trace_id] = FailedTestRun(**values)
    return list(by_trace.values())


def _no_run(span: Span) -> Evaluation:
    return Evaluation(
        trace_id=span.record.trace_id.hex(),
        top_span_id=span.span_id,
        service=span.service,
        agent="",
        start_ns=span.start_ns,
        end_ns=span.end_ns,
        complete=True,
        verdict=TraceVerdict.FAILED,
        basis=Basis.STRUCTURE,
        summary="The test failed before the agent ran.",
        steps=(),
        case=read_hints(span.attributes).case,
    )


def all_tests_failed(runs: Sequence[Evaluation]) -> bool:
    return bool(runs) and all(isinstance(run, FailedTestRun) for run in runs)
