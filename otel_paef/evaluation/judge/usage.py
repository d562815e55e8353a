"""What the judge has done and cost so far."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class RunOutcome(StrEnum):
    JUDGED = "judged"
    NOT_SELECTED = "not_selected"
    NO_CONTENT = "no_content"
    OVER_BUDGET = "over_budget"
    DEADLINE = "deadline"
    FAILED = "failed"
    PAUSED = "paused"


class RequestOutcome(StrEnum):
    OK = "ok"
    CACHED = "cached"
    JUNK = "junk"
    TIMEOUT = "timeout"
    RATE_LIMITED = "rate_limited"
    REFUSED = "refused"
    UNAVAILABLE = "unavailable"


_WHY_NOT = {
    RunOutcome.NOT_SELECTED: "not selected",
    RunOutcome.NO_CONTENT: "without content",
    RunOutcome.OVER_BUDGET: "over judge.tokens_per_hour",
    RunOutcome.DEADLINE: "past judge.deadline",
    RunOutcome.FAILED: "without a usable reply",
    RunOutcome.PAUSED: "skipped after repeated failures",
}


@dataclass(slots=True)
class Usage:
    runs: Counter[RunOutcome] = field(default_factory=Counter)
    requests: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By model and outcome."""
    tokens: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By model and `input` or `output`."""

    @property
    def missed(self) -> int:
        """Runs that should have been judged and were not."""
        as_meant = (RunOutcome.JUDGED, RunOutcome.NOT_SELECTED, RunOutcome.NO_CONTENT)
        return sum(count for outcome, count in self.runs.items() if outcome not in as_meant)

    def as_json(self) -> dict[str, Any]:
        runs = {outcome.value: count for outcome, count in self.runs.items()}
        return {"runs": runs, "requests": _over_models(self.requests), "tokens": _over_models(self.tokens)}

    def summary(self) -> str:
        """One line for a terminal."""
        judged = f"The judge scored {self.runs[RunOutcome.JUDGED]} of {self.runs.total()} runs"
        rest = ", ".join(f"{self.runs[why]} {words}" for why, words in _WHY_NOT.items() if self.runs[why])
        line = f"{judged}, for {self.tokens.total():,} tokens."
        return f"{line} The rest have the checks' result alone: {rest}." if rest else line


def _over_models(counts: Counter[tuple[str, str]]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for (_, label), count in counts.items():
        totals[str(label)] += count
    return dict(totals)
