"""What was said in a sidecar's run, from the content that it kept."""

from typing import Any

from otel_paef.content.opening import open_content
from otel_paef.core import stages
from otel_paef.model.results import Evaluation
from otel_paef.reports.content import RunContent, content_of
from otel_paef.reports.trace_link import trace_link
from otel_paef.store.errors import HistoryError, NotFoundError
from otel_paef.store.opening import opened
from otel_paef.store.settings import Location
from otel_paef.store.sidecar_notes import read_notes
from otel_paef.verdicts.settings import EvaluationSettings


class NotKeptError(NotFoundError):
    """Raised when a run's content is not kept. The message says in one line how to get it."""


def keeps_content(location: Location) -> bool:
    """Whether a sidecar has been told to keep content there."""
    try:
        with open_content(location) as store:
            return store is not None
    except HistoryError:  # Asking for a run's content names the fault, and all else works without it.
        return True


def kept_content(location: Location, run: Evaluation, trace_url: str | None = None) -> RunContent:
    """A run's kept content.

    Raises NotKeptError, whose message links to the backend by `trace_url`, or else by the sidecar's.
    """
    with open_content(location) as store:
        kept = store.run(run.trace_id) if store else None
    if kept:
        trace = stages.Trace(bytes.fromhex(run.trace_id), kept.spans, kept.logs)
        if inspection := stages.inspect(trace, stages.Context(EvaluationSettings(), b"")):
            return content_of(inspection.graph, run, kept.reasoning, kept.instruction)
        cause = "Masking has left no step of this run to read"
    elif store:
        cause = "This run's content was not chosen, or has expired or been deleted"
    else:
        cause = "No content is kept unless `otel-paef serve` has --keep-content 7d"
    with opened(location) as db:
        trace_url = trace_url or read_notes(db).trace_url
    if trace_url:
        link = trace_link(trace_url, run.trace_id, run.root_cause or run.top_span_id)
        raise NotKeptError(f"{cause}. Read it at {link}")
    raise NotKeptError(f"{cause}. With a trace file: `otel-paef show {run.trace_id} FILE --content`")


def content_json(content: RunContent) -> dict[str, Any]:
    steps = [
        {
            "span_id": span_id,
            "earlier": [passage._asdict() for passage in step.earlier],
            "heard": step.heard,
            "passages": [passage._asdict() for passage in step.passages],
            "cited": [passage._asdict() for passage in step.cited],
        }
        for span_id, step in content.steps.items()
    ]
    return content._asdict() | {"steps": steps}
