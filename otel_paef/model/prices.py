"""What tokens cost, in US dollars: by the user's own prices, or else by the list in `genai-prices`.

    cost([call_use("gpt-4o", 1200, 80)], settings.prices).usd

The list comes with that package, and nothing is fetched.
"""

import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from otel_paef.common.text import counted
from otel_paef.common.times import DAY_NS
from otel_paef.model.token_use import TokenUse

_FIRST_NOON = datetime(1970, 1, 1, 12, tzinfo=UTC)
_LOCAL_TAG = re.compile(r":(latest|[\d.]+b)\b")
"""As in `deepseek-r1:7b`: the user runs that model, and does not pay its maker."""


@dataclass(frozen=True, slots=True)
class Price:
    input: float
    """US dollars for a million tokens of input."""
    output: float
    """Likewise for output, which includes reasoning."""
    cache_read: float | None = None
    """Likewise for input that is read from the cache. By default, as `input`."""
    cache_write: float | None = None
    """Likewise for input that is written to the cache. By default, as `input`."""

    def __post_init__(self) -> None:
        if min(self.input, self.output, self.cache_read or 0, self.cache_write or 0) < 0:
            raise ValueError("a price cannot be below 0")

    def of(self, use: TokenUse) -> float:
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        fresh = max(0, use.input - use.cache_read - use.cache_write)
        return (
            fresh * self.input + use.cache_read * read + use.cache_write * write + use.output * self.output
        ) / 1e6


@dataclass(frozen=True, slots=True)
class PriceSettings:
    models: dict[str, Price] = field(default_factory=dict)
    """[Your own prices](failures.md#cost), by a model's name or by a pattern such as `acme-*`."""


LIST_PRICES = PriceSettings()


class Cost(NamedTuple):
    """What some tokens cost. Those of a model without a price are left out, and never count as free."""

    usd: float | None = None
    """None when no token has a price."""
    unpriced: frozenset[str] = frozenset()
    """The models that are left out. The name is empty for calls that name no model."""

    def plus(self, other: "Cost") -> "Cost":
        known = [usd for usd in (self.usd, other.usd) if usd is not None]
        return Cost(sum(known) if known else None, self.unpriced | other.unpriced)

    def as_json(self) -> dict[str, Any]:
        known = {} if self.usd is None else {"cost_usd": round(self.usd, 6)}
        return known | ({"unpriced_models": sorted(self.unpriced)[:10]} if self.unpriced else {})

    def __str__(self) -> str:
        """The cost as in `$1.20`, or `at least $1.20` if a model is left out.

        Empty when nothing has a price.
        """
        if self.usd is None:
            return ""
        amount = f"${self.usd:.4f}" if 0 < self.usd < 0.095 else f"${self.usd:,.2f}"
        if amount == "$0.0000":
            return "" if self.unpriced else "under $0.0001"
        return f"at least {amount}" if self.unpriced else amount


class Spending(NamedTuple):
    """Some tokens, and what they cost."""

    tokens: int = 0
    cost: Cost = Cost()

    def plus(self, other: "Spending") -> "Spending":
        return Spending(self.tokens + other.tokens, self.cost.plus(other.cost))

    def as_json(self) -> dict[str, Any]:
        return {"tokens": self.tokens} | self.cost.as_json() if self.tokens else {}


def cost(uses: Iterable[TokenUse], prices: PriceSettings = LIST_PRICES, time_ns: int | None = None) -> Cost:
    """The cost at the prices of that time's day, which is today by default."""
    day = (time.time_ns() if time_ns is None else time_ns) // DAY_NS
    total = Cost()
    for use in uses:
        price = _own_price(use.model, prices.models) or _list_price(use.model, use.context, day)
        total = total.plus(Cost(price.of(use)) if price else Cost(None, frozenset([use.model])))
    return total


def tokens_and_cost(tokens: int, money: Cost) -> str:
    """The tokens and their cost, as in `4,620 tokens ($0.0120)`."""
    return counted(tokens, "token") + (f" ({money})" if str(money) else "")


def _own_price(model: str, prices: Mapping[str, Price]) -> Price | None:
    """The user's price for a model: by its exact name, or else by the first pattern that fits."""
    fitting = (price for pattern, price in prices.items() if fnmatchcase(model.lower(), pattern.lower()))
    return prices.get(model) or next(fitting, None)


@lru_cache(4096)
def _list_price(model: str, context: int, day: int) -> Price | None:
    listed = _listed_model(model) if model and not _LOCAL_TAG.search(model) else None
    if listed is None:
        return None
    rates = listed.get_prices(_FIRST_NOON + timedelta(days=day))
    input, output, read, write = (
        _at_context(rate, context)
        for rate in (rates.input_mtok, rates.output_mtok, rates.cache_read_mtok, rates.cache_write_mtok)
    )
    return None if input is None else Price(input, output or 0.0, read, write)


@lru_cache(1024)
def _listed_model(model: str) -> Any:
    from genai_prices.data_snapshot import get_snapshot

    # Gateways put the provider first, as in `openai/gpt-4o`; other names need their provider named.
    for provider in ("litellm", "aws", "openai"):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(model.removeprefix("models/"), None, provider, None)[1]
    return None


def _at_context(rate: Any, context: int) -> float | None:
    if hasattr(rate, "tiers"):
        rate = next((tier.price for tier in reversed(rate.tiers) if tier.start <= context), rate.base)
    return None if rate is None else float(rate)
