"""The instrumentations that we recognise, and the settings of their own that mend a gap."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from otel_paef.doctor.gaps import Gap
from otel_paef.otlp.span import Span


class Instrumentation(NamedTuple):
    name: str
    fixes: Mapping[Gap, str]


def _content(fix: str) -> dict[Gap, str]:
    return dict.fromkeys((Gap.CONTENT, Gap.PROMPTS, Gap.OUTPUTS), fix)


_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_OPT_IN = "OTEL_SEMCONV_STABILITY_OPT_IN"
_SHOW = (
    "Unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and their _MESSAGES and _TEXT forms, and "
    "the same options of TraceConfig."
)
_CLIENT = "Add the instrumentation of the model's client, such as openinference-instrumentation-openai."
_OPENINFERENCE = _content(_SHOW) | {Gap.TOOL_DEFINITIONS: "Unset OPENINFERENCE_HIDE_LLM_TOOLS."}
_RECORD = "recordInputs: true, recordOutputs: true"

OPENAI_V2 = Instrumentation(
    "OpenTelemetry's openai-v2",
    _content(f"Set {_CAPTURE}=true, or span_only if {_OPT_IN} holds gen_ai_latest_experimental."),
)
_OPENLLMETRY = Instrumentation("OpenLLMetry", _content("Set TRACELOOP_TRACE_CONTENT=true."))
_UNKNOWN = Instrumentation("unrecognised instrumentation", {})

# A trace can hold several. The first that matches names it, so frameworks come before clients.
_BY_SCOPE = {
    "pydantic-ai": Instrumentation(
        "Pydantic AI", _content("Pass InstrumentationSettings(include_content=True).")
    ),
    "strands.telemetry.tracer": Instrumentation(
        "Strands Agents",
        _content(f"Remove gen_ai_unredacted_attributes=... from {_OPT_IN}.")
        | {Gap.TOOL_DEFINITIONS: f"Add gen_ai_tool_definitions to {_OPT_IN}."},
    ),
    "gcp.vertex.agent": Instrumentation(
        "Google ADK",
        _content(
            f"Set {_CAPTURE}=SPAN_ONLY. With ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN=1, set "
            "ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true instead."
        ),
    ),
    "agent_framework": Instrumentation(
        "Microsoft Agent Framework",
        _content(
            "Set ENABLE_SENSITIVE_DATA=true, or call enable_instrumentation(enable_sensitive_data=True)."
        ),
    ),
    "ai": Instrumentation(
        "Vercel AI SDK 6", _content(f"Pass experimental_telemetry: {{ isEnabled: true, {_RECORD} }}.")
    ),
    "gen_ai": Instrumentation("Vercel AI SDK 7", _content(f"Pass telemetry: {{ {_RECORD} }}.")),
    "openinference.instrumentation.openai_agents": Instrumentation(
        "OpenAI Agents SDK with OpenInference",
        _content(f"{_SHOW} Leave OPENAI_AGENTS_TRACE_INCLUDE_SENSITIVE_DATA at true.")
        | {Gap.TOOL_DEFINITIONS: _CLIENT, Gap.FINISH_REASONS: _CLIENT},
    ),
    "openinference.instrumentation.crewai": Instrumentation(
        "CrewAI with OpenInference", _OPENINFERENCE | {Gap.MODEL_SPANS: _CLIENT}
    ),
    "openinference.instrumentation.smolagents": Instrumentation(
        "smolagents with OpenInference",
        _OPENINFERENCE
        | {
            Gap.FINISH_REASONS: _CLIENT,
            Gap.PARENTS: "A run that raises never ends its own span, and later runs join its trace. "
            "Start each run in a fresh context: contextvars.copy_context().run(agent.run, task).",
        },
    ),
    "openinference.instrumentation.llama_index": Instrumentation(
        "LlamaIndex with OpenInference", _OPENINFERENCE
    ),
    "openinference.instrumentation.langchain": Instrumentation(
        "LangChain with OpenInference", _OPENINFERENCE
    ),
    "opentelemetry.instrumentation.openai_v2": OPENAI_V2,
}
_OTHER_OPENINFERENCE = Instrumentation("OpenInference", _OPENINFERENCE)


def recognise(spans: Iterable[Span]) -> Instrumentation:
    scopes, fallback = set(), _UNKNOWN
    for span in spans:
        scopes.add(span.scope_name)
        if "openinference.span.kind" in span.attributes:
            fallback = _OTHER_OPENINFERENCE
        elif span.attributes.keys() & {"traceloop.span.kind", "llm.request.type"}:
            fallback = _OPENLLMETRY
    return next((known for scope, known in _BY_SCOPE.items() if scope in scopes), fallback)
