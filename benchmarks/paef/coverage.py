"""How often the interval of a failure rate holds the truth, when the judge reads only some of the runs.

    python -m benchmarks.paef.coverage [--streams N]

Rules catch a fifth of the failures, and the judge catches the rest in the runs that it reads. One of the
judge's groups has half of its failures. The risk ranks the runs with an AUC of about 0.73.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from statistics import NormalDist, fmean
from typing import NamedTuple

from otel_paef.judge.triage import Lottery
from otel_paef.measures.rates import Counts, Rate, Sample, failure_rate, weighted_rate

BY_RULES, IN_GROUP = 0.2, 0.4
_SEPARATION = 0.87
Chooser = Callable[[Sequence[float]], list[float]]
"""From the runs' risks to their chances of being judged."""


class Estimates(NamedTuple):
    overall: Rate
    group: Rate | None
    counted: float
    """The share of runs that were seen to fail."""


def sampled(chance: float, risks: Sequence[float]) -> list[float]:
    return [chance] * len(risks)


def triaged(share: float, risks: Sequence[float]) -> list[float]:
    """The budget covers this share of the runs."""
    lottery = Lottery((risk, 1000) for risk in risks)
    chances = {risk: lottery.chance(risk, share * lottery.tokens) for risk in set(risks)}
    return [chances[risk] for risk in risks]


def turned_on_halfway(choose: Chooser, risks: Sequence[float]) -> list[float]:
    half = len(risks) // 2
    return [0.0] * half + choose(risks[half:])


def estimate(random: Random, runs: int, rate: float, choose: Chooser) -> Estimates:
    draws = [random.random() / rate for _ in range(runs)]  # A run is bad below 1.
    risks = [round(NormalDist(1).cdf(random.gauss(_SEPARATION * (draw < 1), 1)), 2) for draw in draws]
    counts, in_group, weights = Counts(), 0.0, []
    chances = choose(risks)
    by_chance_alone = min(filter(None, chances))
    for draw, chance in zip(draws, chances, strict=True):
        if (lot := random.random()) >= chance:
            counts = counts.plus(Counts(1, draw < BY_RULES, 0, draw >= BY_RULES))
            continue
        sample = Sample() if draw < BY_RULES else Sample.of(1 / chance, draw < 1, lot < by_chance_alone)
        counts = counts.plus(Counts(1, draw < 1, 1, 0, sample))
        weights.append(1 / chance)
        in_group += (1 - IN_GROUP <= draw < 1) / chance
    overall = failure_rate([counts])
    assert overall
    group = weighted_rate(in_group, sum(weights), sum(w**2 for w in weights)) if weights else None
    return Estimates(overall, group, counts.failed / runs)


def coverage(rates: Sequence[Rate | None], truth: float) -> float:
    return fmean(rate is not None and rate.low <= truth <= rate.high for rate in rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=500)
    streams = parser.parse_args().streams
    print(
        "| The judge reads | Runs | True rate | Seen to fail | Estimate, mean | Interval, mean "
        "| Covers the truth | Covers a group's |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    )
    for name, choose, runs in (
        ("every run", partial(sampled, 1), 110),
        ("a quarter, at random", partial(sampled, 0.25), 110),
        ("a twentieth, at random", partial(sampled, 0.05), 2000),
        ("a quarter, by triage", partial(triaged, 0.25), 200),
        ("a quarter, by triage", partial(triaged, 0.25), 2000),
        ("a twentieth, by triage", partial(triaged, 0.05), 2000),
        ("a quarter, by triage, from halfway", partial(turned_on_halfway, partial(triaged, 0.25)), 2000),
    ):
        for rate in (0.05, 0.42):
            found = [estimate(Random(seed), runs, rate, choose) for seed in range(streams)]
            value, low, high = (fmean(ends) for ends in zip(*(each.overall for each in found), strict=True))
            print(
                f"| {name} | {runs:,} | {rate:.0%} | {fmean(each.counted for each in found):.1%} "
                f"| {value:.1%} | {low:.0%} to {high:.0%} "
                f"| {coverage([each.overall for each in found], rate):.1%} "
                f"| {coverage([each.group for each in found], rate * IN_GROUP):.1%} |"
            )


if __name__ == "__main__":
    main()
