"""Reads a whole request or response, as a provider's API or a framework's model class gives it."""

from typing import Any

from otel_paef.dialects.dialect import RawPrompt
from otel_paef.dialects.loose import as_dict, as_list, first, first_text
from otel_paef.dialects.model_call import (
    fill_output,
    is_forced,
    names_held_history,
    read_finish,
    read_logprobs,
    read_tools,
)
from otel_paef.dialects.usage import read_usage_object
from otel_paef.model.step import Step, as_text

_FINISH_KEYS = ("finish_reason", "stop_reason", "finishReason", "stopReason", "done_reason")
_DETAIL_KEYS = ("generation_info", "response_metadata", "meta")


def read_request(step: Step, request: Any) -> RawPrompt | None:
    """Returns the prompt, and reads the tools on offer into the step."""
    body = as_dict(request)
    if not body or "role" in body:
        return _messages(request) or None
    step.model = step.model or first_text(body, "model") or ""
    if step.tools is None and not step.lossy:
        read_tools(step, as_text(first(body, "tools", "functions")))
    step.forced_tool |= is_forced(body.get("tool_choice"))
    step.continues |= names_held_history(body)
    messages = _messages(first(body, "messages", "input", "contents", "prompts", "prompt"))
    instructions = first(body, "system", "instructions", "system_instruction")
    if messages and instructions:
        return [{"role": "system", "parts": as_dict(instructions).get("parts", instructions)}, *messages]
    return messages or None


def _messages(value: Any) -> RawPrompt:
    messages = as_list(value or None)
    # LangChain records a batch of prompts, and also takes a message as a pair of role and text.
    is_batch = messages and isinstance(messages[0], list) and not isinstance((messages[0] or [0])[0], str)
    return list(messages[0]) if is_batch else messages


def read_response(step: Step, response: Any) -> None:
    """Reads the first choice. What the step already has stays."""
    body = as_dict(response)
    if body.keys() == {"output"} and as_dict(body["output"]).keys() != {"message"}:
        response = body["output"]  # a tracer's wrapper around what a function returned
        body = as_dict(response)
    choices = as_list(first(body, "choices", "candidates", "generations", "replies"))
    choice = as_dict(next(iter(as_list(choices[0])), None)) if choices else body
    message = as_dict(choice.get("message") or as_dict(body.get("output")).get("message"))
    message = as_dict(message.get("kwargs")) or message
    holders = [choice, *(as_dict(holder.get(key)) for holder in (choice, message) for key in _DETAIL_KEYS)]
    for holder in (*filter(None, holders), body):
        step.finish = step.finish or read_finish(first(holder, *_FINISH_KEYS))
        step.token_probability = step.token_probability or read_logprobs(holder.get("logprobs"))
        step.model = step.model or first_text(holder, "model") or ""
        if usage := first(holder, "usage", "usage_metadata", "usageMetadata"):
            read_usage_object(step, usage)
    if "status" in body and "output" in body:  # the Responses API
        stopped = as_dict(body.get("incomplete_details")).get("reason") or body["status"]
        step.finish = step.finish or read_finish(stopped)
    # Gemini's search leaves no record of what the model read.
    step.lossy |= bool(first(choice, "groundingMetadata", "grounding_metadata"))
    if step.output is None and not step.calls:
        fill_output(step, [message] if message else _reply(choice) if body else as_list(response))


def _reply(choice: dict[str, Any]) -> list[Any]:
    if isinstance(choice.get("output"), list):
        return as_list(choice["output"])
    if "parts" in as_dict(choice.get("content")):
        return [choice["content"]]
    if not choice.keys().isdisjoint(("role", "content", "kwargs", "tool_calls", "call_id")):
        return [choice]
    return as_list(first_text(choice, "text"))
