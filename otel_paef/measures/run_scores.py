"""Windows over the scores that each run brings with it: cascades (FM-1) and explanations (FM-5)."""

from dataclasses import dataclass, replace

from otel_paef.measures.readings import Reading
from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.watch import ScoreWatch
from otel_paef.model.results import Cascade, Explanation


@dataclass(slots=True)
class CascadeWatch(ScoreWatch):
    """Watches the cascade scores of an agent's runs."""

    illusions: float = 0.0
    divergence: float | None = None
    """The mean gap between a run's confidence and its reported correctness."""
    stated: int = 0
    """The window's flagged runs whose doubt was not one that we inferred."""

    def add(self, time_ns: int, cascade: Cascade, stated: bool, settings: MeasureSettings) -> Reading | None:
        """Counts a run's cascade score.

        Inferred confidence is not calibrated, so only a rise in its cascades raises an alert.
        """
        self._count(time_ns, cascade.score, cascade.flagged)
        self.stated += cascade.flagged and stated
        self.illusions += cascade.illusion
        if self.window.size < settings.window:
            return None
        reading, absolute = self._read(settings), 2 * self.stated >= self.marked
        self.illusions, self.stated = 0.0, 0
        return self._close(reading, settings.cascade_rate, settings, absolute)

    def set_divergence(self, divergence: float) -> None:
        self.divergence = divergence
        if self.latest:
            self.latest = replace(self.latest, values=self.latest.values | {"divergence": divergence})

    def _read(self, settings: MeasureSettings) -> Reading:
        runs = self.window.size
        score, rate = self.scores / runs, self.marked / runs
        return self.window.reading(
            score,
            rate > settings.cascade_rate or score < settings.cascade_pass_mark,
            f"{self.marked} of {runs} runs built on an unsure step",
            {"cascade_rate": rate, "illusion": self.illusions / runs, "divergence": self.divergence},
            full=runs >= settings.window,
        )


@dataclass(slots=True)
class ExplanationWatch(ScoreWatch):
    """Watches the explanation scores of an agent's decisions."""

    def add(self, time_ns: int, explanation: Explanation, settings: MeasureSettings) -> Reading | None:
        self._count(time_ns, explanation.score, explanation.decoupled)
        if self.window.size < settings.window:
            return None
        return self._close(self._read(settings), settings.decoupled_rate, settings)

    def _read(self, settings: MeasureSettings) -> Reading:
        size = self.window.size
        score, rate = self.scores / size, self.marked / size
        return self.window.reading(
            score,
            rate > settings.decoupled_rate or score < settings.explanation_pass_mark,
            f"{self.marked} of {size} explanations gave a reason that had no effect",
            {"decoupled_rate": rate},
            full=size >= settings.window,
        )
