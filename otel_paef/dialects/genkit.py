"""Genkit, in which every action has a type, an input and an output."""

from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.dialects.functions import fill_function, typed_step
from otel_paef.model.step import Error, Kind, Step
from otel_paef.otlp.span import Span

_SUBTYPE = "genkit:metadata:subtype"


def identify(span: Span) -> Step | None:
    subtype = (span.text(_SUBTYPE) or "").removesuffix(".v2")
    name = span.text("genkit:name") or span.name
    step = typed_step("agent" if subtype == "flow" else subtype, name, name)
    return Step(Kind.OTHER, reviews=step.reviews) if step.kind is Kind.OTHER else step


def fill(span: Span, step: Step) -> RawPrompt | None:
    prompt = fill_function(step, span.text("genkit:input"), span.text("genkit:output"))
    step.interrupted = "genkit:metadata:interrupt" in span.attributes
    if span.text("genkit:state") == "error":
        step.error = Error("", span.text("genkit:error") or "", "its `genkit:state`")
    return prompt


DIALECT = Dialect(identify, fill, marks=(_SUBTYPE,))
