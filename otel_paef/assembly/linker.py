"""Finds which step used whose output.

Parent links only give scope. Edges come from, strongest first:

1. `paef.hint.depends_on`, which replaces all else, and span links;
2. the request for a tool: by call id, else by name and arguments, else by order;
3. delegation: a sub-agent's first step uses the request, and the tool around it uses its last step;
4. a value that first appeared in one step's output and is in a later step's;
5. reaction: to a result that went wrong, to a poll's news, and a reply to the results just before it;
6. order in time, for a step that nothing else explains, and never between steps that overlap.
"""

import heapq
from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter

from otel_paef.assembly.calls import Call, Calls
from otel_paef.assembly.ordering import order_steps
from otel_paef.assembly.reader import RecordedRun
from otel_paef.assembly.step_graph import StepGraph
from otel_paef.assembly.step_types import iterations, step_types, user_turns
from otel_paef.assembly.tokens import leaf_text, tokens
from otel_paef.assembly.values import ValueIndex
from otel_paef.dialects.loose import parse_value
from otel_paef.model.step import InlineCall, Kind, Step
from otel_paef.model.vocabulary import EdgeEvidence, StepType

_CLOCK_SLACK_NS = 2_000_000
"""Node's clocks let a span start a little before the one that it waited for ends."""
_MAX_JOINED = 256
_MAX_DEPTH = 32
_REPLIES = (StepType.SYNTH, StepType.PLAN)
_NAME = attrgetter("name")
_ARGUMENT_TEXT = attrgetter("argument_text")
_Edge = tuple[Step, Step, EdgeEvidence]


def build_graph(run: RecordedRun, calls: Calls, faulty: Collection[Call]) -> tuple[StepGraph, ValueIndex]:
    """Orders the steps and draws their edges. `faulty` are the calls that failed or gave a partial result."""
    known = _known_edges(run, calls)
    constraints = [(source, step) for source, step, _ in known]
    constraints += [(call.step, call.reader) for call in calls.all if call.reader]
    steps = order_steps(run.steps, constraints)
    turns = user_turns(steps)
    graph = StepGraph(steps, step_types(steps, calls, turns), iterations(steps, calls), turns)
    for source, step, evidence in known:
        graph.link(source, step, evidence)
    linker = _Linker(run, calls, faulty, graph)
    for step in steps:
        linker.add(step)
    return graph, linker.values


def _known_edges(run: RecordedRun, calls: Calls) -> list[_Edge]:
    """The edges that ids show. They are drawn first, and fix the order of the steps."""
    inferred = [(call.asker, call.tool, call.evidence) for call in calls.all if call.asker and call.tool]
    related = [s for s in run.steps if s.inside_tool or s.links or s.hints.depends_on is not None]
    if not related:
        return inferred
    by_id = {step.span_id: step for step in run.steps}
    inferred += _delegations(related, by_id, calls)
    declared = _declared_edges(related, by_id, run.step_of)
    return [*declared, *(edge for edge in inferred if edge[1].hints.depends_on is None)]


def _delegations(steps: list[Step], by_id: dict[str, Step], calls: Calls) -> Iterator[_Edge]:
    by_enclosing_tool: dict[Step, list[Step]] = {}
    for step in steps:
        if step.inside_tool in by_id:
            by_enclosing_tool.setdefault(by_id[step.inside_tool], []).append(step)
    for tool, inside in by_enclosing_tool.items():
        if asker := calls.by_step[tool][0].asker:
            yield asker, inside[0], EdgeEvidence.DELEGATION
        yield max(inside, key=lambda step: step.end_ns), tool, EdgeEvidence.DELEGATION


def _declared_edges(steps: list[Step], by_id: dict[str, Step], step_of: dict[str, str]) -> Iterator[_Edge]:
    for step in steps:
        for span_id in (*(step.hints.depends_on or ()), *step.links):
            while span_id in step_of:
                span_id = step_of[span_id]
            if span_id in by_id:
                yield by_id[span_id], step, EdgeEvidence.DECLARED


