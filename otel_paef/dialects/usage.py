"""Reads how many tokens a model call used. Input includes what is cached, and output includes reasoning."""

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
_CACHE_READ_KEYS = (
    "gen_ai.usage.cache_read.input_tokens",
    "llm.token_count.prompt_details.cache_read",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "ai.usage.cachedInputTokens",
    "ai.usage.inputTokenDetails.cacheReadTokens",
)
_CACHE_WRITE_KEYS = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "llm.token_count.prompt_details.cache_write",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
    "ai.usage.inputTokenDetails.cacheWriteTokens",
)
_CACHE_KEYS = frozenset((*_CACHE_READ_KEYS, *_CACHE_WRITE_KEYS))
# These are counted apart from the input or output, by Anthropic, Bedrock, Gemini and Langfuse.
_READ_APART = (
    "cache_read_input_tokens",
    "cache_read_tokens",
    "cacheReadInputTokens",
    "input_cache_read",
    "input_cached_tokens",
)
_WRITTEN_APART = (
    "cache_creation_input_tokens",
    "cache_creation_tokens",
    "cacheWriteInputTokens",
    "input_cache_creation",
)
_REASONING_APART = ("thoughtsTokenCount", "output_reasoning", "output_reasoning_tokens")
_MAX_TOKENS = 2**31


def read_usage(step: Step, attributes: Attributes) -> None:
    """Reads the counts that have an attribute each."""
    _fill_totals(step, first(attributes, *_INPUT_KEYS), first(attributes, *_OUTPUT_KEYS))
    if not attributes.keys().isdisjoint(_CACHE_KEYS):
        _fill_cached(step, first(attributes, *_CACHE_READ_KEYS), first(attributes, *_CACHE_WRITE_KEYS))


def read_usage_object(step: Step, raw: Any) -> None:
    """Reads the counts from a provider's or an emitter's `usage` object, or from JSON text of one."""
    usage = as_dict(parse_value(raw))
    read, written = _count(first(usage, *_READ_APART)), _count(first(usage, *_WRITTEN_APART))
    fresh = _count(first(usage, "input_tokens", "input", "inputTokens"))
    output = first(
        usage, "output_tokens", "completion_tokens", "output", "outputTokens", "candidatesTokenCount"
    )
    _fill_totals(
        step,
        first(usage, "prompt_tokens", "promptTokenCount") or _total(fresh, read, written),
        _total(_count(output), _count(first(usage, *_REASONING_APART))),
    )
    details = as_dict(first(usage, "prompt_tokens_details", "input_tokens_details", "input_token_details"))
    _fill_cached(
        step,
        read or first(details, "cached_tokens", "cache_read") or usage.get("cachedContentTokenCount"),
        written or first(details, "cache_write_tokens", "cache_creation"),
    )


def _fill_totals(step: Step, read: Any, written: Any) -> None:
    """Sets the step's token counts. A count that the step already has stays."""
    if step.input_tokens is None:
        step.input_tokens = _count(read)
    if step.output_tokens is None:
        step.output_tokens = _count(written)


def _fill_cached(step: Step, read: Any, written: Any) -> None:
    step.cache_read_tokens = step.cache_read_tokens or _count(read) or None
    step.cache_write_tokens = step.cache_write_tokens or _count(written) or None


def _total(*counts: int | None) -> int | None:
    return None if counts.count(None) == len(counts) else sum(filter(None, counts))


def _count(value: Any) -> int | None:
    if type(value) is int or type(value) is float:
        return int(value) if 0 <= value < _MAX_TOKENS else None
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 10 else None
