"""What the live page asks of the history. The answers have the page's own shapes, which may change."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import Field, validate_call

from otel_paef.api.queries import Json, Limit, Name, Queries, When
from otel_paef.reports.html.overview import GuidelineView, overview
from otel_paef.reports.html.payload import packed
from otel_paef.reports.html.shapes import plain
from otel_paef.reports.kept_content import keeps_content
from otel_paef.reports.trace_link import link_template
from otel_paef.store import opening
from otel_paef.store.history import History
from otel_paef.store.parsing import parse_period, parse_trace_id
from otel_paef.store.report import FailureGroup, StoredRun
from otel_paef.store.run_queries import RunFilter
from otel_paef.store.teaching import all_guidelines

_SAMPLED_RUNS = 200
"""The share of propagated failures is counted in this many runs, the latest failed ones first."""
TraceIds = Annotated[str, Field(max_length=33 * 50, description="Trace ids, joined by commas")]


class PageQueries(Queries):
    """The API's queries with groups and runs as the page's script reads them, and some of the page's own."""

    @validate_call
    def overview(self, *, since: When = None, until: When = None, service: Name = None) -> Any:
        period = parse_period(since, until)
        with self._open() as history:
            report = history.of_service(service).page_report(self.measures, period, _SAMPLED_RUNS)
        return plain(
            overview(report, [run.evaluation for run in report.listed], self._risk_models(), service)
        )

    def names(self) -> Any:
        with self._open() as history:
            return plain(history.names())

    def sidecar(self) -> Any:
        with self._open() as history:
            notes = history.sidecar_notes()
        linked = notes._replace(trace_url=notes.trace_url and link_template(notes.trace_url))
        return plain(linked) | {"keeps_content": keeps_content(self.location)}

    @validate_call
    def guidelines(self, *, service: Name = None) -> Any:
        with opening.opened(self.location) as db:
            found = all_guidelines(db)
        return plain(
            GuidelineView(each.id, *agent, each.text)
            for agent, own in found.items()
            for each in own
            if service in (None, agent[0])
        )

    @validate_call
    def review(self, *, since: When = None, until: When = None, service: Name = None, limit: Limit) -> Json:
        with self._open() as history:
            return self._runs_json(history.of_service(service).riskiest(parse_period(since, until), limit))

    @validate_call
    def traces(self, *, ids: TraceIds) -> Json:
        with self._open() as history:
            pages = (history.runs(RunFilter(trace_id=parse_trace_id(each))) for each in ids.split(","))
            return self._runs_json(run for page in pages for run in page.runs)

    @validate_call
    def turns(self, *, conversation: Name, service: Name = "") -> Any:
        with self._open() as history:
            return plain(history.turn_summaries(service or "", conversation or ""))

    def _group_json(self, group: FailureGroup) -> Any:
        return plain(group)

    def _runs_json(self, runs: Iterable[StoredRun]) -> Json:
        return {"runs": packed(runs)}

    def _page_of_runs(self, history: History, wanted: RunFilter, limit: int, cursor: str | None) -> Json:
        total = None if cursor else history.count(wanted)
        return super()._page_of_runs(history, wanted, limit, cursor) | {"total": total}
