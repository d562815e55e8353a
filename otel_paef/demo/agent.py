"""A support agent with a scripted model, traced with the OpenTelemetry SDK and the GenAI conventions."""

import json
from typing import Any

from opentelemetry.trace import SpanKind, StatusCode, Tracer

from otel_paef.demo.scenarios import TOOLS, Scenario, ScriptedCall

AGENT = "support"
MODEL = "scripted-model"

_DEFINITIONS = [
    {
        "type": "function",
        "name": name,
        "description": description,
        "parameters": {
            "type": "object",
            "properties": {argument: {"type": "string"}},
            "required": [argument],
        },
    }
    for name, (description, argument) in TOOLS.items()
]

Part = dict[str, Any]


def run_agent(tracer: Tracer, scenario: Scenario) -> str:
    """Returns the trace id."""
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": AGENT}
    with tracer.start_as_current_span(f"invoke_agent {AGENT}", attributes=attributes) as span:
        history = [{"role": "user", "parts": [{"type": "text", "content": scenario.question}]}]
        for number, call in enumerate(scenario.calls):
            call_id = f"call_{number}"
            request = {"type": "tool_call", "id": call_id, "name": call.tool, "arguments": call.arguments}
            history.append(_call_model(tracer, history, request, "tool_call"))
            response = {
                "type": "tool_call_response",
                "id": call_id,
                "response": _call_tool(tracer, call_id, call),
            }
            history.append({"role": "tool", "parts": [response]})
        _call_model(tracer, history, {"type": "text", "content": scenario.reply}, "stop")
        return f"{span.get_span_context().trace_id:032x}"


def _call_model(tracer: Tracer, history: list[dict[str, Any]], says: Part, finish: str) -> dict[str, Any]:
    message = {"role": "assistant", "parts": [says]}
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": MODEL,
        "gen_ai.tool.definitions": json.dumps(_DEFINITIONS),
        "gen_ai.input.messages": json.dumps(history),
    }
    with tracer.start_as_current_span(f"chat {MODEL}", kind=SpanKind.CLIENT, attributes=attributes) as span:
        span.set_attribute("gen_ai.output.messages", json.dumps([message | {"finish_reason": finish}]))
    return message


def _call_tool(tracer: Tracer, call_id: str, call: ScriptedCall) -> str:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.tool,
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": json.dumps(call.arguments),
    }
    with tracer.start_as_current_span(f"execute_tool {call.tool}", attributes=attributes) as span:
        if isinstance(call.outcome, Exception):
            span.set_attribute("error.type", type(call.outcome).__name__)
            span.set_status(StatusCode.ERROR, str(call.outcome))
            return f"Error: {call.outcome}"
        result = json.dumps(call.outcome)
        span.set_attribute("gen_ai.tool.call.result", result)
        return result
