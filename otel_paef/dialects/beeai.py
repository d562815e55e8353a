"""BeeAI's early OpenInference instrumentation, which makes a span of each event, such as a call's start.

The event that ends a call stands for it. A span starts at its event and ends when the run is exported.
"""

from collections.abc import Mapping

from otel_paef.dialects import openinference
from otel_paef.dialects.dialect import Dialect, Parents, RawPrompt
from otel_paef.dialects.loose import parse_whole
from otel_paef.model.step import Kind, Step
from otel_paef.otlp.span import Span

_EVENT = "target"


def identify(span: Span) -> Step | None:
    *path, event = (span.text(_EVENT) or "").split(".")
    if path and event in ("success", "error"):
        if path[0] == "tool":
            return Step(Kind.TOOL, path[-1])
        if path[0] == "backend":
            return Step(Kind.MODEL, span.text("llm.model_name") or "")
    return Step(Kind.OTHER)


def gather(found: Mapping[Span, Step], parents: Parents) -> None:
    names = {name for span in found if (name := span.text("tool.name"))}
    prompt = None
    for span in sorted(found, key=lambda span: span.start_ns):
        step, event = found[span], span.text(_EVENT) or ""
        if event.startswith("backend.") and event.endswith(".start"):
            prompt = span.text("input.value")
        if step.kind is Kind.OTHER:
            continue
        span.end_ns = span.start_ns
        if step.kind is Kind.TOOL:  # the event has the tool's name in lower case, and may shorten it
            known = (name for name in names if name.lower().replace("_", "").startswith(_letters(step.name)))
            step.name = min(known, key=lambda name: (len(name), name), default=step.name)
        elif prompt:
            span.attributes.setdefault("input.value", prompt)
        if event.endswith(".error"):
            span.failed = True
            span.status_message = span.text("exception.message") or span.status_message


def _letters(name: str) -> str:
    return name.replace("_", "")


def fill(span: Span, step: Step) -> RawPrompt | None:
    prompt = openinference.fill(span, step)
    if step.kind is Kind.TOOL:
        step.arguments, step.tools = parse_whole(span.text("tool.parameters")), None
    return prompt


DIALECT = Dialect(identify, fill, marks=(_EVENT,), scope="openinference.instrumentation.beeai", gather=gather)
