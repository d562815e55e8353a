"""Strands Agents: the GenAI conventions, with a tool's arguments and result in span events."""

from typing import Any

from otel_paef.dialects import genai
from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.dialects.envelopes import fill_result
from otel_paef.dialects.loose import as_dict, as_list, parse_value, parse_whole, shown
from otel_paef.model.step import Error, Kind, Step, ToolDefinition
from otel_paef.otlp.span import Span


def identify(span: Span) -> Step | None:
    is_strands = span.text("gen_ai.system", "gen_ai.provider.name") == "strands-agents"
    return genai.identify(span) if is_strands else None


def fill(span: Span, step: Step) -> RawPrompt | None:
    prompt = genai.fill(span, step)
    if step.kind is not Kind.TOOL:
        return prompt
    for event in span.events:
        fields = event.attributes
        if event.name == "gen_ai.tool.message" and step.arguments is None:
            step.arguments = parse_whole(shown(fields.get("content")))
        elif event.name == "gen_ai.choice" and step.output is None:
            fill_result(step, fields.get("message"))
        elif "gen_ai.output.messages" in fields and step.output is None:
            fill_result(step, _first_part(fields["gen_ai.output.messages"]).get("response"))
    if span.text("gen_ai.tool.status") == "error":
        step.error = Error("", step.output or "", "its `gen_ai.tool.status`")
    if schema := span.text("gen_ai.tool.json_schema"):
        step.tools = {step.name: ToolDefinition(span.text("gen_ai.tool.description") or "", schema)}
    return None


def _first_part(messages: Any) -> dict[str, Any]:
    parts = (part for item in as_list(parse_value(messages)) for part in as_list(as_dict(item).get("parts")))
    return as_dict(next(parts, None))


DIALECT = Dialect(identify, fill, marks=genai.MARKS)