class _Linker:
    def __init__(self, run: RecordedRun, calls: Calls, faulty: Collection[Call], graph: StepGraph) -> None:
        self.scopes = run.scopes
        self.calls = calls
        self.faulty = faulty
        self.graph = graph
        self.values = ValueIndex()
        self.outputs: set[str | None] = set()
        self.unused: dict[str, list[tuple[int, int, Step]]] = {}
        """By `Step.inside_tool`, a heap by end time of the steps that no prompt is known to hold."""
        self.last_join: dict[str, tuple[Step, list[Step]]] = {}
        self.unanswered: dict[str, list[Call]] = {}
        """By `Step.inside_tool`, the faulty calls that no step has reacted to."""

    def add(self, step: Step) -> None:
        values = self.values
        values.position = self.graph.position[step]
        own_calls: Sequence[Call] = self.calls.by_step.get(step, ())
        if not (step.kind is Kind.TOOL and own_calls[0].asker):
            self._add_author(step, self.calls.by_asker.get(step, own_calls))
        self.outputs.add(step.output)
        is_read = False
        for call in own_calls:
            is_read = is_read or call.reader is not None
            if call.result:
                self.outputs.add(call.result)
                values.add_result(step, call.value)
        waits_for_tools = step.kind is not Kind.TOOL and step in self.calls.by_asker
        if not (waits_for_tools or is_read):
            heapq.heappush(self.unused.setdefault(step.inside_tool, []), (step.end_ns, values.position, step))

    def _add_author(self, step: Step, asked: Sequence[Call]) -> None:
        """Links a step that chose its own words or arguments, unlike a tool that a model asked for."""
        if step.prompt or step.hosted:
            self._read_prompt(step)
        arguments = tokens("\n".join(filter(None, map(_ARGUMENT_TEXT, reversed(asked))))) if asked else set()
        prose = step.output if step.kind is not Kind.TOOL else None
        said = tokens(prose) if prose else set()
        before = self._take_finished(step)
        if step.hints.depends_on is None:
            self._link(step, before, arguments | said if arguments else said)
        if arguments:
            self.values.add_arguments(step, arguments)
        if prose and said and step is not self.graph.steps[-1]:
            self.values.add_prose(step, prose, said)

    def _read_prompt(self, step: Step) -> None:
        values = self.values
        values.position -= 1  # what a step is told comes before it
        read = set()
        for call in self.calls.by_reader.get(step, ()):
            if call.id and call.result:
                read.add(call.id)
        hosted_calls: list[InlineCall] = []
        for message in step.prompt or ():
            text = message.text
            if text and message.role == "system":
                values.add_instructions(step, text)
            elif text and message.call_id not in read and text not in self.outputs:
                values.add_given(step, leaf_text(parse_value(text)))
            hosted_calls += message.hosted
        for hosted_call in (*hosted_calls, *step.hosted):
            values.add_given(step, leaf_text(parse_value(hosted_call.result)))
        values.position += 1

    def _take_finished(self, step: Step) -> list[Step]:
        """The steps that ended just before this one began. Branches that start together share them."""
        heap = self.unused.get(step.inside_tool)
        taken = self._pop_finished(step, heap) if heap else []
        if not taken:
            sibling, shared = self.last_join.get(step.inside_tool, (step, taken))
            if step.start_ns < sibling.end_ns:
                return shared
        self.last_join[step.inside_tool] = (step, taken)
        return taken

    def _pop_finished(self, step: Step, heap: list[tuple[int, int, Step]]) -> list[Step]:
        taken: list[Step] = []
        elsewhere: list[tuple[int, int, Step]] = []
        slack = min(_CLOCK_SLACK_NS, (step.end_ns - step.start_ns) // 10)
        while heap and heap[0][0] <= step.start_ns + slack and len(taken) + len(elsewhere) < _MAX_JOINED:
            entry = heapq.heappop(heap)
            if self._can_see(step, entry[2]):
                taken.append(entry[2])
            else:
                elsewhere.append(entry)
        for entry in elsewhere:
            heapq.heappush(heap, entry)
        return taken

    def _link(self, step: Step, before: list[Step], used: set[str]) -> None:
        graph = self.graph
        fresh = list(self.calls.by_reader.get(step, ()))
        for source in before:
            fresh += self.calls.by_step.get(source, ())
        for producers in self.values.producers(step, used):
            for source in producers:
                if self._can_use(step, source, fresh):
                    graph.link(source, step, EdgeEvidence.VALUE)
                    break
        if fresh or self.unanswered.get(step.inside_tool):
            self._link_reactions(step, fresh)
        for source in before:
            if source.kind is not Kind.TOOL:
                graph.link(source, step, EdgeEvidence.ORDER)
        if fresh and not (used and (graph.parents(step) or self.values.is_given(step, used))):
            for call in fresh:
                graph.link(call.step, step, EdgeEvidence.ORDER)

    def _link_reactions(self, step: Step, fresh: list[Call]) -> None:
        graph = self.graph
        asked = self.calls.by_asker.get(step, [])
        names = set(map(_NAME, asked))
        is_reply = graph.types[step] in _REPLIES and not step.error
        if self.faulty:
            self._link_to_faults(step, fresh, names, is_reply)
        for call in fresh:
            if (is_reply and step.output) or (call.name in names and _is_polled(call, asked)):
                graph.link(call.step, step, EdgeEvidence.REACTION)

    def _link_to_faults(self, step: Step, fresh: list[Call], names: set[str], is_reply: bool) -> None:
        graph = self.graph
        waiting = self.unanswered.get(step.inside_tool, [])[-_MAX_JOINED:]
        waiting += filter(self.faulty.__contains__, fresh)
        pursues_another_result = waiting and any(
            call not in self.faulty and graph.evidence(call.step, step) for call in fresh
        )
        self.unanswered[step.inside_tool] = still_waiting = []
        for call in waiting:
            reacts = is_reply or call.name in names or not pursues_another_result
            if reacts and self._can_see(step, call.step):
                graph.link(call.step, step, EdgeEvidence.REACTION)
            else:
                still_waiting.append(call)

    def _can_use(self, step: Step, source: Step, fresh: list[Call]) -> bool:
        overlap = source.start_ns < step.end_ns and step.start_ns + _CLOCK_SLACK_NS < source.end_ns
        return self._can_see(step, source) and (not overlap or any(call.step is source for call in fresh))

    def _can_see(self, step: Step, source: Step) -> bool:
        """Whether a step can see another's output.

        Agents that run side by side do not see each other's steps.
        """
        if step.scope == source.scope or step.scope not in self.scopes or source.scope not in self.scopes:
            return True
        own, other = self.scopes[step.scope], self.scopes[source.scope]
        if other.end_ns <= own.start_ns + _CLOCK_SLACK_NS:
            return True
        return self._is_inside(step.scope, source.scope) or self._is_inside(source.scope, step.scope)

    def _is_inside(self, scope: str, outer: str) -> bool:
        for _ in range(_MAX_DEPTH):
            if scope == outer or scope not in self.scopes:
                break
            scope = self.scopes[scope].parent
        return scope == outer


def _is_polled(call: Call, asked: list[Call]) -> bool:
    return any(
        (again.name, again.arguments) == (call.name, call.arguments) and again.result != call.result
        for again in asked[:_MAX_JOINED]
    )
