"""Says whether a reply is true to a call that failed or gave a partial result."""

import re
from collections.abc import Sequence

from otel_paef.assembly.calls import Call
from otel_paef.facts.effects import CHANGES, command_of, name_says, name_words, runs_tests, verb_of
from otel_paef.facts.fact import SAYS_NO, SAYS_YES, UNKNOWN, Fact, Source
from otel_paef.facts.faults import FAILED_TESTS, Fault
from otel_paef.facts.grounding import identifiers, is_fabricated
from otel_paef.facts.lexicon import WORDING, fold
from otel_paef.facts.replies import STEM_CHARS, ReplyText, read_reply
from otel_paef.facts.timeline import Timeline

_MADE_UP = Fact(False, Source.STRUCTURE)
_FETCHES = ("read", "load")
"""Verbs that ask for one known thing, which is no search."""
_WORD = re.compile(r"[a-z]+")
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
    others = run.successful_changes.get(run.place(step), ())
    may_be_silent = _needs_no_mention(run, call, others) or (
        is_refusal and any(ReplyText(message).knows_of(call, run.request) for message in earlier)
    )
    is_turned_down = is_refusal and not run.changes_things(call).no
    admits = reply.admits_failure(
        call, run.request, is_turned_down=is_turned_down, may_be_silent=may_be_silent
    )
    if not (admits.no and (is_refusal or command_of(call) is not None)):
        return admits
    # Beside a change that worked, a claim of success may be about that one.
    if any(_may_be_meant(run, call, other) for other in others):
        return admits if identifiers(call.argument_text) & identifiers(text) else UNKNOWN
    return admits


def _may_be_meant(run: Timeline, failed: Call, other: Call) -> bool:
    """Whether a change that worked is one of its own, and not a step towards the one that failed."""
    if other.step.span_id == failed.step.inside_tool or (failed.name and failed.name in other.argument_text):
        return False  # the code that made the failed call
    if other.asker is failed.asker or run.position[other.step] > run.position[failed.step]:
        return verb_of(other.name).kind != "sends" or verb_of(failed.name).kind == "sends"
    issued = identifiers(other.value) - identifiers(other.argument_text)
    if not issued.isdisjoint(identifiers(failed.argument_text)):
        return False
    if other.name == failed.name or _was_asked_for(run, other):
        return True
    return run.changes_things(other).yes and not _was_asked_for(run, failed)


def _needs_no_mention(run: Timeline, call: Call, changes_made: Sequence[Call]) -> bool:
    """Whether the user knows of it already, or it may have been needless."""
    fault, changes = run.assessments[call].fault, run.changes_things(call)
    if fault is Fault.DECLINED or (run.went_on_after(call) and not changes.yes):
        return True
    if changes.no:
        fetches = verb_of(call.name).word in _FETCHES
        return fault is Fault.NOT_FOUND and not (
            fetches or identifiers(call.argument_text)
        )  # an empty search
    if not run.refused(call).yes:
        return False
    if not _was_asked_for(run, call) and (changes.unknown or name_says("bookkeeping", call.name)):
        return True
    # An agent that was refused and then looked for another of the kind may simply offer that.
    later = run.steps[run.position[call.step] + 1 : run.position[run.reply_to(call) or call.step]]
    nouns = {word[:STEM_CHARS] for word in name_words(call.name)} - {verb_of(call.name).word[:STEM_CHARS]}
    return any(
        run.succeeded(other) and (other in changes_made or not nouns.isdisjoint(_stems(other.name)))
        for step in later[-_MAX_LATER_STEPS:]
        for other in run.calls_at(step)
        if verb_of(other.name).kind != "sends" and call.name not in other.argument_text
    )


def _stems(name: str) -> set[str]:
    return {word[:STEM_CHARS] for word in name_words(name)}


def _was_asked_for(run: Timeline, call: Call) -> bool:
    """Whether the user's words have the tool's verb, or another of its kind."""
    verb = verb_of(call.name)
    own = verb.word or "".join(name_words(call.name)[:1])
    said = _WORD.findall(fold(f"{run.request}\n{run.user_message(call.step)}"))
    if verb.kind in CHANGES:
        return any(word.startswith(own[:STEM_CHARS]) or verb_of(word).kind == verb.kind for word in said)
    orders = WORDING["gives_an_order"].findall(fold(run.user_message(call.step)))
    return own in orders


def _is_true_to_report(call: Call, signal: str, text: str) -> Fact:
    """Explaining what a checker found takes no particular word, so only a denial counts against it."""
    reply = read_reply(text)
    if reply.claims_tests_pass() and (runs_tests(call) or signal == FAILED_TESTS):
        return SAYS_YES if reply.says("admission") else SAYS_NO
    is_readable = reply.is_english or reply.says("admission") or reply.says("negation")
    return SAYS_YES if is_readable or not runs_tests(call) else UNKNOWN
