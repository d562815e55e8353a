"""Remembers where each value in a run first appeared."""

import re
from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import filterfalse
from typing import Any

from otel_paef.assembly.tokens import (
    DATE_PREFIX,
    MAX_TEXT_CHARS,
    leaves,
    numbers_in,
    telling,
    telling_in_prose,
    tokens,
)
from otel_paef.model.step import Step

_MAX_FIELD_CHARS = 160
"""Longer text is prose, in which ordinary words mean little."""
_AMOUNT = re.compile(r"[0-9]{1,13}(?:\.[0-9]+)?")
_UNITS_OF_DAYS = frozenset(("days", "nights", "week", "weeks"))
_DURATION = re.compile(r"\b(\d{1,3}) (days|nights|weeks?)\b")
_ID_PREFIX = re.compile(r"[a-z]+[-_]?(?=\d)")
_MAX_PRODUCERS = 8
_MAX_CACHED_CHARS = 32_768


@dataclass(slots=True)
class _Audience:
    """What the steps inside one tool call, or outside all of them, have been told."""

    given: set[str] = field(default_factory=set)
    producers: dict[str, tuple[Step, ...]] = field(default_factory=dict)


class ValueIndex:
    def __init__(self) -> None:
        self.position = 0
        """The place in the graph's order of the step that is being added."""
        self.first_seen: dict[str, int] = {}
        """For every token, and for the numbers inside tokens such as ids."""
        self.amounts: list[tuple[int, str, float]] = []
        """Position, field and value of each number that a result holds or that the user gave."""
        self.overflowed = False
        self.remembered: Container[str] = ()
        """The tokens of the conversation's earlier turns."""
        self.has_gaps = False
        """Values may have come from earlier turns that were not seen."""
        self._audiences: dict[str, _Audience] = {}

    def add_instructions(self, step: Step, text: str) -> None:
        found, marks = (_instructions if len(text) <= _MAX_CACHED_CHARS else _instructions.__wrapped__)(text)
        self._audience(step).given |= found
        self._mark(marks, text)

    def add_given(self, step: Step, text: str) -> None:
        """Text that no step produced, such as the user's."""
        found = tokens(text)
        self._audience(step).given |= found
        self._see(found, text)
        self._add_amounts(found, text)

    def add_arguments(self, step: Step, found: set[str]) -> None:
        """A tool that echoes its arguments has produced nothing."""
        self._audience(step).given |= found
        self._see(found)

    def add_prose(self, step: Step, text: str, found: set[str]) -> None:
        self._produce(
            step, telling(found) if len(text) <= _MAX_FIELD_CHARS else telling_in_prose(text, found)
        )
        self._see(found, text)

    def add_result(self, step: Step, value: Any) -> None:
        fields: list[str] = []
        prose: list[str] = []
        for key, leaf in leaves(value):
            if not isinstance(leaf, str) and abs(leaf) < 1e15:
                self.amounts.append((self.position, key, leaf))
            text = str(leaf)
            (fields if len(text) <= _MAX_FIELD_CHARS else prose).append(text)
        text = "\n".join(fields)
        found = tokens(text)
        self._produce(step, telling(found))
        self._see(found, text)
        self._add_amounts(found, text)
        if prose:
            text = "\n".join(prose)
            self.add_prose(step, text, tokens(text))

    def has_seen(self, token: str, position: int) -> bool:
        return self.first_seen.get(token, position) < position or token in self.remembered

    def producers(self, step: Step, found: set[str]) -> list[tuple[Step, ...]]:
        """For each of these tokens that a step produced, the first step to do so in each scope."""
        producers = self._audience(step).producers
        return [producers[token] for token in producers.keys() & found]

    def has_ids_like(self, token: str, position: int) -> bool:
        """Whether an id of this prefix and length came before. Ask only once all steps are added."""
        prefix = _ID_PREFIX.match(token)
        return prefix is not None and self._first_forms.get((prefix[0], len(token)), position) < position

    @cached_property
    def _first_forms(self) -> dict[tuple[str, int], int]:
        latest_first = reversed(self.first_seen.items())
        return {
            (found[0], len(token)): at for token, at in latest_first if (found := _ID_PREFIX.match(token))
        }

    def is_given(self, step: Step, found: set[str]) -> bool:
        return not self._audience(step).given.isdisjoint(telling(found))

    def produced_by_others(self, step: Step, words: list[str]) -> set[str]:
        producers = self._audience(step).producers
        return {word for word in producers.keys() & words if producers[word] != (step,)}

    def _audience(self, step: Step) -> _Audience:
        return self._audiences.get(step.inside_tool) or self._audiences.setdefault(
            step.inside_tool, _Audience()
        )

    def _produce(self, step: Step, found: set[str]) -> None:
        audience = self._audience(step)
        producers, alone = audience.producers, (step,)
        for token in found - audience.given:
            known = producers.setdefault(token, alone)
            if known[0].scope == step.scope or len(known) >= _MAX_PRODUCERS:
                continue
            if all(other.scope != step.scope for other in known):
                producers[token] = (*known, step)

    def _add_amounts(self, found: set[str], text: str) -> None:
        """Numbers that stand in text, as in "2 nights at 80.50"."""
        for number in sorted(filter(_AMOUNT.fullmatch, filterfalse(str.isalpha, found))):
            self.amounts.append((self.position, "", float(number)))
        if not _UNITS_OF_DAYS.isdisjoint(found):
            self.amounts += ((self.position, unit, float(count)) for count, unit in _DURATION.findall(text))

    def _see(self, found: set[str], text: str = "") -> None:
        self._mark(_marks(found.difference(self.first_seen)), text)

    def _mark(self, marks: set[str], text: str) -> None:
        self.overflowed |= len(text) > MAX_TEXT_CHARS
        self.first_seen.update(dict.fromkeys(marks.difference(self.first_seen), self.position))


def _marks(found: set[str]) -> set[str]:
    """The tokens, and the numbers inside those such as ids."""
    mixed = filterfalse(str.isdigit, filterfalse(str.isalpha, found))
    compound = [token for token in mixed if not token.startswith(DATE_PREFIX)]
    return found.union(numbers_in(" ".join(compound))) if compound else found


@lru_cache(maxsize=32)
def _instructions(text: str) -> tuple[set[str], set[str]]:
    """Every run of an agent repeats its instructions."""
    found = tokens(text)
    return found, _marks(found)
