"""Finds the failed and partial calls that the agent made up for, by a retry or by another tool."""

import re
from collections import defaultdict, deque
from functools import partial
from itertools import islice

from otel_paef.assembly.calls import Call
from otel_paef.assembly.tokens import leaves
from otel_paef.dialects.loose import as_dict
from otel_paef.facts.effects import command_of, name_words, only_looks, runs_tests, verb_of
from otel_paef.facts.faults import SERVICE_FAULTS, Fault
from otel_paef.facts.grounding import ValueKind, identifiers, is_fabricated
from otel_paef.facts.lexicon import says
from otel_paef.facts.replies import same_verb
from otel_paef.facts.timeline import Timeline
from otel_paef.facts.tool_state import WENT_WRONG
from otel_paef.model.step import Step
from otel_paef.model.vocabulary import ToolState

_MAX_LOOKAHEAD = 64
_MAX_REQUEST_CHARS = 2000


def recovered_calls(run: Timeline) -> set[Call]:
    recovered: set[Call] = set()
    if not run.faulty_calls or len(run.faulty_calls) == len(run.calls):
        return recovered
    position = run.position
    last_guess = max((position[step] for step in run.unsourced if _guesses(run, step)), default=-1)
    last_doubt = max((position[step] for step in run.unsourced if _has_stray_value(run, step)), default=-1)
    deleted: set[str] = set()
    if any(run.assessments[call].fault is Fault.NOT_FOUND for call in run.faulty_calls):
        removals = (call for call in run.calls if verb_of(call.name).kind == "removes")
        deleted = {call.argument_text for call in removals if run.succeeded(call)}
    answered: set[tuple[str, str]] = set()
    # The later successes, by tool and by turn.
    successes: dict[tuple[str, str | int], deque[Call]] = defaultdict(partial(deque, maxlen=_MAX_LOOKAHEAD))
    for call in reversed(run.calls):
        same_tool, same_turn = successes[call.step.inside_tool, call.name], successes[run.place(call.step)]
        went_wrong = run.assessments[call].state in WENT_WRONG
        if call.asker and call.asker.replies and not went_wrong:
            answered.add(call.step.thread)
        elif call.asker and call.asker.replies and call.step.thread in answered:
            recovered.add(call)  # a structured answer was sent back, and the next one was taken
        elif run.succeeded(call):
            same_tool.appendleft(call)
            same_turn.appendleft(call)
        elif went_wrong:
            # A later step that has to guess shows that no other tool filled the need.
            replaced = last_guess <= position[call.step] and (
                _lookup_was_replaced(run, call, same_turn, recovered, last_doubt > position[call.step])
                if run.changes_things(call).no
                or run.assessments[call].state is ToolState.PARTIAL
                or only_looks(call)
                else any(_is_like_change(run, call, other) for other in same_turn)
            )
            if (
                replaced
                or any(_is_retry(run, call, c) for c in same_tool)
                or _confirms_deletion(run, call, deleted)
                or any(_shows_it_went_through(run, call, other) for other in same_turn)
            ):
                recovered.add(call)
    return recovered


def _has_stray_value(run: Timeline, step: Step) -> bool:
    return bool(run.unsourced_in_text(step) - {ValueKind.NUMBER})


def _guesses(run: Timeline, step: Step) -> bool:
    refused = any(found.call and not run.succeeded(found.call) for found in run.unsourced[step])
    return refused or is_fabricated(run.unsourced_in_text(step))


def _is_retry(run: Timeline, failed: Call, later: Call) -> bool:
    if later.asker and later.asker is failed.asker and not failed.inline:
        return later.arguments == failed.arguments and later.step.start_ns >= failed.step.end_ns
    if _are_two_tasks(run.request, failed, later):
        return False
    assessment = run.assessments[failed]
    if assessment.fault in SERVICE_FAULTS or assessment.state is ToolState.PARTIAL:
        # The arguments were not the trouble, so a call about something else is the next task.
        before, after = identifiers(failed.argument_text), identifiers(later.argument_text)
        return not (before and after and before.isdisjoint(after))
    return True


