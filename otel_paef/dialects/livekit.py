"""LiveKit Agents: the GenAI conventions, in a conversation in which the user can cut the agent short."""

from otel_paef.dialects import genai
from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.dialects.functions import fill_function
from otel_paef.model.step import Error, Finish, Kind, Step
from otel_paef.otlp.span import Span

_TOOL_NAME = "lk.function_tool.name"
_DELTA = "lk.input.delta"


def identify(span: Span) -> Step | None:
    tool = span.text(_TOOL_NAME)
    return Step(Kind.TOOL, tool) if tool else genai.identify(span)


def fill(span: Span, step: Step) -> RawPrompt | None:
    prompt = genai.fill(span, step)
    step.continues |= bool(span.attributes.get(_DELTA))
    if step.finish is Finish.ERROR and not span.failed:  # its word for a cancelled reply too
        step.finish, step.interrupted = None, True
    if step.kind is Kind.TOOL:
        step.call_id = step.call_id or span.text("lk.function_tool.id")
        if step.output is None:
            given = span.text("lk.pii.function_tool.arguments", "lk.function_tool.arguments")
            fill_function(step, given, span.text("lk.pii.function_tool.output", "lk.function_tool.output"))
        if span.attributes.get("lk.function_tool.is_error") is True:
            step.error = Error("", step.output or "", "an error flag in its result")
    return prompt


DIALECT = Dialect(identify, fill, marks=(*genai.MARKS, _TOOL_NAME), scope="livekit", own_marks=(_DELTA,))
