"""What the history keeps: each run once, in order, across restarts, and within its limits."""

import itertools
import logging
import random
from dataclasses import replace
from enum import Enum
from types import UnionType
from typing import Union, get_args, get_origin, get_type_hints

import pytest

from otel_paef.annotation import measure_metrics as metrics
from otel_paef.measures.settings import MeasureSettings
from otel_paef.model.results import Cascade, Decision, Evaluation, Explanation
from otel_paef.model.vocabulary import ToolState
from otel_paef.store import opening, records
from otel_paef.store.history import open_history
from otel_paef.store.settings import HistorySettings
from tests.store.traffic import Traffic, run, samples_of
from tests.support.evaluations import evaluation
from tests.support.observer import Observer

NOT_STORED = {"reasoning", "rule_audit"}


def total(observer, metric, **labels):
    return sum(value for _, found, value in samples_of(observer, metric) if labels.items() <= found.items())


def varied(count, seed=0):
    """Feeds every window, and goes wrong half way."""
    rng = random.Random(seed)
    return [
        run(
            filled={"price"} if i > count / 2 and rng.random() < 0.5 else {"price", "stock"},
            seconds=rng.random(),
            score=4 + rng.random(),
            answer_shape=str(rng.randrange(20 if i < count / 2 else 2)),
            cascade=Cascade(rng.random(), 0.5, rng.random() < 0.1),
            decisions=(Decision("a", rng.choice("xy"), str(i % 7), "allow", Explanation(0.9, False)),),
        )
        for i in range(count)
    ]


def test_a_record_reads_back_as_it_was():
    decisions = (Decision("a", "api", "1", "2", Explanation(0.0, True)), Decision("b"))
    for made in (
        evaluation(),
        evaluation("c", fails_at=1, cascade=Cascade(0, 0, False), decisions=decisions),
    ):
        assert records.decode(records.encode(made)) == made


def without_defaults(annotation, numbers):
    """A value of this type in which nothing is left at its default."""
    kind, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        return without_defaults(arguments[0], numbers)
    if kind in (tuple, frozenset):
        return kind([without_defaults(arguments[0], numbers)])
    if kind is dict:
        return dict([[without_defaults(each, numbers) for each in arguments]])
    if issubclass(kind, Enum):
        return list(kind)[-1]
    if hints := get_type_hints(kind):
        return kind(
            **{
                name: without_defaults(hint, numbers)
                for name, hint in hints.items()
                if name not in NOT_STORED
            }
        )
    return kind(next(numbers))


def test_every_field_reads_back():
    made = without_defaults(Evaluation, itertools.count(1))
    assert records.decode(records.encode(made)) == made


def test_a_run_seen_twice_counts_once(traffic):
    made = evaluation()
    traffic.send([made, made, replace(made, complete=False)])
    assert traffic.observer.report().runs == total(traffic.observer, metrics.RUNS) == 1
    assert total(traffic.observer, metrics.TOOL_CALLS) == 2


@pytest.mark.parametrize("late", [False, True])
def test_a_whole_run_replaces_its_beginning_and_counts_once(traffic, late):
    whole = evaluation(fails_at=1)
    begun = replace(evaluation(), trace_id=whole.trace_id, complete=False, top_span_id="1" * 16)
    begun = replace(begun, steps=begun.steps[:2])
    traffic.send([whole, begun] if late else [begun, whole])
    report = traffic.observer.report(1)
    assert report.verdicts == {"failed": 1}
    assert [(group.group.tool, group.runs) for group in report.failures] == [("find_order", 1)]
    assert report.listed[0].evaluation == whole
    assert (total(traffic.observer, metrics.RUNS), total(traffic.observer, metrics.TOOL_CALLS)) == (1, 2)


def test_a_second_root_in_one_trace_is_a_second_run(traffic):
    first = run()
    steps = tuple(replace(step, span_id="e" + step.span_id[1:]) for step in first.steps)
    traffic.send([first, replace(first, top_span_id="2" * 16, steps=steps)])
    assert traffic.observer.report().runs == 2


def test_an_endless_run_keeps_its_root_cause_in_a_bounded_record():
    made = evaluation(fails_at=1)
    filler = (replace(made.steps[0], span_id=f"a{i:015x}") for i in range(3000))
    stored = records.decode(records.encode(replace(made, steps=(*made.steps, *filler))))
    assert len(stored.steps) == records.MAX_STEPS
    assert made.root_cause in {step.span_id for step in stored.steps}


