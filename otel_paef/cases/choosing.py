"""Chooses a group's cases from a stream of runs: failures that differ from each other, and controls."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.cases.case_file import Case, CaseFile, CaseProblem, LeftOut
from otel_paef.cases.chat import ChatTool
from otel_paef.cases.extraction import CaseMaker, NoCase
from otel_paef.common.errors import InputError
from otel_paef.common.text import counted
from otel_paef.model.grouping import root_cause_groups
from otel_paef.model.judgement import Judgement
from otel_paef.model.results import Evaluation
from otel_paef.model.step import Kind, Step
from otel_paef.model.vocabulary import TraceVerdict

DEFAULT_LIMIT = 20
_FAILURES_PER_CASE = 25
"""How many of the latest failures are compared, for each case that is wanted."""
_CONTROLS_PER_CASE = 2
_MOST_LEFT_OUT = 100
_WORD = re.compile(r"[^\W\d_]{3,}")


class _StepKind(NamedTuple):
    """What an agent did at a step, and what it had done just before. No tool stands for a reply."""

    service: str
    agent: str
    tools: frozenset[str]
    previous_tools: frozenset[str]

    def likeness(self, failure: "_StepKind", tool: str) -> int:
        """How well such a step controls for a failure whose problem is with `tool`. 0 is not at all."""
        if self[:2] != failure[:2]:
            return 0
        same_deed = tool in self.tools or self.tools == failure.tools
        return 2 * same_deed + (self.previous_tools == failure.previous_tools)


class CaseChooser:
    """Takes runs one at a time, and keeps a bounded number of them."""

    def __init__(self, group: str, limit: int = DEFAULT_LIMIT, tools: Sequence[ChatTool] = ()) -> None:
        self._group, self._limit, self._tools = group, limit, tools
        self._problem: CaseProblem | None = None
        self._failures: deque[tuple[Case, _StepKind]] = deque(maxlen=limit * _FAILURES_PER_CASE)
        self._controls: defaultdict[_StepKind, list[Case]] = defaultdict(list)
        self._left_out: list[LeftOut] = []
        self._instructions = Counter[str]()
        self.runs = 0
        """Of the group."""
        self.reasons = Counter[str]()
        """Why runs of the group were left out."""

    def add(self, graph: StepGraph, run: Evaluation, judgement: Judgement | None = None) -> None:
        if run.verdict is TraceVerdict.OK:
            self._add_controls(graph, run)
        for span_id, group in root_cause_groups(run).items():
            if group.is_among({self._group}) and span_id in graph:
                if group.is_named and judgement and judgement.instruction:
                    self._instructions[judgement.instruction] += 1
                self._problem = CaseProblem(
                    group=group.id,
                    title=group.title,
                    check=group.rule,
                    tool=group.tool,
                    argument=group.argument,
                    remedy=group.remedy or None,
                    instruction=max(self._instructions, key=self._instructions.__getitem__, default=None),
                )
                self._add_failure(graph, run, graph.step(span_id), group.evidence)
                break

    def _add_failure(self, graph: StepGraph, run: Evaluation, step: Step, reason: str) -> None:
        self.runs += 1
        try:
            case = CaseMaker(graph, run, self._tools).case(step, "failure", reason)
        except NoCase as error:
            self.reasons[str(error)] += 1
            if len(self._left_out) < _MOST_LEFT_OUT:
                self._left_out.append(LeftOut(trace_id=run.trace_id, reason=str(error)))
        else:
            self._failures.append((case, dict(_kinds(graph))[step]))

    def _add_controls(self, graph: StepGraph, run: Evaluation) -> None:
        maker = CaseMaker(graph, run, self._tools)
        for kind, step in {kind: step for step, kind in _kinds(graph)}.items():
            if len(self._controls[kind]) < self._limit * _CONTROLS_PER_CASE:
                with suppress(NoCase):
                    self._controls[kind].append(maker.case(step, "control"))

    def file(self) -> CaseFile:
        """The cases file. Raises InputError if no run of the group makes a case."""
        if self._problem is None:
            raise InputError(
                f"no run of group {self._group} was found; a group of your own rule needs --config, and one "
                "of the judge needs its verdicts on the spans, --data-dir or the judge's flags"
            )
        if not self._failures:
            reasons = "; ".join(f"{counted(n, 'run')}: {reason}" for reason, n in self.reasons.most_common())
            raise InputError(f"no run of group {self._group} can be replayed ({reasons})")
        kinds = {case.id: kind for case, kind in self._failures}
        failures = most_different([case for case, _ in reversed(self._failures)], self._limit)
        controls = self._choose_controls({kinds[case.id] for case in failures}, len(failures))
        return CaseFile(problem=self._problem, cases=[*failures, *controls], left_out=self._left_out)

    def _choose_controls(self, failing: set[_StepKind], count: int) -> list[Case]:
        """Chooses the controls: the most similar kinds of step first, and one step of a run."""
        assert self._problem
        by_likeness: defaultdict[int, list[Case]] = defaultdict(list)
        for kind, cases in self._controls.items():
            by_likeness[max(kind.likeness(failure, self._problem.tool) for failure in failing)] += cases
        chosen: dict[str, Case] = {}
        for likeness in sorted(filter(None, by_likeness), reverse=True):
            others = {case.id: case for case in by_likeness[likeness] if case.id not in chosen}
            chosen |= {case.id: case for case in most_different(list(others.values()), count - len(chosen))}
        return list(chosen.values())


def _kinds(graph: StepGraph) -> Iterator[tuple[Step, _StepKind]]:
    previous: dict[tuple[str, str], frozenset[str]] = {}
    for step in graph.steps:
        if step.kind is Kind.MODEL:
            tools = frozenset(call.name for call in step.calls)
            yield step, _StepKind(graph.service, step.agent, tools, previous.get(step.thread, frozenset()))
            previous[step.thread] = tools


def most_different(cases: Sequence[Case], count: int) -> list[Case]:
    """Chooses the cases that differ most from each other.

    Starts from the first, and each time adds the case that is least like those already chosen.
    """
    traits = [_traits(case) for case in cases]
    nearest = dict.fromkeys(range(len(cases)), 0.0)
    chosen: list[Case] = []
    while nearest and len(chosen) < count:
        pick = min(nearest, key=nearest.__getitem__)
        del nearest[pick]
        chosen.append(cases[pick])
        for index, overlap in nearest.items():
            shared = len(traits[index] & traits[pick]) / (len(traits[index] | traits[pick]) or 1)
            nearest[index] = max(overlap, shared)
    return chosen


def _traits(case: Case) -> frozenset[str]:
    """The user's words, less ids and numbers, and the tools called up to the step."""
    said = " ".join(text[:2000] for text in (case.request, *case.follow_ups[:20]))
    called = (f"{name}()" for message in (*case.messages, case.step) for name in message.tool_names)
    return frozenset((*_WORD.findall(said.casefold()), *called))
