"""Adds up the gaps of many traces, for each service and its instrumentation."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_paef.doctor import symptoms
from otel_paef.doctor.gaps import ADVICE, Gap
from otel_paef.doctor.instrumentations import OPENAI_V2, Instrumentation, recognise
from otel_paef.offline.evaluator import Evaluated
from otel_paef.otlp.span import decode_span


class Diagnosis(NamedTuple):
    gap: Gap
    traces: int
    example_trace_id: str
    problem: str
    rules_out: str
    fix: str


class Source(NamedTuple):
    service: str
    instrumentation: str
    traces: int
    gaps: list[Diagnosis]


class Examination(NamedTuple):
    runs: int
    other_traces: int
    """Those without an agent step."""
    sources: list[Source]


@dataclass(slots=True)
class _Tally:
    instrumentation: Instrumentation
    traces: int = 0
    counts: Counter[Gap] = field(default_factory=Counter)
    examples: dict[Gap, str] = field(default_factory=dict)
    disproved: set[Gap] = field(default_factory=set)
    limits: symptoms.Limits = field(default_factory=symptoms.Limits)

    def add(self, trace_id: bytes, gaps: Iterable[Gap]) -> None:
        self.traces += 1
        for gap in set(gaps):
            self.counts[gap] += 1
            self.examples.setdefault(gap, trace_id.hex())

    def diagnoses(self) -> list[Diagnosis]:
        return [self._diagnosis(gap) for gap in Gap if self.counts[gap] and gap not in self.disproved]

    def _diagnosis(self, gap: Gap) -> Diagnosis:
        problem, rules_out, general_fix = ADVICE[gap]
        fix = self.instrumentation.fixes.get(gap) or general_fix.format(
            attribute_limit=_with_room(self.limits.attributes),
            event_limit=_with_room(self.limits.events),
            cut_at=f"{self.limits.cut_at:,}",
        )
        return Diagnosis(gap, self.counts[gap], self.examples[gap], problem, rules_out, fix)


def _with_room(needed: int) -> int:
    return max(4096, 1 << (2 * needed).bit_length())


def examine(traces: Iterable[Evaluated]) -> Examination:
    agents: dict[tuple[str, str], _Tally] = {}
    others: dict[tuple[str, str], _Tally] = {}
    for trace in traces:
        if trace.error:
            continue
        spans = [decode_span(record) for record in trace.part.spans]
        known, inspection = recognise(spans), trace.inspection
        if inspection is None:
            tally = others.setdefault((spans[0].service, known.name), _Tally(known))
            tally.add(trace.part.trace_id, [Gap.AGENT_SPANS])
            continue
        graph = inspection.graph
        tally = agents.setdefault((graph.service, known.name), _Tally(known))
        gaps = {*symptoms.run_gaps(spans, inspection), *symptoms.limit_gaps(spans, tally.limits)}
        if known is OPENAI_V2 and Gap.CONTENT in gaps and not trace.part.logs:
            gaps.add(Gap.LOGS)
        # A fragment lacks whatever is in the other fragments.
        for gap, shown in symptoms.habits(graph.steps, graph.has_content).items():
            if shown:
                tally.disproved.add(gap)
            elif graph.complete:
                gaps.add(gap)
        tally.add(trace.part.trace_id, gaps)
    # Beside agents' runs, a trace without steps is ordinary traffic and no gap.
    sources = [
        Source(service, name, tally.traces, tally.diagnoses())
        for (service, name), tally in sorted((agents or others).items(), key=lambda item: item[0])
    ]
    return Examination(
        sum(tally.traces for tally in agents.values()),
        sum(tally.traces for tally in others.values()),
        sources,
    )
