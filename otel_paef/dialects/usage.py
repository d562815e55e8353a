"""Reads how many tokens a model call used."""

from typing import Any

from otel_paef.dialects.loose import as_dict, first, parse_value
from otel_paef.model.step import Step
from otel_paef.otlp.span import Attributes

_INPUT_KEYS = (
    "gen_ai.usage.input_tokens",
    "llm.token_count.prompt",
    "gen_ai.usage.prompt_tokens",
    "ai.usage.inputTokens",
    "ai.usage.promptTokens",
)
_OUTPUT_KEYS = (
    "gen_ai.usage.output_tokens",
    "llm.token_count.completion",
    "gen_ai.usage.completion_tokens",
    "ai.usage.outputTokens",
    "ai.usage.completionTokens",
)
_MAX_TOKENS = 2**31


def read_usage(step: Step, attributes: Attributes) -> None:
    """Reads the counts that have an attribute each."""
    fill_tokens(step, first(attributes, *_INPUT_KEYS), first(attributes, *_OUTPUT_KEYS))


def read_usage_object(step: Step, raw: Any) -> None:
    """Reads the counts from a provider's or an emitter's `usage` object, or from JSON text of one."""
    usage = as_dict(parse_value(raw))
    fill_tokens(
        step,
        first(usage, "input_tokens", "prompt_tokens", "input", "inputTokens", "promptTokenCount"),
        first(usage, "output_tokens", "completion_tokens", "output", "outputTokens", "candidatesTokenCount"),
    )


def fill_tokens(step: Step, read: Any, written: Any) -> None:
    """A count that the step already has stays."""
    if step.input_tokens is None:
        step.input_tokens = _count(read)
    if step.output_tokens is None:
        step.output_tokens = _count(written)


def _count(value: Any) -> int | None:
    if type(value) is int or type(value) is float:
        return int(value) if 0 <= value < _MAX_TOKENS else None
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 10 else None
