"""Judges the runs of trace files, live or through batch files.

It sees all runs before it asks about any, so a conversation is read once and the budget goes to the best.
"""

import asyncio
import logging
import pickle
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.common.errors import locate
from otel_paef.judge.catalogue import Catalogue, report_in
from otel_paef.judge.inquiry import (
    MOST_TURNS,
    Inquiry,
    as_admitted,
    conversation_of,
    inquiry_about,
    is_wanted,
    why_not,
)
from otel_paef.judge.judge import InquiryResult, Judge
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.teaching import Teaching
from otel_paef.judge.triage import Admission, Lottery, priority_of
from otel_paef.judge.usage import RunStatus
from otel_paef.model.judgement import Judgement
from otel_paef.model.results import Evaluation
from otel_paef.offline.batch_judge import BatchJudge
from otel_paef.otlp.shelf import Shelf, Ticket
from otel_paef.verdicts.inspection import Inspection

logger = logging.getLogger(__name__)

_SPENDABLE_SHARE = 0.97
"""Draws vary, and a run that meets the budget's hard limit is turned away whatever its chance."""


class _Turn(NamedTuple):
    start_ns: int
    priority: float
    is_wanted: bool
    is_asked_for: bool
    graph: Ticket


class _Waiting(NamedTuple):
    name: str
    """What its draw depends on."""
    priority: float
    tokens: int
    runs: int
    inquiry: Ticket


class FileJudge:
    """Collects runs, and then judges them together.

    Raises ValueError, with a message for the user, if it cannot be set up. `stack` closes its files.
    """

    def __init__(self, settings: JudgeSettings, stack: ExitStack, teaching: Teaching) -> None:
        if settings.deadline:  # No answer can come late here.
            settings = replace(settings, timeout=min(settings.timeout, settings.deadline))
        self._settings, self.teaching = settings, teaching
        self._judge = BatchJudge(settings, stack) if settings.uses_files else Judge(settings)
        self.usage = self._judge.usage
        self._runner = stack.enter_context(asyncio.Runner())
        stack.callback(lambda: self._runner.run(self._judge.aclose()))
        self._shelf = Shelf()
        stack.callback(self._shelf.close)
        self._conversations: defaultdict[str, list[_Turn]] = defaultdict(list)
        self._waiting: list[_Waiting] = []
        self._judgements: dict[str, Judgement] = {}

    @property
    def request_files(self) -> list[Path]:
        requests = self._judge.requests if isinstance(self._judge, BatchJudge) else None
        return list(requests.paths.values()) if requests else []

    def add(self, inspection: Inspection, evaluation: Evaluation, is_asked_for: bool = True) -> None:
        """Takes a run with the rules' result. One that is not asked for is read only with a turn that is."""
        conversation = conversation_of(inspection, evaluation, self._settings)
        if reason := why_not(inspection.graph, conversation, inspection.findings, self._settings):
            if is_asked_for:
                self.usage.runs[reason] += 1
            return
        priority = priority_of(evaluation.verdict, inspection.risk)
        if conversation:
            wanted, graph = is_wanted(inspection.findings, self._settings), self._keep(inspection.graph)
            self._conversations[conversation].append(
                _Turn(inspection.start_ns, priority, wanted, is_asked_for, graph)
            )
        elif is_asked_for:
            self._prepare([inspection.graph], "", priority)

    def judge_all(self, progress: Callable[[int, int], None]) -> dict[str, Judgement]:
        """The judgements by trace id. Call it once, after the last run was added."""
        for conversation, turns in self._stretches():
            if any(turn.is_wanted for turn in turns):
                graphs = [self._load(turn.graph) for turn in turns]
                self._prepare(graphs, conversation, max(turn.priority for turn in turns))
            else:
                self.usage.runs[RunStatus.NOT_SELECTED] += len(turns)
        if isinstance(self._judge, Judge):
            self._runner.run(self._ask_live(self._judge, progress))
        else:
            for waiting in self._waiting:
                self._record(waiting, self._judge.ask(self._load(waiting.inquiry)), Admission())
        return self._judgements

    def match(self, judgements: Iterable[Judgement], catalogue: Catalogue) -> None:
        """Gives the problems that these name their places in the catalogue."""
        reports = filter(None, map(report_in, judgements))
        self._runner.run(catalogue.match(reports, self._judge.match, time.time()))

    def _stretches(self) -> Iterator[tuple[str, list[_Turn]]]:
        for conversation, turns in self._conversations.items():
            turns.sort(key=lambda turn: turn.start_ns)
            for first in range(0, len(turns), MOST_TURNS):
                if any(turn.is_asked_for for turn in turns[first : first + MOST_TURNS]):
                    yield conversation, turns[first : first + MOST_TURNS]

    def _prepare(self, turns: Sequence[StepGraph], conversation: str, priority: float) -> None:
        try:
            inquiry = inquiry_about(turns, self._settings, bool(conversation), self.teaching)
        except Exception as error:
            logger.error(
                "Preparing a run for the judge raised %s; it keeps the rules' result.", locate(error)
            )
            self.usage.runs[RunStatus.FAILED] += len(turns)
            return
        name = conversation or turns[0].trace_id
        self._waiting.append(_Waiting(name, priority, inquiry.prompt_tokens, len(turns), self._keep(inquiry)))

    async def _ask_live(self, judge: Judge, progress: Callable[[int, int], None]) -> None:
        lottery = Lottery((waiting.priority, waiting.tokens) for waiting in self._waiting)
        line, total, done = iter(self._waiting), sum(waiting.runs for waiting in self._waiting), 0

        async def work() -> None:
            nonlocal done
            for waiting in line:
                allowance = judge.budget.limit / judge.price
                allowance *= _SPENDABLE_SHARE if lottery.tokens > allowance else 1
                if admission := lottery.draw(waiting.name, waiting.priority, allowance):
                    self._record(waiting, await judge.ask(self._load(waiting.inquiry)), admission)
                else:
                    self.usage.runs[RunStatus.OVER_BUDGET] += waiting.runs
                done += waiting.runs
                progress(done, total)

        await asyncio.gather(*(work() for _ in range(self._settings.concurrency)))

    def _record(self, waiting: _Waiting, outcome: InquiryResult, admission: Admission) -> None:
        self.usage.runs[outcome.status] += waiting.runs
        for trace_id, judgement in outcome.judgements.items():
            self._judgements[trace_id] = as_admitted(judgement, admission, self._settings)

    def _keep(self, value: StepGraph | Inquiry) -> Ticket:
        return self._shelf.put(pickle.dumps(value))

    def _load(self, ticket: Ticket) -> Any:
        return pickle.loads(self._shelf.get(ticket))
