"""Asks the judge about the runs that wait in the spool, and hands its answers back."""

import asyncio
import logging
from collections.abc import Iterator
from functools import partial

from otel_paef.annotation import judge_metrics
from otel_paef.annotation.metrics import Sample
from otel_paef.chat.budget import Ledger
from otel_paef.chat.client import Connect
from otel_paef.common.errors import locate
from otel_paef.common.events import wait_up_to
from otel_paef.common.notices import Notices
from otel_paef.judge.inquiry import as_admitted
from otel_paef.judge.judge import InquiryResult, Judge
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.triage import Admission
from otel_paef.judge.usage import RunStatus
from otel_paef.sidecar import clock
from otel_paef.sidecar.judging import tickets
from otel_paef.sidecar.judging.backlog import Item, JudgeBacklog, QueuedRun, State
from otel_paef.sidecar.judging.naming import Namer
from otel_paef.sidecar.judging.pace import Pace, Supply
from otel_paef.sidecar.judging.teacher import Teacher
from otel_paef.sidecar.schedule.judge_desk import JudgeDesk
from otel_paef.store.writer import HistoryWriter

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_CHANGES_AT_ONCE = 256
_WARNINGS = {
    RunStatus.OVER_BUDGET: "The judge cannot read every run, so it reads the unknown ones, the riskiest "
    "and a random sample. For more, raise judge.tokens_per_hour, judge.concurrency or its rate limit.",
    RunStatus.DEADLINE: "Runs waited for the judge longer than judge.max_wait; they keep the rules' result.",
    RunStatus.EVICTED: "Runs left the spool before the judge read them; raise serve.max_spool_bytes.",
}


