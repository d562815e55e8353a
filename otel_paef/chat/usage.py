"""Counts of requests and tokens."""

from collections import Counter
from dataclasses import dataclass, field

from otel_paef.chat.completions import Reply
from otel_paef.model.token_use import TokenUse


@dataclass(slots=True)
class ChatUsage:
    """What has been asked of models so far. Each try of a request counts."""

    requests: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By model and outcome."""
    tokens: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By model and `input` or `output`."""
    cached_tokens: Counter[str] = field(default_factory=Counter)
    """By model, the part of the input that the provider read from its cache."""

    def count(self, model: str, reply: Reply) -> None:
        self.requests[model, reply.status] += 1
        self.tokens[model, "input"] += reply.tokens.input
        self.tokens[model, "output"] += reply.tokens.output
        self.cached_tokens[model] += reply.tokens.cached

    def token_use(self) -> list[TokenUse]:
        """The tokens of each model. These are sums, so they are all priced as short prompts."""
        models = dict.fromkeys(model for model, _ in +self.tokens)
        return [
            TokenUse(
                model, self.tokens[model, "input"], self.tokens[model, "output"], self.cached_tokens[model]
            )
            for model in models
        ]
