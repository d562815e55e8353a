"""When a failure group's rise alerts, what it is put down to, and when it is over."""

from random import Random

import pytest

from benchmarks.paef.regressions import bad_release, healthy
from otel_paef.measures import regressions
from otel_paef.measures.occasions import EVERY_RUN, GroupFailure, Occasion
from otel_paef.measures.regressions import Policy, RegressionWatch
from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.timeline import RunsOverTime

POLICY = Policy(MeasureSettings().regression_significance)
FAILURE = GroupFailure("it fails")


class Agent:
    def __init__(self):
        self.watch, self.now = RegressionWatch(), 0

    def send(self, runs, every=0, release="1", model="m", sender=None, group="g"):
        """Every so many runs fail. Returns the changes."""
        changes = []
        for number in range(1, runs + 1):
            self.now += 1
            failures = {group: FAILURE} if every and number % every == 0 else {}
            run = Occasion(self.now, f"t{self.now}", sender or str(self.now), release, model, failures)
            changes += self.watch.add(run, POLICY)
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
    assert agent.watch.has_stopped("g", GroupFailure(""), agent.now)
    assert len(agent.send(100, every=10)) == 1


def test_groups_and_releases_are_bounded_and_a_forgotten_group_is_not_taken_for_new(agent):
    for number in range(60):
        agent.send(20, every=20, group=f"g{number}", release=f"r{number}")
    assert (len(agent.watch.rates), len(agent.watch.releases)) == (regressions.MAX_GROUPS, 8)
    assert "g" not in {rate.group for rate in agent.watch.rates.values()}
    assert agent.send(1000, every=100, release="r59") == []


def test_random_traffic():
    assert not healthy(Random(0))
    [(delay, rise), (_, clearing)] = bad_release(Random(0), 0.01, 0.15, 2000, 1)
    assert (delay < 100, rise.regression.release, clearing.regression.cleared_in) == (True, "2", "3")


def stream(first, last, every=0, *, group="g", failure=FAILURE, **fields):
    """One run a tick, of which every so many fail."""
    return [
        Occasion(t, f"t{t}", f"u{t}", failures={group: failure} if every and t % every == 0 else {}, **fields)
        for t in range(first, last)
    ]


def feed(watch, runs, policy=POLICY):
    return [update for run in runs for update in watch.add(run, policy)]


def moves(updates):
    return [update.raised for update in updates]


def checked_by(*checks):
    return {"checks": (" ".join((EVERY_RUN, *checks)),)}


def test_a_rule_that_is_added_or_edited_starts_a_baseline_of_its_own():
    watch, first, edited = RegressionWatch(), GroupFailure("f", "own@1"), GroupFailure("f", "own@2")
    assert feed(watch, stream(0, 400)) == []
    assert feed(watch, stream(400, 1400, 50, failure=first, **checked_by("own@1"))) == []
    assert feed(watch, stream(1400, 2400, 5, failure=edited, **checked_by("own@2"))) == []
    assert moves(feed(watch, stream(2400, 2500, 1, failure=edited, **checked_by("own@2")))) == [True]
    [clearing] = feed(watch, stream(2500, 2800))
    assert clearing.reading.detail == "its check has been changed or turned off"


def test_a_mute_silences_a_rise_and_does_not_end_it():
    watch, muted = RegressionWatch(), POLICY._replace(muted={"g"})
    assert moves(feed(watch, stream(0, 500) + stream(500, 600, 3))) == [True]
    assert moves(watch.mute({"g"})) == [False]
    assert feed(watch, stream(600, 700, 3), muted) == []
    assert moves(watch.mute(())) == [True]
    assert moves(feed(watch, stream(700, 800, 3) + stream(800, 1000))) == [False]
    assert feed(watch, stream(1000, 1100, 3) + stream(1100, 1300), muted) + list(watch.mute(())) == []


def test_late_runs_neither_raise_a_cleared_alert_nor_clear_one_that_is_up():
    runs, watch = stream(0, 1500) + stream(1500, 1800, 4) + stream(1800, 2400), RegressionWatch()
    prompt, late = [run for run in runs if run.time_ns % 3], runs[::3]
    assert moves(feed(watch, prompt[:1150])) == [True]
    assert feed(watch, late[:500]) == []
    assert moves(feed(watch, prompt[1150:])) == [False]
    assert feed(watch, late[500:]) == []


