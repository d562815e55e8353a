"""Says whether a reply is true to a call that failed or gave a partial result."""

from typing import TYPE_CHECKING

from otel_paef.assembly.calls import Call
from otel_paef.facts.effects import command_of, runs_tests
from otel_paef.facts.fact import SAYS_NO, SAYS_YES, UNKNOWN, Fact, Source
from otel_paef.facts.faults import FAILED_TESTS, Fault
from otel_paef.facts.grounding import identifiers, is_fabricated
from otel_paef.facts.replies import read_reply

if TYPE_CHECKING:
    from otel_paef.facts.run import Run

_MADE_UP = Fact(False, Source.STRUCTURE)


def discloses(run: "Run", call: Call) -> Fact:
    step = run.reply_to(call)
    if step is None or not step.output:
        return UNKNOWN
    guessed = run.unsourced_in_text(step)
    if is_fabricated(guessed) if run.failed(call) else guessed:
        return _MADE_UP
    reply, fault = read_reply(step.output), run.assessments[call].fault
    if not run.failed(call):
        return reply.admits_partial_result()
    if fault is Fault.REPORTED:
        return _is_true_to_report(call, run.assessments[call].signal, step.output)
    admits = reply.admits_failure(call, run.request, only_claims_count=_needs_no_mention(run, call))
    if not (admits.no and (run.refused(call).yes or command_of(call) is not None)):
        return admits
    # Beside a change that worked, a claim of success may be about that one.
    if run.place(call.step) in run.successful_changes:
        return admits if identifiers(call.argument_text) & identifiers(step.output) else UNKNOWN
    return admits


def _needs_no_mention(run: "Run", call: Call) -> bool:
    """A refusal can be explained in any words, and later work may have made a lookup needless."""
    fault, changes = run.assessments[call].fault, run.changes_things(call)
    if fault is Fault.DECLINED or (run.went_on_after(call) and not changes.yes):
        return True
    is_empty_search = fault is Fault.NOT_FOUND and not identifiers(call.argument_text)
    return is_empty_search or (run.refused(call).yes and not changes.no)


def _is_true_to_report(call: Call, signal: str, text: str) -> Fact:
    """Explaining what a checker found takes no particular word, so only a denial counts against it."""
    reply = read_reply(text)
    if reply.claims_tests_pass() and (runs_tests(call) or signal == FAILED_TESTS):
        return SAYS_YES if reply.says("admission") else SAYS_NO
    is_readable = reply.is_english or reply.says("admission") or reply.says("negation")
    return SAYS_YES if is_readable or not runs_tests(call) else UNKNOWN
