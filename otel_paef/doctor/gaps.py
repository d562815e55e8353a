"""What a trace can lack, what that costs, and what mends it in any framework."""

from enum import StrEnum
from typing import NamedTuple


class Gap(StrEnum):
    """What a trace can lack, in the order in which to fix it."""

    UNREAD_SPANS = "unread_spans"
    AGENT_SPANS = "agent_spans"
    CONTEXT = "context"
    ROOT = "root"
    PARENTS = "parents"
    STEPS = "steps"
    MODEL_SPANS = "model_spans"
    LOGS = "logs"
    UNREAD_CONTENT = "unread_content"
    CONTENT = "content"
    PROMPTS = "prompts"
    OUTPUTS = "outputs"
    ATTRIBUTES = "attributes"
    EVENTS = "events"
    WHOLE_VALUES = "whole_values"
    TOOL_SPANS = "tool_spans"
    TOOL_DEFINITIONS = "tool_definitions"
    FINISH_REASONS = "finish_reasons"
    CALL_IDS = "call_ids"
    SERVICE_NAME = "service_name"


class Advice(NamedTuple):
    """What is said about a gap: the problem, what it rules out, and the fix."""

    problem: str
    rules_out: str
    fix: str


_SEND_ALL = (
    "Send every span of a trace to one place: call the tracer provider's shutdown() before the process "
    "exits, sample by whole trace, route by trace id, and pass all of the files."
)
_CAPTURE = "Turn on the instrumentation's content capture, and check that no processor strips it on the way."

TEMPO_VALUE_BYTES = 2048
TEMPO_FIX = (
    f"Values end at {TEMPO_VALUE_BYTES:,} bytes, where Tempo cuts them by default. If they came from Tempo, "
    "set its distributor.max_attribute_bytes to 0. If not, unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and "
    "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT."
)

ADVICE = {
    Gap.UNREAD_SPANS: Advice(
        "Spans look like an agent's, in a form that otel-paef does not read",
        "Everything: these traces pass through unchanged.",
        "They have {unread}. Have the emitter write the OpenTelemetry GenAI conventions, or rename its "
        "attributes to those in a Collector before otel-paef.",
    ),
    Gap.AGENT_SPANS: Advice(
        "No span is a model call or a tool call",
        "Everything: these traces pass through unchanged.",
        "Instrument the agent with its framework's own tracing, OpenInference or OpenLLMetry, or set "
        "paef.hint.step_type on your own spans.",
    ),
    Gap.CONTEXT: Advice(
        "Steps of one run are in separate traces",
        "Edges, recovery and propagation: each step is seen alone.",
        "Open one span around the whole run. Carry its context into threads (contextvars.copy_context, or "
        "opentelemetry-instrumentation-threading) and to tool servers (traceparent).",
    ),
    Gap.ROOT: Advice(
        "The root span is missing",
        "A final verdict: a failure that a retry might have mended stays unknown.",
        _SEND_ALL,
    ),
    Gap.PARENTS: Advice(
        "Spans name parents that are missing",
        "Knowing which agent or tool call a step ran in.",
        "Filter spans after otel-paef, not before it. If the SDK's queue overflows, raise "
        "OTEL_BSP_MAX_QUEUE_SIZE.",
    ),
    Gap.STEPS: Advice(
        "Prompts show steps that have no span",
        "A final verdict: the missing steps may hold the cause, or the recovery.",
        _SEND_ALL,
    ),
    Gap.MODEL_SPANS: Advice(
        "Tool calls are traced, but no model call is",
        "Every check of a model: its choice of tool, its arguments and its answer.",
        "Instrument the model's client too, for example with openinference-instrumentation-openai.",
    ),
    Gap.LOGS: Advice(
        "The log records that hold the messages did not come",
        "Every check of content, and the matching of requests to tool calls.",
        "Give the SDK a LoggerProvider with an OTLP exporter, and send logs to the same endpoint as traces.",
    ),
    Gap.UNREAD_CONTENT: Advice(
        "Content is recorded, in a form that otel-paef does not read",
        "Every check of that content. Error statuses are still followed.",
        "It seems to be in {unread}. Write it to gen_ai.input.messages, gen_ai.output.messages, "
        "gen_ai.tool.call.arguments and gen_ai.tool.call.result, in the conventions' form.",
    ),
    Gap.CONTENT: Advice(
        "No prompts, arguments or results are recorded",
        "Errors inside results, partial results, invented arguments, ungrounded answers, loops and the "
        "judge. Error statuses are still followed.",
        _CAPTURE,
    ),
    Gap.PROMPTS: Advice(
        "Outputs are recorded, but no prompts",
        "Invented arguments and ungrounded answers: nothing shows what the model was told.",
        _CAPTURE,
    ),
    Gap.OUTPUTS: Advice(
        "Prompts are recorded, but not the final answer",
        "Ungrounded answers, and claims of success after a failure.",
        _CAPTURE,
    ),
    Gap.ATTRIBUTES: Advice(
        "The SDK dropped attributes",
        "Checks of the later calls of a long run, which can lose their own output and tool definitions.",
        "Set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT={attribute_limit} (the default is 128).",
    ),
    Gap.EVENTS: Advice(
        "The SDK dropped span events",
        "Checks that need the start of a long conversation.",
        "Set OTEL_SPAN_EVENT_COUNT_LIMIT={event_limit} (the default is 128).",
    ),
    Gap.WHOLE_VALUES: Advice(
        "Attribute values are cut off",
        "Invented arguments and ungrounded answers: their source may be in the part that was cut.",
        "Values end at {cut_at} characters. Unset or raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and "
        "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT, and truncate after otel-paef instead.",
    ),
    Gap.TOOL_SPANS: Advice(
        "Tools run, but have no spans",
        "A tool's state and duration. Its failure is marked on the model call that asked for it.",
        "Wrap each tool in a span with gen_ai.operation.name=execute_tool, gen_ai.tool.name and "
        "gen_ai.tool.call.id.",
    ),
    Gap.TOOL_DEFINITIONS: Advice(
        "No model call lists its tools",
        "Unknown tools and arguments that break a schema, unless the error says so.",
        "Set gen_ai.tool.definitions on the model call's span.",
    ),
    Gap.FINISH_REASONS: Advice(
        "No model call has a finish reason",
        "Answers cut off by the token limit or by a content filter.",
        "Set gen_ai.response.finish_reasons on the model call's span.",
    ),
    Gap.CALL_IDS: Advice(
        "Parallel calls of one tool have no call ids or arguments",
        "Knowing which request each call answers: they are matched by order.",
        "Turn on content capture, or set gen_ai.tool.call.id on the tool's span.",
    ),
    Gap.SERVICE_NAME: Advice(
        "The service has no name",
        "Separate measures and history for each service.",
        "Set OTEL_SERVICE_NAME.",
    ),
}
