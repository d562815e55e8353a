"""The gate's decision, as a pure function of the two builds' evaluations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from otel_paef.gate.changed_cases import ChangedCase, changed_cases
from otel_paef.gate.comparisons import Comparison, Status, compare
from otel_paef.gate.coverage import Omission, omissions
from otel_paef.gate.culprits import Culprit, culprits
from otel_paef.gate.floors import Floor
from otel_paef.gate.must_fix import RequiredCase
from otel_paef.gate.pairing import Pairing, Runs, pair
from otel_paef.gate.settings import GateSettings
from otel_paef.gate.smoke import Smoke, is_smoke, smoke_tier

_EXIT_CODES = {Status.PASS: 0, Status.WARNING: 0, Status.REGRESSION: 1, Status.UNDECIDED: 2}


@dataclass(frozen=True, slots=True)
class GateResult:
    """The gate's decision, and all that it rests on."""

    pairing: Pairing
    omissions: Sequence[Omission]
    smoke: Smoke | None
    comparisons: Sequence[Comparison]
    floors: Sequence[Floor] = ()
    earlier_builds: int | None = None
    """None without a history."""
    required: Sequence[RequiredCase] = ()
    """The cases of `--must-fix`."""

    @property
    def status(self) -> Status:
        if any(case.status is Status.REGRESSION for case in self.required):
            return Status.REGRESSION
        # When telemetry is lost, mostly failed runs stay comparable: a regression among them proves nothing.
        if any(omission.status is Status.UNDECIDED for omission in self.omissions):
            return Status.UNDECIDED
        if self.smoke and not self.smoke.passed:
            return Status.REGRESSION
        parts = self.omissions, self.comparisons, self.floors, self.required
        found = {each.status for part in parts for each in part}
        return next(
            (s for s in (Status.REGRESSION, Status.UNDECIDED, Status.WARNING) if s in found), Status.PASS
        )

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.status]

    @property
    def opens_full_tier(self) -> bool:
        return self.status is not Status.UNDECIDED and self.smoke is not None and self.smoke.passed

    @property
    def has_baseline(self) -> bool:
        return self.pairing != Pairing()

    def unmet(self) -> list[RequiredCase]:
        return [case for case in self.required if case.status is not Status.PASS]

    def changed_cases(self) -> list[ChangedCase]:
        return changed_cases(self.pairing.cases)

    def culprits(self) -> list[Culprit]:
        """The groups that got worse.

        Empty unless something got worse: in any flaky suite, some step is down by chance.
        """
        worse = any(comparison.status is not Status.PASS for comparison in self.comparisons)
        worse |= any(floor.status is Status.REGRESSION for floor in self.floors)
        worse |= self.smoke is not None and not self.smoke.passed
        return culprits(self.pairing.cases) if worse and self.status is not Status.UNDECIDED else []


def decide(
    baseline: Runs,
    candidate: Runs,
    settings: GateSettings,
    earlier: Sequence[Mapping[str, float]] | None = None,
) -> GateResult:
    pairing = pair(baseline, candidate)
    smoke = smoke_tier(pairing.cases, settings)
    found = omissions(pairing, settings) + _missing_smoke(pairing, smoke)
    comparisons = compare(pairing.cases, earlier or (), settings)
    return GateResult(pairing, found, smoke, comparisons, (), None if earlier is None else len(earlier))


def decide_smoke(baseline: Runs, candidate: Runs, settings: GateSettings) -> GateResult:
    """The smoke tier alone, for a candidate that has run only those cases."""
    if settings.smoke_cases:
        baseline, candidate = (
            [run for run in runs if is_smoke(run.case, settings.smoke_cases)]
            for runs in (baseline, candidate)
        )
    pairing = pair(baseline, candidate)
    return GateResult(pairing, omissions(pairing, settings), smoke_tier(pairing.cases, settings), ())


def _missing_smoke(pairing: Pairing, smoke: Smoke | None) -> list[Omission]:
    if smoke or not pairing.cases:
        return []
    return [Omission(Status.UNDECIDED, "No paired case has an id that matches the smoke tier's patterns.")]
