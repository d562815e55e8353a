"""Tokens, counted in the kinds that have prices of their own."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from otel_paef.model.results import StepResult

_CONTEXTS = (0, 32_000, 100_000, 128_000, 200_000, 256_000, 272_000, 512_000)
"""The lengths of prompt above which some provider charges more for each token."""


class TokenUse(NamedTuple):
    """The tokens of one call of a model, or of several that cost the same for each token."""

    model: str
    input: int
    """With those that were read from the cache or written to it."""
    output: int
    """With those of reasoning."""
    cache_read: int = 0
    cache_write: int = 0
    context: int = 0
    """Each call's prompt was longer than this."""


def call_use(model: str, input: int, output: int, cache_read: int = 0, cache_write: int = 0) -> TokenUse:
    """The tokens of one call."""
    if cache_read + cache_write > input:  # The emitter counted cached tokens apart, as Anthropic does.
        input += cache_read + cache_write
    context = _CONTEXTS[max(0, bisect_left(_CONTEXTS, input) - 1)]
    return TokenUse(model, input, output, cache_read, cache_write, context)


def token_use(steps: Iterable[StepResult]) -> list[TokenUse]:
    """The steps' tokens, with one entry for each model and context."""
    sums: dict[tuple[str, int], TokenUse] = {}
    for step in steps:
        if step.input_tokens or step.output_tokens:
            counts = step.input_tokens, step.output_tokens, step.cache_read_tokens, step.cache_write_tokens
            use = call_use(step.model, *(count or 0 for count in counts))
            if earlier := sums.get((use.model, use.context)):
                use = TokenUse._make((use.model, *map(sum, zip(use[1:5], earlier[1:5], strict=True)), use[5]))
            sums[use.model, use.context] = use
    return list(sums.values())
