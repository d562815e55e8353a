"""Hours of traffic through the backlog, the pace and the budget, on a clock of the test's own."""

import asyncio
import random
from collections import Counter
from itertools import pairwise

import pytest

from otel_paef.chat.budget import Budget, OverBudget
from otel_paef.judge.settings import JudgeSettings
from otel_paef.sidecar.judging.backlog import JudgeBacklog, QueuedRun
from otel_paef.sidecar.judging.pace import Pace, Supply
from otel_paef.sidecar.judging.tickets import Candidate

TOKENS = 1000


class Simulation:
    def __init__(self, runs_per_hour, seconds_to_answer=0):
        """The budget covers `runs_per_hour`, and the judge reads one item at a time."""
        self.now, self.offered, self.judged, self.ended = 0, [], [], Counter()
        self.backlog = JudgeBacklog(JudgeSettings())
        self._pace = Pace(self.backlog, JudgeSettings().max_wait)
        self._budget = Budget(runs_per_hour * TOKENS, clock=lambda: self.now)
        self._seconds_to_answer, self._free_at = seconds_to_answer, 0

    def offer(self, priority=0.5, conversation=""):
        candidate = Candidate(conversation, self.now, priority, TOKENS)
        self.offered.append(run := QueuedRun(len(self.offered).to_bytes(16), candidate, self.now))
        self.backlog.add(run, self.now)

    def run(self, seconds, each_step=lambda: None, step=4):
        async def main():
            for _ in range(0, seconds, step):
                each_step()
                self.backlog.advance(self.now)
                while self.now >= self._free_at and (item := self._pace.next(self._supply(), self.now)):
                    await self._ask(item)
                self.ended.update(c.status for c in self.backlog.take_changes(10**6) if not c.stays)
                self.now += step

        asyncio.run(main())
        return self

    def _supply(self):
        return Supply(self._budget.limit, self._budget.spent, self._budget.steady_rate)

    async def _ask(self, item):
        try:
            async with self._budget.charge(item.tokens):
                self._free_at = self.now + self._seconds_to_answer
        except OverBudget:
            self.backlog.rest(item, self.now)
            return
        self._pace.answered(item.tokens, self.now)
        self.judged.append((self.now, list(item.runs.values())))
        for run in list(item.runs.values()):
            run.candidate.is_judged = True
            if not run.candidate.conversation:
                self.backlog.remove(run.trace_id, self.now)
        self.backlog.refile(item, self.now)

    @property
    def times(self):
        return [time for time, _ in self.judged]


def overloaded(simulation, hours):
    draws = random.Random(0)
    return simulation.run(
        hours * 3600, lambda: simulation.offer(2.5 if draws.random() < 0.05 else draws.random() // 0.1 / 10)
    )


def test_a_start_under_overload_leaves_no_gap_and_spends_the_budget_but_no_more():
    times = overloaded(Simulation(200), hours=3).times
    assert max(later - earlier for earlier, later in pairwise(times)) < 90
    hours = [sum(start <= time < start + 3600 for time in times) for start in range(0, 7200, 60)]
    assert max(hours) <= 200
    assert min(hours[0], hours[-1]) > 170


@pytest.mark.parametrize("simulation", [lambda: Simulation(200), lambda: Simulation(0, seconds_to_answer=16)])
def test_a_short_budget_or_a_slow_judge_reads_the_unknown_and_gives_true_chances(simulation):
    done = overloaded(simulation(), hours=4).run(3600)
    judged = [run.candidate for _, [run] in done.judged]
    unknown = sum(run.candidate.priority > 2 for run in done.offered)
    assert sum(candidate.priority > 2 for candidate in judged) > 0.95 * unknown
    assert sum(1 / each.admission.chance for each in judged) == pytest.approx(len(done.offered), rel=0.2)
    assert sum(each.priority < 0.3 for each in judged) > 0.02 * len(judged)
    assert done.ended["deadline"] < 0.02 * len(done.offered)


@pytest.mark.parametrize(("runs", "last"), [(100, 0), (160, 2400)])
def test_a_burst_that_the_budget_covers_is_judged_whole(runs, last):
    simulation = Simulation(200)
    for _ in range(runs):
        simulation.offer()
    simulation.run(3600)
    assert (len(simulation.judged), simulation.ended) == (runs, {})
    assert simulation.times[-1] <= last


def test_steady_traffic_under_the_budget_does_not_wait():
    simulation = Simulation(1000)
    simulation.run(2 * 3600, simulation.offer, step=8)
    assert [time - run.at for time, [run] in simulation.judged] == [0] * 900


def test_a_conversation_is_read_when_it_falls_quiet_and_again_only_if_it_goes_on():
    simulation = Simulation(200)
    simulation.run(600, lambda: simulation.offer(conversation="c"), step=200).run(1000)
    simulation.offer(conversation="c")
    simulation.run(3800)
    assert [(time, len(runs)) for time, runs in simulation.judged] == [(700, 3), (1900, 4)]
    assert len(simulation.backlog) == 4
    assert len(simulation.run(200).backlog) == 0


def test_a_conversation_that_never_falls_quiet_is_read_and_no_turn_outstays_its_bound():
    simulation, ages = Simulation(200), []

    def speak():
        ages.extend(simulation.now - run.at for run in simulation.offered if simulation.backlog.holds(run))
        simulation.offer(conversation="c")

    simulation.run(6 * 3600, speak, step=250).run(3 * 3600, step=50)
    assert all(run.candidate.is_judged for run in simulation.offered)
    assert len(simulation.judged) <= 7
    assert (max(ages) <= 7500, len(simulation.backlog)) == (True, 0)
