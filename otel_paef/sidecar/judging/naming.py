"""Puts the problem that the judge has just named among those that any replica has stored."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field

from otel_paef.common.errors import locate
from otel_paef.common.notices import Notices
from otel_paef.judge.catalogue import Catalogue, agent_of, report_in
from otel_paef.judge.judge import Judge
from otel_paef.judge.matching import Bugs, MatchQuestion, ProblemReport
from otel_paef.judge.settings import JudgeSettings
from otel_paef.model.judgement import Judgement
from otel_paef.model.problem import StoredProblems
from otel_paef.model.results import Agent
from otel_paef.sidecar import clock
from otel_paef.store.errors import HistoryError
from otel_paef.store.problems import problems_of
from otel_paef.store.writer import HistoryWriter

log = logging.getLogger(__name__)

MATCH_SECONDS = 30.0
"""A verdict waits for its group, so this request gets less time than the judge's others."""
_HISTORY_SECONDS = 2.0


@dataclass
class _Line:
    """One agent's reports. Those that come while a request is under way share the next."""

    waiting: list[ProblemReport] = field(default_factory=list)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    callers: int = 0


class Namer:
    """Matches the judge's answers as they come. Use it on one event loop."""

    def __init__(self, judge: Judge, settings: JudgeSettings, history: HistoryWriter) -> None:
        self._judge, self._history = judge, history
        self._catalogue, self._most = Catalogue(settings), settings.max_problems
        self._lines: dict[Agent, _Line] = {}
        self._notices = Notices(log, 3600)

    async def place(self, judgement: Judgement) -> Judgement:
        """The judgement with its problem matched to the known ones. It never raises."""
        if not (report := report_in(judgement)):
            return judgement
        agent = agent_of(report.problem)
        line = self._lines.setdefault(agent, _Line())
        line.waiting.append(report)
        line.callers += 1
        try:
            async with line.turn:
                if report in line.waiting:
                    await self._refresh(agent)
                    reports, line.waiting = line.waiting, []
                    await self._catalogue.match(reports, self._ask, clock.now())
                return self._catalogue.placed(judgement, clock.now())
        except Exception as error:
            self._notices.error(
                "bug", "Matching a problem raised %s; runs are grouped by equal titles only.", locate(error)
            )
            return judgement
        finally:
            line.callers -= 1
            if not line.callers:
                del self._lines[agent]

    async def _ask(self, question: MatchQuestion) -> Bugs | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(MATCH_SECONDS):
                return await self._judge.match(question)
        self._notices.warning(
            "slow", "The judge is too slow at matching problems; runs are grouped by equal titles only."
        )
        return None

    def _stored(self, agent: Agent) -> StoredProblems:
        with self._history.database.read() as db:
            return problems_of(db, agent, self._most)

    async def _refresh(self, agent: Agent) -> None:
        try:
            async with asyncio.timeout(_HISTORY_SECONDS):
                self._catalogue.load(await asyncio.to_thread(self._stored, agent))
        except (HistoryError, TimeoutError):
            self._notices.warning(
                "history", "The history cannot be read, so a problem that it has may be named a second time."
            )