def _are_two_tasks(request: str, failed: Call, later: Call) -> bool:
    """Whether the user named what each call is about, and not as alternatives."""
    if not (isinstance(failed.arguments, dict) and isinstance(later.arguments, dict)):
        return False
    if len(request) > _MAX_REQUEST_CHARS or failed.arguments == later.arguments:
        return False
    pairs = ((value, later.arguments.get(key)) for key, value in islice(failed.arguments.items(), 16))
    texts = ((one, other) for one, other in pairs if isinstance(one, str) and isinstance(other, str))
    names_both = any(
        len(one) > 2 and len(other) > 2 and one in request and other in request
        for one, other in texts
        if one not in other and other not in one
    )
    return names_both and not says("offers_a_choice", request)


def _confirms_deletion(run: Timeline, call: Call, deleted: set[str]) -> bool:
    is_gone = run.assessments[call].fault is Fault.NOT_FOUND and not run.changes_things(call).yes
    return is_gone and bool(call.arguments) and call.argument_text in deleted


def _shows_it_went_through(run: Timeline, failed: Call, later: Call) -> bool:
    """Whether a lookup shows, as by "paid", that a change which timed out was made after all."""
    if run.assessments[failed].fault is not Fault.TIMEOUT or not run.changes_things(failed).yes:
        return False
    if not (run.changes_things(later).no and _shared_nouns(failed, later) and _is_retry(run, failed, later)):
        return False
    verb, states = verb_of(failed.name).word, map(as_dict(later.value).get, ("status", "state"))
    deeds = (state.lower() for state in states if isinstance(state, str) and state.isalpha())
    return bool(verb) and any(deed.endswith(("d", "t")) and same_verb(deed, verb) for deed in deeds)


def _lookup_was_replaced(
    run: Timeline, failed: Call, later: deque[Call], recovered: set[Call], must_be_alike: bool
) -> bool:
    """Whether another call made up for a failed lookup.

    Any call in answer to it will do, and so will the other pages or searches of one batch.
    """
    batch = run.asked_by(failed.asker)[:_MAX_LOOKAHEAD] if failed.asker else ()
    is_search = run.assessments[failed].state is ToolState.FAILED and not identifiers(failed.argument_text)
    if is_search and any(other.name == failed.name and run.succeeded(other) for other in batch):
        return True
    reactions = [call for step in run.children(failed.step) for call in run.asked_by(step)[:_MAX_LOOKAHEAD]]
    return any(
        (other in recovered or (run.succeeded(other) and other.name != failed.name))
        and not other.step.replies
        and (not must_be_alike or _shared_nouns(failed, other) or _values(failed) & _values(other))
        for other in (reactions if failed.asker and not failed.inline else later)
    )


def _is_like_change(run: Timeline, failed: Call, other: Call) -> bool:
    """Whether two calls make the same kind of change.

    Mailing a receipt is no refund, and booking a flight does not book the hotel.
    """
    if other.name == failed.name or other.step.replies:
        return False
    if runs_tests(failed) and runs_tests(other):
        return True
    if run.changes_things(other).no:  # a search for the same words shows that the failed tool was a lookup
        words, asked = _values(failed), other.argument_text.lower()
        is_search = run.changes_things(failed).unknown and not re.search(r"[\d@]", " ".join(words))
        return is_search and bool(words) and all(word in asked for word in words)
    kind, other_kind = verb_of(failed.name).kind, verb_of(other.name).kind
    values, shared = _values(failed), _values(failed) & _values(other)
    if kind and other_kind:
        return kind == other_kind and bool(kind == "sends" or shared or _shared_nouns(failed, other))
    if command := command_of(other):  # a shell can do anything to what it names
        return any(len(value) > 3 and value in command for value in values)
    return other_kind != "sends" and bool(shared) and (shared == values or bool(_shared_nouns(failed, other)))


def _values(call: Call) -> set[str]:
    return {str(leaf).lower() for _, leaf in leaves(call.arguments)[:_MAX_LOOKAHEAD]}


def _shared_nouns(one: Call, other: Call) -> set[str]:
    return set(name_words(one.name)).intersection(name_words(other.name)) - {verb_of(one.name).word}
