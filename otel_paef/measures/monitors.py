"""All that is remembered about one service, agent or tool, and how a run feeds it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from zlib import crc32

from otel_paef.common.hashing import keyed_hash
from otel_paef.measures.consistency import ConsistencyWatch, Sighting
from otel_paef.measures.distribution import DistributionWatch
from otel_paef.measures.goal import GoalWatch
from otel_paef.measures.latency import LatencyWatch
from otel_paef.measures.readings import Mode, Reading
from otel_paef.measures.regressions import RegressionWatch
from otel_paef.measures.run_scores import CascadeWatch, ExplanationWatch
from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.tools import ToolWatch
from otel_paef.measures.watch import Watch
from otel_paef.model.digest import Digest
from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.vocabulary import ConfidenceSource

if TYPE_CHECKING:
    from otel_paef.measures.paraphrases import Paraphrases

SLOTS = 64
CATEGORY, TOOL_PATH, ANSWER, DECISION = "category", "tool_path", "answer", "decision"
NO_TOOLS = ""

Watched = tuple[Mode, str, Watch]
"""A watch, with its failure mode and the name of its signal."""


@dataclass(slots=True)
class Monitor:
    """The watches of one agent or tool, and when it was last seen."""

    first_ns: int = 0
    """Set by `relearn`, so that older outcomes stay out of the new windows."""
    seen: int = 0
    last_ns: int = 0
    last_position: int = 0
    """How many runs the stream had taken when this was last seen."""
    closed_ns: int = 0
    """A run that ended before this belongs to windows that have closed, and stays out of the open ones."""

    def watches(self) -> Iterator[Watched]:
        return iter(())


@dataclass(slots=True)
class RunMonitor(Monitor):
    """The rates of groups among some runs. A service has only this, for its unfinished runs."""

    groups: RegressionWatch = field(default_factory=RegressionWatch)


@dataclass(slots=True)
class ToolMonitor(Monitor):
    """One tool's watches: reliability and latency."""

    reliability: ToolWatch = field(default_factory=ToolWatch)
    latency: LatencyWatch = field(default_factory=LatencyWatch)
    outcome_latency: LatencyWatch = field(default_factory=LatencyWatch)
    calls: Counter[str] = field(default_factory=Counter)

    def watches(self) -> Iterator[Watched]:
        yield Mode.TOOL_DEGRADATION, "", self.reliability
        yield Mode.LATENCY_PRESSURE, "workflow_score", self.latency
        yield Mode.LATENCY_PRESSURE, "correctness", self.outcome_latency

    def add_call(self, run: Evaluation, step: StepResult, settings: MeasureSettings) -> Reading | None:
        """Counts a call. Returns the reading of reliability, if the call closed a window."""
        assert step.tool_state
        watch = self.reliability
        latency = self.outcome_latency.latest or self.latency.latest
        watch.correlation = latency.score if latency else None
        state = watch.state_of(step.tool_state, step.filled_fields)
        self.calls[state] += 1
        if run.end_ns < self.closed_ns:
            return None
        return watch.add(run.end_ns, run.trace_id, state, step.filled_fields, settings)


