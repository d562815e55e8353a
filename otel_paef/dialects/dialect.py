"""What a dialect provides."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from otel_paef.model.step import Step
from otel_paef.otlp.span import Span

RawPrompt = list[Any]
"""A prompt's messages in any shape that `messages.to_messages` reads. Only the new ones get converted."""
Parents = Mapping[Span, Span | None]
"""Every span of the trace with its parent, each after its parent."""


class Dialect(NamedTuple):
    """The functions that read one emitter's spans, and the marks by which it is chosen."""

    identify: Callable[[Span], Step | None]
    """Returns the kind and name of a span that it knows. It sees wrappers too, so it parses no content."""
    fill: Callable[[Span, Step], RawPrompt | None]
    """Reads the content into the step, and returns the prompt if the span has one."""
    marks: tuple[str, ...] = ()
    """It is tried only on spans that have one of these attributes. Without any, `scope` alone decides."""
    scope: str = ""
    """It is tried only on the spans of an instrumentation whose name starts with this."""
    own_marks: tuple[str, ...] = ()
    """Attributes that no other emitter writes. They stand in for a `scope` that the application names."""
    gather: Callable[[Mapping[Span, Step], Parents], None] | None = None
    """For an emitter that spreads one call over several spans: gives each step what the others say of it.

    It runs once for a trace, between `identify` and `fill`, on the spans that this dialect identified.
    """