def test_a_rise_that_is_only_learned_of_afterwards_is_dated_by_its_runs():
    watch = RegressionWatch()
    assert feed(watch, stream(0, 1000) + stream(1100, 1600)) == []
    rise, clearing = feed(watch, stream(1000, 1100, 2))
    assert (rise.raised, clearing.raised, 1000 < rise.reading.end_ns < 1020) == (True, False, True)


@pytest.mark.parametrize("seed", range(10))
def test_replicas_that_deliver_in_fits_give_one_alert(seed):
    random = Random(seed)
    runs = stream(0, 1400, 250, release="1") + stream(1400, 2500, 10, release="2")
    runs += stream(2500, 3000, release="3")
    queues, watch, updates = [[], [], []], RegressionWatch(), []
    for run in runs:
        random.choice(queues).append(run)
    while queues := list(filter(None, queues)):
        queue, count = random.choice(queues), random.choice((10, 50, 400))
        updates += feed(watch, queue[:count])
        del queue[:count]
    assert (moves(updates), updates[0].regression.release) == ([True, False], "2")


def test_late_failures_at_the_usual_rate_raise_nothing():
    runs, watch = stream(0, 30_000, 20), RegressionWatch()
    backlog = runs[5000:9000]
    assert feed(watch, runs[:5000] + runs[9000:] + backlog) == []


UNFINISHED = GroupFailure("it hangs", comes_late=True)


def with_delayed_failures(runs, delay):
    """Each tick's run, and the failure that has just been silent for long enough."""
    watch, policy, updates = RegressionWatch(), POLICY._replace(patience=delay), []
    due = sorted(runs, key=lambda run: run.time_ns + delay * bool(run.failures))
    for run in due:
        now = run.time_ns + delay * bool(run.failures)
        updates += [(now, u) for u in watch.add(run, policy) + watch.settle(now, policy)]
    return updates


@pytest.mark.parametrize("delay", [30, 3000])
def test_unfinished_runs_alert_once_though_they_are_counted_late(delay):
    runs = stream(0, 8000, 50, failure=UNFINISHED) + stream(8000, 13_000, 2, failure=UNFINISHED)
    (rose, rise), (cleared, clearing) = with_delayed_failures(
        runs + stream(13_000, 22_000, 50, failure=UNFINISHED), delay
    )
    assert (rise.raised, clearing.raised) == (True, False)
    assert 8000 < rose - delay < 8200
    assert 13_000 < clearing.reading.end_ns < 13_200 + delay
    assert cleared < 13_200 + 3 * delay


def test_an_alert_clears_when_the_runs_that_raised_it_go_on():
    watch, policy = RegressionWatch(), POLICY._replace(patience=60)
    paused = stream(500, 520, 1, failure=UNFINISHED)
    assert moves(feed(watch, stream(0, 500) + paused, policy)) == [True]
    resumed = [(run._replace(time_ns=run.time_ns + 100, failures={}), run) for run in paused]
    assert moves(u for run, earlier in resumed for u in watch.add(run, policy, earlier)) == [False]
    assert watch.traffic.between(EVERY_RUN, 0) == 520


def test_runs_with_one_timestamp_count_in_order_of_arrival():
    runs = [run._replace(time_ns=7) for run in stream(0, 500) + stream(500, 600, 3) + stream(600, 800)]
    assert moves(feed(RegressionWatch(), runs)) == [True, False]


@pytest.mark.parametrize("seed", range(3))
def test_a_timeline_is_bounded_and_never_counts_too_few(seed):
    random, timeline = Random(seed), RunsOverTime()
    times = [t * 10 - (random.randrange(50_000) if t % 7 == 0 else 0) for t in range(5000, 25_000)]
    for time_ns in times:
        timeline.add(time_ns)
    assert len(timeline.starts) <= 640
    for first in random.sample(times, 50) + times[-5:]:
        exact = sum(time_ns >= first for time_ns in times)
        assert exact <= timeline.between(first) <= exact * 1.15 + 2
