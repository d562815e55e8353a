"""Finds the failures that the agent made up for, by a retry or by another tool."""

from collections import deque

from otel_paef.dialects.step import Kind, Step
from otel_paef.evaluation.error_text import SERVICE_FAULTS
from otel_paef.evaluation.grounding import Fact, identifiers
from otel_paef.evaluation.scene import Scene
from otel_paef.evaluation.tool_names import changes_things, words
from otel_paef.evaluation.wording import admits_trouble
from otel_paef.graph.calls import Call
from otel_paef.vocabulary import EdgeEvidence, ToolState

_MAX_LOOKAHEAD = 64


def mended_calls(scene: Scene) -> set[Call]:
    mended: set[Call] = set()
    if not scene.troubled:
        return mended
    position = scene.graph.position
    later_successes: dict[tuple[str, str], deque[Call]] = {}
    last_guess = max((position[step] for step in scene.unsourced if _guesses(scene, step)), default=-1)
    for call in sorted(scene.calls.all, key=lambda call: position[call.step], reverse=True):
        successes = later_successes.setdefault((call.step.host, call.name), deque(maxlen=_MAX_LOOKAHEAD))
        if scene.succeeded(call):
            successes.appendleft(call)
        elif scene.outcomes[call].troubled:
            retried = any(_is_retry(scene, call, later) for later in successes)
            # A later step that has to guess shows that the other tool did not fill the gap.
            if retried or (last_guess <= position[call.step] and _has_fallback(scene, call, mended)):
                mended.add(call)
    return mended


def mended_steps(scene: Scene) -> frozenset[str]:
    """The span ids of the steps whose failure, if they have one, no longer matters."""
    mended = set()
    for by_step in (scene.calls.by_step, scene.calls.by_asker):
        for step, calls in by_step.items():
            troubled = [call for call in calls if scene.outcomes[call].troubled]
            if troubled and scene.mended.issuperset(troubled):
                mended.add(step.span_id)
    answered_later: set[tuple[str, str]] = set()
    for step in reversed(scene.graph.steps):
        if step.kind is Kind.MODEL:
            if step.error is None:
                answered_later.add((step.host, step.agent))
            elif (step.host, step.agent) in answered_later:
                mended.add(step.span_id)
    return frozenset(mended)


def _guesses(scene: Scene, step: Step) -> bool:
    return any(
        not scene.succeeded(found.call) if found.call else found.fact is not Fact.NUMBER
        for found in scene.unsourced[step]
    )


def _is_retry(scene: Scene, failed: Call, later: Call) -> bool:
    if later.asker and later.asker is failed.asker:
        return later.arguments == failed.arguments and later.step.start_ns >= failed.step.end_ns
    outcome = scene.outcomes[failed]
    if outcome.fault in SERVICE_FAULTS or outcome.state is ToolState.PARTIAL:
        # The arguments were not the trouble, so a call about something else is the next task.
        before, after = identifiers(failed.arguments), identifiers(later.arguments)
        return not (before and after and before.isdisjoint(after))
    return True


def _has_fallback(scene: Scene, failed: Call, mended: set[Call]) -> bool:
    graph = scene.graph
    reply = scene.replies.get(failed.step)
    for span_id in graph.dag.successors(failed.step.span_id):
        for other in scene.calls.by_asker.get(graph.step(span_id), ())[:_MAX_LOOKAHEAD]:
            if other.step.replies or (other.name == failed.name and other not in mended):
                continue
            if not (scene.succeeded(other) or other in mended) or not _can_replace(failed, other):
                continue
            gave_in = reply and reply.output and admits_trouble(reply.output)
            if not (reply and gave_in) or graph.evidence(other.step, reply) is EdgeEvidence.VALUE:
                return True
    return False


def _can_replace(failed: Call, other: Call) -> bool:
    """Any lookup may stand in for another. A change needs a like change: mailing a receipt is no refund."""
    if not changes_things(failed.name):
        return True
    alike = not set(words(failed.name)).isdisjoint(words(other.name)) or failed.arguments == other.arguments
    return changes_things(other.name) and alike
