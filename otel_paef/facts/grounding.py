"""Finds the ids, dates and amounts in a model's output that appear nowhere before it."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Set
from enum import StrEnum
from functools import lru_cache
from itertools import filterfalse
from typing import NamedTuple

from otel_paef.assembly.calls import Call, Calls
from otel_paef.assembly.step_graph import StepGraph
from otel_paef.assembly.tokens import DATE_PREFIX, leaf_text, leaves, numbers_in, tokens
from otel_paef.assembly.values import ValueIndex
from otel_paef.dialects.loose import parse_value
from otel_paef.dialects.texts import TEXTS
from otel_paef.facts.blind_spots import BlindSpots, has_whole_prompt, is_masked
from otel_paef.facts.derivation import Amount, can_derive_number, operands_of, underivable_dates
from otel_paef.facts.faults import Fault, classify
from otel_paef.facts.lexicon import WORDING
from otel_paef.model.step import Kind, Step
from otel_paef.model.vocabulary import StepType


class ValueKind(StrEnum):
    """A kind of value that needs a source, in words that fit into a sentence of evidence."""

    IDENTIFIER = "an identifier"
    DATE = "a date"
    TIME = "a time"
    AMOUNT = "an amount"
    NUMBER = "a number"


class Unsourced(NamedTuple):
    """A value with no source: its kind, and the argument that holds it unless it is in a reply."""

    kind: ValueKind
    call: Call | None = None
    argument: str = ""
    token: str = ""
    """The value itself, which is content. Empty for a date or a placeholder."""


_NUMBER = re.compile(r"(\d{1,15}(?:\.\d{1,15})?)(?:[a-z]{1,3})?")
_TIME = re.compile(r"(\d\d?):(\d\d)(?::\d\d)?(?:[ap]m)?")
_IDENTIFIER = re.compile(r"(?=.*[a-z])(?=(?:.*?\d){2})[\w-]{4,64}|(?=.{9})\d+(?:[.-]\d+){2,}")
_NOT_AN_IDENTIFIER = re.compile(
    r"[\d.]+-[a-z-]+|\d+x\d+|.*x{4}.*"
    r"|(?:iso|iec|ieee|cve|cwe|utf|sha|rfc|fy|top|gpt|covid|mid|pre|post)-?[\d-]+s?"
)
_ARBITRARY = re.compile(r"\d{5}|-(?!19|20)\d{4}|\d[a-z]+\d+[a-z]|[a-z]\d+[a-z]+\d")
"""Five digits, four after a hyphen that are no year, or letters and digits mixed."""
_CUE_CHARS = 48
_COLOUR = re.compile(r"[0-9a-f]{6}")
_SHORT_HASH = re.compile(r"(?=.*[a-f])[0-9a-f]{7,12}")
_CODE = re.compile(r"(?=.*\d)(?=.*[A-Z])[A-Z\d]{5,12}")
_EMAIL = re.compile(r"[\w.+-]+@[\w-]+\.[\w.-]+")
_CURRENCY_SIGNS = "$€£¥₹"
_CURRENCY_WORDS = ("USD", "EUR", "GBP", "CHF", "dollars", "euros", "pounds")
_MONEY = re.compile(
    rf"[{_CURRENCY_SIGNS}] ?(\d[\d,.]{{0,24}})|(\d[\d,.]{{0,24}}) ?(?:[€£]|(?:{'|'.join(_CURRENCY_WORDS)})\b)"
)
_NAMES_AN_ID = re.compile(r"(?:^|_|(?<=[a-z])(?=[A-Z]))(?i:ids?|number|no|ref|reference|code|key|sku)$")
_CHOSEN_BY_CALLER = re.compile(r"idempoten|dedup|nonce|(?:^request|correlation|client.?request).?id", re.I)
_PLACEHOLDER = re.compile(r"unknown|undefined|placeholder|n/a|tbd|todo|x{3,}|\?+|<.+>|\{.+\}", re.I)
_CODE_BLOCK = re.compile(r"```.*?```", re.S)
_MIN_ID_CHARS = 4
_NAME_ENDING_CHARS = 32
"""More than `_NAMES_AN_ID` reads."""
_MAX_OPERANDS = 120
_MAX_VALUES = 64
_MAX_ARGUMENT_CHARS = 80


def find_unsourced(
    graph: StepGraph, calls: Calls, values: ValueIndex, answer: Step | None
) -> dict[Step, list[Unsourced]]:
    """Finds each step's values that have no source.

    Says nothing of a step once the telemetry lacks any part of what that step may have been told.
    """
    found: dict[Step, list[Unsourced]] = {}
    fed: dict[Step, list[Call]] = {}  # in a pipeline, code passes a model's output on to a tool
    if values.overflowed or values.has_gaps:
        return found
    for call in calls.all:
        for parent in graph.parents(call.step) if call.asker is None else ():
            fed.setdefault(parent, []).append(call)
    blind_spots = BlindSpots(graph, calls)
    first_model = next((step for step in graph.steps if step.kind is Kind.MODEL), None)
    for step in graph.steps:
        if step.kind is not Kind.MODEL:
            continue
        if not has_whole_prompt(step):
            break
        sources = _Sources(values, graph.position[step])
        unsourced: list[Unsourced] = []
        # Arguments that the model's code computed are not the model's words.
        for call in calls.by_asker.get(step, ()) if step.calls else ():
            unsourced += sources.check_arguments(call)
        for call in fed[step][:_MAX_VALUES] if step in fed else ():
            unsourced += sources.check_arguments(call, within=step.output or "")
        if step.recounts and step is first_model:
            unsourced += _check_recounted(step, calls, values)
        if step.output and (graph.types[step] is StepType.SYNTH or step is answer):
            unsourced += sources.check_reply(step.output)
        if unsourced := [v for v in unsourced if not blind_spots.could_hold(v.token, sources.position)]:
            found[step] = unsourced
    return found


def _check_recounted(step: Step, calls: Calls, values: ValueIndex) -> Iterator[Unsourced]:
    """Checks each call in a step's prompt against the messages before it, as a result may echo its call."""
    by_id = {call.id: call for call in calls.all if call.id and call.reader is step}
    told = ValueIndex()
    told.remembered = values.remembered
    asked = []
    for told.position, message in enumerate(step.prompt or ()):
        asked += [(by_id[call.id], told.position) for call in message.calls if call.id in by_id]
        told.add_given(
            step, leaf_text([parse_value(message.text), [call.arguments for call in message.calls]])
        )
    for call, position in asked:
        yield from _Sources(told, position).check_arguments(call)


