"""Tells a span's failure from the exceptions that steer or stop a run on purpose."""

import re
from collections.abc import Collection

from otel_paef.model.step import Error
from otel_paef.otlp.span import Span

_PAUSES = """
    ApprovalRequired CallDeferred GraphBubbleUp GraphInterrupt InterruptException NodeInterrupt ParentCommand
    WaitingForEvent ToolInterruptError
"""
_CANCELS = """
    CancelledError GeneratorExit KeyboardInterrupt ClientDisconnect ClientDisconnected WebSocketDisconnect
    AbortError APIUserAbortError ResponseAborted CanceledError ModelAbortError
    OperationCanceledException TaskCanceledException
    CancellationException JobCancellationException InterruptedException ClientAbortException
    CancellationError Canceled Cancelled CANCELLED Interrupt
"""
"""A line each for Python, JavaScript, .NET, the JVM, and Swift, Go, gRPC and Ruby."""
CONTROL_FLOW_ERRORS = frozenset((*_PAUSES.split(), *_CANCELS.split()))
_CANCEL_MESSAGE = re.compile(
    r"context canceled\W*\Z|code = Canceled|(?:user|client) (?:abort|cancel)"
    r"|(?:abort|cancell?)ed by (?:the )?(?:user|client)|(?:operation|request) was aborted",
    re.I,
)
"""Go's errors have no type of their own, and JavaScript's are often a plain `Error` or `DOMException`."""
_GUARDRAIL_BLOCK = re.compile(
    r"Trip[Ww]ire|Guardrail\w*(?:Block|Trigger|Interven|Violat|Reject)|(?:Input|Output)Guardrail(?:Exception|Error)"
)
_TIMEOUT = re.compile(r"time(?:d )?out|deadline", re.I)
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
    message = str(exception.get("exception.message") or span.status_message)
    for name in (named, str(declared)):
        short = name.rpartition(".")[2]
        if short in control_flow or name in control_flow or _GUARDRAIL_BLOCK.search(short):
            return None, True
        # Several SDKs report their own timeout as a cancellation.
        if short in CONTROL_FLOW_ERRORS and (short in _PAUSES.split() or not _TIMEOUT.search(message[:300])):
            return None, True
    if not (span.failed or declared):
        return None, False  # an exception event alone may be one that the code caught
    if _CANCEL_MESSAGE.search(message[-300:]) and not _TIMEOUT.search(message[:300]):
        return None, True
    signal = "its error status" if span.failed else "its `error.type`"
    return Error(raised or str(declared or ""), message, signal), False


def http_status(span: Span) -> int | None:
    status = span.attributes.get("http.response.status_code") or span.attributes.get("http.status_code")
    return int(text) if status and (text := str(status)).isdecimal() and len(text) == 3 else None
