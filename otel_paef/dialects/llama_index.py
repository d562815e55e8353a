"""LlamaIndex under OpenInference, which makes a span of every method and names it `Class.method`."""

from otel_paef.dialects import openinference
from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.model.step import Kind, Step
from otel_paef.otlp.span import Span


def identify(span: Span) -> Step | None:
    step = openinference.identify(span)
    if step is None:
        return None
    owner, _, method = span.name.partition(".")
    if step.kind is Kind.MODEL and method.startswith(
        "_prepare"
    ):  # marked LLM, but it only builds the request
        return Step(Kind.OTHER)
    if step.kind is Kind.OTHER and method == "run" and owner.endswith(("Agent", "AgentWorkflow")):
        return Step(Kind.AGENT, owner)
    return step


def fill(span: Span, step: Step) -> RawPrompt | None:
    prompt = openinference.fill(span, step)
    if step.kind is Kind.TOOL:
        step.handoff = step.name == "handoff"
    elif step.kind is not Kind.MODEL and step.output and step.output.startswith("StopEvent("):
        step.output = None  # a shortened repr, not the answer
    return prompt


DIALECT = Dialect(identify, fill, openinference.MARKS, scope="openinference.instrumentation.llama_index")
