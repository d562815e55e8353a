"""The instrumentations that we recognise, and the settings of their own that mend a gap."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from otel_paef.common.text import printable
from otel_paef.doctor.gaps import Gap
from otel_paef.doctor.unread import agent_keys
from otel_paef.otlp.span import Span


class Instrumentation(NamedTuple):
    """An instrumentation library, and its own fix for each gap."""

    name: str
    fixes: Mapping[Gap, str]
    needs_logs: bool = False
    """Its content is in log records."""
    is_read: bool = True
    """A dialect is known to read it, so that a trace of it without steps is no agent's."""
    splits_runs: bool = False
    """It puts a run's tool spans into other traces than its last model call."""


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

_OPENAI_V2 = Instrumentation(
    "OpenTelemetry's openai-v2",
    _content(f"Set {_CAPTURE}=true, or span_only if {_OPT_IN} holds gen_ai_latest_experimental."),
    needs_logs=True,
)
_OPENLLMETRY = Instrumentation("OpenLLMetry", _content("Set TRACELOOP_TRACE_CONTENT=true."))
_QUARKUS = "io.quarkus.opentelemetry"
_NEVER = "This emitter does not record it."
_NEITHER = dict.fromkeys((Gap.TOOL_DEFINITIONS, Gap.FINISH_REASONS), _NEVER)
_HAYSTACK = Instrumentation("Haystack", _content("Set HAYSTACK_CONTENT_TRACING_ENABLED=true."))
_LANGFUSE = Instrumentation(
    "Langfuse",
    _content(
        "Leave capture_input and capture_output true, and check the client's mask function. The UI's "
        "download of a trace with 350 observations or more has no content: fetch those from the API."
    )
    | {
        Gap.FINISH_REASONS: "Langfuse records one only for a streamed OpenAI call.",
        Gap.TOOL_SPANS: 'Decorate each tool with @observe(as_type="tool").',
    },
)
_MLFLOW = Instrumentation(
    "MLflow",
    _content("Check the span processors given to mlflow.tracing.configure.")
    | {
        Gap.FINISH_REASONS: "MLflow records none for LangChain's models.",
        Gap.TOOL_SPANS: 'Decorate each tool with @mlflow.trace(span_type="TOOL").',
    },
)
_LITELLM = Instrumentation(
    "LiteLLM",
    _content("Leave litellm.turn_off_message_logging false, and set USE_OTEL_LITELLM_REQUEST_SPAN=true.")
    | {Gap.CONTEXT: 'Open a span around the run, and pass metadata={"litellm_parent_otel_span": span}.'},
)
_DOTNET = Instrumentation(
    "Microsoft.Extensions.AI",
    _content(f"Set EnableSensitiveData = true in UseOpenTelemetry, or {_CAPTURE}=true.")
    | {
        Gap.TOOL_SPANS: "Call UseOpenTelemetry after UseFunctionInvocation on the chat client's builder, so "
        "that each model call and each tool call gets a span."
    },
)
# For emitters whose scope has a name of the application's choosing, or none. The first that matches counts.
_BY_ATTRIBUTE = {
    "openinference.span.kind": Instrumentation("OpenInference", _OPENINFERENCE),
    "langfuse.observation.type": _LANGFUSE,
    "mlflow.spanType": _MLFLOW,
    "litellm.call_id": _LITELLM,
    "traceloop.span.kind": _OPENLLMETRY,
    "llm.request.type": _OPENLLMETRY,
    "spring.ai.kind": Instrumentation(
        "Spring AI",
        {
            Gap.CONTENT: "Set spring.ai.tools.observations.include-content=true.",
            Gap.PROMPTS: _NEVER,
        },
    ),
    "haystack.agent.max_steps": _HAYSTACK,
    "genkit:type": Instrumentation("Genkit", {}),
    "mastra.span.type": Instrumentation(
        "Mastra",
        _content("Leave hideInput and hideOutput out of tracingOptions, and export the model_step spans."),
    ),
    "monocle_apptrace.version": Instrumentation(
        "Monocle",
        {
            Gap.TOOL_DEFINITIONS: _NEVER,
            Gap.TOOL_SPANS: "Monocle traces only the tools that an agent framework runs. Wrap each of yours "
            "in a span with gen_ai.operation.name=execute_tool and gen_ai.tool.name.",
        },
    ),
    "gen_ai.output": Instrumentation("any-agent", _NEITHER),
}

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
    "opentelemetry.instrumentation.openai_v2": _OPENAI_V2,
    "langsmith": Instrumentation(
        "LangSmith",
        _content("Unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS.")
        | {Gap.TOOL_SPANS: 'Decorate each tool with @traceable(run_type="tool").'},
    ),
    "Experimental.Microsoft.Agents.AI": _DOTNET,
    "Experimental.Microsoft.Extensions.AI": _DOTNET,
    _QUARKUS: Instrumentation(
        "Quarkus LangChain4j",
        _content(
            "Under quarkus.langchain4j.tracing, set include-prompt, include-completion, "
            "include-tool-arguments and include-tool-result to true."
        )
        | {Gap.TOOL_DEFINITIONS: _NEVER},
    ),
    "haystack": _HAYSTACK,
    "livekit-agents": Instrumentation("LiveKit Agents", {}),
    "pipecat": Instrumentation("Pipecat", {Gap.FINISH_REASONS: _NEVER}),
    "com.anthropic.claude_code.tracing": Instrumentation(
        "Claude Code",
        _content(
            "Set OTEL_LOG_USER_PROMPTS, OTEL_LOG_ASSISTANT_RESPONSES, OTEL_LOG_TOOL_DETAILS and "
            "OTEL_LOG_TOOL_CONTENT to 1, and OTEL_LOGS_EXPORTER=otlp."
        )
        | {Gap.LOGS: "Set OTEL_LOGS_EXPORTER=otlp.", Gap.TOOL_DEFINITIONS: _NEVER},
        needs_logs=True,
    ),
    "codex": Instrumentation(
        "Codex CLI",
        _content("Under [otel] in config.toml, set log_user_prompt = true.")
        | _NEITHER
        | {Gap.LOGS: "Under [otel] in config.toml, point exporter at the same endpoint as trace_exporter."},
        needs_logs=True,
    ),
    "gemini-cli": Instrumentation(
        "Gemini CLI",
        dict.fromkeys(
            (Gap.CONTENT, Gap.PROMPTS, Gap.OUTPUTS, Gap.ROOT, Gap.MODEL_SPANS),
            "Set GEMINI_TELEMETRY_TRACES_ENABLED=true and GEMINI_TELEMETRY_LOG_PROMPTS=true.",
        )
        | {Gap.FINISH_REASONS: _NEVER},
        splits_runs=True,
    ),
    "com.anthropic.sdk.python": Instrumentation(
        "Anthropic SDK",
        _content("Set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content.")
        | {Gap.TOOL_DEFINITIONS: _NEVER},
    ),
}
_MAX_SCOPE_CHARS = 60


def recognise(spans: Sequence[Span]) -> Instrumentation:
    # Each of Codex's programs has a scope of its own, such as `codex_exec`.
    scopes = {"codex" if span.scope_name.startswith("codex") else span.scope_name for span in spans}
    if not any(span.name.startswith(("langchain4j.", "completion ")) for span in spans):
        scopes.discard(_QUARKUS)  # all of a Quarkus service's spans have this scope
    by_scope = (known for scope, known in _BY_SCOPE.items() if scope in scopes)
    by_attribute = (known for key, known in _BY_ATTRIBUTE.items() if any(key in s.attributes for s in spans))
    return next(by_scope, None) or next(by_attribute, None) or _unrecognised(spans)


def _unrecognised(spans: Sequence[Span]) -> Instrumentation:
    """Names an unknown instrumentation by the scope of the first span that looks like an agent's."""
    scope = next((span.scope_name for span in spans if agent_keys([span])), "")
    named = f" {printable(scope, _MAX_SCOPE_CHARS)}" if scope else ""
    return Instrumentation(f"unrecognised instrumentation{named}", {}, is_read=False)
