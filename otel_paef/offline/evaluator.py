"""Evaluates trace files: the shell around the core that every file command shares."""

import asyncio
import logging
import secrets
from bisect import insort
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from types import TracebackType
from typing import NamedTuple, Self

from otel_paef.assembly.conversation import MAX_TURNS
from otel_paef.common.errors import InputError, locate
from otel_paef.common.outputs import open_whole
from otel_paef.config.loading import Settings
from otel_paef.core import stages
from otel_paef.core.turn_marks import conversation_of, start_of, turn_mark
from otel_paef.judge.inquiry import Inquiry, prepare
from otel_paef.judge.judge import Judge
from otel_paef.judge.usage import RunStatus
from otel_paef.model.judgement import Judgement
from otel_paef.offline.batch_judge import BatchJudge
from otel_paef.otlp.records import Origin
from otel_paef.otlp.trace_store import StoredTrace, TraceStore
from otel_paef.otlp.wire import attribute_keys
from otel_paef.risk.model_file import read_model
from otel_paef.rules.own.tally import RuleTally
from otel_paef.store.observer import Observer

Progress = Callable[[str, int, int], None]
"""Takes the name of a stage, how much of it is done, and how much there is."""

logger = logging.getLogger(__name__)


class Evaluated(NamedTuple):
    """One trace of a file, with the result of each stage of its evaluation."""

    part: stages.Trace
    log_origins: Sequence[Origin]
    """Where each of `part.logs` came from."""
    context: stages.Context
    result: stages.Result
    inspection: stages.Inspection | None = None
    judgement: Judgement | None = None
    error: str | None = None
    """Where the evaluation raised, if it did. `result` then holds the spans as they came."""


