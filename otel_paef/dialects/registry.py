"""The dialects that spans are tried against."""

import re
from collections.abc import Set
from functools import lru_cache

from otel_paef.dialects import (
    adk,
    anthropic,
    any_agent,
    beeai,
    claude_code,
    codex,
    crewai,
    gemini_cli,
    genai,
    genkit,
    haystack,
    langfuse,
    langsmith,
    litellm,
    livekit,
    llama_index,
    mastra,
    mlflow,
    monocle,
    openinference,
    openllmetry,
    pipecat,
    quarkus,
    smolagents,
    spring_ai,
    strands,
    vercel,
)
from otel_paef.dialects.dialect import Dialect
from otel_paef.model.step import Step
from otel_paef.otlp.span import Span

DIALECTS = (
    vercel.DIALECT,
    crewai.DIALECT,
    llama_index.DIALECT,
    smolagents.DIALECT,
    beeai.DIALECT,
    openinference.DIALECT,
    langsmith.DIALECT,
    langfuse.DIALECT,
    mlflow.DIALECT,
    litellm.DIALECT,
    litellm.RAW_DIALECT,
    openllmetry.DIALECT,
    strands.DIALECT,
    adk.DIALECT,
    anthropic.DIALECT,
    claude_code.DIALECT,
    codex.DIALECT,
    gemini_cli.DIALECT,
    spring_ai.DIALECT,
    livekit.DIALECT,
    pipecat.DIALECT,
    any_agent.DIALECT,
    haystack.DIALECT,
    genkit.DIALECT,
    mastra.DIALECT,
    monocle.DIALECT,
    quarkus.DIALECT,
    genai.DIALECT,
)
"""The first that knows a span reads it, so the general conventions come last."""
_RECORDS_TOOLS = re.compile(
    r"ai|gen_ai|pydantic-ai|gcp\.vertex\.agent|strands\..*|agent_framework"
    r"|open(?:inference|telemetry)\.instrumentation\.(?:langchain|openai_agents|crewai|llama_index)"
)
_MARKS = frozenset(mark for dialect in DIALECTS for mark in (*dialect.marks, *dialect.own_marks))


def identify(span: Span) -> tuple[Dialect, Step] | None:
    """Finds a span's dialect and step.

    An HTTP or database span has none of the marks, and so costs one set operation.
    """
    marks = _MARKS.intersection(span.attributes)
    for dialect in _candidates(span.scope_name, marks, span.dropped_attributes > 0):
        if step := dialect.identify(span):
            return dialect, step
    return None


def may_identify(scope: str, keys: Set[str], some_dropped: bool) -> bool:
    """Whether `identify` might know a span of this scope whose attributes are among these."""
    return bool(_candidates(scope, _MARKS.intersection(keys), some_dropped))


def records_tools(span: Span) -> bool:
    """Whether it comes from a framework that gives each tool call that it runs a span."""
    return _RECORDS_TOOLS.fullmatch(span.scope_name) is not None


@lru_cache(maxsize=512)
def _candidates(scope: str, marks: frozenset[str], some_dropped: bool) -> tuple[Dialect, ...]:
    if some_dropped:  # OpenInference's many attributes can push its own mark out
        marks = marks.union(openinference.MARKS)

    def applies(dialect: Dialect) -> bool:
        is_marked = not dialect.marks or not marks.isdisjoint(dialect.marks)
        return (is_marked and scope.startswith(dialect.scope)) or not marks.isdisjoint(dialect.own_marks)

    return tuple(filter(applies, DIALECTS))
