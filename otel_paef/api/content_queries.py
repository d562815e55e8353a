"""The queries whose answers hold prompts, arguments and results. Over HTTP, each needs a token."""

from contextlib import suppress
from typing import Any

from pydantic import validate_call

from otel_paef.api.page_queries import TraceIds
from otel_paef.api.queries import Id, Json, Limit, Queries
from otel_paef.model.results import Evaluation
from otel_paef.reports.brief import EXAMPLES, BriefExample
from otel_paef.reports.content import RunContent
from otel_paef.reports.html.shapes import plain
from otel_paef.reports.kept_content import NotKeptError, content_json, kept_content
from otel_paef.store.errors import NotFoundError
from otel_paef.store.parsing import parse_group_id, parse_trace_id


class ContentQueries(Queries):
    @validate_call
    def content(self, *, trace_id: Id) -> Json:
        return content_json(self.run_content(trace_id))

    @validate_call
    def for_page(self, *, ids: TraceIds) -> Any:
        """The content of those of these traces whose content is kept."""
        kept = {}
        for trace_id in ids.split(","):
            with suppress(NotFoundError):
                kept[trace_id] = self.run_content(trace_id)
        return plain(kept)

    def run_content(self, trace_id: str) -> RunContent:
        """The content of the trace's latest run. Raises NotKeptError, which says how to get it."""
        with self._open() as history:
            run = history.trace(parse_trace_id(trace_id))[-1].evaluation
        return kept_content(self.location, run)

    @validate_call
    def cases(self, *, group: Id, limit: Limit = 20) -> Json:
        from otel_paef.offline.kept_cases import kept_cases

        file = kept_cases(self.location, parse_group_id(group), limit).file()
        return file.model_dump(mode="json", exclude_none=True)

    def _examples(self, runs: list[Evaluation]) -> tuple[list[BriefExample], str]:
        kept, missing = [], ""
        for run in runs:
            try:
                kept.append(BriefExample(run, kept_content(self.location, run)))
            except NotKeptError as error:
                missing = missing or f"{error}."
            if len(kept) == EXAMPLES:
                break
        return (kept, "") if kept else (list(map(BriefExample, runs)), missing)
