"""CrewAI under OpenInference. Its span names hold task names and run ids, which are no agent's name."""

from otel_paef.dialects import openinference
from otel_paef.dialects.dialect import Dialect
from otel_paef.model.step import Kind, Step
from otel_paef.otlp.span import Span


def identify(span: Span) -> Step | None:
    step = openinference.identify(span)
    if step and step.kind is Kind.AGENT:
        step.name = span.text("graph.node.id", "agent.name") or span.name.partition(".")[0]
    elif step and step.kind is Kind.OTHER:
        step.name = ""
    return step


DIALECT = Dialect(
    identify, openinference.fill, openinference.MARKS, scope="openinference.instrumentation.crewai"
)
