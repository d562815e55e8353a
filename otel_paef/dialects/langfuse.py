"""The Langfuse SDK's observations: its decorator, its OpenAI wrapper and its LangChain handler."""

from typing import Any

from otel_paef.dialects import genai
from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.dialects.functions import fill_function, typed_step
from otel_paef.dialects.langchain import fill_metadata, node_step
from otel_paef.dialects.loose import as_dict, as_list, first, parse_value, unquoted
from otel_paef.dialects.messages import to_call
from otel_paef.dialects.model_call import names_held_history, read_finish, read_tools
from otel_paef.dialects.usage import read_usage_object
from otel_paef.model.step import Error, Kind, Step, as_text
from otel_paef.otlp.span import Span

_TYPE = "langfuse.observation.type"
_OUTPUT = "langfuse.observation.output"
_METADATA = "langfuse.observation.metadata."


def identify(span: Span) -> Step | None:
    if "gen_ai.operation.name" in span.attributes:  # another instrumentation's span, with Langfuse's notes
        return None
    name = span.text("gen_ai.tool.name") or span.name
    step = typed_step(span.text(_TYPE) or "", name, span.text("langfuse.observation.model.name"))
    step.reviews |= span.name == "experiment-item-evaluation"
    node = unquoted(span.attributes.get(f"{_METADATA}langgraph_node"))
    if node and step.kind in (Kind.AGENT, Kind.OTHER):  # it calls anything an agent with that in its name
        step = node_step(span, node, span.text(_OUTPUT))
        step.name = "" if step.node else name  # the JavaScript handler gave a tool's observation no type
    return step


def fill(span: Span, step: Step) -> RawPrompt | None:
    attributes = span.attributes
    fill_metadata(step, attributes, _METADATA)
    call_id = first(attributes, f"{_METADATA}tool_call_id", "gen_ai.tool.call.id")
    step.call_id = step.call_id or unquoted(call_id) or None
    step.finish = read_finish(
        first(attributes, f"{_METADATA}finish_reason", "gen_ai.response.finish_reasons")
    )
    read_usage_object(step, attributes.get("langfuse.observation.usage_details"))
    prompt = fill_function(step, attributes.get("langfuse.observation.input"), attributes.get(_OUTPUT))
    if step.kind is Kind.MODEL:
        prompt = _fill_beside_content(span, step, prompt)
    elif isinstance(step.arguments, dict) and step.arguments.keys() == {"input"}:
        step.arguments = as_dict(step.arguments["input"]) or step.arguments  # the Claude Agent SDK's wrapper
    level, message = span.text("langfuse.observation.level"), span.text("langfuse.observation.status_message")
    if level == "ERROR":
        step.error = Error("", message or "", "its level of `ERROR`")
    # The LangChain handler records an interrupt as a status message with no output.
    step.interrupted = level == "DEFAULT" and message is not None and _OUTPUT not in attributes
    if prompt and (offered := [item["content"] for item in prompt if _is_tool_definition(item)]):
        read_tools(step, None if step.lossy else as_text(offered))
        return [item for item in prompt if not _is_tool_definition(item)]
    return prompt


def _fill_beside_content(span: Span, step: Step, prompt: RawPrompt | None) -> RawPrompt | None:
    """Reads what a call has outside its input and output. In a download, that is its original attributes."""
    attributes = span.attributes
    parameters = as_dict(parse_value(attributes.get("langfuse.observation.model.parameters")))
    step.continues |= names_held_history(parameters) or genai.has_held_history(attributes)
    if step.tools is None:
        read_tools(step, attributes.get("gen_ai.tool.definitions"))
    if not (step.calls or step.hosted or step.recounts):
        calls = as_list(parse_value(attributes.get("langfuse.observation.tool_calls")))
        step.calls = [to_call(as_dict(call)) for call in calls]
    instructions = parse_value(attributes.get("gen_ai.system_instructions"))
    if prompt and instructions and as_dict(prompt[0]).get("role") != "system":
        return [{"role": "system", "parts": instructions}, *prompt]
    return prompt


def _is_tool_definition(item: Any) -> bool:
    """Whether a message is really a tool's definition.

    The LangChain handler appends the tools on offer to the prompt, as messages.
    """
    message = as_dict(item)
    is_bare = message.get("role") == "tool" and "tool_call_id" not in message
    return is_bare and isinstance(message.get("content"), dict)


DIALECT = Dialect(identify, fill, marks=(_TYPE,))
