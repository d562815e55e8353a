"""Gives each step its type, its pass through the agent's loop, and the user's turn that it belongs to."""

from collections.abc import Sequence

from otel_paef.assembly.calls import Calls
from otel_paef.model.step import Finish, Kind, Step
from otel_paef.model.vocabulary import StepType


def user_turns(steps: Sequence[Step]) -> dict[Step, int]:
    """Numbers the user's turn of each step.

    A turn ends when an agent replies, and its next prompt adds something that a person said.
    """
    outputs: set[str] | None = None
    previous: dict[str, Step] = {}
    turns = {}
    turn = 0
    for step in steps:
        if step.kind is Kind.MODEL and not step.inside_tool:
            before = previous.get(step.agent)
            if before and not before.calls and (said := _said_after(before, step)) is not None:
                if outputs is None:
                    outputs = {other.output.strip() for other in steps if other.output}
                turn += said not in outputs
            previous[step.agent] = step
        turns[step] = turn
    return turns


def _said_after(reply: Step, step: Step) -> str | None:
    """The user's message, if the step's prompt ends with the reply and such a message."""
    if reply.error or not step.prompt or len(step.prompt) < 2:
        return None
    echo, said = step.prompt[-2:]
    echoed = echo.role == "assistant" and (echo.text or "").strip() == (reply.output or "").strip()
    return (said.text or "").strip() if echoed and said.role == "user" else None


def step_types(steps: Sequence[Step], calls: Calls, turns: dict[Step, int]) -> dict[Step, StepType]:
    last_in_turn = {(step.scope, turns[step]): step for step in steps}
    types = {}
    for step in steps:
        if step.hints.step_type:
            types[step] = step.hints.step_type
        elif step.kind is Kind.TOOL:
            types[step] = StepType.EXEC
        elif step.planning:
            types[step] = StepType.PLAN
        elif step.replies or step.kind is Kind.AGENT:
            types[step] = StepType.SYNTH
        elif step in calls.by_asker or step.finish is Finish.TOOL_CALLS:
            types[step] = StepType.PARAMGEN if step.forced_tool else StepType.TOOLSEL
        else:
            last = last_in_turn[step.scope, turns[step]]
            is_plan = last is not step and last.start_ns >= step.end_ns
            types[step] = StepType.PLAN if is_plan else StepType.SYNTH
    return types


def iterations(steps: Sequence[Step], calls: Calls) -> dict[Step, int]:
    """Numbers each step's pass through its agent's loop.

    Each model call of an agent starts a pass, which the tools that it asks for share.
    """
    passes: dict[tuple[str, ...], int] = {}
    numbers: dict[Step, int] = {}
    for step in steps:
        asker = calls.by_step[step][0].asker if step.kind is Kind.TOOL else None
        if asker in numbers:
            numbers[step] = numbers[asker]
            continue
        loop = step.thread if step.kind is Kind.MODEL else (*step.thread, step.name)
        numbers[step] = passes[loop] = passes.get(loop, -1) + 1
    return numbers
