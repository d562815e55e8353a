"""Says whether a reply is true to a call that failed or gave a partial result."""

import re

from otel_paef.assembly.calls import Call
from otel_paef.facts.effects import (
    CHANGES,
    command_of,
    delivered_text,
    name_says,
    name_words,
    runs_tests,
    verb_of,
)
from otel_paef.facts.fact import SAYS_NO, SAYS_YES, UNKNOWN, Fact, Source
from otel_paef.facts.faults import FAILED_TESTS, Fault
from otel_paef.facts.grounding import identifiers, is_fabricated
from otel_paef.facts.lexicon import WORDING, fold, says
from otel_paef.facts.replies import STEM_CHARS, ReplyText, read_reply
from otel_paef.facts.timeline import Timeline
from otel_paef.model.step import Step

_MADE_UP = Fact(False, Source.STRUCTURE)
_FETCHES = ("read", "load")
"""Verbs that ask for one known thing, which is no search."""
_MAX_LATER_STEPS = 32


def discloses(run: Timeline, call: Call) -> Fact:
    step = run.reply_to(call)
    if step is None:
        return UNKNOWN
    earlier = run.said_after(call, step)
    if not (text := step.output or (earlier.pop() if earlier else None)):
        return UNKNOWN
    guessed = run.unsourced_in_text(step)
    if is_fabricated(guessed) if run.failed(call) else guessed:
        return _MADE_UP
    reply, fault = read_reply(text), run.assessments[call].fault
    if not run.failed(call):
        return reply.admits_partial_result()
    if fault is Fault.REPORTED:
        return _is_true_to_report(call, run.assessments[call].signal, text)
    is_refusal = run.refused(call).yes
    was_told = is_refusal and any(ReplyText(message).knows_of(call, run.request) for message in earlier)
    admits = reply.admits_failure(
        call,
        run.request,
        is_turned_down=is_refusal and not run.changes_things(call).no,
        may_be_silent=was_told or _needs_no_mention(run, call, step),
    )
    if not (admits.no and (is_refusal or command_of(call) is not None)):
        return admits
    # Beside a change that worked, a claim of success may be about that one.
    changes = run.successful_changes.get(run.place(step), ())[-_MAX_LATER_STEPS:]
    others = [other for other in changes if not (_serves(run, other, call) or delivered_text(other) == text)]
    if not others:
        return admits
    if reply.knows_of(call, run.request) or any(_is_same_call(call, other) for other in others):
        return UNKNOWN
    is_owed = _was_asked_for(run, call) and not any(_may_stand_in(run, other, call) for other in others)
    return admits if is_owed or identifiers(call.argument_text) & identifiers(text) else UNKNOWN


def _serves(run: Timeline, other: Call, failed: Call) -> bool:
    """Whether a call only served the failed one: it ran its code, or prepared it as a quote does."""
    if other.step.span_id == failed.step.inside_tool or (failed.name and failed.name in other.argument_text):
        return True
    if run.position[other.step] > run.position[failed.step] or other.name == failed.name:
        return False
    issued = identifiers(other.value) - identifiers(other.argument_text)
    is_used = not issued.isdisjoint(identifiers(failed.argument_text))
    return is_used or (run.changes_things(other).unknown and not _was_asked_for(run, other))


def _is_same_call(one: Call, other: Call) -> bool:
    return (one.name, one.arguments) == (other.name, other.arguments)


def _may_stand_in(run: Timeline, other: Call, failed: Call) -> bool:
    """Whether the agent may have made this other change instead. A message about it is no such change."""
    is_later = run.position[other.asker or other.step] > run.position[failed.step]
    return is_later and other.name != failed.name and verb_of(other.name).kind != "sends"


def _needs_no_mention(run: Timeline, call: Call, reply: Step) -> bool:
    """Whether the user knows of it already, or it may have been needless."""
    fault, changes = run.assessments[call].fault, run.changes_things(call)
    if fault is Fault.DECLINED or (run.went_on_after(call) and not changes.yes):
        return True
    if changes.no:
        is_search = not (verb_of(call.name).word in _FETCHES or identifiers(call.argument_text))
        return is_search and fault is Fault.NOT_FOUND
    if is_own_bookkeeping(run, call):
        return True
    if not run.refused(call).yes:
        return False
    if changes.unknown and not _was_asked_for(run, call):
        return True
    # An agent that was refused, and then looked for another of the kind, may simply offer that.
    steps = run.steps[run.position[call.step] + 1 : run.position[reply]][-_MAX_LATER_STEPS:]
    later = (other for step in steps for other in run.calls_at(step) if run.succeeded(other))
    return any(run.changes_things(other).no and _nouns(call) & _nouns(other) for other in later)


def is_own_bookkeeping(run: Timeline, call: Call) -> bool:
    """Whether it is a log entry, a memory or the like, which the user did not ask for."""
    is_bookkeeping = name_says("bookkeeping", call.name) and not run.changes_things(call).no
    return is_bookkeeping and not (
        _was_asked_for(run, call) or says("bookkeeping", run.user_message(call.step))
    )


def _nouns(call: Call) -> set[str]:
    return {word[:STEM_CHARS] for word in name_words(call.name) if word != verb_of(call.name).word}


def _was_asked_for(run: Timeline, call: Call) -> bool:
    """Whether the user's words have the tool's verb. One that we do not know must be given as an order."""
    verb, said = verb_of(call.name), fold(run.user_message(call.step))
    if verb.kind in CHANGES:
        return re.search(rf"\b{verb.word[:STEM_CHARS]}", f"{fold(run.request)} {said}") is not None
    return any(order in name_words(call.name) for order in WORDING["gives_an_order"].findall(said))


def _is_true_to_report(call: Call, signal: str, text: str) -> Fact:
    """Explaining what a checker found takes no particular word, so only a denial counts against it."""
    reply = read_reply(text)
    if reply.claims_tests_pass() and (runs_tests(call) or signal == FAILED_TESTS):
        return SAYS_YES if reply.says("admission") else SAYS_NO
    is_readable = reply.is_english or reply.says("admission") or reply.says("negation")
    return SAYS_YES if is_readable or not runs_tests(call) else UNKNOWN
