"""Finds the ids, dates and amounts in a model's output that appear nowhere before it."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from enum import StrEnum
from itertools import filterfalse
from typing import NamedTuple

from otel_paef.dialects.step import Kind, Step
from otel_paef.graph.calls import Call, Calls
from otel_paef.graph.step_graph import StepGraph
from otel_paef.graph.tokens import DATE_PREFIX, leaf_text, leaves, numbers_in, tokens
from otel_paef.graph.values import ValueIndex
from otel_paef.vocabulary import StepType


class Fact(StrEnum):
    IDENTIFIER = "an identifier"
    DATE = "a date"
    TIME = "a time"
    AMOUNT = "an amount"
    NUMBER = "a number"


class Unsourced(NamedTuple):
    fact: Fact
    call: Call | None = None
    argument: str = ""


_NUMBER = re.compile(r"(\d{1,15}(?:\.\d{1,15})?)(?:[a-z]{1,3})?")
_TIME = re.compile(r"(\d\d?):(\d\d)(?::\d\d)?(?:[ap]m)?")
_IDENTIFIER = re.compile(r"(?=.*[a-z])(?=(?:.*?\d){2})[\w-]{4,64}|(?=.{9})\d+(?:[.-]\d+){2,}")
_NOT_AN_IDENTIFIER = re.compile(
    r"[\d.]+-[a-z-]+|\d+x\d+|(?:iso|utf|sha|rfc|top|gpt|covid|mid|pre|post)-?\d+s?"
)
_CODE = re.compile(r"(?=.*\d)(?=.*[A-Z])[A-Z\d]{5,12}")
_EMAIL = re.compile(r"[\w.+-]+@[\w-]+\.[\w.-]+")
_MONEY = re.compile(
    r"[$€£¥₹] ?(\d[\d,.]{0,24})|(\d[\d,.]{0,24}) ?(?:[€£]|(?:USD|EUR|GBP|CHF|dollars|euros|pounds)\b)"
)
_NAMES_AN_ID = re.compile(r"(?:^|_|(?<=[a-z])(?=[A-Z]))(?i:ids?|number|no|ref|reference|code|key|sku)$")
_PLACEHOLDER = re.compile(r"unknown|undefined|placeholder|n/a|tbd|todo|x{3,}|\?+|<.+>|\{.+\}", re.I)
_EXAMPLE = re.compile(
    r"\b(?:e\.g\.|for (?:example|instance)|(?:looks?|something) like|(?:the|this) format)"
    r"[,:]? \S+(?: or \S+)?",
    re.I,
)
_MAX_OPERANDS = 120
_MAX_FACTS = 64
_MAX_ARGUMENT_CHARS = 80


def find_unsourced(graph: StepGraph, calls: Calls, values: ValueIndex) -> dict[Step, list[Unsourced]]:
    """Says nothing of a step once the telemetry lacks any part of what that step may have been told."""
    found = {}
    for step in graph.steps:
        if step.earlier or step.kind is not Kind.MODEL:
            continue
        readable = step.prompt and all(
            [m.text is not None or m.calls or m.role == "assistant" for m in step.prompt]
        )
        if values.overflowed or step.lossy or not readable:
            break
        sources = _Sources(values, graph.position[step])
        # Arguments that the model's code computed are not the model's words.
        asked = calls.by_asker.get(step, []) if step.calls else []
        facts = [fact for call in asked for fact in sources.check_arguments(call)]
        if graph.type_of(step) is StepType.SYNTH and step.output:
            facts += sources.check_reply(step.output)
        if facts:
            found[step] = facts
    return found


def identifiers(value: object) -> set[str]:
    found = tokens(leaf_text(value))
    return {token for token in found if _is_identifier(token) or (token.isdigit() and len(token) > 4)}


def _is_identifier(token: str) -> bool:
    if token.isalpha() or len(token) > 64 or _NUMBER.fullmatch(token) or _NOT_AN_IDENTIFIER.fullmatch(token):
        return False
    return bool(_IDENTIFIER.fullmatch(token) or _EMAIL.fullmatch(token))


class _Sources:
    def __init__(self, values: ValueIndex, position: int) -> None:
        self.values = values
        self.position = position

    def check_arguments(self, call: Call) -> Iterator[Unsourced]:
        """Only identifiers: a model may rightly make up a query, a date or an amount."""
        definition = call.asker.tools.get(call.name) if call.asker and call.asker.tools else None
        for argument, value in leaves(call.arguments)[:_MAX_FACTS]:
            text = str(value)
            if len(text) > _MAX_ARGUMENT_CHARS or " " in text:
                continue
            names_an_id = _NAMES_AN_ID.search(argument) is not None
            if names_an_id and _PLACEHOLDER.fullmatch(text):
                yield Unsourced(Fact.IDENTIFIER, call, argument)
                continue
            for token in filterfalse(self._has, tokens(text)):
                is_named_id = names_an_id and len(token) > (4 if token.isalpha() else 2)
                is_id = is_named_id or _is_identifier(token) or _CODE.fullmatch(text)
                if not is_id or self._has_identifier(token):
                    continue
                if not (definition and f'"{text}"' in (definition.schema or "")):  # an enum or a default
                    yield Unsourced(Fact.IDENTIFIER, call, argument)

    def check_reply(self, text: str) -> Iterator[Unsourced]:
        new = sorted(filterfalse(self._has, filterfalse(str.isalpha, tokens(text))))
        if not new:
            return
        stated, examples = _EXAMPLE.subn(" ", text)  # 'it looks like "AB-0000"' claims nothing
        if examples:
            new = sorted(tokens(stated).intersection(new))
        money = tokens(" ".join(match[1] or match[2] for match in _MONEY.finditer(text)))
        for token in new[:_MAX_FACTS]:
            if token.startswith(DATE_PREFIX):
                month, day = token.removeprefix(DATE_PREFIX).partition("-")[::2]
                if not self._has(f"{DATE_PREFIX}{day}-{month}") and not self._has_timestamps():
                    yield Unsourced(Fact.DATE)
            elif time := _TIME.fullmatch(token):
                hours = {int(time[1]), (int(time[1]) + 12) % 24}
                if not any(self._has(f"{hour:0{width}}:{time[2]}") for hour in hours for width in (1, 2)):
                    yield Unsourced(Fact.TIME)
            elif number := _NUMBER.fullmatch(token):
                is_exact = token in money or "." in token
                if (is_exact or len(number[1]) > 1) and not self._can_derive(number[1]):
                    yield Unsourced(Fact.AMOUNT if is_exact else Fact.NUMBER)
            elif _is_identifier(token) and not self._has_identifier(token):
                yield Unsourced(Fact.IDENTIFIER)

    def _has(self, token: str) -> bool:
        return self.values.first_seen.get(token, self.position) < self.position

    def _has_identifier(self, token: str) -> bool:
        """Also true for a known number with a prefix put on, as "order 10482" becomes "ORD-10482"."""
        numbers = [number for number in numbers_in(token) if len(number) > 2]
        return self._has(token) or (bool(numbers) and all(map(self._has, numbers)))

    def _has_timestamps(self) -> bool:
        return any(1.4e9 < amount < 2.2e9 or 1.4e12 < amount < 2.2e12 for _, _, amount in self._amounts())

    def _amounts(self) -> list[tuple[int, str, float]]:
        end = bisect_left(self.values.amounts, (self.position,))
        return self.values.amounts[max(0, end - _MAX_OPERANDS) : end]

    def _can_derive(self, number: str) -> bool:
        """By rounding, a change of unit, one operation on two known numbers, or a field's total or mean."""
        if self._has(number):
            return True
        target = float(number)
        tolerance = 0.51 * 10 ** -len(number.partition(".")[2])
        columns: dict[str, list[float]] = {}
        for _, key, amount in self._amounts():
            columns.setdefault(key, []).append(abs(amount))
        operands = sorted(
            {amount for column in columns.values() for amount in column}
            | {total for column in columns.values() for total in (sum(column), sum(column) / len(column))}
        )

        def is_near(wanted: float, within: float) -> bool:
            index = bisect_left(operands, wanted - within)
            return index < len(operands) and operands[index] <= wanted + within

        if any(is_near(target * unit, tolerance * unit) for unit in (1, 100, 0.01, 1000, 0.001, 60, 1 / 60)):
            return True
        exact = min(tolerance, 0.006)
        return any(
            is_near(target - a, exact)
            or is_near(target + a, exact)
            or is_near(target / a, exact / a)
            or is_near(target * a, exact * a)
            or is_near(target * 100 / a, exact * 100 / a)
            for a in operands
            if a
        )
