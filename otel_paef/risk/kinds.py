"""The kinds of feature. A feature's name is its kind and its subject, as in `tool:search`."""

from enum import StrEnum
from typing import Self


class FeatureKind(StrEnum):
    """The kinds of feature.

    Each says what weight its features are expected to have before any label is seen, in log odds.

    Signs of trouble start above 0, which is most of what a model knows while its labels are few. Kinds with
    many features, of which few will matter, have a small spread.
    """

    phrase: str
    """Puts the subject into words."""
    mean: float
    spread: float

    def __new__(cls, word: str, phrase: str, mean: float, spread: float) -> Self:
        kind = str.__new__(cls, word)
        kind._value_, kind.phrase, kind.mean, kind.spread = word, phrase, mean, spread
        return kind

    AMOUNT = "amount", "more {}", 0.0, 0.22
    TROUBLE = "trouble", "more {}", 0.26, 0.22
    SIGN = "sign", "{}", 0.0, 0.9
    WARNING = "warning", "{}", 1.1, 0.9
    RULE = "rule", "the rule {} finds something", 1.1, 0.9
    FAULT = "fault", "a call's fault is {}", 0.0, 0.9
    MODEL = "model", "the model is {}", 0.0, 0.9
    TOOL = "tool", "calls {}", 0.0, 0.45
    FAILING_TOOL = "failing", "{} fails", 0.0, 0.45
    EMPTY_TOOL = "empty", "{} finds nothing", 0.0, 0.45
    SEQUENCE = "sequence", "calls in the order {}", 0.0, 0.45
    ARGUMENT = "argument", "passes {}", 0.0, 0.45

    @property
    def is_amount(self) -> bool:
        """Whether its mean and spread are for one standard deviation, and not for a value of 1."""
        return self in (FeatureKind.AMOUNT, FeatureKind.TROUBLE)


_KINDS = {kind.value: kind for kind in FeatureKind}


def kind_of(feature: str) -> FeatureKind:
    return _KINDS.get(feature.partition(":")[0], FeatureKind.SIGN)


def in_words(feature: str) -> str:
    return kind_of(feature).phrase.format(feature.partition(":")[2])
