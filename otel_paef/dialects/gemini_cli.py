"""Gemini CLI, which can make a trace of each model call and of each batch of tool calls.

The model call that ends such a task has the whole task in its prompt, and so stands for the run. The
traces before it are then no runs. Without content nothing shows which call is the last, and every trace
is a fragment.
"""

import re
from collections.abc import Mapping
from typing import Any

from otel_paef.dialects import genai
from otel_paef.dialects.dialect import Dialect, Parents, RawPrompt
from otel_paef.dialects.envelopes import fill_result
from otel_paef.dialects.loose import as_dict, as_list, first_text, parse_whole
from otel_paef.dialects.model_call import read_json
from otel_paef.model.step import Error, Kind, Step
from otel_paef.otlp.span import Span

_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_COMMAND_TRAILER = re.compile(r"(?:\nExit Code: (-?\d{1,10}))?(?:\nProcess Group PGID: \d+)?\Z")
_TRAILER_CHARS = 80


def identify(span: Span) -> Step | None:
    agent = span.text("gen_ai.agent.name") or ""
    match span.text("gen_ai.operation.name"):
        case "llm_call" if not _is_utility(span):
            return Step(Kind.MODEL, span.text("gen_ai.request.model") or "", agent=agent)
        case "tool_call":
            return Step(Kind.TOOL, span.text("gen_ai.tool.name") or "", agent=agent)
        case "agent_call" | "user_prompt" | "system_prompt":
            return Step(Kind.AGENT, agent, agent=agent)
    return Step(Kind.OTHER)


def _is_utility(span: Span) -> bool:
    """Whether it is a call by which the CLI chooses a model, looks for loops or shortens its history."""
    return any(str(event.attributes.get("role")).startswith("utility") for event in span.events)


def gather(found: Mapping[Span, Step], parents: Parents) -> None:
    top = next(iter(parents))
    if top.parent_id or top not in found or found[top].kind is Kind.AGENT:
        return
    if _INPUT not in top.attributes:
        found[top].fragment = True
    elif found[top].kind is Kind.MODEL and '"functionCall"' not in (top.text(_OUTPUT) or ""):
        found[top].recounts = True
    else:
        for step in found.values():
            step.kind, step.name = Kind.OTHER, ""


def fill(span: Span, step: Step) -> RawPrompt | None:
    if step.kind is Kind.TOOL:
        _fill_tool(span, step)
        return None
    if step.kind is not Kind.MODEL:
        return None
    prompt = genai.fill(span, step)
    step.calls = [call._replace(id=_as_in_prompts(call.id, call.name)) for call in step.calls]
    return prompt and list(map(_with_plain_results, prompt))


def _with_plain_results(message: Any) -> Any:
    """A message with its tools' results untagged. It is a copy, since prompts share their messages."""
    parts = as_list(as_dict(message).get("parts"))
    if not _responses(parts):
        return message
    return message | {"parts": list(map(_with_plain_result, parts))}


def _with_plain_result(part: Any) -> Any:
    response = as_dict(as_dict(part).get("functionResponse"))
    return part | {"functionResponse": response | {"response": _plain_result(response)}} if response else part


def _fill_tool(span: Span, step: Step) -> None:
    step.call_id = _as_in_prompts(span.text("gen_ai.tool.call_id"), step.name)
    step.arguments = as_dict(parse_whole(span.text(_INPUT))).get("args")
    outcome = as_dict(read_json(step, span.text(_OUTPUT)))
    response = as_dict(outcome.get("response"))
    for part in _responses(response.get("responseParts")):
        fill_result(step, _plain_result(part))
    step.interrupted = outcome.get("status") == "cancelled"
    if outcome.get("status") == "error":
        step.error = Error(first_text(response, "errorType") or "", step.output or "", "its status")


def _responses(parts: Any) -> list[dict[str, Any]]:
    return [found for part in as_list(parts) if (found := as_dict(as_dict(part).get("functionResponse")))]


def _plain_result(response: dict[str, Any]) -> Any:
    """A tool's result without the tags around it. A command's exit code is written only when it is not 0."""
    result = as_dict(response.get("response"))
    output = result.get("output")
    if len(result) != 1 or not isinstance(output, str):
        return response.get("response")
    text = output.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
    trailer = _COMMAND_TRAILER.search(text, max(0, len(text) - _TRAILER_CHARS))
    if response.get("name") != "run_shell_command" or not (trailer and trailer[0]):
        return text
    return {"exit_code": int(trailer[1] or 0), "output": text[: trailer.start()].removeprefix("Output: ")}


def _as_in_prompts(call_id: str | None, tool: str) -> str | None:
    return call_id and call_id.removeprefix(f"{tool}__")


DIALECT = Dialect(identify, fill, marks=("gen_ai.operation.name",), scope="gemini-cli", gather=gather)
