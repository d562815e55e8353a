"""OpenInference: flattened messages, beside the provider's raw JSON in `input.value` and `output.value`."""

import re
from typing import Any

from otel_paef.dialects.api_bodies import read_response
from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.dialects.functions import fill_function, wrapper_answer
from otel_paef.dialects.langchain import fill_metadata, node_step
from otel_paef.dialects.loose import as_dict, as_list, first, parse_value, unflatten
from otel_paef.dialects.model_call import (
    HELD_HISTORY_KEYS,
    fill_output,
    is_forced,
    names_held_history,
    read_finish,
    read_json,
    read_tools,
)
from otel_paef.dialects.usage import read_usage_object
from otel_paef.model.step import Kind, Step, ToolDefinition
from otel_paef.otlp.span import Attributes, Span

MARKS = ("openinference.span.kind",)
_REVIEWERS = ("GUARDRAIL", "EVALUATOR")
_NODE = re.compile(r'"langgraph_node": ?"([^"]*)"')
_HOSTED_TOOL = re.compile(
    r'"(?:\w+_search_call|code_interpreter_call|mcp_call|server_tool_use|mcp_tool_use)"'
)
_HOSTED_TOOL_SIGNS = ("_search_call", "code_interpreter_call", '"mcp_', "server_tool_use")
_KINDS = {"LLM": Kind.MODEL, "TOOL": Kind.TOOL, "RETRIEVER": Kind.TOOL, "AGENT": Kind.AGENT}
_HIDDEN = "__REDACTED__"


def identify(span: Span) -> Step | None:
    declared = span.text("openinference.span.kind")
    if declared is None:
        # An attribute limit can drop the kind and leave the messages.
        lost = span.dropped_attributes and any(
            key.startswith("llm.input_messages.") for key in span.attributes
        )
        return Step(Kind.MODEL, span.text("llm.model_name") or "") if lost else None
    kind = _KINDS.get(declared.upper(), Kind.OTHER)
    if kind is Kind.MODEL:
        return Step(kind, span.text("llm.model_name") or "")
    # LangChain's instrumentation calls anything an agent that has "agent" in its name.
    if kind is not Kind.OTHER and (tool := span.text("tool.name")):
        return Step(Kind.TOOL, tool)
    if kind is Kind.TOOL:
        return Step(kind, span.name, handoff=span.name.startswith("handoff to "))
    if declared == "EMBEDDING":
        return Step(Kind.TOOL, "embeddings", auxiliary=True)
    if declared == "DECISION":  # a model that picks among given options, and writes no reply
        return Step(kind, span.name, planning=True)
    if declared in _REVIEWERS:
        return Step(kind, span.name, reviews=True)
    if node := _NODE.search(span.text("metadata") or ""):
        return node_step(span, node[1], span.text("output.value"))
    return Step(kind, span.text("agent.name") or span.name)


def fill(span: Span, step: Step) -> RawPrompt | None:
    if step.planning and step.kind is Kind.OTHER:
        return _fill_decision(span, step)
    if step.kind is Kind.AGENT or step.kind is Kind.OTHER:
        step.output = wrapper_answer(span.text("output.value"))
        return None
    if metadata := span.attributes.get("metadata"):
        fill_metadata(step, as_dict(parse_value(metadata)))
    if step.kind is Kind.TOOL:
        _fill_tool(span, step)
        return None
    return _fill_model(span, step)


def _shown(span: Span, key: str) -> str | None:
    value = span.attributes.get(key)
    return value if value and isinstance(value, str) and value != _HIDDEN else None


def _visible_items(span: Span, prefix: str) -> list[dict[str, Any]]:
    items = unflatten(span.attributes, prefix)
    for index, item in enumerate(items):
        if _HIDDEN in item.values():
            items[index] = {key: value for key, value in item.items() if value != _HIDDEN}
    return items


def _fill_tool(span: Span, step: Step) -> None:
    step.call_id = span.text("tool.id", "tool_call.id") or step.call_id
    if step.handoff:
        return
    documents = [item.get("document.content") for item in _visible_items(span, "retrieval.documents.")]
    result = documents if any(documents) else _shown(span, "output.value")
    fill_function(step, _shown(span, "input.value"), result)
    description, schema = _shown(span, "tool.description"), _shown(span, "tool.parameters")
    if description or schema:
        is_schema = schema is not None and '"properties"' in schema
        step.tools = {step.name: ToolDefinition(description or "", schema if is_schema else None)}


