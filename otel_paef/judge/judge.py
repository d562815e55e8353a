"""Chooses the runs to judge, and keeps the judging within its limits of time, load and cost.

A run is judged wholly or not at all. With a step left out, a later step would take the blame for it, or
a run would pass as judged when the step that mattered was not.
"""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import ExitStack
from hashlib import blake2b
from importlib.util import find_spec
from itertools import chain

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.common.errors import locate
from otel_paef.judge.budget import Budget, OverBudget
from otel_paef.judge.findings import allow_for_retries, findings_from, kept
from otel_paef.judge.question import Grades, Question, questions, scored_as
from otel_paef.judge.rubrics import Rubrics, rubrics_for
from otel_paef.judge.settings import JudgeSettings, Panelist
from otel_paef.judge.usage import RequestStatus, RunStatus, Usage
from otel_paef.model.finding import Finding

logger = logging.getLogger(__name__)

MISSES_BEFORE_PAUSE = 5
PAUSE_SECONDS = 30.0


class _Paused(Exception):
    pass


class _NoQuorum(Exception):
    pass


class _Ballot:
    """The panel's answers to one question, by each judge's place on the panel."""

    def __init__(self, question: Question, judges: int) -> None:
        self.question = question
        self.answers: dict[int, Grades | None] = {}
        self._judges = judges

    @property
    def usable(self) -> list[Grades]:
        return [grades for _, grades in sorted(self.answers.items()) if grades]

    @property
    def carried(self) -> bool:
        return 2 * len(self.usable) > self._judges

    @property
    def lost(self) -> bool:
        return 2 * (len(self.answers) - len(self.usable)) >= self._judges


