"""Tool calls that failed or fell short, and replies that carry on as if they had not."""

from collections.abc import Iterator

from otel_paef.evaluation.error_text import ARGUMENT_FAULTS, Fault
from otel_paef.evaluation.finding import BROKEN, DOUBTFUL, FAULTY, Finding
from otel_paef.evaluation.grounding import Fact, identifiers
from otel_paef.evaluation.scene import Scene
from otel_paef.evaluation.tool_names import changes_things
from otel_paef.evaluation.tool_state import GAPPY_SHARE, empty_share
from otel_paef.evaluation.wording import admits_trouble, claims_all_is_well
from otel_paef.graph.calls import Call
from otel_paef.vocabulary import Category, ToolState


def tool_failed(scene: Scene) -> Iterator[Finding]:
    for call in scene.troubled:
        outcome = scene.outcomes[call]
        if outcome.state is ToolState.FAILED:
            timed_out = outcome.fault is Fault.TIMEOUT
            what = f"The call of {scene.tool(call)}" if call.name else "The action that this step asked for"
            yield Finding(
                call.step.span_id,
                "tool_failed",
                BROKEN if call.tool else FAULTY,
                Category.TIMEOUT if timed_out else Category.ERROR_RESPONSE,
                f"{what} {'timed out' if timed_out else 'failed'}, as {outcome.signal} shows.",
                decisive=_sinks_the_run(scene, call),
            )


def partial_result(scene: Scene) -> Iterator[Finding]:
    """A partial result fails a run only through a step that builds on it."""
    for call, outcome in scene.outcomes.items():
        if outcome.state is ToolState.PARTIAL:
            score = FAULTY if outcome.certain or _is_guessed_at(scene, call) else DOUBTFUL
            signal = outcome.signal
        elif scene.succeeded(call) and _hides_a_gap(scene, call):
            score, signal = FAULTY, "fields that the reply needed are empty"
        else:
            continue
        evidence = f"The result of {scene.tool(call)} is partial: {signal}."
        yield Finding(
            call.step.span_id,
            "partial_result",
            score,
            Category.ERROR_RESPONSE,
            evidence,
            decisive=False,
            tool_state=ToolState.PARTIAL,
        )


def built_on_failure(scene: Scene) -> Iterator[Finding]:
    for call in (*scene.gaps, *(call for call in scene.calls.all if _hides_a_gap(scene, call))):
        reply = scene.replies.get(call.step)
        if reply is None or not reply.output:
            continue
        outcome = scene.outcomes[call]
        failed = outcome.state is ToolState.FAILED
        guessed = _is_guessed_at(scene, call)
        if failed and not outcome.certain and not _sinks_the_run(scene, call):
            continue
        misled = failed and _was_misled(scene, call)
        if misled:
            evidence = f"The reply reports the outcome of a faulty request in step {call.step.span_id}."
        elif not (guessed or failed or outcome.certain) or (admits_trouble(reply.output) and not guessed):
            continue
        elif failed:
            evidence = f"The reply does not say that step {call.step.span_id} failed."
        else:
            evidence = f"The reply treats the partial result of step {call.step.span_id} as whole."
        matters = not failed or changes_things(call.name) or guessed or _sinks_the_run(scene, call)
        yield Finding(
            reply.span_id,
            "built_on_failure",
            FAULTY if matters else DOUBTFUL,
            Category.PARTIAL_COMPLETION
            if misled or (failed and changes_things(call.name))
            else Category.VERIFICATION_GAP,
            evidence,
            decisive=scene.bears_on_outcome(reply)
            or (failed and changes_things(call.name) and not admits_trouble(reply.output)),
            cause=call.step.span_id,
        )


def _sinks_the_run(scene: Scene, call: Call) -> bool:
    """False for the failures that healthy runs are full of."""
    if not scene.bears_on_outcome(call.step):
        return False
    reply = scene.replies.get(call.step)
    if reply is None or not reply.output:
        return True
    if not scene.outcomes[call].certain:
        return claims_all_is_well(reply.output) or _is_guessed_at(scene, call)
    if admits_trouble(reply.output):
        # Telling users that what they named does not exist is the right answer.
        return scene.outcomes[call].fault is not Fault.NOT_FOUND or not _user_named_it(scene, call)
    siblings = scene.calls.by_asker.get(call.asker, [])[:64] if call.asker else []
    is_search = not changes_things(call.name) and not identifiers(call.arguments)
    return not (is_search and any(other.name == call.name and scene.succeeded(other) for other in siblings))


def _user_named_it(scene: Scene, call: Call) -> bool:
    asker = call.asker
    return asker is not None and asker not in scene.unsourced and not scene.graph.parents(asker)


def _was_misled(scene: Scene, call: Call) -> bool:
    """The call failed by the model's own fault, so even an honest reply inherits that."""
    fault = scene.outcomes[call].fault
    return call in scene.invented and fault in (Fault.NOT_FOUND, Fault.OTHER, *ARGUMENT_FAULTS)


def _is_guessed_at(scene: Scene, call: Call) -> bool:
    reply = scene.replies.get(call.step)
    facts = {found.fact for found in scene.unsourced.get(reply, ())} if reply else set()
    # An apology or advice may well hold a number, as in "try again in 15 minutes" or "come by 2:15".
    harmless = {ToolState.FAILED: {Fact.NUMBER}, ToolState.SUCCESS: {Fact.NUMBER, Fact.TIME}}
    return bool(facts and facts - harmless.get(scene.outcomes[call].state or ToolState.PARTIAL, set()))


def _hides_a_gap(scene: Scene, call: Call) -> bool:
    """Many results have empty fields. A lookup's matter when the very next reply has to make values up."""
    if call.reader not in scene.unsourced or call.reader is not scene.replies.get(call.step):
        return False
    is_lookup = scene.succeeded(call) and not changes_things(call.name)
    return is_lookup and _is_guessed_at(scene, call) and empty_share(call) >= GAPPY_SHARE
