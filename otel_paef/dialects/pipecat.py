"""Pipecat: `chat` spans with a bare `input`, `output` and `tools`, and no requests for tools."""

from otel_paef.dialects import genai
from otel_paef.dialects.api_bodies import read_request
from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.dialects.model_call import read_json, read_tools
from otel_paef.model.step import Step
from otel_paef.otlp.span import Span


def fill(span: Span, step: Step) -> RawPrompt | None:
    prompt = genai.fill(span, step)
    step.output = step.output or span.text("output")
    step.omits_calls = True
    if step.tools is None:
        read_tools(step, span.text("tools"))
    request = {
        "messages": read_json(step, span.text("input")),
        "system": span.text("gen_ai.system_instructions"),
    }
    return prompt or read_request(step, request)


DIALECT = Dialect(genai.identify, fill, marks=genai.MARKS, scope="pipecat")