@dataclass(slots=True)
class AgentMonitor(RunMonitor):
    """One agent's watches."""

    cascade: CascadeWatch = field(default_factory=CascadeWatch)
    explanation: ExplanationWatch = field(default_factory=ExplanationWatch)
    distributions: dict[str, DistributionWatch] = field(default_factory=dict)
    consistencies: dict[str, ConsistencyWatch] = field(default_factory=dict)
    goals: dict[str, GoalWatch] = field(default_factory=dict)
    accuracy: float | None = None
    verdicts: Counter[str] = field(default_factory=Counter)
    cascades: Counter[bool] = field(default_factory=Counter)
    cascade_scores: float = 0.0
    explanations: Counter[bool] = field(default_factory=Counter)
    explanation_scores: float = 0.0
    outputs: dict[str, Counter[int]] = field(default_factory=dict)
    pairs: dict[str, Counter[bool]] = field(default_factory=dict)

    def watches(self) -> Iterator[Watched]:
        yield Mode.CASCADE, "", self.cascade
        yield from ((Mode.COLLAPSE, *item) for item in self.distributions.items())
        yield from ((Mode.INCONSISTENCY, *item) for item in self.consistencies.items())
        yield Mode.DECOUPLING, "", self.explanation
        yield from ((Mode.PROXY_GOAL, *item) for item in self.goals.items())

    def add_run(
        self, digest: Digest, text: str | None, paraphrases: "Paraphrases | None", settings: MeasureSettings
    ) -> Iterator[Watched]:
        """Counts a run, and yields the watches that closed a window."""
        run = digest.run
        self.verdicts[run.verdict] += 1
        if run.end_ns < self.closed_ns:
            return
        if cascade := run.cascade:
            self.cascades[cascade.flagged] += 1
            self.cascade_scores += cascade.score
            if self.cascade.add(run.end_ns, cascade, cascade.flagged and _doubt_is_stated(run), settings):
                yield Mode.CASCADE, "", self.cascade
        for decision in run.decisions:
            if explanation := decision.explanation:
                self.explanations[explanation.decoupled] += 1
                self.explanation_scores += explanation.score
                if self.explanation.add(run.end_ns, explanation, settings):
                    yield Mode.DECOUPLING, "", self.explanation
        path = _tool_path(digest.tools)
        yield from self._add_outputs(run, path, settings)
        intent = (
            paraphrases.intent(run.request, text) if paraphrases and run.request and text else run.request
        )
        yield from self._add_decisions(run, path, intent, paraphrases, settings)

    def _add_outputs(self, run: Evaluation, path: str, settings: MeasureSettings) -> Iterator[Watched]:
        # Path and answer are watched apart: free text is nearly always unique, and would hide the path.
        labels = {CATEGORY: run.category} if run.category else {ANSWER: run.answer_shape}
        if not run.category and (path != NO_TOOLS or TOOL_PATH in self.distributions):
            labels[TOOL_PATH] = path
        for signal, label in labels.items():
            if label is None:
                continue
            if signal not in self.distributions:
                self.distributions[signal], self.outputs[signal] = DistributionWatch(), Counter()
            self.outputs[signal][crc32(label.encode()) % SLOTS] += 1
            declared = settings.categories if signal == CATEGORY else None
            if self.distributions[signal].add(run.end_ns, label, declared, settings):
                yield Mode.COLLAPSE, signal, self.distributions[signal]

    def _add_decisions(
        self,
        run: Evaluation,
        path: str,
        intent: str | None,
        paraphrases: "Paraphrases | None",
        settings: MeasureSettings,
    ) -> Iterator[Watched]:
        surface, declared = "", {}
        if hinted := run.decisions:
            # The entry point often knows the surface and the intent, and a span deep below it the decision.
            surface = next((d.surface for d in hinted if d.surface), "")
            intent = next((d.intent for d in hinted if d.intent), intent)
            declared = {d.intent or intent: (d.surface or surface, d.decision) for d in hinted if d.decision}
        signal = DECISION if declared else TOOL_PATH
        for key, (where, decision) in (declared or {intent: (surface, path)}).items():
            if key is None:
                continue
            if signal not in self.consistencies:
                self.consistencies[signal], self.pairs[signal] = ConsistencyWatch(), Counter()
            watch = self.consistencies[signal]
            for old in watch.partners(key, Sighting(run.end_ns, where[:64], decision, run.request)):
                if old.decision == decision == NO_TOOLS:
                    continue
                agreed = old.decision == decision
                similarity = paraphrases.similarity(old.request, run.request) if paraphrases else 1.0
                self.pairs[signal][agreed] += 1
                if watch.add(run.end_ns, agreed, similarity, bool(declared), settings):
                    yield Mode.INCONSISTENCY, signal, watch


def _doubt_is_stated(run: Evaluation) -> bool:
    rated = (step for step in run.steps if step.confidence is not None)
    least_sure = min(rated, key=lambda step: step.confidence or 0.0, default=None)
    return least_sure is None or least_sure.confidence_source is not ConfidenceSource.INFERRED


def _tool_path(tools: list[str]) -> str:
    """Stands for the set of tools that a run called. Retries and the order of parallel calls are noise."""
    return keyed_hash(b"", "\n".join(tools)) if tools else NO_TOOLS
