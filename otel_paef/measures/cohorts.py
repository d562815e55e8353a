"""Finds the cohort in which a group's failures stand out beyond chance.

Each value of each key is tested against all other runs, by Fisher's exact test with Bonferroni's correction.
The search then goes on only inside the strongest cohort. So a tenant that merely got a bad release first is
not named, and a fault that needs both that release and that tenant names both.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import sub
from typing import NamedTuple

from otel_paef.measures.rates import Sample
from otel_paef.measures.shares import Share

SIGNIFICANCE = 0.002
"""The most that the chance can be of naming a cohort, for a group that strikes all alike."""
OTHER = "(other)"
"""Stands for the values that come after a key has all that the history keeps."""
_LEAST_RATIO = 1.5
_LEAST_FAILED = 3

Trait = tuple[str, str]
"""A key and one of its values, such as `plan` and `free`."""
Part = tuple[Sequence[Trait], Sample]
"""Some runs that have the same traits."""


class StandOut(NamedTuple):
    """A cohort in which a group is more frequent than in the other runs."""

    key: str
    value: str
    inside: Share
    outside: Share


class Population:
    """The runs that one check looked at. Groups share it, so that each costs only its own failures."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self._parts = list(parts)
        self._by_trait = _by_trait(self._parts)
        self._total = _sum(self._parts)
        sums = {trait: _sum(parts) for trait, parts in self._by_trait.items() if trait[1] != OTHER}
        self._cohorts = {trait: each for trait, each in sums.items() if each.runs < self._total.runs}
        self._narrowed: dict[Trait, Population] = {}

    def stand_outs(self, failures: Sequence[Part]) -> tuple[StandOut, ...]:
        """The cohorts in which a group stands out, strongest first. Each lies within those before it."""
        failed_by_trait, all_failed = _by_trait(failures), _sum(failures)
        tested = []
        for trait in failed_by_trait.keys() & self._cohorts.keys():
            inside = _with_failures(self._cohorts[trait], _sum(failed_by_trait[trait]))
            outside = Sample._make(map(sub, _with_failures(self._total, all_failed), inside))
            here, elsewhere = _effective(inside), _effective(outside)
            if inside.failed >= _LEAST_FAILED and here.rate >= _LEAST_RATIO * elsewhere.rate:
                found = StandOut(
                    *trait, Share(inside.failed, inside.runs), Share(outside.failed, outside.runs)
                )
                tested.append((here.p_above(elsewhere), -here.rate, -inside.failed, found))
        if not tested or (best := min(tested))[0] * len(self._cohorts) > SIGNIFICANCE:
            return ()
        trait = best[-1][:2]
        if trait not in self._narrowed:
            self._narrowed[trait] = Population(self._by_trait[trait])
        return best[-1], *self._narrowed[trait].stand_outs(failed_by_trait[trait])


def _by_trait(parts: Iterable[Part]) -> Mapping[Trait, list[Part]]:
    found = defaultdict(list)
    for part in parts:
        for trait in part[0]:
            found[trait].append(part)
    return found


def _sum(parts: Iterable[Part]) -> Sample:
    return Sample(*map(sum, zip(*(sample for _, sample in parts), strict=True)))


def _with_failures(runs: Sample, failures: Sample) -> Sample:
    return runs._replace(failed=failures.failed, failed_weights=failures.failed_weights)


def _effective(sample: Sample) -> Share:
    """The unweighted counts that would give the same rate as surely, by Kish's effective number of runs."""
    if min(sample.runs, sample.weights, sample.squared_weights) <= 0:
        return Share(0, 0)
    runs = round(sample.weights**2 / sample.squared_weights)
    return Share(min(runs, round(runs * sample.failed_weights / sample.weights)), runs)
