"""Asks the live endpoints an inquiry's questions."""

import asyncio
import logging
import time
from collections import OrderedDict
from typing import Any, NamedTuple

from otel_paef.chat.budget import Budget, Ledger, OverBudget
from otel_paef.chat.client import ChatClient, Connect
from otel_paef.chat.completions import RequestStatus
from otel_paef.common.errors import locate
from otel_paef.common.notices import Notices
from otel_paef.judge.advice import complaint
from otel_paef.judge.inquiry import Inquiry, is_majority
from otel_paef.judge.matching import Bugs, MatchQuestion
from otel_paef.judge.question import Question
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.usage import RunStatus, Usage
from otel_paef.model.judgement import Judgement

logger = logging.getLogger(__name__)

MISSES_BEFORE_PAUSE = 5
PAUSE_SECONDS = 30.0

_WARN_EVERY = 300.0
_NO_MISS = {RequestStatus.FILTERED, RequestStatus.TRUNCATED, RequestStatus.RATE_LIMITED}
"""The first two say nothing of the next run, and the client has a pause of its own for the third."""


class InquiryResult(NamedTuple):
    """What came of an inquiry."""

    status: RunStatus
    judgements: dict[str, Judgement]
    """By trace id. Empty unless it was judged."""
    is_passing: bool = False
    """What kept it from being judged lies with the endpoint or the budget, and may pass."""


class _NoQuorum(Exception):
    pass


class _Ballot:
    """The panel's answers to one question, by each judge's place on the panel."""

    def __init__(self, question: Question[Any]) -> None:
        self.question = question
        self.answers: dict[int, Any] = {}
        self.failures: list[RequestStatus] = []

    @property
    def usable(self) -> list[Any]:
        return [self.answers[judge] for judge in sorted(self.answers)]


class Judge:
    """Judges runs through live endpoints, within a budget.

    Use it on one event loop. Raises ValueError, with a message for the user, if it cannot be set up.
    """

    def __init__(
        self, settings: JudgeSettings, ledger: Ledger | None = None, connect: Connect | None = None
    ) -> None:
        if settings.uses_files:
            raise ValueError("serve needs a live judge: unset judge.requests_file and judge.replies_file")
        self.usage = Usage()
        self.budget = Budget(settings.tokens_per_hour, ledger)
        self.clients = [
            (connect or ChatClient)(settings.endpoint(member), self.usage, self.budget)
            for member in settings.members
        ]
        self._settings = settings
        self._cache: OrderedDict[tuple[int, bytes], Any] = OrderedDict()
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._notices = Notices(logger, _WARN_EVERY)
        self._misses = 0
        self._paused_until = 0.0
        self._estimated = self._paid = 0

    @property
    def price(self) -> float:
        """The tokens that an inquiry costs for each of its `prompt_tokens`, as far as answers have shown."""
        return len(self.clients) * (max(1, self._paid) / self._estimated if self._estimated else 1.0)

    @property
    def pause_left(self) -> float:
        """Seconds until it asks anything again, after repeated failures."""
        return max(0.0, self._paused_until - time.monotonic())

    async def ask(self, inquiry: Inquiry) -> InquiryResult:
        """Asks an inquiry's questions. It never raises, and the caller counts the runs."""
        try:
            return await self._ask_all(inquiry)
        except Exception as error:
            logger.error("Judging a run raised %s; it keeps the rules' result.", locate(error))
            return InquiryResult(RunStatus.FAILED, {})

    async def match(self, question: MatchQuestion) -> Bugs | None:
        """Asks the first judge to match problems.

        It never raises, and a failure here does not make the judge rest.
        """
        client = self.clients[0]
        try:
            async with self._slots:
                reply = await client.send(question.request())
            self._paid += reply.tokens.input + reply.tokens.output
            if reply.status is RequestStatus.OK:
                bugs: Bugs = reply.answer
                return bugs
            cause = complaint(reply)
        except OverBudget:
            cause = "is over judge.tokens_per_hour"
        except Exception as error:
            cause = f"raised {locate(error)}"
        message = "Asked to match problems, the judge %s %s. Runs are grouped by equal titles only."
        self._notices.warning(("match", cause), message, client.model, cause)
        return None

    async def aclose(self) -> None:
        for client in self.clients:
            await client.aclose()

    async def _ask_all(self, inquiry: Inquiry) -> InquiryResult:
        ballots = [_Ballot(question) for question in inquiry.questions]
        judges = range(len(self.clients))
        unknown = [
            (ballot, judge) for ballot in ballots for judge in judges if not self._recall(ballot, judge)
        ]
        if unknown and self.pause_left:
            return InquiryResult(RunStatus.PAUSED, {}, is_passing=True)
        most = sum(ballot.question.tokens + ballot.question.reply_tokens for ballot, _ in unknown)
        if most and self.budget.spent + most > self.budget.limit:  # so that none is left half paid for
            return InquiryResult(RunStatus.OVER_BUDGET, {}, is_passing=most <= self.budget.limit)
        status = RunStatus.FAILED
        try:
            async with asyncio.TaskGroup() as requests:
                for ballot, judge in unknown:
                    requests.create_task(self._ask_one(ballot, judge))
        except* OverBudget:
            status = RunStatus.OVER_BUDGET
        except* _NoQuorum:
            pass

        if judgements := inquiry.judgements([ballot.usable for ballot in ballots], self._settings):
            self._misses = 0
            return InquiryResult(RunStatus.JUDGED, judgements)
        failures = {failure for ballot in ballots for failure in ballot.failures}
        if failures and failures.isdisjoint(_NO_MISS):
            self._note_miss()
        return InquiryResult(status, {}, failures <= {RequestStatus.UNAVAILABLE, RequestStatus.RATE_LIMITED})

    def _recall(self, ballot: _Ballot, judge: int) -> bool:
        key = judge, ballot.question.digest
        if key not in self._cache:
            return False
        self._cache.move_to_end(key)
        ballot.answers[judge] = self._cache[key]
        self.usage.requests[self.clients[judge].model, RequestStatus.CACHED] += 1
        return True

    async def _ask_one(self, ballot: _Ballot, judge: int) -> None:
        client, question = self.clients[judge], ballot.question
        async with self._slots:
            if self._recall(ballot, judge):  # the run ahead may have asked the same meanwhile
                return
            reply = await client.send(question.request())
        if reply.status is RequestStatus.OK:
            self._estimated += question.tokens
            self._paid += reply.tokens.input + reply.tokens.output
            ballot.answers[judge] = self._cache[judge, question.digest] = reply.answer
            if len(self._cache) > self._settings.cache_size:
                self._cache.popitem(last=False)
            return
        self._notices.warning((judge, complaint(reply)), "The judge %s %s.", client.model, complaint(reply))
        ballot.failures.append(reply.status)
        if not is_majority(len(self.clients) - len(ballot.failures), self._settings):
            raise _NoQuorum

    def _note_miss(self) -> None:
        """Counts a failure, and rests the judge after several.

        A judge that is down would otherwise be asked, and waited for, about every run.
        """
        self._misses += 1
        if self._misses >= MISSES_BEFORE_PAUSE and not self.pause_left:
            self._paused_until = time.monotonic() + PAUSE_SECONDS
            logger.warning(
                "The judge missed %d runs in a row; it is paused for %g s.", self._misses, PAUSE_SECONDS
            )
