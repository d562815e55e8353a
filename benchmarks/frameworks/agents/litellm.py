import time
from collections.abc import Callable
from typing import Any

import litellm
from opentelemetry import trace

from benchmarks.frameworks.agents.tool_loop import run_agent
from benchmarks.frameworks.scenarios import Scenario

_LOGGING_SECONDS = 0.15


def instrument(content: bool) -> None:
    litellm.callbacks = ["otel"]
    litellm.turn_off_message_logging = not content


def run(scenario: Scenario, model_url: str) -> None:
    """LiteLLM traces only the model calls, so the agent and the tools get spans by hand."""

    def complete(**request: Any) -> Any:
        # Without this, each streamed call is a trace of its own.
        parent = {"litellm_parent_otel_span": trace.get_current_span()} if request["stream"] else {}
        try:
            reply = litellm.completion(api_base=model_url, max_retries=0, metadata=parent, **request)
            return list(reply) if request["stream"] else reply
        finally:
            time.sleep(_LOGGING_SECONDS)  # it logs on another thread, onto a span that must still be open

    run_agent(scenario, complete, _tracer("invoke_agent", "agent"), _tracer("execute_tool", "tool"))


def _tracer(operation: str, subject: str) -> Callable[..., Any]:
    def traced(function: Callable[..., Any], name: str) -> Any:
        attributes = {"gen_ai.operation.name": operation, f"gen_ai.{subject}.name": name}
        span = trace.get_tracer("wind-desk").start_as_current_span(
            f"{operation} {name}", attributes=attributes
        )
        return span(function)

    return traced
