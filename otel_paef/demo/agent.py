"""A support agent with a scripted model, traced with the OpenTelemetry SDK and the GenAI conventions."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer

from otel_paef.demo.scenarios import INSTRUCTIONS, TOOLS, Scenario, ScriptedCall, Visit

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


_MODEL_NS, _TOOL_NS = 900 * 10**6, 150 * 10**6


class _Timeline:
    """Stamps spans with scripted times, so that days of traffic take a moment. None keeps real time."""

    def __init__(self, tracer: Tracer, now_ns: int | None) -> None:
        self._tracer, self._now_ns = tracer, now_ns

    @contextmanager
    def span(
        self, name: str, attributes: dict[str, Any], takes_ns: int = 0, kind: SpanKind = SpanKind.INTERNAL
    ) -> Iterator[Span]:
        with self._tracer.start_as_current_span(
            name, kind=kind, attributes=attributes, start_time=self._now_ns, end_on_exit=False
        ) as span:
            yield span
        if self._now_ns is not None:
            self._now_ns += takes_ns
        span.end(self._now_ns)


def run_agent(tracer: Tracer, scenario: Scenario, visit: Visit | None = None) -> str:
    """Plays one scenario, and returns its trace id."""
    timeline = _Timeline(tracer, visit.start_ns if visit else None)
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": AGENT}
    if visit:
        attributes |= {"gen_ai.conversation.id": visit.conversation, "user.id": visit.user}
    with timeline.span(f"invoke_agent {AGENT}", attributes) as span:
        history = [{"role": "user", "parts": [{"type": "text", "content": scenario.question}]}]
        for number, call in enumerate(scenario.calls):
            call_id = f"call_{number}"
            request = {"type": "tool_call", "id": call_id, "name": call.tool, "arguments": call.arguments}
            history.append(_call_model(timeline, history, request, "tool_call"))
            response = {
                "type": "tool_call_response",
                "id": call_id,
                "response": _call_tool(timeline, call_id, call),
            }
            history.append({"role": "tool", "parts": [response]})
        _call_model(timeline, history, {"type": "text", "content": scenario.reply}, "stop")
        return f"{span.get_span_context().trace_id:032x}"


def _call_model(
    timeline: _Timeline, history: list[dict[str, Any]], says: Part, finish: str
) -> dict[str, Any]:
    message = {"role": "assistant", "parts": [says]}
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": MODEL,
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": INSTRUCTIONS}]),
        "gen_ai.tool.definitions": json.dumps(_DEFINITIONS),
        "gen_ai.input.messages": json.dumps(history),
        "gen_ai.usage.input_tokens": 400 + 60 * len(history),
        "gen_ai.usage.output_tokens": 30,
    }
    with timeline.span(f"chat {MODEL}", attributes, _MODEL_NS, SpanKind.CLIENT) as span:
        span.set_attribute("gen_ai.output.messages", json.dumps([message | {"finish_reason": finish}]))
    return message


def _call_tool(timeline: _Timeline, call_id: str, call: ScriptedCall) -> str:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.tool,
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": json.dumps(call.arguments),
    }
    with timeline.span(f"execute_tool {call.tool}", attributes, _TOOL_NS) as span:
        if isinstance(call.outcome, Exception):
            span.set_attribute("error.type", type(call.outcome).__name__)
            span.set_status(StatusCode.ERROR, str(call.outcome))
            return f"Error: {call.outcome}"
        result = json.dumps(call.outcome)
        span.set_attribute("gen_ai.tool.call.result", result)
        return result
