"""The query layer: groups with their impact and state, pages of runs, and what to look at."""

from dataclasses import replace

import pytest

from otel_paef.common.errors import InputError
from otel_paef.measures.settings import MeasureSettings
from otel_paef.model.finding import Finding
from otel_paef.model.grouping import failure_groups
from otel_paef.model.vocabulary import Category
from otel_paef.store.editor import edit_history
from otel_paef.store.errors import NotFoundError
from otel_paef.store.history import open_history
from otel_paef.store.report import Period, Slice
from otel_paef.store.run_queries import RunFilter
from otel_paef.store.settings import HistorySettings
from tests.store.traffic import Traffic, run
from tests.support.evaluations import START_NS
from tests.support.observer import Observer

MINUTE_NS = 60 * 10**9


def at(minute):
    return START_NS + minute * MINUTE_NS


def stream(count, failing=(), first=0, **fields):
    """A run a minute."""
    minutes = range(first, first + count)
    return [run(fails_at=1 if m in failing else None, start_ns=at(m), **fields) for m in minutes]


@pytest.fixture
def live(tmp_path):
    with Observer(data_dir=tmp_path) as observer:
        yield Traffic(observer)


def with_finding(made, model="model", **changes):
    select, call = made.steps
    finding = Finding(call.span_id, "a_rule", 1.0, Category.TIMEOUT, "At step 7.", "waits", "lookup", "id")
    call = replace(call, findings=(finding._replace(**changes),))
    return replace(made, steps=(replace(select, model=model, input_tokens=90, output_tokens=10), call))


def test_a_groups_id_follows_the_fault_and_not_its_evidence_release_or_model():
    def group(model="a", release="1", agent="support", service="shop", **finding):
        made = with_finding(run(fails_at=1, release=release, service=service), model, **finding)
        [key] = failure_groups(replace(made, steps=tuple(replace(s, agent=agent) for s in made.steps)))
        return key

    assert group() == group(model="b", release="2", evidence="At step 9.") == "gde7d1b5952a"
    others = [
        {"rule": "b"},
        {"title": "b"},
        {"tool": "b"},
        {"argument": "b"},
        {"agent": "b"},
        {"service": "b"},
    ]
    assert len({group(), *(group(**other) for other in others)}) == 7


def test_a_group_has_its_impact_by_release_and_model_and_its_findings_are_kept(live, tmp_path):
    old = [with_finding(made, "small") for made in stream(10, release="1")]
    failing = stream(10, range(10, 16), first=10, release="2")
    new = [with_finding(replace(made, user=f"u{i % 4}"), "large") for i, made in enumerate(failing)]
    live.send([*old, *new, new[0], *stream(5, agent="other")])
    with open_history(tmp_path) as history:
        [group] = history.groups()
        [stored] = history.trace(new[0].trace_id)
    assert (group.runs, group.agent_runs, group.users, group.tokens) == (6, 20, 4, 600)
    assert group.group.title == "support waits, at `lookup`"
    assert group.releases == (Slice("1", 10, 0, None, None, 0), Slice("2", 10, 6, 4, 600, 0.6))
    assert [(each.name, each.failed) for each in group.models] == [("small", 0), ("large", 6)]
    assert group.trace_ids == tuple(made.trace_id for made in new[5:2:-1])
    assert (sum(p.runs for p in group.trend), sum(p.failed for p in group.trend)) == (20, 6)
    assert all(point.failed == 0 for point in group.trend if point.start_ns < at(9))
    assert stored.evaluation.steps[1].findings == new[0].steps[1].findings


def test_a_groups_state_over_its_life_and_as_of_an_earlier_time(live, tmp_path):
    def state(until=None):
        with open_history(tmp_path) as history:
            return history.groups(Period(0, at(until)) if until else Period())[0].state

    live.send(stream(100, range(0, 100, 20)))
    assert state() == "new"
    live.send(stream(1500, range(100, 1600, 20), first=100))
    assert state() == "ongoing"
    live.send(stream(60, first=1600))
    assert state() == "ongoing"
    live.send(stream(340, first=1660))
    assert state() == "resolved"
    live.send(stream(1, [2000], first=2000))
    assert (state(), state(until=1999), state(until=90)) == ("regressed", "resolved", "new")


