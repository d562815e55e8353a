"""Evaluates trace files: the shell around the core that every file command shares."""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, NamedTuple, Self

from otel_paef.common.errors import InputError, locate
from otel_paef.config.loading import Settings
from otel_paef.core import stages
from otel_paef.judge.catalogue import Catalogue
from otel_paef.judge.teaching import UNTAUGHT, Teaching, as_one_service
from otel_paef.model.judgement import Judgement
from otel_paef.model.problem import StoredProblems, new_problem
from otel_paef.model.results import Evaluation
from otel_paef.monitoring.file_history import FileHistory
from otel_paef.monitoring.files import FileWatcher
from otel_paef.offline.earlier_turns import MarkedTrace, RememberedTurns
from otel_paef.offline.inspections import Inspections
from otel_paef.offline.kept_judgement import judgement_in_history, judgement_on_spans, problem_on_spans
from otel_paef.offline.kept_runs import KeptRuns
from otel_paef.offline.mistimed_turns import mistimed_turns
from otel_paef.otlp.records import Origin
from otel_paef.otlp.trace_store import TraceStore
from otel_paef.risk.model_file import read_model
from otel_paef.rules.own.tally import RuleTally

if TYPE_CHECKING:
    from otel_paef.offline.file_judge import FileJudge

Progress = Callable[[str, int, int], None]
"""Takes the name of a stage, how much of it is done, and how much there is."""

_FEW_TRACES = 20
"""Fewer are not worth a child process, however many more the files hold."""


class Evaluated(NamedTuple):
    """One trace of a file, with the result of each stage of its evaluation."""

    trace: stages.Trace
    log_origins: Sequence[Origin]
    """Where each of `trace.logs` came from."""
    context: stages.Context
    result: stages.Result
    inspection: stages.Inspection | None = None
    judgement: Judgement | None = None
    error: str | None = None
    """Where the evaluation raised, if it did. `result` then holds the spans as they came."""
    judged_earlier: bool = False
    """`judgement` was kept from the spans or the history."""


