"""The decision as Markdown, for a pull request's comment or a job's summary."""

from collections.abc import Iterator

from otel_paef.gate.comparisons import Status
from otel_paef.gate.result import GateResult
from otel_paef.reports.gate import wording
from otel_paef.reports.markdown import literal, row
from otel_paef.reports.trace_link import trace_link

_CASES_SHOWN = 200
"""A pull request's comment has a size limit."""


def to_markdown(decision: GateResult, trace_url: str | None = None) -> str:
    lines = [f"## Agent gate: {wording.TITLES[decision.status]}", "", wording.reason(decision), ""]
    if unmet := [f"- {literal(case.id)}: {literal(case.reason, 300)}" for case in decision.unmet()]:
        lines += ["### Required cases that did not pass", "", *unmet, ""]
    lines += _culprits(decision, trace_url)
    lines += _changed_cases(decision, trace_url)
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
        if remedy := culprit.group.remedy:
            yield from (f"Try: {literal(remedy, 300)}", "")
        for case, trace_id, step in culprit.examples:
            trace = _trace(trace_id, step.span_id, trace_url)
            evidence = f": {literal(step.evidence, 300)}" if step.evidence else ""
            yield f"- {literal(case)}, trace {trace}, span `{step.span_id}`{evidence}"
        yield ""


def _changed_cases(decision: GateResult, trace_url: str | None) -> Iterator[str]:
    if not (changed := decision.changed_cases()):
        return
    yield from ("### Cases that changed", "")
    for case in map(wording.case_row, changed[:_CASES_SHOWN]):
        cause = f", trace {_trace(case.trace_id, case.span_id, trace_url)}: {literal(case.cause, 300)}"
        yield f"- {case.change}: {literal(case.name)}{cause if case.trace_id else ''}"
    if len(changed) > _CASES_SHOWN:
        yield f"- and {len(changed) - _CASES_SHOWN:,} more, which the job's log lists"
    yield ""


def _trace(trace_id: str, span_id: str, trace_url: str | None) -> str:
    return f"[`{trace_id}`]({trace_link(trace_url, trace_id, span_id)})" if trace_url else f"`{trace_id}`"


def _notes(decision: GateResult) -> Iterator[str]:
    for omission in decision.omissions:
        yield f"- {omission.text}"
        yield from (f"  - {literal(name)}" for name in omission.names[: wording.NAMES_SHOWN])
        if len(omission.names) > wording.NAMES_SHOWN:
            yield f"  - and {len(omission.names) - wording.NAMES_SHOWN:,} more"
    yield from (f"- {wording.floor_sentence(floor)}" for floor in decision.floors if floor.score is None)
