"""Adds up the gaps of many traces, for each service and its instrumentation."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import NamedTuple

from otel_paef.common.text import printable
from otel_paef.dialects.registry import identify
from otel_paef.doctor import symptoms, unread
from otel_paef.doctor.gaps import ADVICE, TEMPO_FIX, Gap
from otel_paef.doctor.instrumentations import Instrumentation, recognise
from otel_paef.model.step import Kind
from otel_paef.offline.evaluator import Evaluated
from otel_paef.otlp.span import Span, decode_span
from otel_paef.verdicts.inspection import Inspection

_CONTENT_GAPS = (Gap.CONTENT, Gap.PROMPTS, Gap.OUTPUTS)
_MAX_NAMED_KEYS = 4
_MAX_KEY_CHARS = 60


class Diagnosis(NamedTuple):
    """One gap, how many traces have it, and what to do about it."""

    gap: Gap
    traces: int
    example_trace_id: str
    problem: str
    rules_out: str
    fix: str


class TraceSource(NamedTuple):
    """The traces of one service and instrumentation, and their gaps."""

    service: str
    instrumentation: str
    traces: int
    gaps: list[Diagnosis]


class Examination(NamedTuple):
    """All that `doctor` reports."""

    runs: int
    other_traces: int
    """Those without an agent step."""
    sources: list[TraceSource]


@dataclass(slots=True)
class _Tally:
    instrumentation: Instrumentation
    traces: int = 0
    counts: Counter[Gap] = field(default_factory=Counter)
    examples: dict[Gap, str] = field(default_factory=dict)
    disproved: set[Gap] = field(default_factory=set)
    limits: symptoms.Limits = field(default_factory=symptoms.Limits)
    unread_keys: set[str] = field(default_factory=set)

    def add(self, trace_id: bytes, gaps: Iterable[Gap]) -> None:
        self.traces += 1
        for gap in set(gaps):
            self.counts[gap] += 1
            self.examples.setdefault(gap, trace_id.hex())

    def diagnoses(self) -> list[Diagnosis]:
        return [self._diagnosis(gap) for gap in Gap if self.counts[gap] and gap not in self.disproved]

    def _diagnosis(self, gap: Gap) -> Diagnosis:
        problem, rules_out, general_fix = ADVICE[gap]
        if gap is Gap.WHOLE_VALUES and self.limits.cut_by_tempo:
            general_fix = TEMPO_FIX
        fix = self.instrumentation.fixes.get(gap) or general_fix.format(
            attribute_limit=_with_room(self.limits.attributes),
            event_limit=_with_room(self.limits.events),
            unread=", ".join(
                printable(key, _MAX_KEY_CHARS) for key in sorted(self.unread_keys)[:_MAX_NAMED_KEYS]
            ),
            cut_at=f"{self.limits.cut_at:,}",
        )
        return Diagnosis(gap, self.counts[gap], self.examples[gap], problem, rules_out, fix)


def _with_room(needed: int) -> int:
    return max(4096, 1 << (2 * needed).bit_length())


def _tell_unread_from_missing(
    gaps: set[Gap], spans: list[Span], inspection: Inspection, tally: _Tally
) -> set[Gap]:
    for gap in gaps.intersection(_CONTENT_GAPS):
        answer = inspection.graph.answer
        steps = [answer] if gap is Gap.OUTPUTS and answer else inspection.graph.steps
        ids = {step.span_id for step in steps if gap is not Gap.PROMPTS or step.kind is Kind.MODEL}
        if keys := unread.content_keys((span for span in spans if span.span_id in ids), gap):
            tally.unread_keys |= keys
            gaps = gaps - {gap} | {Gap.UNREAD_CONTENT}
    return gaps


def examine(traces: Iterable[Evaluated]) -> Examination:
    agents: dict[tuple[str, str], _Tally] = {}
    others: dict[tuple[str, str], _Tally] = {}
    for evaluated in traces:
        if evaluated.error:
            continue
        spans = [decode_span(record) for record in evaluated.trace.spans]
        known, inspection = recognise(spans), evaluated.inspection
        if inspection is None:
            tally = others.setdefault((spans[0].service, known.name), _Tally(known))
            keys = set() if known.is_read else unread.agent_keys(filterfalse(identify, spans))
            tally.unread_keys |= keys
            tally.add(evaluated.trace.trace_id, [Gap.UNREAD_SPANS if keys else Gap.AGENT_SPANS])
            continue
        graph = inspection.graph
        tally = agents.setdefault((graph.service, known.name), _Tally(known))
        gaps = {*symptoms.run_gaps(spans, inspection), *symptoms.limit_gaps(spans, tally.limits)}
        if known.needs_logs and not evaluated.trace.logs and not gaps.isdisjoint(_CONTENT_GAPS):
            gaps.add(Gap.LOGS)
        gaps = _tell_unread_from_missing(gaps, spans, inspection, tally)
        # A fragment lacks whatever is in the other fragments.
        for gap, is_disproved in symptoms.disproofs(
            graph.steps, graph.has_content, known.splits_runs
        ).items():
            if is_disproved:
                tally.disproved.add(gap)
            elif graph.complete:
                gaps.add(gap)
        tally.add(evaluated.trace.trace_id, gaps)
    # Beside agents' runs, a trace without steps is ordinary traffic, unless it looks like another agent's.
    unread_agents = {key: tally for key, tally in others.items() if tally.unread_keys and key not in agents}
    for tally in unread_agents.values():
        tally.disproved.add(Gap.AGENT_SPANS)
    sources = [
        TraceSource(service, name, tally.traces, tally.diagnoses())
        for (service, name), tally in sorted(
            ((agents | unread_agents) or others).items(), key=lambda item: item[0]
        )
    ]
    return Examination(
        sum(tally.traces for tally in agents.values()),
        sum(tally.traces for tally in others.values()),
        sources,
    )
