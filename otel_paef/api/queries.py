"""What the API and the MCP server can ask of the history. A query checks its parameters and returns JSON."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import count, islice
from typing import Annotated, Any, Literal

from pydantic import Field, validate_call

from otel_paef.common.errors import InputError
from otel_paef.measures.settings import MeasureSettings
from otel_paef.model.prices import LIST_PRICES, PriceSettings
from otel_paef.model.problem import NamedProblem
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import ConversationSignal, TraceVerdict
from otel_paef.reports.brief import BriefExample, brief
from otel_paef.reports.cohorts import comparison_json
from otel_paef.reports.history_json import (
    group_json,
    report_json,
    run_summary_json,
    spell_json,
    totals_json,
    trace_json,
)
from otel_paef.risk.model import RiskModel
from otel_paef.store.editor import edit_history
from otel_paef.store.history import GROUPS, History, open_history
from otel_paef.store.parsing import parse_group_id, parse_period, parse_trace_id, parse_trace_start
from otel_paef.store.report import FailureGroup, Grade, GroupState, Period, StoredRun
from otel_paef.store.risk_models import models_at
from otel_paef.store.run_queries import RunFilter
from otel_paef.store.settings import Location

MAX_LIMIT = 500
_RUNS_FOR_A_BRIEF = 20

Json = dict[str, Any]
When = Annotated[
    str | None,
    Field(max_length=64, description="An age such as 30m, 6h or 7d, or a UTC time such as 2026-03-02T09:00"),
]
Name = Annotated[str | None, Field(max_length=1000)]
Key = Annotated[
    str, Field(max_length=1000, description="release, model, or an attribute in history.dimensions")
]
Dimension = Annotated[
    str, Field(max_length=1000, pattern="=", description="KEY=VALUE, of history.dimensions")
]
Id = Annotated[str, Field(max_length=64)]
Steps = Annotated[tuple[Id, ...], Field(max_length=100)]
Limit = Annotated[int, Field(ge=1, le=MAX_LIMIT)]
Offset = Annotated[int, Field(ge=0, le=1_000_000)]


@dataclass(frozen=True)
class Queries:
    """The API's queries, a method for each.

    Its methods block. Each opens the history anew, so it follows a sidecar that starts or stops.
    """

    location: Location
    measures: MeasureSettings
    muted_groups: tuple[str, ...] = ()
    """Those that the settings mute."""
    prices: PriceSettings = LIST_PRICES

    @validate_call
    def totals(self, *, since: When = None, until: When = None) -> Json:
        with self._open() as history:
            return totals_json(history.totals(parse_period(since, until)))

    @validate_call
    def groups(
        self,
        *,
        since: When = None,
        until: When = None,
        service: Name = None,
        state: GroupState | None = None,
        limit: Limit = 50,
        offset: Offset = 0,
    ) -> Json:
        period = parse_period(since, until)
        with self._open() as history:
            narrowed = history.of_service(service)
            if state is None:
                found = narrowed.groups(period, limit + 1, offset)
            else:
                matches = (each for each in _each_group(narrowed, period) if each.state == state)
                found = list(islice(matches, offset, offset + limit + 1))
        return {"groups": list(map(self._group_json, found[:limit])), "more": len(found) > limit}

    @validate_call
    def group(self, *, group: Id, since: When = None, until: When = None) -> Json:
        with self._open() as history:
            return self._group_json(history.group(parse_group_id(group), parse_period(since, until)))

    @validate_call
    def brief(self, *, group: Id) -> Json:
        with self._open() as history:
            found = history.group(parse_group_id(group))
            runs = history.runs(RunFilter(group=found.id), _RUNS_FOR_A_BRIEF).runs
        return {"group": found.id, "text": brief(found, *self._examples([run.evaluation for run in runs]))}

    def _examples(self, runs: list[Evaluation]) -> tuple[list[BriefExample], str]:
        """A brief's examples, and how to get their content if they have none."""
        return list(
            map(BriefExample, runs)
        ), "This brief has no content; `otel-paef show TRACE_ID --content` does."

    @validate_call
    def cohorts(
        self,
        *,
        by: Key,
        since: When = None,
        until: When = None,
        service: Name = None,
        limit: Limit = 50,
        offset: Offset = 0,
    ) -> Json:
        with self._open() as history:
            found = history.of_service(service).compare(by, parse_period(since, until))
        return comparison_json(found, slice(offset, offset + limit)) | {
            "more": len(found.cohorts) > offset + limit
        }

    @validate_call
    def runs(
        self,
        *,
        since: When = None,
        until: When = None,
        trace: Id | None = None,
        group: Id | None = None,
        service: Name = None,
        agent: Name = None,
        release: Name = None,
        model: Name = None,
        dimension: Dimension | None = None,
        tool: Name = None,
        conversation: Name = None,
        signal: ConversationSignal | Literal["any"] | None = None,
        verdict: TraceVerdict | None = None,
        grade: Grade | None = None,
        label: Grade | None = None,
        failed: bool | None = None,
        limit: Limit = 50,
        cursor: Id | None = None,
    ) -> Json:
        wanted = RunFilter(
            parse_period(since, until),
            trace_id=None if trace is None else parse_trace_start(trace),
            group=None if group is None else parse_group_id(group),
            service=service,
            agent=agent,
            release=release,
            model=model,
            dimension=None if dimension is None else dimension.partition("=")[::2],
            tool=tool,
            conversation=conversation,
            signal=signal,
            verdict=verdict,
            grade=grade,
            label=label,
            failed=failed,
        )
        with self._open() as history:
            return self._page_of_runs(history, wanted, limit, cursor)

    @validate_call
    def riskiest(self, *, since: When = None, until: When = None, limit: Limit = 50) -> Json:
        with self._open() as history:
            return self._runs_json(history.riskiest(parse_period(since, until), limit))

    @validate_call
    def trace(self, *, trace_id: Id) -> Json:
        with self._open() as history:
            runs = history.trace(parse_trace_id(trace_id))
            last = runs[-1].evaluation
            turns = history.turns(last.service, last.conversation) if last.conversation else ()
        return trace_json(runs, turns)

    @validate_call
    def alerts(
        self, *, since: When = None, until: When = None, limit: Limit = 50, offset: Offset = 0
    ) -> Json:
        with self._open() as history:
            spells = history.alerts(parse_period(since, until))[::-1][offset:]
        return {"alerts": [spell_json(spell) for spell in spells[:limit]], "more": len(spells) > limit}

    @validate_call
    def report(self, *, since: When = None, until: When = None) -> Json:
        with self._open() as history:
            report = history.report(self.measures, parse_period(since, until))
        return report_json(report, self._risk_models())

    @validate_call
    def label(self, *, trace_id: Id, label: Grade, root_causes: Steps = (), note: str | None = None) -> Json:
        return self._set_label(parse_trace_id(trace_id), label, root_causes, note)

    @validate_call
    def unlabel(self, *, trace_id: Id) -> Json:
        return self._set_label(parse_trace_id(trace_id), None)

    @validate_call
    def mute(self, *, group: Id) -> Json:
        with edit_history(self.location) as editor:
            editor.mute(group := parse_group_id(group))
        return {"group": group, "muted": True}

    @validate_call
    def unmute(self, *, group: Id) -> Json:
        group = parse_group_id(group)
        if group not in self.muted_groups:
            with edit_history(self.location) as editor:
                if editor.unmute(group):
                    return {"group": group, "muted": False}
        raise InputError(
            f"{group} stays muted until you take it out of evaluation.muted_groups and reload the sidecar"
        )

    @validate_call
    def mark_fixed(self, *, group: Id, release: str) -> Json:
        return self._set_fixed(parse_group_id(group), release)

    @validate_call
    def unmark_fixed(self, *, group: Id) -> Json:
        return self._set_fixed(parse_group_id(group), None)

    def _set_fixed(self, group: str, release: str | None) -> Json:
        with edit_history(self.location) as editor:
            editor.mark_fixed(group, release)
        return {"group": group, "fixed_in": release}

    @validate_call
    def rename(self, *, group: Id, title: str, remedy: str | None = None) -> Json:
        with edit_history(self.location) as editor:
            return _problem_json(editor.rename(parse_group_id(group), title, remedy))

    @validate_call
    def merge(self, *, group: Id, into: Id) -> Json:
        with edit_history(self.location) as editor:
            return _problem_json(editor.merge(parse_group_id(group), parse_group_id(into)))

    def _group_json(self, group: FailureGroup) -> Json:
        return group_json(group)

    def _runs_json(self, runs: Iterable[StoredRun]) -> Json:
        return {"runs": list(map(run_summary_json, runs))}

    def _page_of_runs(self, history: History, wanted: RunFilter, limit: int, cursor: str | None) -> Json:
        page = history.runs(wanted, limit, cursor)
        return self._runs_json(page.runs) | {"next": page.next}

    def _set_label(
        self, trace_id: str, label: Grade | None, root_causes: Steps = (), note: str | None = None
    ) -> Json:
        with edit_history(self.location) as editor:
            editor.label(trace_id, label, root_causes, note)
        return {"trace_id": trace_id, "label": label}

    def _risk_models(self) -> list[RiskModel]:
        try:
            return models_at(self.location)
        except InputError:  # `otel-paef report` names the damaged file, and the rest is of use without it.
            return []

    def _open(self) -> AbstractContextManager[History]:
        return open_history(self.location, self.muted_groups, self.prices)


def _problem_json(problem: NamedProblem) -> Json:
    return {"group": problem.id, "title": problem.title, "remedy": problem.remedy or None}


def _each_group(history: History, period: Period) -> Iterator[FailureGroup]:
    for offset in count(0, GROUPS):
        yield from (page := history.groups(period, GROUPS, offset))
        if len(page) < GROUPS:
            return
