"""What the live page asks of the history. The answers have the page's own shapes, which may change."""

from typing import Literal

from pydantic import validate_call

from otel_paef.api.queries import Id, Json, Limit, Name, Offset, Queries, When
from otel_paef.model.vocabulary import ConversationSignal, TraceVerdict
from otel_paef.reports.html.overview import group_view, overview
from otel_paef.reports.html.payload import packed
from otel_paef.reports.legible import legible
from otel_paef.store.parsing import parse_group_id, parse_period, parse_trace_id
from otel_paef.store.report import Grade
from otel_paef.store.run_queries import RunFilter

_SAMPLED_RUNS = 200
"""The share of propagated failures is counted in this many runs, the latest failed ones first."""


class PageQueries(Queries):
    """The API's queries, and those that only the live page uses."""

    @validate_call
    def page_overview(self, *, since: When = None, until: When = None) -> Json:
        with self._open() as history:
            report = history.report(self.measures, parse_period(since, until), _SAMPLED_RUNS)
        return overview(report, [run.evaluation for run in report.listed], self._risk_models())

    @validate_call
    def page_names(self) -> Json:
        with self._open() as history:
            return {kind: list(map(legible, names)) for kind, names in history.names().items()}

    @validate_call
    def page_groups(self, *, since: When = None, until: When = None, offset: Offset = 0) -> Json:
        with self._open() as history:
            groups = history.groups(parse_period(since, until), offset=offset)
        return {"groups": list(map(group_view, groups))}

    @validate_call
    def page_group(self, *, group: Id, since: When = None, until: When = None) -> Json:
        with self._open() as history:
            return group_view(history.group(parse_group_id(group), parse_period(since, until)))

    @validate_call
    def page_runs(
        self,
        *,
        since: When = None,
        until: When = None,
        trace: Id | None = None,
        group: Id | None = None,
        service: Name = None,
        release: Name = None,
        model: Name = None,
        tool: Name = None,
        conversation: Name = None,
        signal: ConversationSignal | Literal["any"] | None = None,
        verdict: TraceVerdict | Literal["not_failed"] | None = None,
        grade: Grade | None = None,
        limit: Limit = 50,
        cursor: Id | None = None,
    ) -> Json:
        wanted = RunFilter(
            parse_period(since, until),
            trace_id=trace and parse_trace_id(trace),
            group=group,
            service=service,
            release=release,
            model=model,
            tool=tool,
            conversation=conversation,
            signal=signal,
            verdict=None if verdict == "not_failed" else verdict,
            failed=False if verdict == "not_failed" else None,
            grade=grade,
        )
        with self._open() as history:
            page = history.runs(wanted, limit, cursor)
            total = None if cursor else history.count(wanted)
        return {"runs": packed(page.runs), "next": page.next, "total": total}

    @validate_call
    def page_riskiest(self, *, since: When = None, until: When = None, limit: Limit = 50) -> Json:
        with self._open() as history:
            return {"runs": packed(history.riskiest(parse_period(since, until), limit))}
