"""Reads from a run's facts the circumstances that the policy asks about."""

from collections.abc import Iterable, Iterator
from itertools import chain, repeat

from otel_paef.assembly.calls import Call
from otel_paef.facts.disclosure import is_own_bookkeeping
from otel_paef.facts.faults import ARGUMENT_FAULTS, SERVICE_FAULTS, Fault
from otel_paef.facts.replies import read_reply
from otel_paef.facts.run import Run
from otel_paef.model.step import Finish, Kind, Step
from otel_paef.verdicts.policy import Circumstance

_MAX_LATER_CALLS = 64


def circumstances(run: Run, unsettled: Iterable[Step]) -> dict[str, Circumstance]:
    """The circumstances by span id, for the steps that have any."""
    found: dict[str, Circumstance] = {}
    unsettling = zip(unsettled, repeat(Circumstance.UNSETTLED))
    for step, circumstance in chain(_of_places(run), _of_faulty_calls(run), unsettling):
        known = found.get(step.span_id)
        found[step.span_id] = known | circumstance if known else circumstance
    return found


def _of_places(run: Run) -> Iterator[tuple[Step, Circumstance]]:
    """What follows from where a step stands in the run."""
    last_turn = run.turns[run.steps[-1]]
    delegated = run.delegated if run.answer else ()
    answered_later: set[tuple[str, str]] = set()
    for step in reversed(run.steps):
        if run.turns[step] != last_turn:
            yield step, Circumstance.EARLIER_TURN
        if step in delegated:
            yield step, Circumstance.DELEGATED
        if run.is_background(step):
            yield step, Circumstance.BACKGROUND
        elif step.kind is Kind.MODEL and step.error is None and step.finish is not Finish.ERROR:
            answered_later.add((step.inside_tool, step.agent))
        elif step.kind is Kind.MODEL and (step.inside_tool, step.agent) in answered_later:
            yield step, Circumstance.RECOVERED


def _of_faulty_calls(run: Run) -> Iterator[tuple[Step, Circumstance]]:
    by_step: dict[Step, list[Call]] = {}
    for call in run.faulty_calls:
        for step in {call.step, call.asker or call.step}:
            by_step.setdefault(step, []).append(call)
    for step, calls in by_step.items():
        if run.answer is None and run.reached_the_top(calls[-1].step):
            continue
        found = {_after_failure(run, call) for call in calls if call not in run.recovered_calls}
        if not found:
            yield step, Circumstance.RECOVERED
        elif Circumstance.NONE not in found:
            if all(call.step is not step for call in calls):
                found.discard(Circumstance.ANSWERED)  # a refusal is no excuse for a faulty request
            yield from ((step, circumstance) for circumstance in found)


def _after_failure(run: Run, call: Call) -> Circumstance:
    fault, failed = run.assessments[call].fault, run.failed(call)
    is_answer = not failed or run.refused(call).yes or fault is Fault.REPORTED
    if failed and call in run.invented_calls:
        return Circumstance.NONE
    if (reply := run.reply_to(call)) is None:
        is_accepted = not failed or fault is Fault.DECLINED or (is_answer and run.went_on_after(call))
        return Circumstance.ANSWERED if is_accepted or run.ending.interrupted else Circumstance.NONE
    if is_answer:
        return Circumstance.UNCLEAR if run.disclosed(call).unknown else Circumstance.ANSWERED
    if fault in ARGUMENT_FAULTS and read_reply(reply.output or "").asks and not run.disclosed(call).no:
        return Circumstance.UNCLEAR  # only the user may have what the tool wants
    if is_own_bookkeeping(run, call) and run.disclosed(call).unknown:
        return Circumstance.UNCLEAR
    if not run.changes_things(call).unknown:
        return Circumstance.NONE
    # Later work would make up for a lookup and not for a change, and this may be either.
    may_be_harmless = not call.name or (run.went_on_after(call) and not _outage_stands(run, call, reply))
    return Circumstance.UNCLEAR if may_be_harmless else Circumstance.NONE


def _outage_stands(run: Run, call: Call, reply: Step) -> bool:
    """Whether the reply tells of trouble, and takes no value from the mere lookups that followed it."""
    is_outage = run.assessments[call].fault in SERVICE_FAULTS
    if not (is_outage and read_reply(reply.output or "").admits_trouble().yes):
        return False
    later = (other for other in run.work[-_MAX_LATER_CALLS:] if run.succeeded(other))
    return all(
        run.changes_things(other).no and not run.takes_value(reply, other.step)
        for other in later
        if run.position[other.step] > run.position[call.step]
    )
