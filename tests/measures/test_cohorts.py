"""A cohort is named when it stands out, and seldom otherwise."""

import random

from otel_paef.measures.cohorts import OTHER, Population
from otel_paef.measures.rates import Sample


def named(*cells):
    """Each cell is traits, failed runs, runs, and optionally the weight of each run."""
    parts = [
        (tuple(traits.items()), Sample(runs, runs * weight, runs * weight**2, failed, failed * weight))
        for traits, failed, runs, weight in ((*cell, 1)[:4] for cell in cells)
    ]
    found = Population(parts).stand_outs([part for part in parts if part[1].failed])
    return [(each.key, each.value) for each in found]


def test_a_cohort_is_named_with_enough_evidence_only():
    assert named(({"plan": "free"}, 20, 100), ({"plan": "pro"}, 3, 300)) == [("plan", "free")]
    assert named(({"plan": "free"}, 4, 100), ({"plan": "pro"}, 3, 300)) == []
    assert named(({"plan": "free"}, 20, 100)) == []
    assert named(({"plan": "free"}, 2, 2), ({"plan": "pro"}, 0, 9000)) == []


def test_a_sure_but_slight_difference_is_not_named():
    assert named(({"plan": "free"}, 11_000, 100_000), ({"plan": "pro"}, 10_000, 100_000)) == []


def test_runs_without_a_value_are_compared_but_never_named():
    assert named(({"beta": "true"}, 20, 100), ({}, 3, 300)) == [("beta", "true")]
    assert named(({"beta": "true"}, 3, 300), ({}, 20, 100), ({"beta": OTHER}, 20, 100)) == []


def test_a_tenant_that_only_got_the_bad_release_first_is_not_named():
    assert named(
        ({"release": "2", "tenant": "a"}, 80, 400),
        ({"release": "2", "tenant": "b"}, 20, 100),
        ({"release": "1", "tenant": "a"}, 0, 100),
        ({"release": "1", "tenant": "b"}, 0, 900),
    ) == [("release", "2")]


def test_a_fault_that_needs_two_things_names_both():
    cells = [
        ({"release": r, "plan": p}, 40 * ((r, p) == ("2", "free")), 200)
        for r in "12"
        for p in ("free", "pro")
    ]
    assert sorted(named(*cells)) == [("plan", "free"), ("release", "2")]


def test_runs_count_by_their_chance_of_being_judged():
    # Both plans fail 14% of their runs. The judge read all the risky runs of one, and a tenth of the rest.
    free = ({"plan": "free"}, 100, 200), ({"plan": "free"}, 4, 80, 10)
    assert named(*free, ({"plan": "pro"}, 140, 1000)) == []


def test_among_many_alike_tenants_hardly_any_is_named():
    draw = random.Random(1)

    def tenants():
        return [({"tenant": str(n)}, sum(draw.random() < 0.1 for _ in range(30)), 30) for n in range(100)]

    assert sum(bool(named(*tenants())) for _ in range(100)) <= 1
