"""What a dialect provides."""

from collections.abc import Callable
from typing import Any, NamedTuple

from otel_paef.model.step import Step
from otel_paef.otlp.span import Span

RawPrompt = list[Any]
"""A prompt's messages in any shape that `messages.to_messages` reads. Only the new ones get converted."""


class Dialect(NamedTuple):
    identify: Callable[[Span], Step | None]
    """The kind and name of a span that it knows. It sees wrappers too, so it parses no content."""
    fill: Callable[[Span, Step], RawPrompt | None]
    """Reads the content into the step, and returns the prompt if the span has one."""
    scope: str | None = None
    """The name of the one instrumentation whose spans it reads, if it is not for all."""