class FileEvaluator:
    """Evaluates the traces of a source.

    Entering reads the source. Iterating, once, evaluates each trace in the order in which they ended.
    Evaluators whose keyed hashes will be compared need the same `key`. With `only`, traces that have
    other ids are passed over. The evaluations have features only `for_learning`, or with a risk model.
    Unless `annotated`, the results hold the spans as they came. The `watcher` needs a `history` to report.

    With `keeps_judgements`, a run that no judge reads now keeps what one said earlier: in the evaluation
    that `stored` gives for its trace id, or else on its spans. The judge's problems join `problems`.
    """

    def __init__(
        self,
        source: Sequence[Path] | KeptRuns,
        settings: Settings,
        *,
        key: bytes | None = None,
        only: Set[bytes] | None = None,
        for_learning: bool = False,
        annotated: bool = True,
        keeps_judgements: bool = True,
        stored: Callable[[str], Evaluation | None] | None = None,
        problems: StoredProblems | None = None,
        teaching: Teaching = UNTAUGHT,
        history: FileHistory | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.errors: dict[str, str] = {}
        """By trace id, where its evaluation raised."""
        self.verdicts: Counter[str] = Counter()
        self.rules = RuleTally(settings.evaluation.rulebook, settings.evaluation.disabled_checks)
        self.kept = source if isinstance(source, KeptRuns) else None
        self._paths: Sequence[Path] = () if isinstance(source, KeptRuns) else source
        self._services: set[str] = set()
        self._only, self._history = only, history
        self._annotated = annotated
        self._keeps_judgements, self._stored = keeps_judgements, stored
        self._settings, self._teaching = settings, teaching
        self._catalogue, self._is_matched = Catalogue(settings.judge), False
        self._catalogue.load(problems or StoredProblems())
        self.risk_models = (read_model(settings.risk.model),) if settings.risk.model else ()
        context = stages.Context(
            settings.evaluation,
            key or settings.key() or secrets.token_bytes(32),
            risk_models=self.risk_models,
            for_learning=for_learning,
            dimensions=settings.history.dimensions,
        )
        self._inspections = Inspections(context, repeats=settings.judge.enabled)
        self._progress = progress or (lambda stage, done, total: None)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            try:
                self.judge = self._new_judge(stack) if self._settings.judge.enabled else None
                self.watcher = self._new_watcher(self._history)
            except ValueError as error:
                raise InputError(str(error)) from None
            self.traces = TraceStore()
            stack.callback(self.traces.close)
            stack.callback(self._inspections.close)
            self._read()
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._stack.__exit__(kind, error, traceback)

    def _new_judge(self, stack: ExitStack) -> "FileJudge":
        from otel_paef.offline.file_judge import FileJudge  # slow to import

        judge = FileJudge(self._settings.judge, stack, self._teaching)
        judge.usage.prices = self._settings.prices
        return judge

    def _new_watcher(self, history: FileHistory | None = None) -> FileWatcher:
        return FileWatcher(
            self._settings.measures, self._settings.evaluation.muted_groups, self._settings.prices, history
        )

    def _note_reading(self, done: int, total: int) -> None:
        self._progress("Reading", done, total)
        if self._only is None or len(self._only) >= _FEW_TRACES:
            self._inspections.expect(self.traces.spans)

    def _read(self) -> None:
        if self.kept:
            self.kept.read_into(self.traces, self._note_reading)
            return
        self.traces.read_all(self._paths, self._note_reading)
        if not self.traces.spans:
            files = self._paths[0] if len(self._paths) == 1 else f"the {len(self._paths)} files"
            cause = f" ({self.traces.problems[0]})" if self.traces.problems else ""
            raise InputError(f"found no spans in {files}{cause}")

    def share_problems(self, later: "FileEvaluator") -> None:
        """Judges two builds of one agent, and gives them one teaching and one set of problems.

        Call it before iterating.
        """
        if not self.judge:
            return
        later._catalogue = self._catalogue
        if self._teaching and later.judge:
            self.judge.teaching = later.judge.teaching = as_one_service(
                self._teaching, *(each._only_service() for each in (self, later))
            )
        ours, theirs = self._judgements, later._judgements
        if len(self._services) == len(later._services) == 1:  # Each build may have a name of its own.
            for trace_id, judgement in theirs.items():
                if problem := judgement.problem:
                    moved = new_problem(min(self._services), problem.agent, problem.title, problem.remedy)
                    theirs[trace_id] = replace(judgement, problem=moved)
        self.judge.match([*ours.values(), *theirs.values()], self._catalogue)
        self._is_matched = later._is_matched = True

    def _only_service(self) -> str | None:
        watcher = self._new_watcher()
        inspected = self._inspect_all(watcher, "Preparing")
        services = {each.inspection.graph.service for each in inspected if each.inspection}
        return services.pop() if len(services) == 1 else None

    def __iter__(self) -> Iterator[Evaluated]:
        if self.judge and not self._is_matched:
            self.judge.match(self._judgements.values(), self._catalogue)
        for evaluated in self._inspect_all(self.watcher, "Evaluating"):
            if self._is_wanted(evaluated.trace.trace_id):
                if judgement := self._judgements.get(evaluated.trace.trace_id.hex()):
                    evaluated = evaluated._replace(judgement=self._catalogue.placed(judgement, time.time()))
                elif judgement := self._kept_judgement(evaluated):
                    evaluated = evaluated._replace(judgement=judgement, judged_earlier=True)
                evaluated = self._conclude(evaluated, self._annotated)
                self._observe(evaluated)
                yield evaluated

    @cached_property
    def _judgements(self) -> dict[str, Judgement]:
        """The judge's findings, by trace id.

        The rules go over all runs first, since the judge chooses by what they find.
        """
        if not (judge := self.judge):
            return {}
        watcher = self._new_watcher()
        for inspected in self._inspect_all(watcher, "Preparing"):
            evaluated = self._conclude(inspected, annotated=False)
            if evaluated.inspection and (evaluation := evaluated.result.evaluation):
                judge.add(evaluated.inspection, evaluation, self._is_wanted(evaluated.trace.trace_id))
                watcher.observe(evaluation)
                self._services.add(evaluation.service)
                spans, graph = evaluated.trace.spans, evaluated.inspection.graph
                if evaluated.inspection.marked and (problem := problem_on_spans(spans, graph)):
                    self._catalogue.add(problem, time.time())
        return judge.judge_all(partial(self._progress, "Judging"))

    def _kept_judgement(self, evaluated: Evaluated) -> Judgement | None:
        if not (self._keeps_judgements and (inspection := evaluated.inspection)):
            return None
        graph = inspection.graph
        run = self._stored(graph.trace_id) if self._stored else None
        if run and (judgement := judgement_in_history(run, graph)):
            return self.kept.with_words(graph.trace_id, judgement) if self.kept else judgement
        if not inspection.marked:
            return None
        threshold = self._settings.judge.threshold_for(graph.service, graph.agent)
        judgement = judgement_on_spans(evaluated.trace.spans, graph, threshold)
        if judgement and (problem := problem_on_spans(evaluated.trace.spans, graph)):
            return replace(judgement, problem=self._catalogue.current(problem))
        return judgement

    def _is_wanted(self, trace_id: bytes) -> bool:
        return self._only is None or trace_id in self._only

    def _inspect_all(self, watcher: FileWatcher, stage: str) -> Iterator[Evaluated]:
        # Only the user's rules draw conclusions from the lack of an earlier call.
        mistimed = mistimed_turns(self.traces) if self._settings.evaluation.own_rules else ()
        turns = RememberedTurns(mistimed, self.kept.lacking_a_turn if self.kept else ())
        for each in self._inspections.in_order(self._to_inspect(stage), turns, watcher.profiles):
            bare = Evaluated(
                each.trace, each.stored.log_origins, each.context, stages.Result(each.stored.spans)
            )
            yield bare._replace(inspection=each.draft.inspection, error=each.draft.error)

    def _to_inspect(self, stage: str) -> Iterator[MarkedTrace]:
        """The traces to inspect.

        A trace that is passed over is still inspected if later turns may need what it leaves.
        """
        total = len(self.traces)
        for done, trace in enumerate(map(MarkedTrace, self.traces)):
            self._progress(stage, done, total)
            if self._is_wanted(trace.stored.trace_id) or trace.mark:
                yield trace
        self._progress(stage, total, total)

    def _conclude(self, evaluated: Evaluated, annotated: bool) -> Evaluated:
        if evaluated.error:
            return evaluated
        trace, inspection, context = evaluated.trace, evaluated.inspection, evaluated.context
        try:
            result = stages.conclude(trace, inspection, context, evaluated.judgement, annotated=annotated)
        except Exception as error:
            return evaluated._replace(inspection=None, error=locate(error))
        return evaluated._replace(result=result)

    def _observe(self, evaluated: Evaluated) -> None:
        if evaluated.error:
            self.errors[evaluated.trace.trace_id.hex()] = evaluated.error
        elif evaluation := evaluated.result.evaluation:
            self.verdicts[evaluation.verdict] += 1
            self.rules.add(evaluation)
            self.watcher.observe(evaluation, evaluated.result.request)
