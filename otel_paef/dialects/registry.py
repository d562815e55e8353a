"""The dialects that spans are tried against."""

from functools import lru_cache

from otel_paef.dialects import (
    adk,
    crewai,
    genai,
    llama_index,
    openinference,
    openllmetry,
    smolagents,
    strands,
    vercel,
)
from otel_paef.dialects.dialect import Dialect

DIALECTS = (
    vercel.DIALECT,
    crewai.DIALECT,
    llama_index.DIALECT,
    smolagents.DIALECT,
    openinference.DIALECT,
    openllmetry.DIALECT,
    strands.DIALECT,
    adk.DIALECT,
    genai.DIALECT,
)
"""The first that knows a span reads it, so the general conventions come last."""


@lru_cache(maxsize=64)
def dialects_for(scope: str) -> tuple[Dialect, ...]:
    return tuple(dialect for dialect in DIALECTS if dialect.scope in (None, scope))
