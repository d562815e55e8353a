"""Remembers where each value in a run first appeared."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, filterfalse, repeat
from operator import attrgetter
from typing import Any

from otel_paef.assembly.tokens import (
    DATE_PREFIX,
    MAX_TEXT_CHARS,
    leaf_texts,
    leaves,
    names_and_numbers,
    numbers_in,
    plain_digits,
    squeeze,
    telling,
    tokens,
)
from otel_paef.common.lazy import lazy
from otel_paef.model.step import Step

_MAX_FIELD_CHARS = 160
"""Longer text is prose, in which ordinary words mean little."""
_AMOUNT = re.compile(r"[0-9]{1,13}(?:\.[0-9]+)?")
_UNITS_OF_DAYS = frozenset(("days", "nights", "week", "weeks"))
_DURATION = re.compile(r"\b(\d{1,3}) (days|nights|weeks?)\b")
_ID_PREFIX = re.compile(r"[a-z]+[-_]?(?=\d)")
_DIGITS = re.compile(r"\d+")
_DIGIT_GROUPS = re.compile(r"\d{1,32}(?:[^\w\n]{1,3}\d{1,32}){0,11}")
_LOCAL_DIGITS = 8
"""A telephone number keeps this many when it gains or loses a country's code."""
_SCOPE = attrgetter("scope")
_MAX_PRODUCERS = 8
_MAX_CACHED_CHARS = 32_768


@dataclass(slots=True)
class _Audience:
    """What the steps inside one tool call, or outside all of them, have been told."""

    given: set[str] = field(default_factory=set)
    producers: dict[str, tuple[Step, ...]] = field(default_factory=dict)
    """Tokens that are not telling are here too: it is cheaper to drop them from the few that are found."""
    scopes: set[str] = field(default_factory=set)
    """Those of the producers."""


