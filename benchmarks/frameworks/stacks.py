"""The recorded stacks: which agent, in which environment, with which settings."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

from benchmarks.frameworks.scenarios import Call, Scenario, Turn

REQUEST = "<request>"
OPT_IN = "OTEL_SEMCONV_STABILITY_OPT_IN"
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
ADK_CONTENT = "ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS"


@dataclass(frozen=True)
class Stack:
    agent: str
    environment: str
    handoff: Call
    """The call by which this framework reaches a second agent."""
    transfers: bool = False
    """The second agent takes over, instead of answering the first."""
    speech: Literal["text", "final_answer", "code"] = "text"
    settings: dict[str, str] = field(default_factory=dict)
    content_off: dict[str, str] = field(default_factory=dict)
    needs_content: bool = False
    """With content off, its model calls leave no spans by which to find the run."""
    endpoints: dict[str, str] = field(default_factory=dict)
    """The variables that name the tracer's server. Each is set to this path on the scripted model's."""

    def adapt(self, scenario: Scenario) -> Scenario:
        """Spell a hand-off the way this framework does."""
        turns = list(scenario.turns)
        for index, turn in enumerate(scenario.turns):
            if not turn.hands_off:
                continue
            arguments = {
                key: turn.text if value == REQUEST else value for key, value in self.handoff.arguments.items()
            }
            call = replace(self.handoff, arguments=arguments)
            turns[index] = Turn((call,), needs="" if self.transfers else turn.needs, hands_off=True)
            if self.transfers:
                turns[index + 1] = replace(turns[index + 1], needs=turn.needs)
                turns.pop()
        return replace(scenario, turns=tuple(turns))


_ASK = Call("ask_crew_planner", {"request": REQUEST})
_ADK = Call("transfer_to_agent", {"agent_name": "crew_planner"})
_TASK = Call("crew_planner", {"task": REQUEST})
_COWORKER = Call(
    "delegate_work_to_coworker", {"task": REQUEST, "context": "Urgent.", "coworker": "crew_planner"}
)
_STRANDS_LATEST = "gen_ai_latest_experimental,gen_ai_tool_definitions"
_LANGFUSE = Stack("langfuse", "tracing_sdks", _ASK, endpoints={"LANGFUSE_BASE_URL": ""})
_LANGSMITH = Stack(
    "langsmith",
    "tracing_sdks",
    _ASK,
    settings={"LANGSMITH_TRACING": "true", "LANGSMITH_TRACING_MODE": "otel"},
    content_off={"LANGSMITH_HIDE_INPUTS": "true", "LANGSMITH_HIDE_OUTPUTS": "true"},
    endpoints={"LANGSMITH_ENDPOINT": ""},
)
_MLFLOW = Stack(
    "mlflow",
    "tracing_sdks",
    _ASK,
    settings={"OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf", "OTEL_SERVICE_NAME": "wind-desk"},
    endpoints={"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "/v1/traces", "MLFLOW_TRACKING_URI": ""},
)
_ANTHROPIC_CONTENT = "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE"

STACKS = {
    "pydantic_ai": Stack("pydantic_ai", "pydantic_ai", _ASK),
    "langgraph": Stack("langgraph", "langgraph", _ASK),
    "openai_agents": Stack(
        "openai_agents", "openai_agents", Call("transfer_to_crew_planner", {}), transfers=True
    ),
    "strands": Stack("strands", "strands", _ASK, content_off={OPT_IN: "gen_ai_unredacted_attributes="}),
    "strands_latest": Stack(
        "strands",
        "strands",
        _ASK,
        settings={OPT_IN: _STRANDS_LATEST},
        content_off={OPT_IN: f"{_STRANDS_LATEST},gen_ai_unredacted_attributes="},
    ),
    "adk": Stack(
        "adk",
        "adk",
        _ADK,
        transfers=True,
        settings={CAPTURE: "SPAN_ONLY"},
        content_off={CAPTURE: "NO_CONTENT"},
    ),
    "adk_logs": Stack(
        "adk",
        "adk",
        _ADK,
        transfers=True,
        settings={CAPTURE: "EVENT_ONLY"},
        content_off={CAPTURE: "NO_CONTENT", ADK_CONTENT: "false"},
    ),
    "adk_legacy": Stack(
        "adk",
        "adk",
        _ADK,
        transfers=True,
        settings={"ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN": "1"},
        content_off={ADK_CONTENT: "false"},
    ),
    "agent_framework": Stack("agent_framework", "agent_framework", _TASK),
    "mcp": Stack("mcp_client", "agent_framework", _TASK),
    "smolagents": Stack("smolagents", "smolagents", _TASK, speech="final_answer"),
    "smolagents_code": Stack("smolagents_code", "smolagents", _TASK, speech="code"),
    "llamaindex": Stack(
        "llamaindex",
        "llamaindex",
        Call("handoff", {"to_agent": "crew_planner", "reason": "A booking is needed."}),
        transfers=True,
    ),
    "crewai": Stack("crewai", "crewai", _COWORKER),
    "langfuse": _LANGFUSE,
    "langfuse_langgraph": replace(_LANGFUSE, agent="langfuse_langgraph"),
    "langsmith": _LANGSMITH,
    "langsmith_langgraph": replace(_LANGSMITH, agent="langsmith_langgraph"),
    "mlflow": _MLFLOW,
    "mlflow_langgraph": replace(_MLFLOW, agent="mlflow_langgraph"),
    "litellm_default": Stack("litellm", "litellm", _ASK, needs_content=True),
    "litellm": Stack("litellm", "litellm", _ASK, settings={"USE_OTEL_LITELLM_REQUEST_SPAN": "true"}),
    "anthropic": Stack(
        "anthropic",
        "tracing_sdks",
        _ASK,
        settings={_ANTHROPIC_CONTENT: "content"},
        content_off={_ANTHROPIC_CONTENT: "metadata_only"},
    ),
    "haystack": Stack("haystack", "tracing_sdks", _ASK),
}
