"""Claude Code. Its spans give the structure; content is in span events and in log records on the turn.

No prompt is recorded but the user's own words, so every model call counts as lossy.
"""

from bisect import bisect_left
from collections.abc import Mapping
from datetime import datetime
from operator import attrgetter

from otel_paef.dialects import genai
from otel_paef.dialects.dialect import Dialect, Parents, RawPrompt
from otel_paef.dialects.envelopes import fill_result
from otel_paef.dialects.loose import first, first_text, parse_whole, shown
from otel_paef.dialects.model_call import read_finish
from otel_paef.dialects.usage import read_usage_object
from otel_paef.model.step import Error, Kind, Step, ToolCall
from otel_paef.otlp.span import Attributes, Event, Span

_AGENT = "claude-code"
_END = attrgetter("end_ns")


def identify(span: Span) -> Step | None:
    match span.text("span.type"):
        case "interaction":
            return Step(Kind.AGENT, _AGENT)
        case "llm_request" if span.text("llm_request.context") != "standalone":  # such as making a title
            return Step(Kind.MODEL, span.text("gen_ai.request.model", "model") or "")
        case "tool":
            call_id = span.text("gen_ai.tool.call.id", "tool_use_id")
            return Step(Kind.TOOL, span.text("gen_ai.tool.name", "tool_name") or "", call_id=call_id)
    return Step(Kind.OTHER)


def gather(found: Mapping[Span, Step], parents: Parents) -> None:
    tools = {step.call_id: step for step in found.values() if step.kind is Kind.TOOL and step.call_id}
    models = sorted((span for span, step in found.items() if step.kind is Kind.MODEL), key=_END)
    for span in found:
        for event in span.events:
            name = event.name.removeprefix("claude_code.")
            if name == "tool_result" and (tool := tools.get(str(event.attributes.get("tool_use_id")))):
                tool.arguments = parse_whole(event.attributes.get("tool_input"))
            elif name == "assistant_response" and (model := _nearest(models, event)):
                found[model].output = shown(first_text(event.attributes, "response"))

    latest_model: dict[Span | None, Step] = {}
    for span, step in found.items():
        parent = parents[span]
        around = found.get(parent) if parent else None
        if step.kind is Kind.MODEL:
            if parent and parent not in latest_model and (request := shown(parent.text("user_prompt"))):
                span.attributes["user_prompt"] = request
            latest_model[parent] = step
        elif step.kind is Kind.TOOL:
            if step.arguments is None and (command := span.text("full_command")):
                step.arguments = {"command": command}
            if asker := latest_model.get(parent):
                asker.calls.append(ToolCall(step.call_id, step.name, step.arguments))
        elif around and around.kind is Kind.TOOL:
            _read_phase(span.attributes, around)


def _nearest(models: list[Span], event: Event) -> Span | None:
    """The model call that ended nearest to the time at which a reply was logged."""
    try:
        logged_ns = datetime.fromisoformat(str(event.attributes.get("event.timestamp"))).timestamp() * 1e9
    except ValueError:
        return models[-1] if models else None
    index = bisect_left(models, logged_ns, key=_END)
    return min(models[max(0, index - 1) : index + 1], key=lambda s: abs(s.end_ns - logged_ns), default=None)


def _read_phase(phase: Attributes, tool: Step) -> None:
    """Reads one phase of a tool call.

    A tool's span has one child for the wait for permission, and one for the work.
    """
    if phase.get("decision") == "reject":
        tool.interrupted = True
    elif phase.get("success") is False:
        kind, message = (first_text(phase, key) or "" for key in ("error_class", "error"))
        tool.error = Error(kind, message, "the error status of a span inside it", kind == "ShellError")


def fill(span: Span, step: Step) -> RawPrompt | None:
    attributes = span.attributes
    if step.kind is Kind.TOOL:
        for event in span.events:
            if event.name == "tool.output":
                fill_result(step, first(event.attributes, "output", "content", "diff"))
        return None
    if step.kind is not Kind.MODEL:
        return None
    genai.fill(span, step)
    step.lossy = True
    step.tools = None  # the list leaves out the tools that are loaded on demand
    step.finish = step.finish or read_finish(attributes.get("stop_reason"))
    step.output = step.output or shown(span.text("response.model_output"))
    read_usage_object(step, attributes)
    if attributes.get("success") is False:
        step.error = Error("", span.text("error") or "", "its `success` flag")
    request = span.text("user_prompt")
    return [request] if request else None


DIALECT = Dialect(identify, fill, marks=("span.type",), scope="com.anthropic.claude_code", gather=gather)