class Judge:
    """Use it on one event loop. Raises ValueError, with a message for the user, if it cannot be set up."""

    def __init__(self, settings: JudgeSettings) -> None:
        if find_spec("openai") is None:
            raise ValueError("the judge needs an extra: in otel-paef's folder, run pip install '.[judge]'")
        from otel_paef.judge.endpoint import Endpoint

        self.usage = Usage()
        self._settings = settings
        self._rubrics = rubrics_for(settings)
        self._budget = Budget(settings.tokens_per_hour)
        members = (Panelist(settings.model or ""), *settings.panel)
        self._endpoints = [Endpoint(member, settings, self.usage, self._budget) for member in members]
        self._cache: OrderedDict[tuple[int, bytes], Grades] = OrderedDict()
        self._turn = asyncio.Lock()
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._misses = 0
        self._paused_until = 0.0

    async def assess(
        self, graph: StepGraph, findings: Sequence[Finding], deadline: float | None = None
    ) -> list[Finding]:
        """A finding for each step and type, passing ones too; none if the run was not judged. Never raises.

        `deadline` is in seconds from now. Without one, that of the settings counts from the run's turn.
        """
        try:
            outcome, judged = await self._assess(graph, findings, deadline)
        except Exception as error:
            logger.error("Judging a run raised %s; it keeps the checks' result.", locate(error))
            outcome, judged = RunStatus.FAILED, []
        self.usage.runs[outcome] += 1
        return judged

    async def aclose(self) -> None:
        for endpoint in self._endpoints:
            await endpoint.aclose()

    async def _assess(
        self, graph: StepGraph, findings: Sequence[Finding], deadline: float | None
    ) -> tuple[RunStatus, list[Finding]]:
        if not self._selects(graph, findings):
            return RunStatus.NOT_SELECTED, []
        steps = graph.steps if graph.has_content else []
        wanted = {step.span_id: found for step in steps if (found := scored_as(graph, step, self._rubrics))}
        if not wanted:
            return RunStatus.NO_CONTENT, []

        ballots: list[_Ballot] = []
        outcome = RunStatus.FAILED
        try:
            await self._poll(graph, wanted, ballots, deadline)
        except* TimeoutError:
            outcome = RunStatus.DEADLINE
        except* OverBudget:
            outcome = RunStatus.OVER_BUDGET
        except* _Paused:
            outcome = RunStatus.PAUSED
        except* _NoQuorum:
            pass

        if ballots and all(ballot.carried for ballot in ballots):
            self._misses = 0
            judged = (findings_from(ballot.question, ballot.usable, self._settings) for ballot in ballots)
            return RunStatus.JUDGED, allow_for_retries(graph, list(chain.from_iterable(judged)))
        if ballots and outcome in (RunStatus.FAILED, RunStatus.DEADLINE):
            self._note_miss()
        return outcome, []

    def _selects(self, graph: StepGraph, findings: Sequence[Finding]) -> bool:
        if self._settings.runs == "suspects":
            return bool(findings)
        if self._settings.runs == "sample":
            # Hashed, so that the choice is the same on every replica and independent of the SDK's sampler.
            draw = int.from_bytes(blake2b(str(graph.trace_id).encode(), digest_size=6).digest())
            return draw < self._settings.sample_rate * 2**48
        return True

    async def _poll(
        self, graph: StepGraph, wanted: dict[str, Rubrics], ballots: list[_Ballot], deadline: float | None
    ) -> None:
        """Runs hand in their requests in turn, so that a queue finishes some instead of starting all."""
        with ExitStack() as reservation:
            async with asyncio.timeout(deadline) as clock, asyncio.TaskGroup() as requests, self._turn:
                asked = await asyncio.to_thread(self._questions, graph, wanted)
                ballots += (_Ballot(question, len(self._endpoints)) for question in asked)
                unknown = [
                    (ballot, judge)
                    for ballot in ballots
                    for judge in range(len(self._endpoints))
                    if not self._recall(ballot, judge)
                ]
                cost = sum(ballot.question.tokens + self._settings.reply_tokens for ballot, _ in unknown)
                reservation.enter_context(self._budget.reserve(cost))
                for ballot, judge in unknown:
                    await self._slots.acquire()
                    request = requests.create_task(self._ask(ballot, judge))
                    request.add_done_callback(lambda _: self._slots.release())
                    if clock.when() is None:
                        clock.reschedule(asyncio.get_running_loop().time() + self._settings.deadline)

    def _questions(self, graph: StepGraph, wanted: dict[str, Rubrics]) -> list[Question]:
        if time.monotonic() < self._paused_until:
            raise _Paused
        if 0 < self._settings.tokens_per_hour < len(wanted) * self._settings.reply_tokens:
            raise OverBudget
        return questions(graph, wanted, self._settings.context_tokens)

    def _recall(self, ballot: _Ballot, judge: int) -> bool:
        key = judge, ballot.question.digest
        if key not in self._cache:
            return False
        self._cache.move_to_end(key)
        ballot.answers[judge] = self._cache[key]
        self.usage.requests[self._endpoints[judge].model, RequestStatus.CACHED] += 1
        return True

    async def _ask(self, ballot: _Ballot, judge: int) -> None:
        if self._recall(ballot, judge):  # the run ahead may have asked the same meanwhile
            return
        grades = await self._endpoints[judge].ask(ballot.question)
        ballot.answers[judge] = grades = kept(grades, self._settings) if grades else None
        if grades:
            self._cache[judge, ballot.question.digest] = grades
            if len(self._cache) > self._settings.cache_size:
                self._cache.popitem(last=False)
        elif ballot.lost:
            raise _NoQuorum

    def _note_miss(self) -> None:
        """A judge that is down would otherwise hold every run to its deadline."""
        self._misses += 1
        now = time.monotonic()
        if self._misses >= MISSES_BEFORE_PAUSE and now >= self._paused_until:
            self._paused_until = now + PAUSE_SECONDS
            logger.warning(
                "The judge missed %d runs in a row; it rests for %g s.", self._misses, PAUSE_SECONDS
            )