class JudgeQueue:
    """The queue of runs for the judge.

    Raises ValueError, with a message for the user, if the judge cannot be set up.
    """

    def __init__(
        self, settings: JudgeSettings, ledger: Ledger, history: HistoryWriter, connect: Connect | None = None
    ) -> None:
        self._judge = Judge(settings, ledger, connect)
        self.usage = self._judge.usage
        self._namer = Namer(self._judge, settings, history)
        self._teacher = Teacher(settings, history)
        self._settings = tickets.for_workers(settings)
        self._backlog = JudgeBacklog(settings)
        self._pace = Pace(self._backlog, settings.max_wait)
        self._notices = Notices(log, 3600)
        self._unreadable: list[bytes] = []
        self._is_failing = False
        self._on_tickets = self._in_requests = 0
        self._changed = asyncio.Event()

    def add(self, trace_id: bytes, data: bytes, at: float) -> None:
        """Takes a ticket that is on disk, in the place of any earlier one. A start repeats them all."""
        try:
            candidate = tickets.Candidate.load(data)
        except (ValueError, TypeError):
            self._unreadable.append(trace_id)
            self.count(RunStatus.FAILED)
        else:
            if self._settings.grades_steps:  # The ticket may be from before the method was changed.
                candidate.conversation = ""
            self._backlog.add(QueuedRun(trace_id, candidate, at), clock.now())
        self._changed.set()

    def remove(self, trace_id: bytes) -> None:
        """Forgets a run whose spans are no longer in the spool."""
        if (run := self._backlog.remove(trace_id, clock.now())) and not run.candidate.is_judged:
            self.count(RunStatus.EVICTED)

    def patience(self) -> float:
        """Seconds for which a run's spans may wait for its answer: 0 if that is unlikely to come in time."""
        wait = self._settings.span_wait
        oldest = (next(iter(self._backlog.items[state]), None) for state in (State.UNDECIDED, State.READY))
        is_behind = any(item and clock.now() - item.since > wait for item in oldest)
        return 0.0 if is_behind or self._is_failing or self._pace.is_holding_back else wait

    def samples(self) -> Iterator[Sample]:
        yield from judge_metrics.readings(self._judge.usage)
        yield judge_metrics.QUEUED, {}, len(self._backlog)

    async def run(self, desk: JudgeDesk) -> None:
        await self._judge.budget.refresh()
        async with asyncio.TaskGroup() as asking:
            asking.create_task(self._teacher.run())
            await self._teacher.first_read()
            while True:
                self._changed.clear()
                self._backlog.advance(clock.now())
                while self._has_room() and (item := self._pace.next(self._supply(), clock.now())):
                    asking.create_task(self._ask(item, desk))
                await self._store_changes(desk)
                await wait_up_to(_TICK_SECONDS, self._changed)

    async def aclose(self) -> None:
        await self._judge.aclose()

    def _has_room(self) -> bool:
        """Whether the judge can take another item.

        Items are taken as late as can be, so that a better one can still go first.
        """
        if self._judge.pause_left or any(client.throttle.pause_left for client in self._judge.clients):
            return False
        return len(self._backlog.items[State.ASKED]) < (1 if self._is_failing else self._settings.concurrency)

    def _supply(self) -> Supply:
        # A ticket's tokens leave out the guidelines, which may change while it waits.
        markup = max(1.0, self._in_requests / (self._on_tickets or 1))
        budget, price = self._judge.budget, self._judge.price * markup
        return Supply(budget.limit / price, budget.spent / price, budget.steady_rate / price)

    async def _store_changes(self, desk: JudgeDesk) -> None:
        """Stores the changed tickets, a few at a time, so that spans do not queue behind them."""
        unreadable, self._unreadable = self._unreadable, []
        writes = [desk.answer(trace_id, None) for trace_id in unreadable]
        for run, stays, status in self._backlog.take_changes(_CHANGES_AT_ONCE):
            writes.append(desk.answer(run.trace_id, None, run.candidate.dump() if stays else None))
            if status:
                self.count(status)
        if writes:
            await asyncio.gather(*writes)
            self._changed.set()

    def count(self, status: RunStatus) -> None:
        """Counts what became of a run."""
        self._judge.usage.runs[status] += 1
        if status in _WARNINGS:
            self._notices.warning(status, _WARNINGS[status])

    async def _ask(self, item: Item, desk: JudgeDesk) -> None:
        runs = sorted(item.runs.values(), key=lambda run: run.candidate.start_ns)
        is_conversation = any(run.candidate.conversation for run in runs)
        inquire = partial(tickets.inquire, self._settings, self._teacher.teaching, is_conversation)
        began = clock.now()
        try:
            inquiry = await desk.read([run.trace_id for run in runs], inquire)
        except Exception as error:  # It costs only these runs.
            inquiry = None
            self._notices.error("bug", "Reading a run for the judge failed: %s.", locate(error))
        if inquiry:
            self._on_tickets += item.tokens
            self._in_requests += inquiry.prompt_tokens
            outcome = await self._judge.ask(inquiry)
            self._is_failing = outcome.is_passing
        else:
            self._notices.warning(
                "read", "A run could not be prepared for the judge; it keeps the rules' result."
            )
            outcome = InquiryResult(RunStatus.FAILED, {})
        if outcome.is_passing:
            self._pace.failed()
            self._backlog.rest(item, clock.now())
        else:
            self._pace.answered(item.tokens, clock.now())
            if outcome.judgements and not is_conversation and clock.now() - began > self._settings.span_wait:
                message = (
                    "The judge takes longer than judge.deadline, so its answers follow as verdict spans."
                )
                self._notices.warning("late", message)
            named = {key: await self._namer.place(each) for key, each in outcome.judgements.items()}
            outcome = outcome._replace(judgements=named)
            await asyncio.gather(*(self._settle(run, outcome, desk) for run in runs))
            self._backlog.refile(item, clock.now())
        self._changed.set()

    async def _settle(self, run: QueuedRun, outcome: InquiryResult, desk: JudgeDesk) -> None:
        """Stores what came of a run. A judged turn stays, and keeps its answer if a later request fails."""
        if not self._backlog.holds(run):
            return
        candidate = run.candidate
        judgement = outcome.judgements.get(run.trace_id.hex())
        if not candidate.is_judged:
            was_left_out = outcome.judgements and not judgement
            self.count(RunStatus.FAILED if was_left_out else outcome.status)
        if judgement:
            judgement = as_admitted(judgement, candidate.admission or Admission(), self._settings)
            candidate.is_judged = True
        stays = candidate.is_judged and bool(candidate.conversation)
        if not stays:
            self._backlog.remove(run.trace_id, clock.now())
        await desk.answer(run.trace_id, judgement, candidate.dump() if stays else None)
