"""smolagents under OpenInference: the provider's reply survives only as a repr, and actions can be code."""

import re

from otel_paef.dialects import openinference
from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.dialects.model_call import read_finish
from otel_paef.model.step import Kind, Step
from otel_paef.otlp.span import Span

_FINISH = re.compile(r"choices=\[Choices?\(finish_reason='(\w+)'")


def identify(span: Span) -> Step | None:
    step = openinference.identify(span)
    if step and step.kind is Kind.AGENT:
        step.name = step.name.removesuffix(".run")
    elif step and step.kind is Kind.OTHER:
        step.name = ""  # "Step 3"
        step.ends_run = span.status_message.startswith("AgentGenerationError")
    return step


def fill(span: Span, step: Step) -> RawPrompt | None:
    prompt = openinference.fill(span, step)
    if step.kind is Kind.MODEL and step.finish is None:
        found = _FINISH.search(span.text("output.value") or "")
        step.finish = read_finish(found[1]) if found else None
    return prompt


DIALECT = Dialect(identify, fill, openinference.MARKS, scope="openinference.instrumentation.smolagents")