def test_an_alert_belongs_to_every_period_in_which_it_was_up(live, tmp_path):
    assert live.send(stream(700, range(300, 500, 2))) == [("regression", True), ("regression", False)]
    with open_history(tmp_path) as history:
        [(rise, clearing)] = history.alerts()
        assert history.alerts(Period(at(400), at(450))) == ((rise, None),)
        assert history.alerts(Period(at(500))) == ((rise, clearing),)
        assert history.alerts(Period(0, at(300))) == history.alerts(Period(at(650))) == ()
        report = history.report(MeasureSettings(), Period(at(400), at(450)))
    assert (report.runs, report.failures[0].runs, report.failures[0].first_ns // MINUTE_NS) == (
        50,
        25,
        at(300) // MINUTE_NS,
    )
    assert all(
        r.end_ns <= at(450)
        for d in report.dimensions
        for m in d.measures
        for s in m.series
        for r in s.readings
    )


def test_first_and_last_seen_and_an_alert_that_is_up_outlive_the_runs(tmp_path):
    with Observer(history=HistorySettings(max_runs=20), data_dir=tmp_path) as observer:
        sent = stream(50, [3, 7])
        Traffic(observer).send(sent)
        [group] = observer.report().failures
        assert (group.runs, group.state) == (0, "resolved")
        assert (group.first_ns, group.last_ns) == (sent[3].end_ns, sent[7].end_ns)
    with Observer(history=HistorySettings(retention_days=1e-12), data_dir=tmp_path) as observer:
        for made in stream(200, range(240, 250), first=50):
            observer.observe(made)
        observer.tick()
        with open_history(tmp_path) as history:
            assert [spell.clearing for spell in history.alerts() if spell.rise.regression] == [None]


def test_runs_are_filtered_and_paged(live, tmp_path):
    special = run(
        tool='a "b"', fails_at=1, service="s", agent="a", release="r", conversation="c", start_ns=at(3)
    )
    plain = [run(start_ns=at(number // 3), fails_at=1 if number % 2 else None) for number in range(20)]
    live.send([special, *plain])
    [group] = failure_groups(special)
    with open_history(tmp_path) as history:
        for name, value in {
            "tool": 'a "b"',
            "service": "s",
            "agent": "a",
            "release": "r",
            "group": group,
            "conversation": "c",
        }.items():
            [found] = history.runs(RunFilter(**{name: value})).runs
            assert found.evaluation.trace_id == special.trace_id
        assert (
            history.count(RunFilter(tool="look")) == history.count(RunFilter(service="s", verdict="ok")) == 0
        )
        for wanted, expected in (
            (RunFilter(service="shop"), plain),
            (RunFilter(group=history.groups()[0].id), plain[1::2]),
        ):
            pages = [history.runs(wanted, 4)]
            while pages[-1].next:
                pages.append(history.runs(wanted, 4, pages[-1].next))
            assert [s.evaluation.trace_id for page in pages for s in page.runs] == [
                r.trace_id for r in expected[::-1]
            ]
        with pytest.raises(InputError, match="cursor"):
            history.runs(cursor="1; DROP TABLE runs")
        with pytest.raises(NotFoundError):
            history.group("g00000000000")


def test_the_riskiest_runs_are_those_that_nobody_has_graded(live, tmp_path):
    risky, less, low, doubtful = run(risk=0.9), run(risk=0.2, score=3.0), run(score=3.5), run(score=4.5)
    labelled, reported = run(risk=0.99), run(risk=0.99)
    live.report([reported], [{"correctness": 0.0}])
    live.send([doubtful, low, less, risky, labelled, reported, run(score=5.0), run(fails_at=1, risk=1.0)])
    with edit_history(tmp_path) as editor:
        editor.label(labelled.trace_id, "bad")
    live.send([labelled])
    report = live.observer.report()
    assert [s.evaluation.trace_id for s in report.to_review] == [
        r.trace_id for r in (risky, less, low, doubtful)
    ]
    assert [(s.label, s.correctness) for s in report.missed] == [(None, 0), ("bad", None)]
    with edit_history(tmp_path) as editor:
        editor.label(reported.trace_id, "good")
    assert live.observer.report().missed_count == 1
