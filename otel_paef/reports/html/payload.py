"""Runs as the page's script reads them (assets/data.js), from a saved file or from the server.

Records are rows under one list of field names, and each text is stored once, which keeps a report on ten
thousand runs to a few megabytes.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from otel_paef.model.grouping import failure_groups, main_model, root_cause_groups
from otel_paef.model.places import places
from otel_paef.model.results import StepResult
from otel_paef.reports.content import RunContent
from otel_paef.reports.legible import legible
from otel_paef.store.report import StoredRun

Contents = Mapping[str, RunContent]
"""By trace id."""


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


def packed(runs: Iterable[StoredRun], contents: Contents | None = None) -> dict[str, Any]:
    texts: dict[str | None, int] = {None: 0}
    tables = {name: _Table(texts) for name in ("run", "step", "finding", "group")}
    rows = [_run(run, tables, (contents or {}).get(run.evaluation.trace_id)) for run in runs]
    return {
        "fields": {name: table.fields for name, table in tables.items()},
        "texts": [text and legible(text) for text in texts],
        "rows": rows,
    }


def _run(stored: StoredRun, tables: Mapping[str, _Table], content: RunContent | None) -> list[Any]:
    run = stored.evaluation
    position: dict[str | None, int] = {step.span_id: index for index, step in enumerate(run.steps)}
    place, root_groups = places(run), root_cause_groups(run)

    def step_row(step: StepResult) -> list[Any]:
        group, said = root_groups.get(step.span_id), content and content.steps.get(step.span_id)
        return tables["step"].row(
            {
                "type": step.type,
                "name": step.name,
                "model": step.model,
                "tool": place[step.span_id].tool,
                "agent": step.agent,
                "verdict": step.verdict,
                "confidenceSource": step.confidence_source,
                "toolState": step.tool_state,
                "category": step.category,
                "evidence": step.evidence,
                "group": group.id if group else None,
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
            findingRows=[
                tables["finding"].row({"rule": finding.rule, "evidence": finding.evidence})
                for finding in step.findings
            ],
            content=said and [said.heard, *(list(map(list, part)) for part in said[1:3]), said.marks],
        )

    groups = [(group, False) for group in failure_groups(run).values()] + [(g, True) for g in run.muted]
    return tables["run"].row(
        {
            "service": run.service,
            "agent": run.agent,
            "release": run.release,
            "model": main_model(run),
            "verdict": run.verdict,
            "basis": run.basis,
            "summary": run.summary,
            "departure": run.departure,
            "case": run.case,
            "conversation": run.conversation,
            "label": stored.label,
            "grade": stored.grade,
            "ruleErrors": ", ".join(run.rule_errors),
        },
        id=run.trace_id,
        top=run.top_span_id,
        start=run.start_ns // 10**6,
        duration=_milliseconds(run.end_ns - run.start_ns),
        complete=run.complete,
        score=_rounded(run.score),
        cascade=_rounded(run.cascade.score) if run.cascade else None,
        risk=_rounded(run.risk),
        judgeChance=_rounded(run.judge_chance),
        correctness=stored.correctness,
        tokens=run.tokens,
        signals=list(map(list, run.signals)),
        turnsMissing=run.turns_missing,
        request=content and content.request,
        rootCause=position.get(run.root_cause),
        suspect=position.get(run.suspect),
        groupRows=[
            tables["group"].row({"id": group.id, "title": group.title, "rule": group.rule}, muted=muted)
            for group, muted in groups
        ],
        stepRows=[step_row(step) for step in run.steps],
    )


def _milliseconds(nanoseconds: int) -> float:
    return round(max(0, nanoseconds) / 10**6, 1)


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 2)
