"""Reduces a run to what later turns of its conversation need to know."""

import re
from itertools import filterfalse

from otel_paef.assembly.calls import Call
from otel_paef.assembly.conversation import MAX_CHANGES, MAX_VALUES, Change, Conversation, Turn
from otel_paef.assembly.tokens import leaves, tokens
from otel_paef.assembly.values import ValueIndex
from otel_paef.facts.effects import name_says, verb_of
from otel_paef.facts.grounding import identifiers
from otel_paef.facts.lexicon import WORDING, fold, says
from otel_paef.facts.replies import QUESTION_MARK
from otel_paef.facts.run import Run

_QUESTION = re.compile(r"[^.!?\n\u3002\uff01\uff1f\u061f]{4,300}[?\uff1f\u061f]\s*\Z")
_WORD = re.compile(r"\w+")
_QUESTION_CHARS = 300
_MIN_REQUEST_WORDS = 3
_MIN_UNSPACED_CHARS = 6
_MAX_IDS = 8


def summarise_turn(run: Run, values: ValueIndex, conversation: Conversation) -> Turn:
    opening, hashed = conversation.opening, conversation.hash
    reply = run.answer.output if run.answer else None
    last_turn = run.turns[run.steps[-1]]
    last_said = run.user_message(run.steps[-1]) if last_turn else opening.said
    return Turn(
        trace_id=conversation.trace_id,
        conversation=conversation.id,
        agent=hashed(run.agent),
        complete=run.complete,
        turns_before=len(conversation.turns) if conversation.is_unbroken else -1,
        depth=opening.depth,
        exchanges=last_turn + 1,
        texts=[hashed(text) for text in (last_said, reply) if text],
        request=(request := _request(opening.said)) and hashed(request),
        question=(question := _question(reply)) and hashed(question),
        values=_new_values(values, conversation),
        changes=[_change(call, conversation) for call in _changes(run)[-MAX_CHANGES:]],
    )


def _changes(run: Run) -> list[Call]:
    """The successful calls that are not known only to read."""
    calls = [call for call in run.work if not run.changes_things(call).no and run.succeeded(call)]
    return [call for call in calls if call.arguments]


def _request(said: str | None) -> str | None:
    """The message's words, unless it is too short to be a request, as "yes" and "go on" are."""
    if not said:
        return None
    text = " ".join(_WORD.findall(WORDING["insists"].sub(" ", fold(said))))
    is_unspaced = len(text.encode()) > 2.5 * len(text) >= 2.5 * _MIN_UNSPACED_CHARS
    return text if is_unspaced or len(text.split()) >= _MIN_REQUEST_WORDS else None


def _question(reply: str | None) -> str | None:
    """The words of the question that a reply ends with, if that is most of it and no mere courtesy."""
    if not reply or len(reply) > _QUESTION_CHARS or not QUESTION_MARK.search(reply):
        return None
    text = WORDING["pleasantry"].sub(" ", fold(reply))
    asked = _QUESTION.search(text)
    if not asked or 2 * len(asked[0]) < len(text.strip()) or says("offers_more_help", asked[0]):
        return None
    return " ".join(sorted(tokens(WORDING["insists"].sub(" ", asked[0]))))


def _new_values(values: ValueIndex, conversation: Conversation) -> list[str]:
    """The turn's new ids, dates and amounts, the latest first."""
    first_seen = values.first_seen
    figures = filterfalse(str.isalpha, first_seen)
    found = sorted([(-first_seen[token], token) for token in figures if len(token) > 1])
    hashes = [conversation.hash(token) for _, token in found[: 2 * MAX_VALUES]]
    return list(filterfalse(conversation.values.__contains__, hashes))[:MAX_VALUES]


def _change(call: Call, conversation: Conversation) -> Change:
    hashed = conversation.hash
    pairs = sorted((name, str(value)) for name, value in leaves(call.arguments))
    return Change(
        kind="undoes" if name_says("undoes", call.name) else verb_of(call.name).kind,
        tool=hashed(call.name),
        arguments=hashed(repr(pairs)),
        values=hashed(repr(sorted(value for _, value in pairs))),
        targets=sorted(map(hashed, identifiers(call.argument_text)))[:_MAX_IDS],
        results=sorted(map(hashed, identifiers(call.value)))[:_MAX_IDS],
    )
