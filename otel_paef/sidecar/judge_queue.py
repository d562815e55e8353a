"""Asks the judge about each run that has a ticket, at once."""

import asyncio
from functools import partial

from otel_paef.judge.inquiry import Inquiry, prepare
from otel_paef.judge.judge import Judge
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.usage import RunStatus
from otel_paef.model.results import Evaluation
from otel_paef.sidecar.schedule.judge_desk import JudgeDesk
from otel_paef.sidecar.workers.jobs import Ticket
from otel_paef.verdicts.inspection import Inspection


def _inquiry(settings: JudgeSettings, runs: list[Inspection]) -> Inquiry | RunStatus:
    return prepare(runs[0].graph, runs[0].findings, settings, runs[0].risk)


def _offer(settings: JudgeSettings, run: Inspection, _: Evaluation) -> Ticket | RunStatus:
    found = _inquiry(settings, [run])
    return found if isinstance(found, RunStatus) else Ticket(b"", waits=True)


class JudgeQueue:
    def __init__(self, settings: JudgeSettings) -> None:
        self._settings, self._judge = settings, Judge(settings)
        self._tickets: asyncio.Queue[bytes] = asyncio.Queue()
        self.usage, self.aclose = self._judge.usage, self._judge.aclose
        self.offer = partial(_offer, settings)

    def add(self, trace_id: bytes, data: bytes, at: float) -> None:
        self._tickets.put_nowait(trace_id)

    def remove(self, trace_id: bytes) -> None:
        """Reading the run will find that it is gone."""

    def passed_over(self, status: RunStatus) -> None:
        self.usage.runs[status] += 1

    def patience(self) -> float:
        return self._settings.span_wait

    async def run(self, desk: JudgeDesk) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._ask(desk, await self._tickets.get()))

    async def _ask(self, desk: JudgeDesk, trace_id: bytes) -> None:
        inquiry = await desk.read([trace_id], partial(_inquiry, self._settings))
        judgement = (
            await self._judge.assess(inquiry, self.patience()) if isinstance(inquiry, Inquiry) else None
        )
        await desk.answer(trace_id, judgement)
