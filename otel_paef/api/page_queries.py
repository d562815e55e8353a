"""What the live page asks of the history. The answers have the page's own shapes, which may change."""

from collections.abc import Iterable

from pydantic import validate_call

from otel_paef.api.queries import Json, Queries, When
from otel_paef.reports.html.overview import group_view, overview
from otel_paef.reports.html.payload import packed
from otel_paef.reports.legible import legible
from otel_paef.store.history import History
from otel_paef.store.parsing import parse_period
from otel_paef.store.report import FailureGroup, StoredRun
from otel_paef.store.run_queries import RunFilter

_SAMPLED_RUNS = 200
"""The share of propagated failures is counted in this many runs, the latest failed ones first."""


class PageQueries(Queries):
    """The API's queries with groups and runs as the page's script reads them, and two of the page's own."""

    @validate_call
    def overview(self, *, since: When = None, until: When = None) -> Json:
        with self._open() as history:
            report = history.report(self.measures, parse_period(since, until), _SAMPLED_RUNS)
        return overview(report, [run.evaluation for run in report.listed], self._risk_models())

    def names(self) -> Json:
        with self._open() as history:
            return {kind: list(map(legible, names)) for kind, names in history.names().items()}

    def _group_json(self, group: FailureGroup) -> Json:
        return group_view(group)

    def _runs_json(self, runs: Iterable[StoredRun]) -> Json:
        return {"runs": packed(runs)}

    def _page_of_runs(self, history: History, wanted: RunFilter, limit: int, cursor: str | None) -> Json:
        total = None if cursor else history.count(wanted)
        return super()._page_of_runs(history, wanted, limit, cursor) | {"total": total}
