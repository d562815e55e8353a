"""Tells from attribute keys and scopes alone that spans hold no agent's step, so nothing need decode them."""

from collections.abc import Iterable

from otel_paef.dialects import registry
from otel_paef.model.step import HINT_KEYS
from otel_paef.otlp.span import scope_name
from otel_paef.otlp.wire import AttributeKeys

_HINTS = frozenset(HINT_KEYS.values())


def are_plain(attributes: AttributeKeys, scopes: Iterable[bytes]) -> bool:
    """Whether no dialect and no hint applies to any of the spans. `scopes` are those of their origins.

    Evaluation changes nothing in a trace that has only plain spans.
    """
    return attributes.keys.isdisjoint(_HINTS) and not any(
        registry.may_identify(scope_name(scope), *attributes) for scope in scopes
    )
