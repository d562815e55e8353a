"""The geometry of a measure's plot over time. The page's script draws it."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from otel_paef.common.times import timestamp
from otel_paef.measures.readings import Reading
from otel_paef.store.report import Measure

LINES = 4
_POINTS = 120
_LEFT, _RIGHT, _TOP, _BOTTOM = 34, 410, 10, 126


class Point(NamedTuple):
    """One reading, in the plot's coordinates."""

    x: float
    y: float
    flagged: bool
    provisional: bool
    caption: str


class Plot(NamedTuple):
    """One measure's lines, threshold and axes, in the plot's coordinates."""

    lines: list[list[Point]]
    """Of the worst few series."""
    threshold_y: float | None
    y_ticks: list[tuple[float, str]]
    x_ticks: list[tuple[float, str]]
    left: int = _LEFT
    right: int = _RIGHT
    bottom: int = _BOTTOM


def plot(measure: Measure, start_ns: int | None, end_ns: int | None) -> Plot:
    """A measure's plot.

    All plots of a report span the same time, so that they can be read against each other.
    """
    shown = [series.readings for series in measure.series[:LINES]]
    times = [reading.end_ns for readings in shown for reading in readings]
    times += [time for time in (start_ns, end_ns) if time]
    first, span = min(times), max(times) - min(times)
    low, high = measure.scale

    def x(time: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * ((time - first) / span if span else 0.5), 1)

    def y(score: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (min(max(score, low), high) - low) / (high - low), 1)

    def point(reading: Reading) -> Point:
        caption = f"{timestamp(reading.end_ns, '%d %b, %H:%M')}: {reading.score:.2f}. {reading.detail}"
        return Point(x(reading.end_ns), y(reading.score), reading.flagged, reading.provisional, caption)

    clock = "%H:%M:%S" if span < 3600e9 else "%d %b, %H:%M" if span < 5 * 86400e9 else "%d %b"
    return Plot(
        [list(map(point, _thinned(readings))) for readings in shown],
        None if measure.threshold is None else y(measure.threshold),
        [(y(score), f"{score:g}") for score in (low, (low + high) / 2, high)],
        [(x(time), timestamp(time, clock)) for time in (first, first + span // 2, first + span)],
    )


def _thinned(readings: Sequence[Reading]) -> list[Reading]:
    """Keeps the worst reading of each stretch, so that no flagged stretch disappears."""
    step = ceil(len(readings) / _POINTS)
    stretches = (readings[index : index + step] for index in range(0, len(readings), step))
    return [min(stretch, key=lambda r: (not r.flagged, r.score)) for stretch in stretches]
