"""What a replay came to: each case's trials, and the counts over cases."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from otel_paef.cases.case_file import Case, CaseProblem
from otel_paef.cases.chat import ChatMessage
from otel_paef.measures.rates import Rate, wilson
from otel_paef.measures.statistics import p_more_frequent
from otel_paef.model.prices import Cost
from otel_paef.replay.outcome import TrialOutcome, TrialResult

_SIGNIFICANCE = 0.05


class CaseStatus(StrEnum):
    FIXED = "fixed"
    STILL_FAILING = "still_failing"
    NEWLY_FAILING = "newly_failing"
    UNDECIDED = "undecided"
    STILL_PASSING = "still_passing"


class Trial(NamedTuple):
    """One answer of the model to one case."""

    outcome: TrialOutcome
    step: ChatMessage | None = None
    """None when it gave no answer."""


class CaseResult(NamedTuple):
    case: Case
    trials: list[Trial]

    @property
    def worst(self) -> Trial:
        """The worst trial. It decides the case, so a fix must hold in every trial."""
        return min(self.trials, key=lambda trial: list(TrialResult).index(trial.outcome.result))

    @property
    def status(self) -> CaseStatus:
        result, is_failure = self.worst.outcome.result, self.case.role == "failure"
        if result is TrialResult.UNDECIDED:
            return CaseStatus.UNDECIDED
        if result is TrialResult.FAILS:
            return CaseStatus.STILL_FAILING if is_failure else CaseStatus.NEWLY_FAILING
        return CaseStatus.FIXED if is_failure else CaseStatus.STILL_PASSING


class CaseCount(NamedTuple):
    """A count of cases, out of those to which it could apply."""

    cases: int
    of: int

    @property
    def rate(self) -> Rate | None:
        return wilson(self.cases / self.of, self.of) if self.of else None


class VariantResult(NamedTuple):
    """One variant, over all cases."""

    model: str
    cases: list[CaseResult]

    def tally(self, status: CaseStatus) -> CaseCount:
        is_of_failures = status in (CaseStatus.FIXED, CaseStatus.STILL_FAILING)
        role = "failure" if is_of_failures else "control"
        among = [each for each in self.cases if status is CaseStatus.UNDECIDED or each.case.role == role]
        return CaseCount(sum(each.status is status for each in among), len(among))


@dataclass(frozen=True, slots=True)
class ReplayResult:
    problem: CaseProblem
    trials: int
    tried: VariantResult
    unchanged: VariantResult | None
    """The recorded prompt's. None when nothing was changed, so that `tried` is that."""
    tokens: int
    cost: Cost
    waiting: int = 0
    """Requests that were written to batch files, and have no reply yet."""

    @property
    def exit_code(self) -> int:
        """The exit code, with the same meanings as the gate's. Writing a batch's requests is a success."""
        statuses = {each.status for each in self.tried.cases}
        if self.waiting:
            return 0
        if statuses & {CaseStatus.STILL_FAILING, CaseStatus.NEWLY_FAILING}:
            return 1
        return 2 if CaseStatus.UNDECIDED in statuses else 0

    @property
    def beats_unchanged(self) -> bool | None:
        """Whether more cases are fixed than chance explains, given how often the failure does not repeat."""
        if self.unchanged is None:
            return None
        now, before = (each.tally(CaseStatus.FIXED) for each in (self.tried, self.unchanged))
        return p_more_frequent(*now, *before) < _SIGNIFICANCE
