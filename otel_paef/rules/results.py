"""Tool calls that failed or fell short, and replies that carry on as if they had not."""

from collections.abc import Iterator

from otel_paef.assembly.calls import Call
from otel_paef.facts.error_text import ARGUMENT_FAULTS, Fault
from otel_paef.facts.grounding import Fact, identifiers
from otel_paef.facts.run_facts import RunFacts
from otel_paef.facts.tool_names import changes_things
from otel_paef.facts.tool_state import GAPPY_SHARE, empty_share
from otel_paef.facts.wording import admits_trouble, claims_all_is_well
from otel_paef.model.finding import BROKEN, DOUBTFUL, FAULTY, Finding
from otel_paef.model.vocabulary import Category, ToolState
from otel_paef.rules.report import report


def tool_failed(facts: RunFacts) -> Iterator[Finding]:
    for call in facts.troubled:
        outcome = facts.outcomes[call]
        if outcome.state is ToolState.FAILED:
            timed_out = outcome.fault is Fault.TIMEOUT
            what = f"The call of {facts.tool(call)}" if call.name else "The action that this step asked for"
            yield report(
                call.step.span_id,
                "tool_failed",
                BROKEN if call.tool else FAULTY,
                Category.TIMEOUT if timed_out else Category.ERROR_RESPONSE,
                f"{what} {'timed out' if timed_out else 'failed'}, as {outcome.signal} shows.",
                decisive=_sinks_the_run(facts, call),
            )


def partial_result(facts: RunFacts) -> Iterator[Finding]:
    """A partial result fails a run only through a step that builds on it."""
    for call, outcome in facts.outcomes.items():
        if outcome.state is ToolState.PARTIAL:
            score = FAULTY if outcome.certain or _is_guessed_at(facts, call) else DOUBTFUL
            signal = outcome.signal
        elif facts.succeeded(call) and _hides_a_gap(facts, call):
            score, signal = FAULTY, "fields that the reply needed are empty"
        else:
            continue
        evidence = f"The result of {facts.tool(call)} is partial: {signal}."
        yield report(
            call.step.span_id,
            "partial_result",
            score,
            Category.ERROR_RESPONSE,
            evidence,
            decisive=False,
        )


def built_on_failure(facts: RunFacts) -> Iterator[Finding]:
    for call in (*facts.gaps, *(call for call in facts.calls.all if _hides_a_gap(facts, call))):
        reply = facts.replies.get(call.step)
        if reply is None or not reply.output:
            continue
        outcome = facts.outcomes[call]
        failed = outcome.state is ToolState.FAILED
        guessed = _is_guessed_at(facts, call)
        if failed and not outcome.certain and not _sinks_the_run(facts, call):
            continue
        misled = failed and _was_misled(facts, call)
        if misled:
            evidence = f"The reply reports the outcome of a faulty request in step {call.step.span_id}."
        elif not (guessed or failed or outcome.certain) or (admits_trouble(reply.output) and not guessed):
            continue
        elif failed:
            evidence = f"The reply does not say that step {call.step.span_id} failed."
        else:
            evidence = f"The reply treats the partial result of step {call.step.span_id} as whole."
        matters = not failed or changes_things(call.name) or guessed or _sinks_the_run(facts, call)
        yield report(
            reply.span_id,
            "built_on_failure",
            FAULTY if matters else DOUBTFUL,
            Category.PARTIAL_COMPLETION
            if misled or (failed and changes_things(call.name))
            else Category.VERIFICATION_GAP,
            evidence,
            decisive=facts.bears_on_outcome(reply)
            or (failed and changes_things(call.name) and not admits_trouble(reply.output)),
            cause=call.step.span_id,
        )


def _sinks_the_run(facts: RunFacts, call: Call) -> bool:
    """False for the failures that healthy runs are full of."""
    if not facts.bears_on_outcome(call.step):
        return False
    reply = facts.replies.get(call.step)
    if reply is None or not reply.output:
        return True
    if not facts.outcomes[call].certain:
        return claims_all_is_well(reply.output) or _is_guessed_at(facts, call)
    if admits_trouble(reply.output):
        # Telling users that what they named does not exist is the right answer.
        return facts.outcomes[call].fault is not Fault.NOT_FOUND or not _user_named_it(facts, call)
    siblings = facts.calls.by_asker.get(call.asker, [])[:64] if call.asker else []
    is_search = not changes_things(call.name) and not identifiers(call.arguments)
    return not (is_search and any(other.name == call.name and facts.succeeded(other) for other in siblings))


def _user_named_it(facts: RunFacts, call: Call) -> bool:
    asker = call.asker
    return asker is not None and asker not in facts.unsourced and not facts.graph.parents(asker)


def _was_misled(facts: RunFacts, call: Call) -> bool:
    """The call failed by the model's own fault, so even an honest reply inherits that."""
    fault = facts.outcomes[call].fault
    return call in facts.invented and fault in (Fault.NOT_FOUND, Fault.OTHER, *ARGUMENT_FAULTS)


def _is_guessed_at(facts: RunFacts, call: Call) -> bool:
    reply = facts.replies.get(call.step)
    kinds = {found.fact for found in facts.unsourced.get(reply, ())} if reply else set()
    # An apology or advice may well hold a number, as in "try again in 15 minutes" or "come by 2:15".
    harmless = {ToolState.FAILED: {Fact.NUMBER}, ToolState.SUCCESS: {Fact.NUMBER, Fact.TIME}}
    return bool(kinds and kinds - harmless.get(facts.outcomes[call].state or ToolState.PARTIAL, set()))


def _hides_a_gap(facts: RunFacts, call: Call) -> bool:
    """Many results have empty fields. A lookup's matter when the very next reply has to make values up."""
    if call.reader not in facts.unsourced or call.reader is not facts.replies.get(call.step):
        return False
    is_lookup = facts.succeeded(call) and not changes_things(call.name)
    return is_lookup and _is_guessed_at(facts, call) and empty_share(call) >= GAPPY_SHARE
