"""Reads the `paef.hint.*` attributes that an application sets. A hint of the wrong type is ignored."""

import math
from enum import StrEnum
from typing import Any, TypeVar

from otel_paef.dialects.loose import as_list, parse_value
from otel_paef.model.step import HINT_KEYS, NO_HINTS, Hints, as_text
from otel_paef.model.vocabulary import StepType, ToolEffect, ToolState
from otel_paef.otlp.span import Attributes

_KEYS = frozenset(HINT_KEYS.values())
_Word = TypeVar("_Word", bound=StrEnum)


def read_hints(attributes: Attributes) -> Hints:
    if _KEYS.isdisjoint(attributes):
        return NO_HINTS
    hint = {name: attributes[key] for name, key in HINT_KEYS.items() if key in attributes}
    confidence = _number(hint.get("confidence"))
    return Hints(
        step_type=_word(StepType, str(hint.get("step_type")).upper()),
        confidence=confidence if confidence is not None and 0 <= confidence <= 1 else None,
        tool_state=_word(ToolState, str(hint.get("tool_state")).lower()),
        tool_effect=_word(ToolEffect, str(hint.get("tool_effect")).lower()),
        depends_on=_span_ids(hint["depends_on"]) if "depends_on" in hint else None,
        category=as_text(hint.get("category")),
        surface=as_text(hint.get("surface")),
        intent=as_text(hint.get("intent")),
        decision=as_text(hint.get("decision")),
        attributions=_numbers(hint.get("attributions")),
        impacts=_numbers(hint.get("impacts")),
        case=as_text(hint.get("case")),
        reference=as_text(hint.get("reference")),
    )


def _word(words: type[_Word], text: str) -> _Word | None:
    return next((word for word in words if word == text.strip()), None)


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _numbers(value: Any) -> tuple[float, ...] | None:
    items = as_list(parse_value(value))
    numbers = tuple(number for item in items if (number := _number(item)) is not None)
    return numbers if items and len(numbers) == len(items) else None


def _span_ids(value: Any) -> tuple[str, ...]:
    return tuple(item.strip().lower() for item in as_list(parse_value(value)) if isinstance(item, str))