def _fill_decision(span: Span, step: Step) -> RawPrompt | None:
    step.model, step.output = span.text("decision.model_name") or "", _shown(span, "output.value")
    counts = {side: span.attributes.get(f"decision.token_count.{side}") for side in ("input", "output")}
    read_usage_object(step, counts)
    given = _shown(span, "input.value")
    return [{"role": "input", "content": given}] if given else None


def _fill_model(span: Span, step: Step) -> RawPrompt | None:
    attributes = span.attributes
    step.finish = read_finish(attributes.get("llm.finish_reason"))
    replies, raw_output = _visible_items(span, "llm.output_messages."), _shown(span, "output.value") or ""
    are_choices = len(replies) > 1 and ('"choices"' in raw_output or '"generations"' in raw_output)
    fill_output(step, replies[:1] if are_choices else replies or _completion(span))
    is_incomplete = span.dropped_attributes or not (step.calls or (step.finish and step.output))
    if is_incomplete or '"logprob"' in raw_output or _names_a_hosted_tool(raw_output):
        _fill_from_response(step, read_json(step, raw_output))
    if not span.dropped_attributes:
        read_tools(step, _tool_schemas(attributes))
    parameters = span.text("llm.invocation_parameters") or ""
    if '"tool_choice"' in parameters:
        step.forced_tool = is_forced(as_dict(parse_value(parameters)).get("tool_choice"))
    if any(map(parameters.__contains__, HELD_HISTORY_KEYS)):
        step.continues = names_held_history(as_dict(parse_value(parameters)))
    prompt: RawPrompt = _visible_items(span, "llm.input_messages.")
    if span.dropped_attributes or not prompt:
        return _raw_prompt(read_json(step, _shown(span, "input.value"))) or prompt or _text_prompt(span)
    raw_input = _shown(span, "input.value") or ""
    step.lossy |= raw_input.startswith(("{", "[")) and not raw_input.endswith(("}", "]"))
    return prompt


def _text_prompt(span: Span) -> RawPrompt | None:
    """A completions API's first prompt. Earlier versions list the texts in one attribute."""
    texts = as_list(span.attributes.get("llm.prompts")) or [_shown(span, "llm.prompts.0.prompt.text")]
    return texts[:1] if isinstance(texts[0], str) and texts[0] != _HIDDEN else None


def _completion(span: Span) -> list[Any]:
    text = _shown(span, "llm.choices.0.completion.text")
    return [{"role": "assistant", "content": text}] if text else []


def _names_a_hosted_tool(response: str) -> bool:
    """Whether a response names a hosted tool.

    The pattern is slow, since it starts at every quotation mark.
    """
    return any(map(response.__contains__, _HOSTED_TOOL_SIGNS)) and _HOSTED_TOOL.search(response) is not None


def _tool_schemas(attributes: Attributes) -> list[Any]:
    schemas: list[Any] = []
    while (schema := attributes.get(f"llm.tools.{len(schemas)}.tool.json_schema")) is not None:
        schemas.append(schema)
    return schemas


def _fill_from_response(step: Step, response: Any) -> None:
    """Reads the provider's own reply, which outlives the flattened keys and holds more than they do."""
    if isinstance(response, list) and len(response) == 1 and "output" in as_dict(response[0]):
        response = response[0]  # the Agents SDK keeps a streamed reply as a list of one response
    whole = Step(Kind.MODEL)
    read_response(whole, response or None)
    step.finish = whole.finish or step.finish
    step.token_probability, step.hosted = whole.token_probability, whole.hosted
    step.lossy |= whole.lossy
    if whole.hosted or (step.output is None and not step.calls):
        step.output, step.calls = whole.output, whole.calls
        step.empty_output |= whole.empty_output


def _raw_prompt(request: Any) -> RawPrompt:
    messages = as_list(first(request, "messages", "input") if isinstance(request, dict) else request)
    if isinstance(request, dict) and any(str(item).startswith("ChatMessage(") for item in messages[:1]):
        return []  # reprs
    return messages[0] if messages and isinstance(messages[0], list) else messages


DIALECT = Dialect(identify, fill, MARKS)
