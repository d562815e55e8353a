"""The runs as the page's script reads them (assets/data.js).

Records are rows under one list of field names, and each text is stored once, which keeps a report on ten
thousand runs to a few megabytes.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from otel_paef.common.text import printable
from otel_paef.model.places import places
from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.taxonomy import TAXONOMY
from otel_paef.reports.html.causes import Cause

Excerpts = Mapping[tuple[str, str], str]
_LONGEST_LINE = 1000


class _Table:
    def __init__(self, texts: dict[str | None, int]) -> None:
        self._texts = texts
        self.fields: dict[str, list[str]] = {"texts": [], "values": []}

    def row(self, texts: Mapping[str, str | None], **values: Any) -> list[Any]:
        if not self.fields["texts"]:
            self.fields.update(texts=list(texts), values=list(values))
        return [
            *(self._texts.setdefault(text, len(self._texts)) for text in texts.values()),
            *values.values(),
        ]


def payload(
    runs: Sequence[Evaluation], causes: Sequence[Cause], trace_url: str | None, excerpts: Excerpts
) -> str:
    """JSON that is safe inside a script element."""
    texts: dict[str | None, int] = {None: 0}
    run_table, step_table = _Table(texts), _Table(texts)
    rows = [_run(run, run_table, step_table, excerpts) for run in runs]
    data = {
        "traceUrl": trace_url,
        "categories": {category.value: taxon.description for category, taxon in TAXONOMY.items()},
        "causes": [
            {"name": printable(cause.failures.group.title, 200), "runs": sorted(cause.runs)}
            for cause in causes
        ],
        "runFields": run_table.fields,
        "stepFields": step_table.fields,
        "texts": [text and _readable(text) for text in texts],
        "runs": rows,
    }
    return orjson.dumps(data).decode().replace("<", "\\u003c")


def _readable(text: str) -> str:
    return "\n".join(printable(line, _LONGEST_LINE) for line in text.expandtabs(4).splitlines())


def _run(run: Evaluation, run_table: _Table, step_table: _Table, excerpts: Excerpts) -> list[Any]:
    position: dict[str | None, int] = {step.span_id: index for index, step in enumerate(run.steps)}
    place = places(run)

    def step_row(step: StepResult) -> list[Any]:
        return step_table.row(
            {
                "type": step.type,
                "name": step.name,
                "tool": place[step.span_id].tool,
                "agent": step.agent,
                "verdict": step.verdict,
                "confidenceSource": step.confidence_source,
                "toolState": step.tool_state,
                "category": step.category,
                "evidence": step.evidence,
                "checks": ", ".join(step.checks),
                "excerpt": excerpts.get((run.trace_id, step.span_id)),
            },
            id=step.span_id,
            start=_milliseconds(step.start_ns - run.start_ns),
            duration=_milliseconds(step.end_ns - step.start_ns),
            iteration=step.iteration,
            score=_rounded(step.score),
            confidence=_rounded(step.confidence),
            uses=[(position.get(edge.source), edge.evidence) for edge in step.depends_on],
            source=position.get(step.source),
            root=position.get(step.root),
        )

    return run_table.row(
        {
            "service": run.service,
            "agent": run.agent,
            "verdict": run.verdict,
            "basis": run.basis,
            "summary": run.summary,
            "departure": run.departure,
            "case": run.case,
        },
        id=run.trace_id,
        top=run.top_span_id,
        start=run.start_ns // 10**6,
        duration=_milliseconds(run.end_ns - run.start_ns),
        complete=run.complete,
        score=_rounded(run.score),
        cascade=_rounded(run.cascade.score) if run.cascade else None,
        rootCause=position.get(run.root_cause),
        suspect=position.get(run.suspect),
        stepRows=[step_row(step) for step in run.steps],
    )


def _milliseconds(nanoseconds: int) -> float:
    return round(max(0, nanoseconds) / 10**6, 1)


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 2)
