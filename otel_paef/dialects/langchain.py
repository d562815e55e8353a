"""What LangChain and LangGraph put into their spans, under any instrumentation."""

from typing import Any

from otel_paef.dialects.loose import as_dict, parse_value, unquoted
from otel_paef.model.step import Kind, Step
from otel_paef.otlp.span import Span

_INPUT_KEYS = ("input.value", "langfuse.observation.input", "mlflow.spanInputs", "gen_ai.prompt")


def fill_metadata(step: Step, metadata: dict[str, Any], prefix: str = "") -> None:
    step.call_id = step.call_id or unquoted(metadata.get(f"{prefix}lc_tool_call_id")) or None
    if agent := unquoted(metadata.get(f"{prefix}lc_agent_name")):
        step.agent = agent
    elif "|" in (path := unquoted(metadata.get(f"{prefix}langgraph_checkpoint_ns"))):
        # In "billing:<id>|tools:<id>", the node before the last is the subgraph that runs.
        step.agent = path.split("|")[-2].partition(":")[0] or step.agent
    if step.kind is Kind.MODEL:
        step.name = unquoted(metadata.get(f"{prefix}langgraph_node")) or step.name


def node_step(span: Span, node: str, returned: str | None) -> Step:
    """The step for a span in a graph that is neither a model call nor a tool call.

    Plain code has no way to fail but to raise, or to put an error into the graph's state.
    """
    if node != span.name:
        return Step(Kind.OTHER)
    if not returned or "error" not in returned:
        return Step(Kind.OTHER, node=node)
    state = as_dict(parse_value(returned))
    records = (state, *map(as_dict, state.values()))
    return Step(Kind.OTHER, node=node, reports_error=any(map(_holds_error, records)))


def _holds_error(record: dict[str, Any]) -> bool:
    keys = ("error", "errors", "error_message", "last_error")
    return record.get("status") == "error" or any(map(record.get, keys))


def is_handoff(result: str | None) -> bool:
    """Whether a tool returned a LangGraph command that passes control on."""
    return "goto" in (result or "") and as_dict(parse_value(result)).keys() >= {"graph", "goto"}


def resumes(root: Span) -> bool:
    """Whether the graph was called with `Command(resume=...)`."""
    given = next(filter(None, map(root.text, _INPUT_KEYS)), None)
    body = as_dict(parse_value(given))
    return (as_dict(body.get("input")) or body).get("resume") is not None
