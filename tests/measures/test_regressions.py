"""When a failure group's rise alerts, what it is put down to, and when it is over."""

from random import Random

import pytest

from benchmarks.paef.regressions import bad_release, healthy
from otel_paef.measures import regressions
from otel_paef.measures.regressions import Occasion, RegressionWatch
from otel_paef.measures.settings import MeasureSettings


class Agent:
    def __init__(self):
        self.watch = RegressionWatch()

    def send(self, runs, every=0, release="1", model="m", sender=None, group="g"):
        """Every so many runs fail. Returns the changes."""
        changes = []
        for number in range(1, runs + 1):
            position = self.watch.runs
            run = Occasion(position, f"t{position}", sender or str(position), release, model)
            titles = {group: "it fails"} if every and number % every == 0 else {}
            changes += self.watch.add(run, titles, MeasureSettings().regression_significance)
        return changes


@pytest.fixture
def agent():
    made = Agent()
    assert made.send(1000, every=100) == []
    return made


@pytest.mark.parametrize(
    ("change", "cause"),
    [({}, (None, None)), ({"release": "2"}, ("2", None)), ({"model": "n"}, (None, "n"))],
)
def test_a_rise_alerts_once_and_names_what_it_came_with(agent, change, cause):
    [rise] = agent.send(100, every=7, **change)
    assert (rise.regression.release, rise.regression.model) == cause
    assert (rise.raised, rise.regression.is_new, len(rise.regression.trace_ids)) == (True, False, 3)
    assert agent.send(5000, every=7, **change) == []
    [clearing] = agent.send(300, every=100, release="3")
    assert (clearing.raised, clearing.regression.cleared_in) == (False, "3")
    assert [change.raised for change in agent.send(100, every=7, release="4")] == [True]


def test_a_release_that_has_long_run_well_is_not_blamed(agent):
    assert agent.send(500, every=100, release="2") == []
    [rise] = agent.send(100, every=3, release="2")
    assert rise.regression.release is None


def test_a_group_that_was_never_seen_alerts_as_new(agent):
    assert agent.send(40, every=10, group="other") == []
    [rise] = agent.send(30, every=10, group="other")
    assert rise.regression.is_new


def test_neither_a_rate_that_was_always_high_nor_one_users_retries_alert(agent):
    assert Agent().send(2000, every=2) == []
    assert agent.send(30, every=1, sender="impatient", group="other") == []


def test_a_partial_fix_keeps_the_alert_up(agent):
    assert len(agent.send(200, every=2, release="2")) == 1
    assert agent.send(2000, every=12, release="3") == []
    assert len(agent.send(400, every=100, release="4")) == 1


def test_a_bad_canary_alerts_stays_up_and_clears_once_it_is_rolled_back(agent):
    changes = []
    for number in range(1, 301):
        changes += agent.send(19, every=19 * (number % 5 == 0))
        changes += agent.send(1, every=int(number % 6 == 0), release="2")
    assert [(change.raised, change.regression.release) for change in changes] == [(True, "2")]
    assert [change.raised for change in agent.send(600, every=100)] == [False]


def test_a_failure_that_had_been_fixed_is_compared_with_the_time_since():
    agent = Agent()
    assert agent.send(3000, every=10) + agent.send(1000) == []
    assert agent.watch.has_stopped("g")
    assert len(agent.send(100, every=10)) == 1


def test_groups_and_releases_are_bounded_and_a_forgotten_group_is_not_taken_for_new(agent):
    for number in range(60):
        agent.send(20, every=20, group=f"g{number}", release=f"r{number}")
    assert (len(agent.watch.groups), len(agent.watch.releases)) == (regressions.MAX_GROUPS, 8)
    assert "g" not in agent.watch.groups
    assert agent.send(1000, every=100, release="r59") == []


def test_random_traffic():
    assert not healthy(Random(0))
    [(delay, rise), (_, clearing)] = bad_release(Random(0), 0.01, 0.15, 2000, 1)
    assert (delay < 100, rise.regression.release, clearing.regression.cleared_in) == (True, "2", "3")
