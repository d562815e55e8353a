"""Which runs are most worth a person's label. `tables.TO_REVIEW` and `RISKIEST_FIRST` say the same in SQL."""

from collections.abc import Sequence

from otel_paef.model.finding import SOUND
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.store.report import StoredRun

_UNSURE_FROM = 0.25


def doubt_of(run: Evaluation) -> float | None:
    """The judge's chance, unless it was sure that the run is good."""
    return run.judge_chance if (run.judge_chance or 0) >= _UNSURE_FROM else None


def review_order(runs: Sequence[StoredRun]) -> list[int]:
    """The indexes of the runs for review: those that the judge came nearest to failing, then the riskiest."""
    ranks = {}
    for index, stored in enumerate(runs):
        run = stored.evaluation
        doubt, score = doubt_of(run), run.score or SOUND
        is_open = not stored.grade and run.verdict is not TraceVerdict.FAILED
        if is_open and (doubt or run.risk is not None or score < SOUND):
            ranks[index] = -(doubt or 0), 1 if run.risk is None else -run.risk, score, -run.end_ns
    return sorted(ranks, key=ranks.__getitem__)
