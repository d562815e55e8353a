"""The `ai.*` attributes of the Vercel AI SDK up to version 6. Version 7 writes the GenAI conventions."""

from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.dialects.envelopes import fill_result
from otel_paef.dialects.loose import as_list, first, parse_whole
from otel_paef.dialects.model_call import fill_output, is_forced, read_finish, read_json, read_tools
from otel_paef.model.step import Kind, Step
from otel_paef.otlp.span import Span


def identify(span: Span) -> Step | None:
    operation = span.text("ai.operationId")
    if operation is None:
        return None
    agent = span.text("ai.telemetry.functionId") or ""
    if operation == "ai.toolCall":
        return Step(Kind.TOOL, span.text("ai.toolCall.name") or "", agent=agent)
    if operation.endswith((".doGenerate", ".doStream")):
        return Step(Kind.MODEL, span.text("ai.model.id") or "", agent=agent)
    if operation.endswith(".doEmbed"):
        return Step(Kind.TOOL, "embeddings", auxiliary=True)
    if operation.startswith(("ai.generate", "ai.stream")):
        return Step(Kind.AGENT, agent, agent=agent)
    return Step(Kind.OTHER)


def fill(span: Span, step: Step) -> RawPrompt | None:
    attributes = span.attributes
    if step.kind is Kind.TOOL:
        step.call_id = span.text("ai.toolCall.id")
        step.arguments = parse_whole(first(attributes, "ai.toolCall.args", "ai.toolCall.input"))
        fill_result(step, first(attributes, "ai.toolCall.result", "ai.toolCall.output"))
        return None
    text = span.text("ai.response.text", "ai.response.object")
    calls = read_json(step, attributes.get("ai.response.toolCalls"))
    fill_output(step, [{"role": "assistant", "content": text, "tool_calls": calls}])
    step.finish = read_finish(attributes.get("ai.response.finishReason"))
    step.forced_tool = is_forced(attributes.get("ai.prompt.toolChoice"))
    read_tools(step, attributes.get("ai.prompt.tools"))
    return as_list(read_json(step, attributes.get("ai.prompt.messages"))) or None


DIALECT = Dialect(identify, fill, marks=("ai.operationId",))
