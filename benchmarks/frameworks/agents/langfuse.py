from langfuse import Langfuse, observe
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks.frameworks.agents.tool_loop import run_agent
from benchmarks.frameworks.scenarios import Scenario


def instrument(content: bool) -> None:
    """Langfuse joins the global tracer provider. Its own exporter is given nowhere to send."""
    mask = None if content else lambda **_: "[REDACTED]"
    Langfuse(public_key="unused", secret_key="unused", span_exporter=InMemorySpanExporter(), mask=mask)


def run(scenario: Scenario, model_url: str) -> None:
    from langfuse.openai import OpenAI  # importing it patches the client for the whole process

    # Most users give a tool no type. Without content, nothing else would show that it is one.
    tool_type = None if scenario.content else "tool"
    run_agent(
        scenario,
        OpenAI(base_url=model_url).chat.completions.create,
        lambda function, name: observe(name=name, as_type="agent")(function),
        lambda function, name: observe(name=name, as_type=tool_type)(function),
    )
