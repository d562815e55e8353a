"""OpenInference: flattened messages, beside the provider's raw JSON in `input.value` and `output.value`."""

from typing import Any

from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.dialects.envelopes import fill_result
from otel_paef.dialects.langchain import fill_metadata
from otel_paef.dialects.loose import as_dict, as_list, first, parse, parse_whole, unflatten
from otel_paef.dialects.messages import to_messages
from otel_paef.dialects.model_call import (
    fill_output,
    is_forced,
    read_finish,
    read_json,
    read_logprobs,
    read_tools,
)
from otel_paef.model.step import Kind, Step, ToolDefinition, as_text
from otel_paef.otlp.span import Attributes, Span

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
    if '"langgraph_node"' in (span.text("metadata") or ""):
        return Step(Kind.OTHER)
    return Step(kind, span.text("agent.name") or span.name)


def fill(span: Span, step: Step) -> RawPrompt | None:
    if step.kind is Kind.AGENT or step.kind is Kind.OTHER:
        step.output = _wrapper_answer(span)
        return None
    if metadata := span.attributes.get("metadata"):
        fill_metadata(step, as_dict(parse(metadata).value))
    if step.kind is Kind.TOOL:
        _fill_tool(span, step)
        return None
    return _fill_model(span, step)


def _shown(span: Span, key: str) -> str | None:
    value = span.text(key)
    return None if value == _HIDDEN else value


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
    step.arguments = parse_whole(_shown(span, "input.value"))
    keys = as_dict(step.arguments).keys()
    if keys >= {"args", "kwargs"} or keys == {"kwargs"}:
        step.arguments = step.arguments["kwargs"] or step.arguments.get("args") or {}
    documents = [item.get("document.content") for item in _visible_items(span, "retrieval.documents.")]
    fill_result(step, documents if any(documents) else _shown(span, "output.value"))
    if "goto" in (step.output or "") and as_dict(parse(step.output).value).keys() >= {"graph", "goto"}:
        # a LangGraph command
        step.handoff, step.output = True, None
    description, schema = _shown(span, "tool.description"), _shown(span, "tool.parameters")
    if description or schema:
        is_schema = schema is not None and '"properties"' in schema
        step.tools = {step.name: ToolDefinition(description or "", schema if is_schema else None)}


def _fill_model(span: Span, step: Step) -> RawPrompt | None:
    attributes = span.attributes
    step.finish = read_finish(attributes.get("llm.finish_reason"))
    step.finished = "llm.token_count.completion" in attributes
    fill_output(step, _visible_items(span, "llm.output_messages."))
    raw_output = _shown(span, "output.value") or ""
    if span.dropped_attributes or not (step.calls or step.finish) or '"logprob"' in raw_output:
        _fill_from_response(step, read_json(step, raw_output))
    if not span.dropped_attributes:
        read_tools(step, _tool_schemas(attributes))
    parameters = span.text("llm.invocation_parameters") or ""
    if '"tool_choice"' in parameters:
        step.forced_tool = is_forced(as_dict(parse(parameters).value).get("tool_choice"))
    # The provider keeps the history, so the prompt here is only its end.
    step.lossy |= '"previous_response_id": "' in parameters
    prompt = _visible_items(span, "llm.input_messages.")
    if span.dropped_attributes or not prompt:
        return _raw_prompt(read_json(step, _shown(span, "input.value"))) or prompt or None
    raw_input = _shown(span, "input.value") or ""
    step.lossy |= raw_input.startswith(("{", "[")) and not raw_input.endswith(("}", "]"))
    return prompt


def _tool_schemas(attributes: Attributes) -> list[Any]:
    schemas: list[Any] = []
    while (schema := attributes.get(f"llm.tools.{len(schemas)}.tool.json_schema")) is not None:
        schemas.append(schema)
    return schemas


def _fill_from_response(step: Step, response: Any) -> None:
    """The provider's own reply, which outlives the flattened keys and holds more than they do."""
    if isinstance(response, list) and len(response) == 1 and "output" in as_dict(response[0]):
        response = response[0]  # the Agents SDK keeps a streamed reply as a list of one response
    body = as_dict(response)
    generations = [item for batch in as_list(body.get("generations")) for item in as_list(batch)]
    choice = as_dict(next(iter(as_list(body.get("choices")) or generations), None))
    details = as_dict(choice.get("generation_info")) or choice
    stopped = first(details, "finish_reason") or as_dict(body.get("incomplete_details")).get("reason")
    step.finish = read_finish(stopped) or step.finish
    step.token_probability = read_logprobs(details.get("logprobs"))
    if step.output is None and not step.calls and response:
        items = as_list(choice.get("message") or body.get("output") or response)
        fill_output(step, items if not body or choice or body.keys() & {"role", "output"} else [])


def _raw_prompt(request: Any) -> RawPrompt:
    messages = as_list(first(request, "messages", "input") if isinstance(request, dict) else request)
    if isinstance(request, dict) and any(str(item).startswith("ChatMessage(") for item in messages[:1]):
        return []  # reprs
    return messages[0] if messages and isinstance(messages[0], list) else messages


def _wrapper_answer(span: Span) -> str | None:
    output = parse(_shown(span, "output.value"))
    if not isinstance(output.value, dict | list):
        return as_text(output.value)
    last = [] if output.cut else as_list(as_dict(output.value).get("messages"))[-1:]
    return next((m.text for item in last for m in to_messages(item) if m.role == "assistant"), None)


DIALECT = Dialect(identify, fill)
