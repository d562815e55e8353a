"""The smoke tier: a plain floor on a few cases, which stops a broken build before the judge is called."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from statistics import fmean
from zlib import crc32

from otel_paef.gate.comparisons import Status
from otel_paef.gate.pairing import CaseRuns, Runs, failed
from otel_paef.gate.settings import GateSettings
from otel_paef.gate.statistics import ROUNDING, fewest_passes

SIZE = 10
_FLOOR = 0.5
_FALSE_ALARM = 0.002


@dataclass(frozen=True, slots=True)
class Smoke:
    """The smoke tier's cases, and their pass rate against the floor."""

    cases: Sequence[CaseRuns]
    pass_rate: float
    floor: float

    @property
    def passed(self) -> bool:
        return self.pass_rate >= self.floor - ROUNDING

    @property
    def status(self) -> Status:
        return Status.PASS if self.passed else Status.REGRESSION


def is_smoke(case_id: str | None, patterns: Iterable[str]) -> bool:
    # The ids of parametrised tests hold brackets, which a pattern would read as a set of characters.
    return case_id is not None and any(fnmatchcase(case_id, p.replace("[", "[[]")) for p in patterns)


def smoke_tier(cases: Sequence[CaseRuns], settings: GateSettings) -> Smoke | None:
    """Checks the smoke tier. None when no case belongs to it."""
    if settings.smoke_cases:
        chosen = [case for case in cases if is_smoke(case.name, settings.smoke_cases)]
    else:
        chosen = sorted(cases, key=_best_first)[:SIZE]
    if not chosen:
        return None
    floor = settings.smoke_floor
    if floor is None:
        # A flaky agent that passed these cases by luck is held to its rate over the whole suite.
        expected = min(fmean(_pass_rate(case.baseline) for case in group) for group in (chosen, cases))
        runs = min(len(chosen) * min(len(case.candidate) for case in chosen), SIZE)
        floor = min(_FLOOR, fewest_passes(runs, expected, _FALSE_ALARM) / runs)
    return Smoke(chosen, fmean(_pass_rate(case.candidate) for case in chosen), floor)


def _pass_rate(runs: Runs) -> float:
    return 1 - fmean(map(failed, runs))


def _best_first(case: CaseRuns) -> tuple[float, int]:
    """A key that sorts the cases, best first.

    Equals go by a hash of their names, so that each build gets the same spread of cases.
    """
    return -_pass_rate(case.baseline), crc32(case.name.encode(errors="replace"))