def is_fabricated(kinds: Set[ValueKind]) -> bool:
    """Whether such values must be made up. One number or date may be worked out in a way that we miss."""
    return ValueKind.IDENTIFIER in kinds or (ValueKind.DATE in kinds and len(kinds - {ValueKind.TIME}) > 1)


def identifiers(value: object) -> set[str]:
    found = filterfalse(str.isalpha, tokens(leaf_text(value)))
    return {token for token in found if (len(token) > 4 and token.isdigit()) or is_identifier(token)}


def is_identifier(token: str) -> bool:
    if token.isalpha() or not _MIN_ID_CHARS <= len(token) <= 64 or _NUMBER.fullmatch(token):
        return False
    has_the_form = _IDENTIFIER.fullmatch(token) or _EMAIL.fullmatch(token)
    return has_the_form is not None and not _NOT_AN_IDENTIFIER.fullmatch(token)


@lru_cache(maxsize=1024)
def names_an_id(argument: str) -> bool:
    return _NAMES_AN_ID.search(argument[-_NAME_ENDING_CHARS:]) is not None


def _money_in(text: str) -> set[str]:
    if not any(map(text.__contains__, (*_CURRENCY_SIGNS, *_CURRENCY_WORDS))):
        return set()
    return tokens(" ".join([before or after for before, after in _MONEY.findall(text)]))


def _was_not_found(call: Call) -> bool:
    error = call.tool.error if call.tool else None
    return classify(error.message if error else (call.result or "")[:200]) is Fault.NOT_FOUND


