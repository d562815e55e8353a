"""Finds the failures that the agent made up for, by a retry or by another tool."""

import re
from collections import deque
from itertools import islice

from otel_paef.assembly.calls import Call
from otel_paef.assembly.tokens import leaf_text, leaves
from otel_paef.facts.error_text import SERVICE_FAULTS, Fault
from otel_paef.facts.grounding import Fact, identifiers, is_fabricated
from otel_paef.facts.run_facts import RunFacts
from otel_paef.facts.tool_names import changes_things, verb_of, words
from otel_paef.facts.wording import admits_trouble
from otel_paef.model.step import Kind, Step
from otel_paef.model.vocabulary import EdgeEvidence, ToolState

_MAX_LOOKAHEAD = 64
_MAX_REQUEST_CHARS = 2000
_ALTERNATIVES = re.compile(r"\b(?:or|else|otherwise|if|unless)\b", re.I)
_EXISTS = re.compile(r"already.?(?:exist|owned)", re.I)
_FILE_EXISTS = re.compile(r"File ?exists|EEXIST", re.I)
_REACHES_SOMEONE = ("send", "notify", "post")
"""Any channel will do for these."""


def mended_calls(facts: RunFacts) -> set[Call]:
    mended: set[Call] = set()
    if not facts.troubled:
        return mended
    position = facts.graph.position
    later_successes: dict[tuple[str, str], deque[Call]] = {}
    last_guess = max((position[step] for step in facts.unsourced if _guesses(facts, step)), default=-1)
    last_doubt = max((position[step] for step in facts.unsourced if _doubts(facts, step)), default=-1)
    answered: set[tuple[str, str]] = set()
    deleted = {
        leaf_text(call.arguments)
        for call in facts.calls.all
        if verb_of(call.name) in ("delete", "remove") and facts.succeeded(call)
    }
    for call in sorted(facts.calls.all, key=lambda call: position[call.step], reverse=True):
        successes = later_successes.setdefault(
            (call.step.inside_tool, call.name), deque(maxlen=_MAX_LOOKAHEAD)
        )
        if call.asker and call.asker.replies and not facts.outcomes[call].troubled:
            answered.add(call.step.thread)
        elif call.asker and call.asker.replies and call.step.thread in answered:
            mended.add(call)  # a structured answer was sent back, and the next one was taken
        elif facts.succeeded(call):
            successes.appendleft(call)
        elif facts.outcomes[call].troubled:
            retried = any(_is_retry(facts, call, later) for later in successes)
            # A later step that has to guess shows that the other tool did not fill the gap.
            may_fall_back = last_guess <= position[call.step]
            is_doubted = last_doubt > position[call.step]
            fell_back = may_fall_back and _has_fallback(facts, call, mended, must_be_akin=is_doubted)
            if retried or fell_back or _was_needless(facts, call, deleted):
                mended.add(call)
    return mended


def mended_steps(facts: RunFacts) -> frozenset[str]:
    """The span ids of the steps whose failure, if they have one, no longer matters."""
    mended = set()
    for by_step in (facts.calls.by_step, facts.calls.by_asker) if facts.mended else ():
        for step, calls in by_step.items():
            troubled = [call for call in calls if facts.outcomes[call].troubled]
            if troubled and facts.mended.issuperset(troubled):
                mended.add(step.span_id)
    answered_later: set[tuple[str, str]] = set()
    for step in reversed(facts.graph.steps):
        if step.kind is Kind.MODEL:
            if step.error is None:
                answered_later.add((step.inside_tool, step.agent))
            elif (step.inside_tool, step.agent) in answered_later:
                mended.add(step.span_id)
    return frozenset(mended)


def _doubts(facts: RunFacts, step: Step) -> bool:
    return any(found.call is None and found.fact is not Fact.NUMBER for found in facts.unsourced[step])


def _guesses(facts: RunFacts, step: Step) -> bool:
    unsourced = facts.unsourced[step]
    refused = any(found.call and not facts.succeeded(found.call) for found in unsourced)
    return refused or is_fabricated({found.fact for found in unsourced if found.call is None})


def _is_retry(facts: RunFacts, failed: Call, later: Call) -> bool:
    if later.asker and later.asker is failed.asker:
        return later.arguments == failed.arguments and later.step.start_ns >= failed.step.end_ns
    if _are_two_tasks(facts, failed, later):
        return False
    outcome = facts.outcomes[failed]
    if outcome.fault in SERVICE_FAULTS or outcome.state is ToolState.PARTIAL:
        # The arguments were not the trouble, so a call about something else is the next task.
        before, after = identifiers(failed.arguments), identifiers(later.arguments)
        return not (before and after and before.isdisjoint(after))
    return True


def _are_two_tasks(facts: RunFacts, failed: Call, later: Call) -> bool:
    """The user named what each call is about, and not as alternatives."""
    if not (isinstance(failed.arguments, dict) and isinstance(later.arguments, dict)):
        return False
    request = facts.request
    if len(request) > _MAX_REQUEST_CHARS or _ALTERNATIVES.search(request):
        return False
    pairs = ((value, later.arguments.get(key)) for key, value in islice(failed.arguments.items(), 16))
    texts = ((one, other) for one, other in pairs if isinstance(one, str) and isinstance(other, str))
    return any(
        len(one) > 2 and len(other) > 2 and one in request and other in request
        for one, other in texts
        if one not in other and other not in one
    )


def _was_needless(facts: RunFacts, call: Call, deleted: set[str]) -> bool:
    """What was to be made is there already, or a lookup confirms that what was deleted is gone."""
    if facts.outcomes[call].fault is Fault.NOT_FOUND and not changes_things(call.name):
        return bool(call.arguments) and leaf_text(call.arguments) in deleted
    reply = facts.replies.get(call.step)
    said = call.step.output_text() or call.result or ""
    if _FILE_EXISTS.search(said[:500]):
        return True
    return bool(reply and _EXISTS.search(said[:500]) and "already" in (reply.output or "").lower())


def _has_fallback(facts: RunFacts, failed: Call, mended: set[Call], must_be_akin: bool) -> bool:
    graph = facts.graph
    reply = facts.replies.get(failed.step)
    for span_id in graph.children.get(failed.step.span_id, ()):
        for other in facts.calls.by_asker.get(graph.step(span_id), ())[:_MAX_LOOKAHEAD]:
            if other.step.replies or (other.name == failed.name and other not in mended):
                continue
            if not (facts.succeeded(other) or other in mended) or not _can_replace(failed, other):
                continue
            if must_be_akin and not _is_akin(failed, other):
                continue
            gave_in = reply and reply.output and admits_trouble(reply.output)
            if not (reply and gave_in) or graph.evidence(other.step, reply) is EdgeEvidence.VALUE:
                return True
    return False


def _can_replace(failed: Call, other: Call) -> bool:
    """Any lookup may stand in for another. A change needs a like change: mailing a receipt is no refund."""
    if not changes_things(failed.name):
        return True
    return changes_things(other.name) and _is_akin(failed, other)


def _is_akin(failed: Call, other: Call) -> bool:
    shared = set(words(failed.name)).intersection(words(other.name))
    if shared.isdisjoint(_REACHES_SOMEONE):
        shared.discard(verb_of(failed.name) or "")  # booking a flight does not book the hotel
    values, other_values = ({leaf for _, leaf in leaves(call.arguments)} for call in (failed, other))
    same_job = verb_of(failed.name) == verb_of(other.name) or not changes_things(failed.name)
    return bool(shared or (values and values == other_values) or (same_job and values & other_values))
