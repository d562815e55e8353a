"""Google ADK. Its first schema holds Gemini's request and response as JSON; its second is the GenAI one."""

from typing import Any

from otel_paef.dialects import genai
from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.dialects.envelopes import fill_result
from otel_paef.dialects.loose import as_dict, as_list, parse_whole
from otel_paef.dialects.model_call import fill_output, read_finish, read_json, read_tools
from otel_paef.model.step import Error, Finish, Kind, Step, as_text
from otel_paef.otlp.span import Span

_REQUEST = "gcp.vertex.agent.llm_request"
_HIDDEN = "{}"


def identify(span: Span) -> Step | None:
    step = genai.identify(span)
    if step and step.kind is Kind.TOOL:
        if step.name == "(merged tools)":  # repeats the results of parallel calls
            return Step(Kind.OTHER)
        step.handoff = step.name == "transfer_to_agent"
    return step


def fill(span: Span, step: Step) -> RawPrompt | None:
    prompt = genai.fill(span, step)
    if step.kind is Kind.TOOL:
        arguments = span.text("gcp.vertex.agent.tool_call_args")
        response = span.text("gcp.vertex.agent.tool_response")
        if response and not (arguments == response == _HIDDEN):
            step.arguments = parse_whole(arguments)
            fill_result(step, response)
        return None
    if _REQUEST in span.attributes:
        _read_response(as_dict(read_json(step, span.text("gcp.vertex.agent.llm_response"))), step)
        prompt = _read_request(as_dict(read_json(step, span.text(_REQUEST))), step) or prompt
    if step.finish is Finish.STOP and step.output is None and not step.calls:
        step.finish, step.finished = None, True  # it says "stop" after asking for a tool too
    return prompt


def _read_response(response: dict[str, Any], step: Step) -> None:
    if step.output is None and not step.calls and "content" in response:
        fill_output(step, [response["content"]])
    step.finish = step.finish or read_finish(response.get("finish_reason"))
    if (code := response.get("error_code")) and step.finish in (None, Finish.ERROR):
        message = as_text(response.get("error_message")) or ""
        step.error = Error(str(code), message, "an error code in its response")


def _read_request(request: dict[str, Any], step: Step) -> RawPrompt:
    config = as_dict(request.get("config"))
    if not step.lossy:
        read_tools(step, as_text(config.get("tools")))
    contents = as_list(request.get("contents"))
    instruction = config.get("system_instruction")
    if contents and instruction:
        return [{"role": "system", "parts": as_dict(instruction).get("parts", instruction)}, *contents]
    return contents


DIALECT = Dialect(identify, fill, marks=("gcp.vertex.agent.event_id", _REQUEST))
