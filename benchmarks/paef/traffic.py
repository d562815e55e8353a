"""A scripted shop assistant. Each `Run` becomes one trace, made by the OpenTelemetry SDK."""

import json
from dataclasses import dataclass, field

from opentelemetry.trace import StatusCode, Tracer, format_trace_id, set_span_in_context

from otel_paef import sdk

START_NS = 1_790_000_000 * 10**9
RUN_NS = 10 * 10**9
"""Runs start this far apart, so a span time tells which run it belongs to."""
STEP_NS = 10**8
TOPICS = [
    f"{place} {kind}"
    for place in ("garden", "kitchen", "travel", "office", "winter")
    for kind in ("clothing", "lighting", "storage", "gift")
]
FEATURES = {"income": 0.451, "debt": 0.045, "postcode": 0.036, "tenure": 0.012}
"""What each feature really adds to the prediction."""


@dataclass(frozen=True)
class Call:
    tool: str = "search_catalog"
    state: str = "success"
    seconds: float = 0.2


@dataclass(frozen=True)
class Run:
    calls: tuple[Call, ...] = (Call(),)
    topic: int = 0
    request: int | None = None
    """Runs with the same number ask the same question. By default each asks its own."""
    surface: str = "api"
    decision: str = "allow"
    confidences: tuple[float, ...] = ()
    """One for each step. Each call then gets a model step of its own, so that the steps form a chain."""
    claimed: tuple[str, ...] = ()
    """The features in the order in which an explanation ranks them."""
    outcome: dict[str, float] = field(default_factory=dict)


def run_number(time_ns: int) -> int:
    """Counted from 1."""
    return (time_ns - START_NS) // RUN_NS + 1


class Recorder:
    """Writes the spans of one run. Without hints a fault shows only in what tools and the model return."""

    def __init__(self, tracer: Tracer, index: int, run: Run, hints: bool) -> None:
        self.tracer, self.run, self.hints = tracer, run, hints
        self.now = START_NS + index * RUN_NS
        self.confidences = list(run.confidences)
        self.customer = f"C-{10_000 + (index if run.request is None else run.request)}"
        self.segment = f"SEG-{700 + index % 90}"
        question = {"type": "text", "content": f"What should customer {self.customer} buy?"}
        self.history = [{"role": "user", "parts": [question]}]
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "assistant"}
        self.root = tracer.start_span("invoke_agent assistant", attributes=attributes, start_time=self.now)

    def record(self) -> str:
        """Returns the trace id."""
        run = self.run
        calls = list(enumerate(run.calls))
        for turn in [[call] for call in calls] if run.confidences else [calls]:
            requests = [
                {"type": "tool_call", "id": f"call_{n}", "name": call.tool, "arguments": self._arguments(n)}
                for n, call in turn
            ]
            self._model(requests, "tool_call")
            self.history += [{"role": "tool", "parts": [self._tool(*call)]} for call in turn]
        self._model([{"type": "text", "content": f"I suggest our {TOPICS[run.topic]} range."}], "stop")
        if self.hints:
            sdk.hint(category=TOPICS[run.topic], surface=run.surface, decision=run.decision, span=self.root)
        if run.claimed:
            weights = dict(zip(run.claimed, (0.4, 0.3, 0.2, 0.1), strict=True))
            sdk.check_explanation(_predict, dict.fromkeys(FEATURES, 1), weights, span=self.root)
        self.root.end(self.now)
        return format_trace_id(self.root.get_span_context().trace_id)

    def _arguments(self, number: int) -> dict[str, object]:
        if number and self.run.confidences:
            return {"segment": self.segment}
        return {"customer": self.customer, "page": number + 1}

    def _model(self, parts: list[dict], finish: str) -> None:
        message = {"role": "assistant", "parts": parts}
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "scripted",
            "gen_ai.input.messages": json.dumps(self.history),
            "gen_ai.output.messages": json.dumps([message | {"finish_reason": finish}]),
        }
        self._step("chat scripted", attributes, STEP_NS).end(self.now)
        self.history.append(message)

    def _tool(self, number: int, call: Call) -> dict:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.tool,
            "gen_ai.tool.call.id": f"call_{number}",
            "gen_ai.tool.call.arguments": json.dumps(self._arguments(number)),
        }
        span = self._step(f"execute_tool {call.tool}", attributes, int(call.seconds * 1e9))
        result = {
            "customer": self.customer,
            "segment": self.segment,
            "budget": 40 + number,
            "currency": "EUR",
        }
        if call.state == "partial":
            del result["budget"]
        if self.customer.endswith(("1", "3", "4", "6", "7", "9")):
            result["coupon"] = "SPRING"  # An optional field, which must never count as missing.
        if call.state == "failed":
            response = "Error: timed out"
            span.set_attribute("error.type", "TimeoutError")
            span.set_status(StatusCode.ERROR)
        else:
            response = json.dumps(result)
            span.set_attribute("gen_ai.tool.call.result", response)
        if self.hints:
            sdk.hint(tool_state=call.state, span=span)
        span.end(self.now)
        return {"type": "tool_call_response", "id": f"call_{number}", "response": response}

    def _step(self, name: str, attributes: dict[str, str], nanoseconds: int):
        context = set_span_in_context(self.root)
        span = self.tracer.start_span(name, context, attributes=attributes, start_time=self.now)
        self.now += nanoseconds
        if self.confidences:
            sdk.hint(confidence=self.confidences.pop(0), span=span)
        return span


def _predict(features: dict[str, float]) -> float:
    return sum(FEATURES[name] * value for name, value in features.items())
