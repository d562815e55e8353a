"""Tells a span's failure from the exceptions that frameworks use to steer a run."""

from collections.abc import Collection

from otel_paef.model.step import Error
from otel_paef.otlp.span import Span

CONTROL_FLOW_ERRORS = frozenset(
    {
        "ApprovalRequired",
        "CallDeferred",
        "CancelledError",
        "GeneratorExit",
        "GraphBubbleUp",
        "GraphInterrupt",
        "InterruptException",
        "NodeInterrupt",
        "ParentCommand",
        "WaitingForEvent",
    }
)
_EXCEPTION_EVENTS = ("exception", "gen_ai.client.operation.exception")


def read_error(span: Span, control_flow: Collection[str]) -> tuple[Error | None, bool]:
    """The span's error, and whether it ended in control flow instead."""
    declared = span.attributes.get("error.type")
    if not (span.failed or declared or span.events):
        return None, False
    exceptions = [event.attributes for event in span.events if event.name in _EXCEPTION_EVENTS]
    exception = exceptions[-1] if exceptions else {}
    raised = str(exception.get("exception.type") or "")
    # Without an event, SDKs write the status as "Type: message" or "Type(message)".
    named = raised or span.status_message[:120].partition(":")[0].partition("(")[0]
    for name in (named, str(declared)):
        short = name.rpartition(".")[2]
        if short in CONTROL_FLOW_ERRORS or short in control_flow or name in control_flow:
            return None, True
    if not (span.failed or declared):
        return None, False  # an exception event alone may be one that the code caught
    message = str(exception.get("exception.message") or span.status_message)
    signal = "its error status" if span.failed else "its `error.type`"
    return Error(raised or str(declared or ""), message, signal), False
