"""Tells a run's answer from the side work that follows it, such as a title, a saved memory or a grade."""

from collections.abc import Sequence

from otel_paef.assembly.calls import Calls
from otel_paef.assembly.step_graph import StepGraph
from otel_paef.assembly.wrapper_errors import Ending
from otel_paef.dialects.loose import parse_value
from otel_paef.facts.lexicon import says
from otel_paef.model.step import Finish, Kind, Step

_MAX_SIDE_STEPS = 7
_INSTRUCTION_CHARS = 150
_QUOTED_CHARS = 200
_MAX_GRADE_WORDS = 3


def answer_before_side_work(
    graph: StepGraph, calls: Calls, ending: Ending, reported_answer: str | None
) -> Step | None:
    """The run's answer, where side work follows it.

    None unless only side work follows the answer: no request for a tool, and no error in the run.
    """
    last = graph.steps[-1]
    if ending.error or last.enclosing_error or last in calls.by_asker:
        return None
    tail = [last]
    for step in reversed(graph.steps[-1 - _MAX_SIDE_STEPS : -1]):
        if step in calls.by_asker or graph.turns[step] != graph.turns[last]:
            break
        tail.insert(0, step)
    replies = [step for step in tail[:-1] if step.kind is Kind.MODEL and _may_reply(step)]
    for reply in replies:
        if _are_reviews(tail[tail.index(reply) + 1 :], reply, _ended_a_loop(reply, calls), reported_answer):
            return reply
    if not replies:
        return None
    reply = replies[-1]
    if reported_answer:
        return reply if (reply.output or "").strip() in reported_answer else None
    return reply if _is_side_work(last, reply, _ended_a_loop(reply, calls), ending.end_ns) else None


def _may_reply(step: Step) -> bool:
    return bool(step.output) and not (step.error or step.inside_tool or step.planning)


def _ended_a_loop(reply: Step, calls: Calls) -> bool:
    return any(call.asker and call.reader is reply for call in calls.all)


def _are_reviews(steps: Sequence[Step], reply: Step, ended_a_loop: bool, reported_answer: str | None) -> bool:
    """Whether each is shown the reply, in a prompt of its own, and gives a grade in place of another reply.

    One that fails might have been meant to rewrite the reply, unless the agent had ended or left its loop.
    """
    quoted = (reply.output or "").strip()[:_QUOTED_CHARS]

    def is_review(step: Step) -> bool:
        if step.kind is Kind.OTHER:
            return step.planning  # a decision about the reply
        if step.kind is not Kind.MODEL or step.tools or not step.prompt:
            return False
        if not any(quoted in (m.text or "") for m in step.prompt if m.role != "assistant"):
            return False
        is_outside = bool(reply.scope) and not step.scope
        if step.error:
            return is_outside or (ended_a_loop and (not reported_answer or quoted in reported_answer))
        return (is_outside or ended_a_loop) and _is_grade(step.output or "")

    return all(map(is_review, steps))


def _is_grade(text: str) -> bool:
    return 0 < len(text.split()) <= _MAX_GRADE_WORDS or isinstance(parse_value(text), dict)


def _is_side_work(last: Step, reply: Step, ended_a_loop: bool, end_ns: int) -> bool:
    """Whether a model call is side work, in a run whose own answer is not recorded."""
    if last.end_ns > end_ns >= reply.end_ns:
        return True
    if last.kind is Kind.TOOL:
        return ended_a_loop and last.error is not None
    if not (last.error or last.finish is Finish.LENGTH or last.empty_output):
        return False
    instructions = next((message.text for message in last.prompt or ()), None)
    return (ended_a_loop and last.name != reply.name) or says("side_task", instructions, _INSTRUCTION_CHARS)
