"""OpenLLMetry: the GenAI conventions with envelopes around tools, and its older flattened messages."""

from typing import Any

from otel_paef.dialects import genai
from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.dialects.envelopes import fill_result
from otel_paef.dialects.langchain import fill_metadata
from otel_paef.dialects.loose import as_dict, first, parse_whole, unflatten
from otel_paef.dialects.messages import calls_in_content
from otel_paef.dialects.model_call import fill_output, read_json, read_tools
from otel_paef.model.step import Kind, Step
from otel_paef.otlp.span import Span

_SPAN_KINDS = {"tool": Kind.TOOL, "agent": Kind.AGENT, "workflow": Kind.AGENT}
_MARKS = ("traceloop.span.kind", "traceloop.workflow.name", "llm.request.type", "gen_ai.prompt.0.role")


def identify(span: Span) -> Step | None:
    request_type = span.text("llm.request.type")
    if request_type == "embedding":
        return Step(Kind.TOOL, "embeddings", auxiliary=True)
    if request_type == "rerank":
        return Step(Kind.OTHER)
    if step := genai.identify(span):
        return step
    if request_type or span.text("gen_ai.prompt.0.role"):
        return Step(Kind.MODEL)
    if kind := span.text("traceloop.span.kind"):
        return Step(_SPAN_KINDS.get(kind, Kind.OTHER), span.text("traceloop.entity.name") or "")
    return None


def fill(span: Span, step: Step) -> RawPrompt | None:
    attributes = span.attributes
    fill_metadata(step, attributes, "traceloop.association.properties.")
    if step.kind is Kind.TOOL:
        step.call_id = span.text("gen_ai.tool.call.id") or step.call_id
        step.arguments = _arguments(first(attributes, "gen_ai.tool.call.arguments", "traceloop.entity.input"))
        result = read_json(step, first(attributes, "gen_ai.tool.call.result", "traceloop.entity.output"))
        enveloped = isinstance(result, dict) and "output" in result and result.keys() <= {"output", "kwargs"}
        fill_result(step, result["output"] if enveloped else result)
        return None
    prompt = genai.fill(span, step)
    if prompt is not None or step.kind is not Kind.MODEL:
        return prompt
    if step.output is None and not step.calls:
        replies = _flattened(attributes, "gen_ai.completion.")
        fill_output(step, replies if all(map(calls_in_content, replies)) else replies[:1])
    if step.tools is None:
        read_tools(step, unflatten(attributes, "llm.request.functions."))
    return _flattened(attributes, "gen_ai.prompt.") or None


def _arguments(raw: Any) -> Any:
    value = parse_whole(raw)
    envelope = as_dict(value)
    if "input_str" in envelope:
        return parse_whole(first(envelope, "inputs", "input_str"))
    if envelope.keys() == {"args", "kwargs"}:
        return envelope["kwargs"] or envelope["args"]
    return value


def _flattened(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    return [item | {"tool_calls": unflatten(item, "tool_calls.")} for item in unflatten(attributes, prefix)]


DIALECT = Dialect(identify, fill, marks=_MARKS)
