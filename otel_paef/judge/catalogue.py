"""Each agent's named problems, and how a newly named one joins them or becomes one of them.

A title that has been placed once is not asked about again. Without an answer, each title is a problem of its
own. An agent that has too many leaves new titles unnamed, so that their runs are grouped by the taxonomy.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from heapq import nlargest

from otel_paef.judge import matching
from otel_paef.judge.matching import Bugs, MatchQuestion, ProblemReport
from otel_paef.judge.settings import JudgeSettings
from otel_paef.model.judgement import Judgement
from otel_paef.model.problem import NamedProblem, StoredProblems, new_problem
from otel_paef.model.results import Agent

Ask = Callable[[MatchQuestion], Awaitable[Bugs | None]]

_ACTIVE_SECONDS = 7 * 86_400
"""A problem that has had no run for this long makes room for a new one."""
_MOST_TITLES = 100_000
_MOST_AGENTS = 1000


def report_in(judgement: Judgement) -> ProblemReport | None:
    return (
        ProblemReport(judgement.problem, judgement.instruction)
        if judgement.problem and judgement.fails_run
        else None
    )


def agent_of(problem: NamedProblem) -> Agent:
    return problem.service, problem.agent


class Catalogue:
    """The known problems. It holds no content. Match one agent's reports by one call at a time."""

    def __init__(self, settings: JudgeSettings) -> None:
        self._settings = settings
        self._known: dict[Agent, dict[str, tuple[NamedProblem, float]]] = {}
        """By id, each problem and when it was last seen."""
        self._same_as: dict[str, str] = {}
        """By the id that a title would give, its problem's."""
        self._edited: dict[str, NamedProblem] = {}

    def load(self, stored: StoredProblems) -> None:
        """Adds what a history has, which overrules what is here."""
        self._edited.update(stored.edited)
        for problem, seen in stored.last_seen.items():
            self.add(problem, seen)
        for former, problem in stored.edited.items():
            if former != problem.id:
                self._known.get(agent_of(problem), {}).pop(former, None)

    def add(self, problem: NamedProblem, seen: float) -> None:
        problem = self.current(problem)
        known = self._known[agent_of(problem)] = self._known.pop(agent_of(problem), {})
        known[problem.id] = problem, max(seen, known[problem.id][1] if problem.id in known else 0)
        self._place(new_problem(*agent_of(problem), problem.title).id, problem.id)
        if len(known) > 2 * self._settings.max_problems:
            del known[min(known, key=lambda key: known[key][1])]
        if len(self._known) > _MOST_AGENTS:
            del self._known[next(iter(self._known))]

    def current(self, problem: NamedProblem) -> NamedProblem:
        """The problem as people's edits have left it."""
        return self._edited.get(problem.id, problem)

    def find(self, reported: NamedProblem) -> NamedProblem | None:
        known = self._known.get(agent_of(reported), {})
        for key in (reported.id, self._same_as.get(reported.id, "")):
            if key in self._edited or key in known:
                return self._edited.get(key) or known[key][0]
        return None

    def placed(self, judgement: Judgement, now: float) -> Judgement:
        """The judgement with the known problem that its own was matched to."""
        if not (report := report_in(judgement)):
            return judgement
        if problem := self.find(report.problem):
            problem = self.current(problem._replace(remedy=problem.remedy or report.problem.remedy))
            self.add(problem, now)
        return replace(judgement, problem=problem)

    async def match(self, reports: Iterable[ProblemReport], ask: Ask, now: float) -> None:
        by_agent: dict[Agent, list[ProblemReport]] = {}
        for report in reports:
            by_agent.setdefault(agent_of(report.problem), []).append(report)
        await asyncio.gather(*(self._match(agent, own, ask, now) for agent, own in by_agent.items()))

    async def _match(self, agent: Agent, reports: Sequence[ProblemReport], ask: Ask, now: float) -> None:
        """Asks which reports are the same bug.

        The first portion is sorted alone, and the others then all at once: batches take few rounds.
        """
        runs = Counter(report.problem.id for report in reports)
        distinct = {report.problem.id: report for report in sorted(reports, key=_fullest_last)}
        ranked = [distinct[key] for key in sorted(runs, key=lambda key: (-runs[key], key))]
        name = " ".join(sorted(runs))

        async def sort(number: int, portion: list[ProblemReport]) -> Bugs | None:
            known = [problem for problem, _ in self._latest(agent)]
            if len(known) + len(portion) == 1:
                return []
            return await ask(matching.question(known, portion, f"{number} {name}", self._settings))

        new = [report for report in ranked if not self.find(report.problem)]
        if not (portions := list(matching.in_portions(new, self._settings))):
            return
        first = await sort(0, portions[0])
        self._settle(portions[0], first or [], runs, now)
        asked = enumerate(portions[1:], 1) if first is not None else ()
        answers = await asyncio.gather(*(sort(number, portion) for number, portion in asked))
        rest = [report for portion in portions[1:] for report in portion]
        self._settle(rest, [bug for bugs in answers for bug in bugs or ()], runs, now)

    def _settle(self, reports: Sequence[ProblemReport], bugs: Bugs, runs: Counter[str], now: float) -> None:
        """Places every report. Where room is short, the bugs with most runs get it."""
        left = {report.problem.id: report.problem for report in reports}
        reported = set(left)
        largest_first = sorted(bugs, key=lambda bug: -sum(runs[each.id] for each in bug))
        for bug in (*largest_first, *([problem] for problem in left.values())):
            if not (members := [left.pop(each.id) for each in bug if each.id in left]):
                continue
            problem = next((each for each in bug if each.id not in reported), None)
            if problem is None and self._has_room(agent_of(members[0]), now):
                problem = members[0]._replace(remedy=next(filter(None, (m.remedy for m in members)), ""))
            if problem:
                self.add(problem, now)
                for member in members:
                    self._place(member.id, problem.id)

    def _latest(self, agent: Agent) -> list[tuple[NamedProblem, float]]:
        """An agent's latest problems.

        In the order of their ids, so that a provider can cache the start of the request.
        """
        known = self._known.get(agent, {}).values()
        return sorted(nlargest(self._settings.max_problems, known, key=lambda each: each[1]))

    def _has_room(self, agent: Agent, now: float) -> bool:
        active = sum(seen > now - _ACTIVE_SECONDS for _, seen in self._known.get(agent, {}).values())
        return active < self._settings.max_problems

    def _place(self, title_id: str, problem_id: str) -> None:
        self._same_as[title_id] = problem_id
        if len(self._same_as) > _MOST_TITLES:
            del self._same_as[next(iter(self._same_as))]


def _fullest_last(report: ProblemReport) -> tuple[bool, bool, ProblemReport]:
    """A key that sorts the fullest report last.

    Of equal titles, one with a remedy and an instruction stands for all, in any order of the runs.
    """
    return bool(report.problem.remedy), bool(report.instruction), report
