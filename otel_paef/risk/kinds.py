"""The kinds of feature. A feature's name is its kind and its subject, as in `tool:search`."""

from enum import StrEnum
from typing import Self


class FeatureKind(StrEnum):
    phrase: str
    """Puts the subject into words."""
    spread: float
    """How large a weight is expected to be before any label is seen, in log odds. An amount's weight is for
    one standard deviation. Kinds with many features, of which few will matter, get less."""

    def __new__(cls, word: str, phrase: str, spread: float) -> Self:
        kind = str.__new__(cls, word)
        kind._value_, kind.phrase, kind.spread = word, phrase, spread
        return kind

    AMOUNT = "amount", "more {}", 0.22
    SIGN = "sign", "{}", 0.9
    RULE = "rule", "the rule {} finds something", 0.9
    FAULT = "fault", "a call ends in {}", 0.9
    MODEL = "model", "the model is {}", 0.9
    TOOL = "tool", "calls {}", 0.45
    FAILING_TOOL = "failing", "{} fails", 0.45
    EMPTY_TOOL = "empty", "{} finds nothing", 0.45
    SEQUENCE = "sequence", "calls in the order {}", 0.45
    ARGUMENT = "argument", "passes {}", 0.45


_KINDS = {kind.value: kind for kind in FeatureKind}


def kind_of(feature: str) -> FeatureKind:
    return _KINDS.get(feature.partition(":")[0], FeatureKind.SIGN)


def in_words(feature: str) -> str:
    return kind_of(feature).phrase.format(feature.partition(":")[2])
