"""What the judge has done and cost so far."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from otel_paef.chat.usage import ChatUsage
from otel_paef.model.prices import LIST_PRICES, PriceSettings, cost, tokens_and_cost


class RunStatus(StrEnum):
    """Whether a run was judged, and if not, why."""

    JUDGED = "judged"
    NOT_SELECTED = "not_selected"
    NO_CONTENT = "no_content"
    OVER_BUDGET = "over_budget"
    DEADLINE = "deadline"
    EVICTED = "evicted"
    FAILED = "failed"
    PAUSED = "paused"
    REQUESTED = "requested"
    UNANSWERED = "unanswered"


_WHY_NOT = {
    RunStatus.NOT_SELECTED: "not selected",
    RunStatus.NO_CONTENT: "without content",
    RunStatus.OVER_BUDGET: "over judge.tokens_per_hour",
    RunStatus.FAILED: "without a usable reply",
    RunStatus.PAUSED: "skipped after repeated failures",
    RunStatus.UNANSWERED: "missing from the replies file",
}
_NEXT_ROUND = {
    RunStatus.REQUESTED: "The requests that join its titles into problems were written: run that batch, and "
    "add its output to the replies file.",
    RunStatus.UNANSWERED: "Only equal titles are grouped: `analyze` with both --judge-replies and "
    "--judge-requests writes the requests that join the others.",
}


@dataclass(slots=True)
class Usage(ChatUsage):
    """Counts of the judge's runs, requests and tokens."""

    runs: Counter[RunStatus] = field(default_factory=Counter)
    prices: PriceSettings = LIST_PRICES
    second_round: RunStatus | None = None
    """With batch files, why problems are not matched yet: REQUESTED or UNANSWERED."""

    @property
    def missed(self) -> int:
        """Runs that should have been judged and were not."""
        as_meant = (RunStatus.JUDGED, RunStatus.NOT_SELECTED, RunStatus.NO_CONTENT)
        return sum(count for outcome, count in self.runs.items() if outcome not in as_meant)

    def as_json(self) -> dict[str, Any]:
        runs = {outcome.value: count for outcome, count in self.runs.items()}
        counts = {"runs": runs, "requests": _over_models(self.requests), "tokens": _over_models(self.tokens)}
        return counts | cost(self.token_use(), self.prices).as_json()

    def summary(self) -> str:
        """One line for a terminal."""
        if requested := self.runs[RunStatus.REQUESTED]:
            line = f"The judge's requests for {requested} of {self.runs.total()} runs were written."
            return f"{line} Until --judge-replies reads the answers, these have the rules' result alone."
        judged = f"The judge scored {self.runs[RunStatus.JUDGED]} of {self.runs.total()} runs"
        rest = ", ".join(f"{self.runs[why]} {words}" for why, words in _WHY_NOT.items() if self.runs[why])
        line = f"{judged}, for {tokens_and_cost(self.tokens.total(), cost(self.token_use(), self.prices))}."
        line += f" The rest have the rules' result alone: {rest}." if rest else ""
        return f"{line} {_NEXT_ROUND[self.second_round]}" if self.second_round else line


def _over_models(counts: Counter[tuple[str, str]]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for (_, label), count in counts.items():
        totals[str(label)] += count
    return dict(totals)
