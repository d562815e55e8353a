"""Cross-surface consistency (PAEF equations 13 to 15, FM-4): one request, different decisions."""

from dataclasses import dataclass, field

from otel_paef.measures.readings import Reading
from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.watch import ScoreWatch

MAX_INTENTS = 500
MAX_SURFACES = 8
MAX_AGE_NS = 24 * 3600 * 10**9
"""Over a longer time the right decision may itself have changed."""


@dataclass(slots=True)
class Sighting:
    """The decision that one surface gave for an intent."""

    time_ns: int
    surface: str
    decision: str
    request: str | None
    paired: tuple[str, ...] = ()
    """The surfaces that this one has been compared with."""


@dataclass(slots=True)
class ConsistencyWatch(ScoreWatch):
    """Watches whether surfaces decide alike for the same intent."""

    sightings: dict[str, list[Sighting]] = field(default_factory=dict)
    """For each recent intent, the latest decision on each surface."""

    def partners(self, intent: str, new: Sighting) -> list[Sighting]:
        """Remembers a decision, and returns the earlier ones that it makes a pair with.

        Those are the latest from each other surface or, where no surface is named, the one before it.
        A decision meets each surface once, or one slip on a quiet surface would fill a window.
        """
        earlier = self.sightings.pop(intent, [])
        others = [old for old in earlier if old.surface != new.surface]
        self.sightings[intent] = [*others[1 - MAX_SURFACES :], new]
        if len(self.sightings) > MAX_INTENTS:
            del self.sightings[next(iter(self.sightings))]
        partners = [
            old
            for old in (others if new.surface else earlier)
            if new.surface not in old.paired and abs(new.time_ns - old.time_ns) <= MAX_AGE_NS
        ]
        for old in partners:
            old.paired = (*old.paired[-MAX_SURFACES:], new.surface)
        return partners

    def add(
        self, time_ns: int, agreed: bool, similarity: float, declared: bool, settings: MeasureSettings
    ) -> Reading | None:
        """Counts a pair.

        The same words may rightly lead two users to different tools. So unless the application
        `declared` the decisions, only a fall in agreement raises an alert, not a low level.
        """
        self._count(time_ns, similarity, not agreed)
        if self.window.size < settings.window:
            return None
        limit = round(1 - settings.agreement_rate, 9)
        return self._close(self._read(settings), limit, settings, absolute=declared)

    def _read(self, settings: MeasureSettings) -> Reading:
        pairs = self.window.size
        agreement, similarity = (pairs - self.marked) / pairs, self.scores / pairs
        return self.window.reading(
            max(0.0, agreement * similarity),
            agreement < settings.agreement_rate,
            f"{pairs - self.marked} of {pairs} pairs of equivalent requests agreed",
            {"agreement_rate": agreement, "similarity": similarity},
            full=pairs >= settings.window,
        )
