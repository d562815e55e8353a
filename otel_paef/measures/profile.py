"""Learns which fields a tool's results fill, so that a field that goes missing makes a call partial.

A field is *expected* while no healthy call has left it out. One that is filled usually, but not
always, may be optional or may be noisy, so a single call without it means nothing: it counts only
while it is *slipping*, missing significantly more often than it used to. Any other field is optional.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import chain

from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.watch import WindowedRate

MAX_FIELDS = 64
TRACKED_GAPS = 0.3
USUAL_GAPS = 0.15
SUSPICIOUS = 1e-3
MIN_OWN_FIELDS = 4
"""A result with fewer fields of its own may be a stand-in, such as a message and a code."""
LATECOMER_FACTOR = 20
"""A field that first shows up later may be seasonal, so it has to prove itself for longer."""


@dataclass(slots=True)
class FieldRecord:
    """How reliably one field of a tool's results has been filled."""

    needed: int
    """Healthy calls to see before the field is expected. It can slip after half as many."""
    gaps: WindowedRate = field(default_factory=WindowedRate)
    lost: bool = False
    """It is missing so much more often than before that chance is ruled out."""


@dataclass(slots=True)
class Profile:
    """The fields that one tool's results are expected to fill."""

    fields: dict[str, FieldRecord] = field(default_factory=dict)
    expected: frozenset[str] = frozenset()
    started: bool = False

    @property
    def has_lost_fields(self) -> bool:
        return any(record.lost for record in self.fields.values())

    def learn(self, results: list[frozenset[str]], settings: MeasureSettings) -> frozenset[str]:
        """Learns from the filled fields of one window's results, and returns the fields that are slipping."""
        if not results:
            return frozenset()
        filled = Counter(chain.from_iterable(results))
        self._admit(filled, len(results), settings)
        self._drop_unshared(set(results))
        slipping, expected = set(), set()
        for name, record in list(self.fields.items()):
            missing = len(results) - filled[name]
            record.gaps.add(missing, len(results))
            if _is_slipping(record, missing / len(results), settings):
                slipping.add(name)
            gaps, calls = record.gaps.baseline()
            if gaps > TRACKED_GAPS * calls:
                del self.fields[name]
            elif record.lost or (calls >= record.needed and not gaps):
                expected.add(name)
        if expected != self.expected:
            self.expected = frozenset(expected)
        return frozenset(slipping)

    def _admit(self, filled: Counter[str], calls: int, settings: MeasureSettings) -> None:
        needed = settings.profile_calls * (LATECOMER_FACTOR if self.started else 1)
        self.started = True
        new = [name for name in filled.keys() - self.fields if calls - filled[name] <= TRACKED_GAPS * calls]
        new.sort(key=lambda name: (-filled[name], name))
        for name in new[: MAX_FIELDS - len(self.fields)]:
            self.fields[name] = FieldRecord(needed)

    def _drop_unshared(self, results: set[frozenset[str]]) -> None:
        """Makes optional the fields, not yet learned, that another kind of record lacks.

        A tool may return a customer or an invoice, and how often it returns each is up to its callers.
        """
        usual = frozenset(self.fields)
        for result in results:
            if len(result - usual) >= MIN_OWN_FIELDS and len(usual - result) > len(usual & result):
                for name in self.fields.keys() - result:
                    record = self.fields[name]
                    if record.gaps.baseline()[1] < record.needed:
                        del self.fields[name]


def _is_slipping(record: FieldRecord, share_missing: float, settings: MeasureSettings) -> bool:
    if record.lost:
        gaps, calls = record.gaps.baseline(1)
        last_two = record.gaps.recent[-2:]
        record.lost = sum(w[0] for w in last_two) * calls > 1.5 * gaps * sum(w[1] for w in last_two)
        record.gaps.disown()
        return record.lost
    if not share_missing:
        return False
    p, windows = record.gaps.rise()
    gaps, calls = record.gaps.baseline(windows)
    if p >= SUSPICIOUS or calls < record.needed / 2 or gaps > USUAL_GAPS * calls:
        return False
    # After a passing fault the rise stays in view for a while, though this window is sound.
    if share_missing <= gaps / calls:
        return False
    record.lost = p < settings.significance
    record.gaps.disown(windows)
    return True
