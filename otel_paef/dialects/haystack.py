"""Haystack's own tracer: an agent's model and tool calls, and a pipeline's components."""

from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.dialects.functions import fill_function
from otel_paef.dialects.loose import as_dict, as_list, parse_whole
from otel_paef.model.step import Error, Kind, Step
from otel_paef.otlp.span import Span

_AGENT, _TOOL, _COMPONENT = "haystack.agent.max_steps", "haystack.tool.name", "haystack.component.type"
_MODEL_CALL = "haystack.agent.step.llm"


def identify(span: Span) -> Step | None:
    if span.name == _MODEL_CALL:
        return Step(Kind.MODEL)
    if tool := span.text(_TOOL):
        return Step(Kind.TOOL, tool)
    if _AGENT in span.attributes:
        return Step(Kind.AGENT)
    component, name = span.text(_COMPONENT) or "", span.text("haystack.component.name") or ""
    if component.endswith("Generator"):
        return Step(Kind.MODEL, name)
    if component.endswith("Retriever"):
        return Step(Kind.TOOL, name)
    if component.endswith("Embedder"):
        return Step(Kind.TOOL, name, auxiliary=True)
    return Step(Kind.OTHER) if component or span.name == "haystack.pipeline.run" else None


def fill(span: Span, step: Step) -> RawPrompt | None:
    prefix = "haystack.agent" if step.kind is Kind.AGENT else span.name.removesuffix(".run")
    given, returned = span.attributes.get(f"{prefix}.input"), span.attributes.get(f"{prefix}.output")
    if _COMPONENT in span.attributes and step.kind is Kind.TOOL:
        documents = as_list(as_dict(parse_whole(returned)).get("documents"))
        given = as_dict(parse_whole(given)).get("query")
        returned = returned and [as_dict(document).get("content") for document in documents]
    prompt = fill_function(step, given, returned)
    if span.attributes.get("haystack.tool.error") is True:
        step.error = Error("", step.output or "", "its `haystack.tool.error`")
    return prompt


DIALECT = Dialect(
    identify, fill, scope="haystack", own_marks=(_AGENT, _TOOL, _COMPONENT, f"{_MODEL_CALL}.input")
)
