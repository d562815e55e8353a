"""The cases that fail more or less often than they did, whether or not chance can explain it."""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from otel_paef.gate.pairing import CaseRuns, Runs, failed


class ChangedCase(NamedTuple):
    case: CaseRuns
    rise: Fraction
    """In the share of its runs that fail: 1 for a case that broke, and -1 for one that was mended."""


def changed_cases(cases: Iterable[CaseRuns]) -> list[ChangedCase]:
    """The cases whose failure rate has changed, the broken ones first."""
    changes = (ChangedCase(case, _share(case.candidate) - _share(case.baseline)) for case in cases)
    return sorted((change for change in changes if change.rise), key=lambda c: (-c.rise, c.case.name))


def _share(runs: Runs) -> Fraction:
    return Fraction(sum(map(failed, runs)), len(runs))
