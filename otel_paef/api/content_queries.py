"""The queries whose answers hold prompts, arguments and results. Over HTTP, each needs a token."""

from pydantic import validate_call

from otel_paef.api.queries import Id, Json, Queries
from otel_paef.reports.content import RunContent
from otel_paef.reports.kept_content import content_json, kept_content
from otel_paef.store.parsing import parse_trace_id


class ContentQueries(Queries):
    @validate_call
    def content(self, *, trace_id: Id) -> Json:
        return content_json(self.run_content(trace_id))

    def run_content(self, trace_id: str) -> RunContent:
        """Of the trace's latest run. Raises NotKeptError, which says how to get it."""
        with self._open() as history:
            run = history.trace(parse_trace_id(trace_id))[-1].evaluation
        return kept_content(self.location, run)
