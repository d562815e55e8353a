"""Streams of ready-made evaluations for an observer, and of spans for a sidecar."""

from dataclasses import replace

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks.paef import traffic as scripted
from otel_paef.model.vocabulary import StepType, ToolState
from otel_paef.store.outcomes import ReportedOutcome
from tests.support.evaluations import evaluation
from tests.support.observer import Observer

FIELDS = frozenset({"price", "stock"})


def run(state=ToolState.SUCCESS, filled=FIELDS, seconds=0.1, tool="lookup", category=None, **fields):
    made = evaluation(chain=((StepType.TOOLSEL, "model"), (StepType.EXEC, tool)), **fields)
    select, call = made.steps
    call = replace(
        call, tool_state=state, filled_fields=frozenset(filled), end_ns=call.start_ns + int(seconds * 1e9)
    )
    return replace(made, category=category, steps=(replace(select, confidence=0.9), call))


def spans(
    count, failing=(), *, service="shop", release="", tool="search_catalog", start_ns=scripted.START_NS
):
    """An OTLP request from the SDK, and its trace ids. In the `failing` runs the tool times out."""
    exporter = InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"service.name": service, "service.version": release}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    first, trace_ids = (start_ns - scripted.START_NS) // scripted.RUN_NS, []
    for number in range(count):
        script = scripted.Run((scripted.Call(tool, "failed" if number in failing else "success"),))
        trace_ids.append(
            scripted.Recorder(provider.get_tracer("test"), first + number, script, False).record()
        )
    return encode_spans(exporter.get_finished_spans()).SerializeToString(), trace_ids


def mix(total, special, count):
    """`total` runs, of which `count`, evenly spread, have the fields `special`."""
    return [run(**special) if i * count % total < count else run() for i in range(total)]


def samples_of(observer, metric):
    return [sample for sample in observer.samples() if sample[0] is metric]


class Traffic:
    def __init__(self, observer=None):
        self.observer = observer or Observer()
        self.alerts = []

    def send(self, runs):
        """Returns (mode, raised) for each alert that these runs moved."""
        self.observer.observe(*runs)
        return self._note(self.observer.tick())

    def report(self, runs, values):
        self.observer.add_outcomes(
            [ReportedOutcome(r.trace_id, **v) for r, v in zip(runs, values, strict=True)]
        )
        return self._note(self.observer.tick())

    def measure(self, mode):
        report = self.observer.report(0)
        return next(m for d in report.dimensions for m in d.measures if m.mode == mode)

    def latest(self, mode, signal=None):
        series = self.measure(mode).series
        return next(s for s in series if signal in (None, s.subject.signal)).readings[-1]

    def _note(self, alerts):
        self.alerts += alerts
        return [(alert.mode, alert.raised) for alert in alerts]
