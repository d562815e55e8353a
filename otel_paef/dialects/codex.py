"""Codex CLI. Among hundreds of internal spans, a few carry the events and log records that say what it did.

It records the user's words and each tool's arguments and result, but no prompt and no reply.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from otel_paef.dialects.dialect import Dialect, Parents, RawPrompt
from otel_paef.dialects.envelopes import fill_result
from otel_paef.dialects.loose import first_text, parse_whole, shown
from otel_paef.dialects.usage import read_usage
from otel_paef.model.step import Error, Kind, Step, ToolCall
from otel_paef.otlp.span import Attributes, Span

_TOOL_RESULT = "codex.tool_result"
_EXIT = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,10})$", re.MULTILINE)


def identify(span: Span) -> Step | None:
    if span.name == "session_task.turn":
        return Step(Kind.AGENT, "codex", ends_run=True)
    if span.name == "turn/start":
        return Step(Kind.OTHER, fragment=True)  # the trace's root, which ends as soon as the turn has begun
    if span.name == "codex.sampling":
        return Step(Kind.MODEL)
    if span.events and (result := _fields(span, _TOOL_RESULT)):
        name, call_id = first_text(result, "tool_name"), first_text(result, "call_id")
        return Step(Kind.TOOL, name or "", call_id=call_id, arguments=parse_whole(result.get("arguments")))
    return None


def _events(span: Span, name: str) -> Iterator[Attributes]:
    """The span's events of one name. An event's own name is the place in the source code that sent it."""
    return (event.attributes for event in span.events if event.attributes.get("event.name") == name)


def _fields(span: Span, name: str) -> Attributes:
    """The fields of an event.

    Each event is sent twice: on the span without content, and as a log record with it.
    """
    return {key: value for fields in _events(span, name) for key, value in fields.items()}


def gather(found: Mapping[Span, Step], parents: Parents) -> None:
    """Gathers what is recorded of each model call.

    A model call's request, usage and tool calls are not inside its span but under that span's parent.
    """
    if any(step.kind is Kind.AGENT for step in found.values()):
        for known in found.values():
            known.fragment = False
    around = {parents[span]: step for span, step in found.items() if step.kind is Kind.MODEL}
    around.pop(None, None)
    request = None
    for span, parent in parents.items():
        if span.events:
            request = shown(first_text(_fields(span, "codex.user_prompt"), "prompt")) or request
        model = around.get(span) or around.get(parent)
        if model is None:
            continue
        around[span] = model
        model.name = model.name or span.text("model") or ""
        read_usage(model, span.attributes)
        step = found.get(span)
        if step is model and request:
            span.attributes["user_prompt"], request = request, None
        elif step and step.kind is Kind.TOOL:
            model.calls.append(ToolCall(step.call_id, step.name, step.arguments))
        for attempt in _events(span, "codex.api_request"):
            message = first_text(attempt, "error.message")
            model.error = Error("", message, "the record of its request") if message else None


def fill(span: Span, step: Step) -> RawPrompt | None:
    if step.kind is Kind.TOOL:
        result = _fields(span, _TOOL_RESULT)
        fill_result(step, _command_result(result.get("output")))
        step.lossy |= result.get("output_truncated") is True
        if str(result.get("success")).lower() == "false":
            step.error = Error("", step.output or "", "its `success` flag")
    elif step.kind is Kind.MODEL:
        step.lossy = True
    request = span.text("user_prompt")
    return [request] if request else None


def _command_result(output: Any) -> Any:
    """Reads a command's output and exit code.

    A command's output comes after a header that holds its exit code, and a time that never repeats.
    """
    header, found, printed = output.partition("\nOutput:\n") if isinstance(output, str) else ("", "", "")
    exited = _EXIT.search(header) if found else None
    return {"exit_code": int(exited[1]), "output": printed} if exited else output


DIALECT = Dialect(identify, fill, scope="codex", gather=gather)
