"""Floors on the candidate's PAEF scores."""

from collections.abc import Mapping
from statistics import fmean
from typing import NamedTuple

from otel_paef.gate.comparisons import Status
from otel_paef.gate.settings import DIMENSIONS
from otel_paef.gate.statistics import ROUNDING
from otel_paef.store.report import HistoryReport


class Floor(NamedTuple):
    """A dimension's lowest allowed score, beside the candidate's."""

    dimension: str
    floor: float
    score: float | None
    needs: str
    """What would supply the score, if it is None."""

    @property
    def status(self) -> Status:
        if self.score is None:
            return Status.UNDECIDED
        return Status.PASS if self.score >= self.floor - ROUNDING else Status.REGRESSION


def check_floors(candidate: HistoryReport, floors: Mapping[str, float]) -> list[Floor]:
    """Compares each dimension's score with its floor.

    A dimension's score is the mean over all of its windows, weighted by their size.
    """
    checked = []
    for measure in (measure for dimension in candidate.dimensions for measure in dimension.measures):
        name = DIMENSIONS.get(measure.mode, "")
        if name in floors:
            readings = [reading for series in measure.series for reading in series.readings]
            score = fmean([r.score for r in readings], [r.size for r in readings]) if readings else None
            checked.append(Floor(name, floors[name], score, measure.needs))
    return checked
