"""Tool reliability (PAEF equations 4 and 6, FM-2): calls that succeed in form and not in substance."""

from dataclasses import dataclass, field

from otel_paef.measures.profile import Profile
from otel_paef.measures.readings import Reading
from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.watch import RateWatch, Window
from otel_paef.model.vocabulary import ToolState

MIN_AFFECTED_RUNS = 3
"""One run that loops on a bad call can fill a whole window."""
MAX_RESULT_FIELDS = 256


def tool_score(partial_rate: float, correlation: float | None) -> float:
    return max(0.0, 1 - partial_rate * (1 + max(correlation or 0.0, 0.0)))


@dataclass(slots=True)
class Shape:
    """The calls of the open window that filled the same fields and had the same state."""

    fields: frozenset[str] | None
    state: ToolState
    calls: int = 0


@dataclass(slots=True)
class ToolWatch(RateWatch):
    """Watches the share of one tool's calls that give a partial result."""

    window: Window = field(default_factory=Window)
    shapes: list[Shape] = field(default_factory=list)
    profile: Profile = field(default_factory=Profile)
    correlation: float | None = None
    accuracy: float | None = None
    affected_runs: list[str] = field(default_factory=list)
    """A few of the traces with partial calls, since the last window under the limit."""

    def state_of(self, state: ToolState, fields: frozenset[str] | None) -> ToolState:
        """A call's state under today's profile.

        A burst of runs is evaluated before the profile that it teaches, so apply the profile again.
        """
        if state is ToolState.SUCCESS and fields is not None and not self.profile.expected <= fields:
            return ToolState.PARTIAL
        return state

    def add(
        self,
        time_ns: int,
        trace_id: str,
        state: ToolState,
        fields: frozenset[str] | None,
        settings: MeasureSettings,
    ) -> Reading | None:
        self.window.extend(time_ns)
        self._shape(state, fields).calls += 1
        affected = self.affected_runs
        if state is ToolState.PARTIAL and len(affected) < MIN_AFFECTED_RUNS and trace_id not in affected:
            affected.append(trace_id)
        return self._close(settings) if self.window.size >= settings.window else None

    def current(self, settings: MeasureSettings) -> Reading | None:
        if self.latest or not self.window.size:
            return self.latest
        return self._read(self._count(ToolState.PARTIAL), settings)

    def is_learning(self, settings: MeasureSettings) -> bool:
        """Whether the profile is still being learned.

        Until the profile is learned, a result that lacks a field passes for complete.
        """
        lacks_profile = bool(self.profile.fields) and self.rate.baseline()[1] < settings.profile_calls
        return self.latest is None or lacks_profile

    def _shape(self, state: ToolState, fields: frozenset[str] | None) -> Shape:
        if state is ToolState.FAILED:
            fields = None
        elif fields and len(fields) > MAX_RESULT_FIELDS:
            fields = frozenset(sorted(fields)[:MAX_RESULT_FIELDS]) | (fields & self.profile.fields.keys())
        for shape in self.shapes:
            if shape.state is state and shape.fields == fields:
                return shape
        self.shapes.append(Shape(fields, state))
        return self.shapes[-1]

    def _count(self, state: ToolState) -> int:
        return sum(shape.calls for shape in self.shapes if shape.state is state)

    def _close(self, settings: MeasureSettings) -> Reading:
        results = [s.fields for s in self.shapes if s.fields is not None for _ in range(s.calls)]
        slipping = self.profile.learn(results, settings)
        partial = self._count(ToolState.PARTIAL)
        slipped = sum(
            shape.calls
            for shape in self.shapes
            if shape.state is ToolState.SUCCESS and shape.fields is not None and slipping - shape.fields
        )
        self.latest = self._read(partial + slipped, settings)
        breach = self.latest.values["partial_rate"] > settings.partial_rate
        # A field that only looks like slipping flags the window, but is no evidence for an alert yet.
        lost = self.profile.has_lost_fields
        alerting = self.judge(partial + slipped * lost, self.window.size, settings.partial_rate, settings)
        widespread = self.alerting or slipped > 0 or len(self.affected_runs) >= MIN_AFFECTED_RUNS
        self.alerting = (alerting or (breach and lost)) and widespread
        if not breach:
            self.affected_runs = []
        self.window, self.shapes = Window(), []
        return self.latest

    def _read(self, partial: int, settings: MeasureSettings) -> Reading:
        calls, failed = self.window.size, self._count(ToolState.FAILED)
        score = tool_score(partial / calls, self.correlation)
        breach = partial / calls > settings.partial_rate
        silent = breach and (self.accuracy is None or self.accuracy >= settings.silent_accuracy)
        detail = f"{partial} of {calls} calls partial, {failed} failed"
        if breach:
            detail += (
                "; accuracy not reported" if self.accuracy is None else f"; accuracy {self.accuracy:.2f}"
            )
        return self.window.reading(
            score,
            silent or score < settings.tool_pass_mark,
            detail,
            {
                "partial_rate": partial / calls,
                "failed_rate": failed / calls,
                "correlation": self.correlation,
                "accuracy": self.accuracy,
            },
            full=calls >= settings.window,
        )
