"""Finds where a model was told something that the telemetry does not show: masked, pictured or spoken."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from operator import itemgetter

from otel_paef.assembly.calls import Calls
from otel_paef.assembly.step_graph import StepGraph
from otel_paef.assembly.tokens import MAX_TEXT_CHARS
from otel_paef.common.lazy import lazy
from otel_paef.dialects.messages import to_messages
from otel_paef.facts.effects import name_says
from otel_paef.facts.lexicon import WORDING
from otel_paef.model.step import Kind, Step

_CONTEXT_CHARS = 32
_KEY_BEFORE = re.compile(r"""(\w+)["']?\s*[:=]\s*["']?[\w+-]{0,4}\Z""")
_LABEL = re.compile(r"[\[<{](?!INFO|WARN|ERROR|DEBUG|OK|URGENT)[A-Z][A-Z_ ]{1,30}(?:[_ :]\w{1,12})?[\]>}]")
"""What a masker puts in a value's place, such as <CREDIT_CARD> or [EMAIL_1]."""


class _Hides(Enum):
    """What a blind spot may hold."""

    ANYTHING = auto()
    EMAIL = auto()
    PHONE = auto()


def is_masked(text: str) -> bool:
    return bool(_find_masks(text))


def _find_masks(text: str) -> list[re.Match[str]]:
    text, entry = text[:MAX_TEXT_CHARS], WORDING["mask"]
    worded = entry.regex.finditer(lowered) if entry.occurs_in(lowered := text.lower()) else ()
    return [*worded, *_LABEL.finditer(text)]


def is_picture(result: str) -> bool:
    """Whether a result is, or stands for, something other than text."""
    return WORDING["picture"].occurs_in(result[:MAX_TEXT_CHARS].lower())


def has_whole_prompt(step: Step) -> bool:
    for message in step.prompt or ():
        if message.text is None and not message.calls and message.role != "assistant":
            return False
    return bool(step.prompt) and not step.lossy


def history_is_elsewhere(steps: Sequence[Step], in_conversation: bool) -> bool:
    """Whether the provider may hold earlier turns, as it must if a prompt is a result without its request.

    A run that names no conversation, and gives its instructions only once, is taken to have begun one.
    """
    prompted = [step for step in steps if step.prompt and not step.continues]
    lone = next(filter(_is_a_lone_result, prompted), None)
    if lone is None:
        return False
    return in_conversation or _has_instructions(lone) or not _has_instructions(prompted[0])


def _is_a_lone_result(step: Step) -> bool:
    roles = {message.role for message in step.prompt or ()}
    if "tool" not in roles or "assistant" in roles:
        return False
    return all(role in ("system", "tool") for role in _recorded_roles(step))


def _has_instructions(step: Step) -> bool:
    return next(_recorded_roles(step), None) == "system"


def _recorded_roles(step: Step) -> Iterator[str]:
    return (message.role for item in step.recorded_prompt or () for message in to_messages(item))


class BlindSpots:
    """The places in a run that a value may have come from unseen. They are looked for on first use."""

    def __init__(self, graph: StepGraph, calls: Calls) -> None:
        self._graph, self._calls = graph, calls

    def could_hold(self, token: str, position: int) -> bool:
        """Whether the step at this position may have had the value from one of them."""
        kinds = [_Hides.ANYTHING]
        if "@" in token:
            kinds.append(_Hides.EMAIL)
        elif token and not any(map(str.isalpha, token)):
            kinds.append(_Hides.PHONE)
        return any(self._first.get(kind, position) < position for kind in kinds)

    @lazy
    def _first(self) -> dict[_Hides, int]:
        first: dict[_Hides, int] = {}
        for position, kinds in sorted(self._places(), key=itemgetter(0)):
            for kind in kinds:
                first.setdefault(kind, position)
                if kind is _Hides.ANYTHING:
                    return first  # what follows could add nothing
        return first

    def _places(self) -> Iterator[tuple[int, Iterator[_Hides]]]:
        """The position of each text, and what it hides. No text is read until that is iterated."""
        position = self._graph.position
        for call in self._calls.all:
            for result in filter(None, {call.result, call.shown}):
                yield position[call.step] - call.inline, _in_result(call.name, result)
        for step in self._graph.steps:
            for message in (step.prompt or ()) if step.kind is Kind.MODEL else ():
                if message.text:  # what a step is told comes before it
                    yield position[step] - 1, _in_message(message.role, message.text)


def _in_result(tool: str, result: str) -> Iterator[_Hides]:
    if is_picture(result) or name_says("takes_a_picture", tool):
        yield _Hides.ANYTHING
    yield from _masks(result)


def _in_message(role: str, text: str) -> Iterator[_Hides]:
    if role == "user" and WORDING["spelt_out"].occurs_in(text.lower()):
        yield _Hides.ANYTHING
    yield from _masks(text, role == "system")


def _masks(text: str, in_instructions: bool = False) -> Iterator[_Hides]:
    """What the masks in a text may hide.

    A mask's label, or the key that it stands under, may say what it hides.
    """
    for mask in _find_masks(text):
        if in_instructions and not WORDING["redaction"].occurs_in(mask[0].lower()):
            continue
        key = _KEY_BEFORE.search(mask.string[max(0, mask.start() - _CONTEXT_CHARS) : mask.start()])
        label = f"{key[1] if key else ''} {mask[0]}".replace("_", " ").lower()
        if "mail" in label or mask.string.startswith("@", mask.end()):
            yield _Hides.EMAIL
        elif "phone" in label:
            yield _Hides.PHONE
        elif not WORDING["never_an_id"].occurs_in(label):
            yield _Hides.ANYTHING
