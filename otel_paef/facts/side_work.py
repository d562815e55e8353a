"""Tells a run's answer from the side work that follows it, such as writing a title or saving a memory."""

from typing import TYPE_CHECKING

from otel_paef.facts.lexicon import says
from otel_paef.model.step import Finish, Kind, Step

if TYPE_CHECKING:
    from otel_paef.facts.run import Run

_MAX_SIDE_STEPS = 7
_INSTRUCTION_CHARS = 150


def answer_before_side_work(run: "Run") -> Step | None:
    """None unless only side work follows the answer: no request for a tool, and no error in the run."""
    last = run.steps[-1]
    if run.ending.error or last.enclosing_error or run.asked_by(last):
        return None
    for step in reversed(run.steps[-1 - _MAX_SIDE_STEPS : -1]):
        if run.asked_by(step) or run.turns[step] != run.turns[last]:
            break
        if step.kind is Kind.MODEL and step.output and not (step.error or step.inside_tool or step.planning):
            if run.reported_answer:
                return step if step.output.strip() in run.reported_answer else None
            return step if _is_side_work(run, last, step) else None
    return None


def _is_side_work(run: "Run", last: Step, reply: Step) -> bool:
    """For a run whose own answer is not recorded."""
    if last.end_ns > run.ending.end_ns >= reply.end_ns:
        return True
    ended_a_loop = any(call.asker and call.reader is reply for call in run.calls)
    if last.kind is Kind.TOOL:
        return ended_a_loop and last.error is not None
    if not (last.error or last.finish is Finish.LENGTH or last.empty_output):
        return False
    instructions = next((message.text for message in last.prompt or ()), None)
    return (ended_a_loop and last.name != reply.name) or says("side_task", instructions, _INSTRUCTION_CHARS)
