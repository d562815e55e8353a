"""What LangChain and LangGraph put into their spans, under any instrumentation."""

from typing import Any

from otel_paef.dialects.loose import as_dict, first_text, parse
from otel_paef.model.step import Step
from otel_paef.otlp.span import Span


def fill_metadata(step: Step, metadata: dict[str, Any], prefix: str = "") -> None:
    step.call_id = step.call_id or first_text(metadata, f"{prefix}lc_tool_call_id")
    # A path such as "billing:<id>|tools:<id>": the node before the last is the subgraph that runs.
    path = (first_text(metadata, f"{prefix}langgraph_checkpoint_ns") or "").split("|")
    subgraph = path[-2].partition(":")[0] if len(path) > 1 else ""
    step.agent = first_text(metadata, f"{prefix}lc_agent_name") or subgraph or step.agent


def resumes(root: Span) -> bool:
    """Whether the graph was called with `Command(resume=...)`."""
    return as_dict(parse(root.text("input.value")).value).get("resume") is not None
