"""The decision as Markdown, for a pull request's comment or a job's summary."""

from collections.abc import Iterator

from otel_paef.gate.comparisons import Status
from otel_paef.gate.result import GateResult
from otel_paef.reports.gate import wording
from otel_paef.reports.markdown import literal, row
from otel_paef.reports.trace_link import trace_link


def to_markdown(decision: GateResult, trace_url: str | None = None) -> str:
    lines = [f"## Agent gate: {wording.TITLES[decision.status]}", "", wording.reason(decision), ""]
    lines += _culprits(decision, trace_url)
    lines += ["### Measures", "", wording.scope(decision), ""]
    if rows := wording.rows(decision):
        lines += [row(wording.COLUMNS), "|---|--:|--:|--:|--:|---|"]
        lines += (row((*r[:-1], r.status if r.status is Status.PASS else f"**{r.status}**")) for r in rows)
        lines.append("")
    if notes := list(_notes(decision)):
        lines += ["### Notes", "", *notes, ""]
    return "\n".join(lines)


def error_markdown(message: str) -> str:
    return f"## Agent gate: {wording.TITLES[Status.UNDECIDED]}\n\n{literal(message, 1000)}\n"


def _culprits(decision: GateResult, trace_url: str | None) -> Iterator[str]:
    for number, culprit in enumerate(decision.culprits()):
        if number == 0:
            yield from ("### What got worse", "")
        yield from (f"{literal(wording.culprit_name(culprit))}, {wording.culprit_change(culprit)}.", "")
        for case, trace_id, step in culprit.examples:
            trace = f"`{trace_id}`"
            if trace_url:
                trace = f"[{trace}]({trace_link(trace_url, trace_id, step.span_id)})"
            evidence = f": {literal(step.evidence, 300)}" if step.evidence else ""
            yield f"- {literal(case)}, trace {trace}, span `{step.span_id}`{evidence}"
        yield ""


def _notes(decision: GateResult) -> Iterator[str]:
    for omission in decision.omissions:
        yield f"- {omission.text}"
        yield from (f"  - {literal(name)}" for name in omission.names[: wording.NAMES_SHOWN])
        if len(omission.names) > wording.NAMES_SHOWN:
            yield f"  - and {len(omission.names) - wording.NAMES_SHOWN:,} more"
    yield from (f"- {wording.floor_sentence(floor)}" for floor in decision.floors if floor.score is None)