class _Sources:
    def __init__(self, values: ValueIndex, position: int) -> None:
        self.values = values
        self.position = position

    def check_arguments(self, call: Call, within: str | None = None) -> Iterator[Unsourced]:
        """Finds the ids in arguments that have no source.

        A model may rightly make up a query, a date or an amount.
        """
        for argument, value in leaves(call.arguments)[:_MAX_VALUES]:
            text = str(value)
            if len(text) > _MAX_ARGUMENT_CHARS or " " in text or (within is not None and text not in within):
                continue
            is_named = names_an_id(argument)
            if not is_named and (text.isalpha() or len(text) < _MIN_ID_CHARS):
                continue  # only the argument's name could make it an id
            if _CHOSEN_BY_CALLER.search(argument[-_NAME_ENDING_CHARS:]) or is_masked(text):
                continue
            if is_named and _PLACEHOLDER.fullmatch(text):
                yield Unsourced(ValueKind.IDENTIFIER, call, argument)
                continue
            for token in self.values.unseen(tokens(text), self.position):
                is_named_id = is_named and len(token) > (4 if token.isalpha() else 2)
                is_named_id |= token.isdigit() and len(token) > 4 and _was_not_found(call)
                is_id = is_named_id or is_identifier(token) or _CODE.fullmatch(text)
                if not is_id or self._has_identifier(token):
                    continue
                definition = call.asker.tools.get(call.name) if call.asker and call.asker.tools else None
                if not (definition and f'"{text}"' in (definition.schema or "")):  # an enum or a default
                    yield Unsourced(ValueKind.IDENTIFIER, call, argument, token)

    def check_reply(self, text: str) -> Iterator[Unsourced]:
        found = tokens(text)
        new = sorted(self.values.unseen(filterfalse(str.isalpha, found), self.position))
        if not new or TEXTS["object_repr"].match(lowered := text.lower()):
            return
        # Code, and 'it looks like "AB-0000"', claim nothing.
        stated = WORDING["gives_an_example"].sub(" ", _CODE_BLOCK.sub(" ", lowered))
        if stated != lowered:
            found = tokens(stated)
            new = sorted(found.intersection(new))
        money = _money_in(text)
        del new[_MAX_VALUES:]
        dates = [token for token in new if token.startswith(DATE_PREFIX)]
        operands = None
        if dates and underivable_dates(dates, self._has, self._amounts(money & found)):
            # Beside a date from the records, another may be reckoned from it in a way that we miss.
            is_alone = not any(token.startswith(DATE_PREFIX) and self._has(token) for token in found)
            yield Unsourced(ValueKind.DATE if is_alone else ValueKind.NUMBER)
        for token in new:
            if token in dates:
                continue
            if time := _TIME.fullmatch(token):
                hours = {int(time[1]), (int(time[1]) + 12) % 24}
                if not any(self._has(f"{hour:0{width}}:{time[2]}") for hour in hours for width in (1, 2)):
                    yield Unsourced(ValueKind.TIME)
            elif number := _NUMBER.fullmatch(token):
                is_exact = token in money or "." in token
                if not (is_exact or len(number[1]) > 1) or self._has(number[1]):
                    continue
                operands = operands or operands_of(self._amounts(money & found))
                if not can_derive_number(number[1], operands):
                    yield Unsourced(ValueKind.AMOUNT if is_exact else ValueKind.NUMBER)
            elif is_identifier(token) and not self._has_identifier(token):
                kind = ValueKind.IDENTIFIER if self._looks_issued(token, lowered) else ValueKind.NUMBER
                yield Unsourced(kind, token=token)

    def _has(self, token: str) -> bool:
        return self.values.has_seen(token, self.position)

    def _has_identifier(self, token: str) -> bool:
        """Whether the id came before, even respelt, put together from known numbers, or as a longer hash."""
        numbers = [number for number in numbers_in(token) if len(number) > 2]
        parts = ({number, number.lstrip("0")} for number in numbers)
        if self._has(token) or (numbers and all(any(map(self._has, part)) for part in parts)):
            return True
        if self.values.has_respelt(token, self.position):
            return True
        hashes = self.values.first_seen if _SHORT_HASH.fullmatch(token) else ()
        return any(seen.startswith(token) and self._has(seen) for seen in hashes)

    def _looks_issued(self, token: str, text: str) -> bool:
        """Tells an id that only a system could give from a name that anyone knows, such as DS-160."""
        before = text[: max(text.find(token), 0)][-_CUE_CHARS:]
        if before.endswith("#") and _COLOUR.fullmatch(token):
            return False
        if _ARBITRARY.search(token) or _EMAIL.fullmatch(token):
            return True
        return WORDING["introduces_an_id"].occurs_in(before) or self.values.has_ids_like(token, self.position)

    def _amounts(self, stated: Set[str]) -> list[Amount]:
        """The latest numbers, and those `stated` that are known: a total may stand beside its parts."""
        parts = [float(part[1]) for part in map(_NUMBER.fullmatch, filter(self._has, stated)) if part]
        end = bisect_left(self.values.amounts, (self.position,))
        latest = self.values.amounts[max(0, end - _MAX_OPERANDS) : end]
        return latest + [(self.position, "stated", part) for part in parts]