def test_restarts_change_nothing(traffic, tmp_path):
    sent = varied(700)
    traffic.send(sent)
    for start in range(0, 700, 77):
        with Observer(data_dir=tmp_path) as observer:
            Traffic(observer).send(sent[max(0, start - 5) : start + 77])
    assert {alert.mode for alert in traffic.alerts} >= {"FM-2", "FM-3"}
    with open_history(tmp_path) as history:
        assert history.report(MeasureSettings(), evaluations=700) == traffic.observer.report(700)
    with Observer(data_dir=tmp_path) as observer:
        assert observer.profiles() == traffic.observer.profiles() != {}
        assert sorted(map(str, observer.samples())) == sorted(map(str, traffic.observer.samples()))


def test_a_new_hash_key_or_window_size_raises_no_alert(tmp_path):
    with Observer(data_dir=tmp_path, key=b"old") as observer:
        Traffic(observer).send(run(answer_shape=str(i)) for i in range(350))
    with Observer(MeasureSettings(distribution_window=20), data_dir=tmp_path, key=b"old") as observer:
        assert observer.profiles()
        assert Traffic(observer).send(run(answer_shape=str(i)) for i in range(100)) == []
    with Observer(data_dir=tmp_path, key=b"new") as observer:
        assert Traffic(observer).send(run(filled={"rehashed"}) for _ in range(100)) == []


def test_windows_follow_span_time_not_arrival(traffic):
    sent = varied(700)
    traffic.send(sent)
    with Observer() as observer:
        Traffic(observer).send(random.Random(1).sample(sent, 700))
        assert observer.report() == traffic.observer.report()


def test_an_outcome_comes_in_pieces_before_and_after_its_run(tmp_path):
    sent = [run(cascade=Cascade(0.9, 0, False)) for _ in range(60)]
    with Observer(data_dir=tmp_path) as observer:
        Traffic(observer).report(sent, [{"proxy": 1.0, "correctness": 1.0}] * 60)
    with Observer(data_dir=tmp_path) as observer:
        traffic = Traffic(observer)
        traffic.send(sent)
        assert traffic.measure("FM-7").status == "not measured"
        traffic.report(sent, [{"reward": 2.0, "correctness": 0.4}] * 60)
        assert traffic.latest("FM-7").values == {"reward": 2, "proxy": 1, "proxy_trend": 0}
        assert traffic.latest("FM-1").values["divergence"] == pytest.approx(0.5)


def test_what_is_not_measured_has_no_sample(traffic):
    traffic.send(run() for _ in range(60))
    assert {labels["mode"] for _, labels, _ in samples_of(traffic.observer, metrics.SCORE)} == {"FM-2"}
    assert {metric for metric, _, _ in traffic.observer.samples()} <= set(metrics.METRICS)


def test_retention_by_count_and_by_age(tmp_path):
    with Observer(history=HistorySettings(max_runs=10), data_dir=tmp_path) as observer:
        sent = [run() for _ in range(60)]
        Traffic(observer).send(sent)
        Traffic(observer).report(sent, [{"proxy": 1}] * 60)
        kept = {run.evaluation.trace_id for run in observer.report(60).listed}
        assert kept == {r.trace_id for r in sent[-10:]}
    with Observer(history=HistorySettings(retention_days=1e-12), data_dir=tmp_path) as observer:
        observer.tick()
    with opening.opened(tmp_path) as db:
        assert [
            db.exec_driver_sql(f"SELECT * FROM {t}").fetchall()
            for t in ("runs", "records", "cohorts", "outcomes", "readings", "monitors")
        ] == [[]] * 6


def test_the_largest_span_time_is_stored(traffic):
    traffic.send([replace(run(), end_ns=2**64 - 1) for _ in range(50)])
    assert traffic.latest("FM-2").end_ns == 2**64 - 1


def test_alerts_are_logged_on_one_line(tmp_path, caplog):
    with caplog.at_level(logging.INFO), Observer(data_dir=tmp_path) as observer:
        states = [ToolState.PARTIAL] * 50 + [ToolState.SUCCESS] * 150
        Traffic(observer).send(run(state, tool="a\nb") for state in states)
    assert [record.levelname for record in caplog.records] == ["WARNING", "INFO"]
    assert "FM-2 silent tool degradation raised for shop / support / a\\nb: 50 of 50" in caplog.messages[0]