class FileEvaluator:
    """Entering reads the files. Iterating, once, evaluates each trace in the order in which they ended.

    Evaluators whose keyed hashes will be compared need the same `key`. With `only`, traces that have
    other ids are passed over. The evaluations have features only `for_learning`, or with a risk model.
    Unless `annotated`, the results hold the spans as they came.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        settings: Settings,
        *,
        key: bytes | None = None,
        only: Set[bytes] | None = None,
        for_learning: bool = False,
        annotated: bool = True,
        progress: Progress | None = None,
    ) -> None:
        self.errors: dict[str, str] = {}
        """By trace id, where its evaluation raised."""
        self.verdicts: Counter[str] = Counter()
        self.rules = RuleTally(settings.evaluation.rulebook, settings.evaluation.disabled_checks)
        self._paths = paths
        self._only = only
        self._for_learning = for_learning
        self._annotated = annotated
        self._settings = settings
        self._key = key or settings.key() or secrets.token_bytes(32)
        self.risk_models = (read_model(settings.risk.model),) if settings.risk.model else ()
        self._progress = progress or (lambda stage, done, total: None)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._runner = stack.enter_context(asyncio.Runner()) if self._settings.judge.enabled else None
            try:
                self.judge = self._open_judge(stack, self._runner) if self._runner else None
                muted = self._settings.evaluation.muted_groups
                self.observer = stack.enter_context(Observer(self._settings.measures, muted=muted))
            except ValueError as error:
                raise InputError(str(error)) from None
            self.traces = TraceStore()
            stack.callback(self.traces.close)
            self._read()
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._stack.__exit__(kind, error, traceback)

    def _open_judge(self, stack: ExitStack, runner: asyncio.Runner) -> Judge | BatchJudge:
        settings = self._settings.judge
        if settings.uses_files:
            path = settings.requests_file
            return BatchJudge(settings, stack.enter_context(open_whole(path)) if path else None)
        judge = Judge(settings)
        stack.callback(lambda: runner.run(judge.aclose()))
        return judge

    def _read(self) -> None:
        self.traces.read_all(self._paths, partial(self._progress, "Reading"))
        if not self.traces.spans:
            files = self._paths[0] if len(self._paths) == 1 else f"the {len(self._paths)} files"
            cause = f" ({self.traces.problems[0]})" if self.traces.problems else ""
            raise InputError(f"found no spans in {files}{cause}")

    def __iter__(self) -> Iterator[Evaluated]:
        if isinstance(self.judge, Judge) and self.risk_models and self._settings.judge.tokens_per_hour:
            inquiries = map(self._prepare, self._inspect_all())
            self.judge.plan(inquiry for inquiry in inquiries if isinstance(inquiry, Inquiry))
        total, done = len(self.traces if self._only is None else self._only), 0
        self._progress("Evaluating", done, total)
        at_once = 4 * self._settings.judge.concurrency if isinstance(self.judge, Judge) else 1
        inspected = self._inspect_all()
        while window := list(islice(inspected, at_once)):
            if self._runner:
                window = self._runner.run(self._judge_all(window))
            for evaluated in map(self._conclude, window):
                self._observe(evaluated)
                done += 1
                self._progress("Evaluating", done, total)
                yield evaluated

    def _inspect_all(self) -> Iterator[Evaluated]:
        """A trace that is passed over is still inspected if later turns may need what it leaves."""
        conversations: dict[bytes, list[tuple[bytes, bytes]]] = {}
        for trace in self.traces:
            is_wanted = self._only is None or trace.trace_id in self._only
            # Finding the mark reads every byte, so it is put off until some turn has left something.
            mark = _mark_of(trace) if conversations or not is_wanted else b""
            if not (mark or is_wanted):
                continue
            turns = conversations.get(conversation_of(mark), [])
            evaluated = self._inspect(trace, [turn for start, turn in turns if start <= start_of(mark)])
            left = evaluated.inspection.turn if evaluated.inspection else None
            if left and (mark := mark or _mark_of(trace)):
                turns = conversations.setdefault(conversation_of(mark), [])
                insort(turns, (start_of(mark), left))
                del turns[:-MAX_TURNS]
            if is_wanted:
                yield evaluated

    def _inspect(self, trace: StoredTrace, turns: Sequence[bytes]) -> Evaluated:
        part = stages.Trace(trace.trace_id, trace.spans, trace.logs, turns=turns)
        context = stages.Context(
            self._settings.evaluation,
            self._key,
            self.observer.profiles(),
            risk_models=self.risk_models,
            for_learning=self._for_learning,
            dimensions=self._settings.history.dimensions,
        )
        bare = Evaluated(part, trace.log_origins, context, stages.Result(trace.spans, None, None, None))
        try:
            return bare._replace(inspection=stages.inspect(part, context))
        except Exception as error:
            return bare._replace(error=locate(error))

    async def _judge_all(self, window: list[Evaluated]) -> list[Evaluated]:
        return await asyncio.gather(*map(self._judge_one, window))

    def _prepare(self, evaluated: Evaluated) -> Inquiry | RunStatus | None:
        if (inspection := evaluated.inspection) is None:
            return None
        try:
            return prepare(inspection.graph, inspection.findings, self._settings.judge, inspection.risk)
        except Exception as error:
            logger.error(
                "Preparing a run for the judge raised %s; it keeps the rules' result.", locate(error)
            )
            return RunStatus.FAILED

    async def _judge_one(self, evaluated: Evaluated) -> Evaluated:
        if self.judge is None or (inquiry := self._prepare(evaluated)) is None:
            return evaluated
        if isinstance(inquiry, Inquiry):
            return evaluated._replace(judgement=await self.judge.assess(inquiry))
        self.judge.usage.runs[inquiry] += 1
        return evaluated

    def _conclude(self, evaluated: Evaluated) -> Evaluated:
        if evaluated.error:
            return evaluated
        part, inspection, context = evaluated.part, evaluated.inspection, evaluated.context
        try:
            result = stages.conclude(
                part, inspection, context, evaluated.judgement, annotated=self._annotated, last=True
            )
        except Exception as error:
            return evaluated._replace(inspection=None, error=locate(error))
        return evaluated._replace(result=result)

    def _observe(self, evaluated: Evaluated) -> None:
        if evaluated.error:
            self.errors[evaluated.part.trace_id.hex()] = evaluated.error
        elif evaluation := evaluated.result.evaluation:
            self.verdicts[evaluation.verdict] += 1
            self.rules.add(evaluation)
            self.observer.observe(evaluation, evaluated.result.request)


def _mark_of(trace: StoredTrace) -> bytes:
    return turn_mark(trace.spans, attribute_keys(trace.spans).keys)