class ValueIndex:
    """Where each of a run's values first appeared.

    Steps are added in the graph's order. Only `producers` and `is_given` may be asked before the last.
    """

    def __init__(self) -> None:
        self.position = 0
        """The place in the graph's order of the step that is being added."""
        self.overflowed = False
        """A text was too long to be read whole."""
        self.remembered: Container[str] = ()
        """The tokens of the conversation's earlier turns."""
        self.has_gaps = False
        """Values may have come from earlier turns that were not seen."""
        self._audiences: defaultdict[str, _Audience] = defaultdict(_Audience)
        self._token_positions: dict[str, int] = {}
        self._new_tokens: list[tuple[int, set[str]]] = []
        self._amount_sources: list[tuple[int, Any, str, set[str]]] = []
        """Position, structure, text and tokens of each result and of each text that was given."""

    def add_instructions(self, step: Step, text: str) -> None:
        found = _instruction_tokens(text) if len(text) <= _MAX_CACHED_CHARS else tokens(text)
        self._audiences[step.inside_tool].given |= found
        self._see(found, text)

    def add_given(self, step: Step, text: str) -> None:
        """Adds text that no step produced, such as the user's."""
        found = tokens(text)
        self._audiences[step.inside_tool].given |= found
        self._see(found, text)
        self._amount_sources.append((self.position, None, text, found))

    def add_arguments(self, step: Step, found: set[str]) -> None:
        """Adds a call's arguments, since a tool that echoes them has produced nothing."""
        self._audiences[step.inside_tool].given |= found
        self._see(found)

    def add_prose(self, step: Step, text: str, found: set[str]) -> None:
        self._produce(step, found if len(text) <= _MAX_FIELD_CHARS else names_and_numbers(text, found))
        self._see(found, text)

    def add_result(self, step: Step, value: Any) -> None:
        texts = leaf_texts(value)
        fields, prose = "\n".join(texts), ""
        if len(fields) > _MAX_FIELD_CHARS and max(map(len, texts)) > _MAX_FIELD_CHARS:
            fields = "\n".join([text for text in texts if len(text) <= _MAX_FIELD_CHARS])
            prose = "\n".join([text for text in texts if len(text) > _MAX_FIELD_CHARS])
        found = tokens(fields)
        self._produce(step, found)
        self._see(found, fields)
        self._amount_sources.append((self.position, value, fields, found))
        if prose:
            self.add_prose(step, prose, tokens(prose))

    def producers(self, step: Step, found: set[str]) -> Iterable[tuple[Step, ...]]:
        """For the telling ones of these tokens, the first step in each scope to have produced each."""
        producers = self._audiences[step.inside_tool].producers
        produced = producers.keys() & found
        return dict.fromkeys(map(producers.__getitem__, telling(produced))) if produced else ()

    def is_given(self, step: Step, found: set[str]) -> bool:
        return bool(telling(found & self._audiences[step.inside_tool].given))

    def produced_by_others(self, step: Step, words: list[str]) -> set[str]:
        producers = self._audiences[step.inside_tool].producers
        return {word for word in telling(producers.keys() & words) if producers[word] != (step,)}

    def has_seen(self, token: str, position: int) -> bool:
        return self._token_positions.get(token, position) < position or not self.unseen((token,), position)

    def unseen(self, found: Iterable[str], position: int) -> list[str]:
        """Those of these tokens that appeared neither before this position nor in an earlier turn."""
        positions = self._token_positions
        return [
            token
            for token in found
            if positions.get(token, position) >= position
            and not (token[:1].isdecimal() and self.first_seen.get(token, position) < position)
            and token not in self.remembered
        ]

    def has_ids_like(self, token: str, position: int) -> bool:
        """Whether an id of this prefix and length came before."""
        prefix = _ID_PREFIX.match(token)
        return prefix is not None and self._first_forms.get((prefix[0], len(token)), position) < position

    def has_respelt(self, token: str, position: int) -> bool:
        """Whether an id came before in other groups, or with other padding, prefix or punctuation."""
        number = plain_digits(token)
        forms = (number, number[-_LOCAL_DIGITS:]) if len(number) > 2 else ()
        if any(self._digit_runs.get(form, position) < position for form in forms):
            return True
        if not number or (len(numbers_in(token)) < 2 and not token[-1].isalpha()):
            return False  # only a code of mixed letters and digits is left to try
        squeezed = squeeze(token)
        return any(at < position and squeezed in text for at, text in self._squeezed)

    @lazy
    def _digit_runs(self) -> dict[str, int]:
        """The first position of each number that neighbouring groups of digits spell, and of its ending."""
        found: dict[str, int] = {}
        for position, _, text, _ in self._amount_sources:
            for run in set(_DIGIT_GROUPS.findall(text[:MAX_TEXT_CHARS])):
                groups = _DIGITS.findall(run)
                for start in range(len(groups)):
                    for joined in map(plain_digits, accumulate(groups[start:])):
                        found.setdefault(joined, position)
                        found.setdefault(joined[-_LOCAL_DIGITS:], position)
        return found

    @lazy
    def _squeezed(self) -> list[tuple[int, str]]:
        return [(position, squeeze(text)) for position, _, text, _ in self._amount_sources]

    @lazy
    def first_seen(self) -> dict[str, int]:
        """The position of every token, and of the numbers inside tokens such as ids."""
        positions = self._token_positions.copy()
        for position, found in self._new_tokens:
            for number in _inner_numbers(found):
                if positions.setdefault(number, position) > position:
                    positions[number] = position
        return positions

    @lazy
    def amounts(self) -> list[tuple[int, str, float]]:
        """Position, field and value of each number that a result holds or that the user gave."""
        return [
            (position, name, amount)
            for position, value, text, found in self._amount_sources
            for name, amount in _amounts(value, text, found)
        ]

    @lazy
    def _first_forms(self) -> dict[tuple[str, int], int]:
        latest_first = reversed(self._token_positions.items())
        return {
            (found[0], len(token)): at for token, at in latest_first if (found := _ID_PREFIX.match(token))
        }

    def _produce(self, step: Step, found: set[str]) -> None:
        audience = self._audiences[step.inside_tool]
        producers, own = audience.producers, found - audience.given
        audience.scopes.add(step.scope)
        if len(audience.scopes) > 1:
            for token in producers.keys() & own:
                known = producers[token]
                if len(known) < _MAX_PRODUCERS and step.scope not in map(_SCOPE, known):
                    producers[token] = (*known, step)
        producers.update(dict.fromkeys(own.difference(producers), (step,)))

    def _see(self, found: set[str], text: str = "") -> None:
        if len(text) > MAX_TEXT_CHARS:
            self.overflowed = True
        if new := found.difference(self._token_positions):
            self._token_positions.update(dict.fromkeys(new, self.position))
            self._new_tokens.append((self.position, new))


def _amounts(value: Any, text: str, found: set[str]) -> list[tuple[str, float]]:
    """A structure's numbers with their keys, then those that stand in its text, as in "2 nights at 80.50"."""
    amounts = [(key, leaf) for key, leaf in leaves(value) if not isinstance(leaf, str) and abs(leaf) < 1e15]
    numbers = sorted(filter(_AMOUNT.fullmatch, filterfalse(str.isalpha, found)))
    amounts += zip(repeat(""), map(float, numbers))
    if not _UNITS_OF_DAYS.isdisjoint(found):
        amounts += [(unit, float(count)) for count, unit in _DURATION.findall(text)]
    return amounts


def _inner_numbers(found: set[str]) -> list[str]:
    mixed = filterfalse(str.isdigit, filterfalse(str.isalpha, found))
    return numbers_in(" ".join([token for token in mixed if not token.startswith(DATE_PREFIX)]))


_instruction_tokens = lru_cache(maxsize=32)(tokens)
"""Every run of an agent repeats its instructions."""
