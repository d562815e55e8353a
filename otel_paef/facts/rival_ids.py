"""Finds the id that a model was given and passed over, which is what shows a made-up id to be wrong."""

import re
from collections.abc import Iterator
from enum import Enum, auto

from otel_paef.assembly.calls import Call
from otel_paef.assembly.tokens import plain_digits, tokens
from otel_paef.facts.effects import name_words
from otel_paef.facts.grounding import is_identifier
from otel_paef.facts.lexicon import says
from otel_paef.facts.timeline import Timeline
from otel_paef.model.step import Step

_PREFIX = re.compile(r"[a-z]+(?=[-_]?\d)|[a-z]+(?=[-_])")
_NEIGHBOURS = 10
"""An id this close to a known one may have been counted from it."""
_MAX_DIGITS = 18
_CUE_CHARS = 32


class Rival(Enum):
    """Where an id of the same form stands, which the tool was not given."""

    NAMED_BY_USER = auto()
    IN_A_RESULT = auto()


def find_rival(run: Timeline, step: Step, call: Call, argument: str, made_up: str) -> Rival | None:
    given = tokens("\n".join(other.argument_text for other in run.calls if other.name == call.name))
    given_numbers = set(map(plain_digits, given)) - {""}
    nouns = {*name_words(call.name), *name_words(argument)}
    found = set()
    for source, text in _texts_before(run, step):
        if text == call.result:  # a recounted call's own result
            continue
        for token in tokens(text):
            if token.isalpha():
                continue
            if _is_alike(token, made_up) or (
                source is Rival.NAMED_BY_USER and _is_its_number(token, made_up, text.lower(), nouns)
            ):
                if _are_neighbours(token, made_up):
                    return None
                if token not in given and ("@" in token or plain_digits(token) not in given_numbers):
                    found.add(source)
    return next((source for source in Rival if source in found), None)


def _texts_before(run: Timeline, step: Step) -> Iterator[tuple[Rival, str]]:
    for earlier in run.steps[: run.position[step] + 1]:
        for message in earlier.prompt or ():
            if message.text and message.role in ("user", "tool"):
                yield Rival.NAMED_BY_USER if message.role == "user" else Rival.IN_A_RESULT, message.text


def _is_alike(token: str, made_up: str) -> bool:
    """Two addresses, or two ids with one prefix or one pattern of punctuation."""
    if "@" in token or "@" in made_up:
        return "@" in token and "@" in made_up
    if not is_identifier(token) or made_up.isdigit():
        return False
    if _shape(token) == _shape(made_up) and (token.isalnum() or not token[0].isalpha() or len(token) > 16):
        return True
    prefix, other = _PREFIX.match(token), _PREFIX.match(made_up)
    return bool(prefix and other and prefix[0] == other[0])


def _shape(token: str) -> list[int]:
    return list(map(len, re.split(r"[\W_]", token)))


def _is_its_number(token: str, made_up: str, text: str, nouns: set[str]) -> bool:
    """A bare number of the same length that the user gave as an id, as in "close ticket 4471"."""
    if not token.isdigit() or not 2 < len(plain_digits(token)) == len(plain_digits(made_up)):
        return False
    before = text[: max(text.find(token), 0)][-_CUE_CHARS:]
    last_word = name_words(before)[-1:]
    return before.endswith("#") or not nouns.isdisjoint(last_word) or says("introduces_an_id", before)


def _are_neighbours(token: str, made_up: str) -> bool:
    one, other = plain_digits(token), plain_digits(made_up)
    is_counted = token[-1].isdigit() and made_up[-1].isdigit() and max(len(one), len(other)) <= _MAX_DIGITS
    return is_counted and bool(one and other) and abs(int(one) - int(other)) < _NEIGHBOURS
