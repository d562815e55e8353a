"""Finds the steps of an unfinished run whose verdicts later spans could change."""

from collections.abc import Iterator
from itertools import islice

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.dialects.texts import TEXTS
from otel_paef.facts.effects import verb_of
from otel_paef.model.finding import SOUND
from otel_paef.model.step import Kind, Step, call_text
from otel_paef.verdicts.inspection import Inspection
from otel_paef.verdicts.policy import Ruling

_RECENT_STEPS = 64
_NOT_TO_BE_REPEATED = ("pays", "sends", "creates")


def undecided_steps(inspection: Inspection, for_judge: bool) -> Iterator[Step]:
    """The most important first. A step may come more than once.

    Only the turn that is under way has any. All of its steps count if a judge, who may blame any, is to
    read it, or if later prompts will not repeat them.
    """
    graph = inspection.graph
    last_turn = graph.turns[graph.steps[-1]]
    under_way = [step for step in graph.steps if not step.earlier and graph.turns[step] == last_turn]
    is_under_way = set(under_way).__contains__
    doubts = [
        f for f in inspection.findings if f.score < SOUND and inspection.ruling(f) is not Ruling.RECOVERED
    ]
    doubted = [
        graph.step(span_id)
        for finding in sorted(doubts, key=lambda finding: finding.score)
        for span_id in (*finding.rests_on, finding.span_id)
        if span_id in graph
    ]
    for step in (
        *_latest(under_way),
        *doubted,
        *_repeating(under_way),
        *_awaiting_tools(graph, under_way),
        *_needed_later(graph, under_way),
    ):
        yield from filter(is_under_way, (step, *_same_pass(graph, step)))
    if for_judge or any(map(_omits_history, under_way)):
        yield from reversed(under_way)


def _omits_history(step: Step) -> bool:
    """Its prompt is recorded in part, or only as what was added: a result, without the request for it."""
    is_partial = step.kind is Kind.MODEL and step.lossy
    return is_partial or step.continues or {message.role for message in step.prompt or ()} == {"tool"}


def _latest(steps: list[Step]) -> Iterator[Step]:
    """The last model call and what follows it. No prompt shows yet what came of them.

    A reply just before it may be the real answer, after which only a title or a memory was written.
    """
    backwards = reversed(steps)
    for step in backwards:
        yield step
        if step.kind is Kind.MODEL:
            break
    yield from (step for step in islice(backwards, 1) if step.kind is Kind.MODEL and not step.calls)


def _repeating(steps: list[Step]) -> Iterator[Step]:
    """The recent model calls that ask for the same as another, which may be the start of a loop."""
    askers: dict[str, list[Step]] = {}
    for step in steps[-_RECENT_STEPS:]:
        for call in step.calls:
            askers.setdefault(call_text(call.name, call.arguments), []).append(step)
    return (step for same in askers.values() if len(same) > 1 for step in same)


def _awaiting_tools(graph: StepGraph, steps: list[Step]) -> Iterator[Step]:
    """Each agent's last model call, if a tool that it asked for has not ended."""
    last = {step.thread: step for step in steps if step.kind is Kind.MODEL}
    return (step for step in last.values() if len(step.calls) > len(_tools_of(graph, step)))


def _needed_later(graph: StepGraph, steps: list[Step]) -> Iterator[Step]:
    """What later prompts may not repeat as calls, and a rule will ask about.

    These are hand-offs, the calls that code made, such as retrievals, and changes, which an agent makes
    twice just when its history has lost them.
    """
    for step in reversed(steps[-_RECENT_STEPS:]):
        by_code = step.kind is Kind.TOOL and not any(parent.calls for parent in graph.parents(step))
        if step.handoff or by_code or any(_hands_off_or_changes(call.name) for call in step.calls):
            yield step


def _hands_off_or_changes(tool: str) -> bool:
    return bool(TEXTS["hand_off"].match(tool.lower())) or verb_of(tool).kind in _NOT_TO_BE_REPEATED


def _same_pass(graph: StepGraph, step: Step) -> Iterator[Step]:
    """A model call and the tool calls that it asked for are read together."""
    askers = graph.parents(step) if step.kind is Kind.TOOL else [step]
    for asker in askers:
        if asker.kind is Kind.MODEL:
            yield asker
            yield from _tools_of(graph, asker)


def _tools_of(graph: StepGraph, asker: Step) -> list[Step]:
    children = map(graph.step, graph.children.get(asker.span_id, ()))
    return [child for child in children if child.kind is Kind.TOOL]
