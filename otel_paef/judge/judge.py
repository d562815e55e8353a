"""Asks the endpoints about a run, within the limits of time, load and cost."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from otel_paef.common.errors import locate
from otel_paef.judge.budget import Budget, OverBudget
from otel_paef.judge.inquiry import Inquiry, is_majority
from otel_paef.judge.question import Question
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.triage import Triage, is_admitted
from otel_paef.judge.usage import RequestStatus, RunStatus, Usage
from otel_paef.model.judgement import Judgement

logger = logging.getLogger(__name__)

MISSES_BEFORE_PAUSE = 5
PAUSE_SECONDS = 30.0

_FAULTS_OF_ONE_RUN = (RequestStatus.FILTERED, RequestStatus.TRUNCATED)
"""These say nothing of how the judge will do on the next run."""


class _Paused(Exception):
    pass


class _NoQuorum(Exception):
    pass


class _Ballot:
    """The panel's answers to one question, by each judge's place on the panel."""

    def __init__(self, question: Question[Any]) -> None:
        self.question = question
        self.answers: dict[int, Any] = {}
        self.failures: list[RequestStatus] = []
        self.was_sent = False

    @property
    def usable(self) -> list[Any]:
        return [self.answers[judge] for judge in sorted(self.answers)]


class Judge:
    """Judges runs through live endpoints, within a budget.

    Use it on one event loop. Raises ValueError, with a message for the user, if it cannot be set up.
    """

    def __init__(self, settings: JudgeSettings) -> None:
        if settings.uses_files:
            raise ValueError("serve needs a live judge: unset judge.requests_file and judge.replies_file")
        if find_spec("openai") is None:
            raise ValueError("the judge needs an extra: in otel-paef's folder, run pip install '.[judge]'")
        from otel_paef.judge.endpoint import JudgeEndpoint

        self.usage = Usage()
        self._settings = settings
        self._budget = Budget(settings.tokens_per_hour)
        self._triage = Triage(settings.tokens_per_hour)
        self._is_planned = False
        self._endpoints = [
            JudgeEndpoint(member, settings, self.usage, self._budget) for member in settings.members
        ]
        self._cache: OrderedDict[tuple[int, bytes], Any] = OrderedDict()
        self._turn = asyncio.Semaphore(2)  # two, so that short runs pass a long one
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._misses = 0
        self._paused_until = 0.0

    def plan(self, inquiries: Iterable[Inquiry]) -> None:
        """Takes every inquiry that will follow, so that the budget is kept for the riskiest of them all."""
        for inquiry in inquiries:
            self._triage.expect(inquiry.risk, self._size(inquiry))
        self._is_planned = True

    async def assess(self, inquiry: Inquiry, deadline: float | None = None) -> Judgement | None:
        """None if the run was not judged. Never raises.

        `deadline` is in seconds from now. Without one, that of the settings counts from the run's turn.
        """
        try:
            outcome, judgement = await self._assess(inquiry, deadline)
        except Exception as error:
            logger.error("Judging a run raised %s; it keeps the rules' result.", locate(error))
            outcome, judgement = RunStatus.FAILED, None
        self.usage.runs[outcome] += 1
        return judgement

    async def aclose(self) -> None:
        for endpoint in self._endpoints:
            await endpoint.aclose()

    async def _assess(self, inquiry: Inquiry, deadline: float | None) -> tuple[RunStatus, Judgement | None]:
        if not self._is_planned:
            self._triage.expect(inquiry.risk, self._size(inquiry))
        inclusion = self._triage.inclusion(inquiry.risk)
        for_risk = inquiry.risk is not None and not is_admitted(inquiry.trace_id, self._triage.inclusion(0.0))
        if not is_admitted(inquiry.trace_id, inclusion):
            return RunStatus.OVER_BUDGET, None
        ballots = [_Ballot(question) for question in inquiry.questions]
        outcome = RunStatus.FAILED
        try:
            await self._poll(ballots, deadline)
        except* TimeoutError:
            outcome = RunStatus.DEADLINE
        except* OverBudget:
            outcome = RunStatus.OVER_BUDGET
        except* _Paused:
            outcome = RunStatus.PAUSED
        except* _NoQuorum:
            pass

        if judgement := inquiry.judgement([ballot.usable for ballot in ballots], self._settings):
            self._misses = 0
            self._triage.paid(self._size(inquiry), self.usage.tokens.total())
            return RunStatus.JUDGED, replace(judgement, inclusion=inclusion, for_risk=for_risk)
        is_own_fault = any(status in _FAULTS_OF_ONE_RUN for ballot in ballots for status in ballot.failures)
        if any(ballot.was_sent for ballot in ballots) and not is_own_fault:
            self._note_miss()
        return outcome, None

    def _size(self, inquiry: Inquiry) -> int:
        return inquiry.prompt_tokens * len(self._endpoints)

    async def _poll(self, ballots: list[_Ballot], deadline: float | None) -> None:
        """Runs hand in their requests in turn, so that a queue finishes some instead of starting all.

        A run may queue for half of its deadline. One that began later would be paid for and then abandoned.
        """
        loop = asyncio.get_running_loop()
        end = None if deadline is None else loop.time() + deadline
        with ExitStack() as reservation:
            queueing = None if deadline is None else deadline / 2
            async with asyncio.timeout(queueing) as clock, asyncio.TaskGroup() as requests, self._turn:
                unknown = [
                    (ballot, judge)
                    for ballot in ballots
                    for judge in range(len(self._endpoints))
                    if not self._recall(ballot, judge)
                ]
                if unknown and time.monotonic() < self._paused_until:
                    raise _Paused
                cost = sum(ballot.question.tokens + ballot.question.reply_tokens for ballot, _ in unknown)
                reservation.enter_context(self._budget.reserve(cost))
                for ballot, judge in unknown:
                    await self._slots.acquire()
                    request = requests.create_task(self._ask(ballot, judge))
                    request.add_done_callback(lambda _: self._slots.release())
                    end = end or loop.time() + self._settings.deadline
                    clock.reschedule(end)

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
        ballot.was_sent = True
        reply = await self._endpoints[judge].ask(ballot.question)
        if reply.status is RequestStatus.OK:
            ballot.answers[judge] = self._cache[judge, ballot.question.digest] = reply.answer
            if len(self._cache) > self._settings.cache_size:
                self._cache.popitem(last=False)
            return
        ballot.failures.append(reply.status)
        if not is_majority(len(self._endpoints) - len(ballot.failures), self._settings):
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
