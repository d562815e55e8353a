"""Spring AI. Its model calls follow the GenAI conventions; its own spans have a `spring.ai.kind`."""

from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.dialects.functions import fill_function
from otel_paef.model.step import Kind, Step, ToolDefinition
from otel_paef.otlp.span import Span

_KIND = "spring.ai.kind"


def identify(span: Span) -> Step | None:
    match span.text(_KIND):
        case "tool_call":
            name = span.text("spring.ai.tool.definition.name", "gen_ai.tool.name")
            return Step(Kind.TOOL, name or span.name.partition(" ")[2])
        case "chat_client":
            return Step(Kind.AGENT, span.text("gen_ai.agent.name") or "")
        case "vector_store" if span.text("db.operation.name") == "query":
            return Step(Kind.TOOL, "retrieval")
    return Step(Kind.OTHER)


def fill(span: Span, step: Step) -> RawPrompt | None:
    if step.kind is not Kind.TOOL:
        return None
    step.call_id = span.text("spring.ai.tool.call.id", "gen_ai.tool.call.id")
    if schema := span.text("spring.ai.tool.definition.schema"):
        description = span.text("spring.ai.tool.definition.description") or ""
        step.tools = {step.name: ToolDefinition(description, schema)}
    given = span.text("spring.ai.tool.call.arguments", "gen_ai.tool.call.arguments")
    given = given or span.text("db.vector.query.content")
    return fill_function(step, given, span.text("spring.ai.tool.call.result", "gen_ai.tool.call.result"))


DIALECT = Dialect(identify, fill, marks=(_KIND,))
