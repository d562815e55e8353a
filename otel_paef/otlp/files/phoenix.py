"""Restores the OpenInference attributes of a span that was downloaded from Phoenix."""

import json
from collections.abc import Iterator
from typing import Any

_KIND = "openinference.span.kind"
_KINDS = (
    "AGENT",
    "CHAIN",
    "EMBEDDING",
    "EVALUATOR",
    "GUARDRAIL",
    "LLM",
    "PROMPT",
    "RERANKER",
    "RETRIEVER",
    "TOOL",
    "UNKNOWN",
)
_SENT_AS_JSON = ("metadata", "tool.parameters", "llm.prompt_template.variables", "document.metadata")


def as_sent(attributes: dict[str, Any], span_kind: Any) -> dict[str, Any]:
    """A span's attributes as they were sent.

    Phoenix nests dotted names and moves the kind out. Attributes from elsewhere stay as they are.
    """
    if span_kind not in _KINDS and not isinstance(attributes.get("openinference"), dict):
        return attributes
    kind = {_KIND: span_kind} if span_kind in _KINDS and span_kind != "UNKNOWN" else {}
    return kind | dict(pair for key, value in attributes.items() for pair in _flatten(key, value))


def _flatten(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and f".{key}".endswith(tuple(f".{name}" for name in _SENT_AS_JSON)):
        yield key, json.dumps(value, ensure_ascii=False)
    elif isinstance(value, dict):
        for name, member in value.items():
            yield from _flatten(f"{key}.{name}", member)
    elif isinstance(value, list) and any(isinstance(member, dict) for member in value):
        for index, member in enumerate(value):
            yield from _flatten(f"{key}.{index}", member)
    elif value is not None:
        yield key, value
