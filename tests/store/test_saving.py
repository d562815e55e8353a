"""Runs that are saved again, replaced and labelled, and the outcomes of conversations, in both databases."""

import json
import math
import time
from dataclasses import replace

import pytest

from otel_paef.common.hashing import keyed_hash
from otel_paef.model.results import Cascade, Features
from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.store import feed, retention
from otel_paef.store.outcomes import ReportedOutcome
from otel_paef.store.run_queries import RunFilter
from tests.risk.support import is_careless, trace_id, traces
from tests.store.replica import Replica
from tests.support.commands import command, printed
from tests.support.evaluations import evaluation, span_id
from tests.support.sidecar import embedded


def read_feed(replica, limit=100):
    """Each change as the verdicts before and after it."""
    seen = []
    with replica.writer.database.write() as db:
        cursor = feed.load_cursor(db)
        while (read := feed.changes(db, cursor, limit))[1] != cursor:
            seen += [(c.earlier and c.earlier.run.verdict, c.digest.run.verdict) for c in read[0]]
            feed.save_cursor(db, cursor := read[1])
    return seen


def groups(replica):
    with replica.read() as history:
        return [(group.runs, group.first_ns, group.last_ns) for group in history.groups()]


@pytest.mark.parametrize("limit", [1, 100])
def test_the_feed_gives_each_change_once_and_in_order_however_late_it_is_read(replica, limit):
    first = evaluation()
    second = evaluation(fails_at=1, trace_id=first.trace_id, revision=1)
    for run in (first, first, second, first, second):
        replica.save(run)
    with replica.edit() as editor:
        editor.label(first.trace_id, "good")
    assert read_feed(replica, limit) == [(None, "ok"), ("ok", "failed"), ("failed", "ok")]
    replica.save(first, second)
    assert read_feed(replica, limit) == []


def test_a_group_that_only_a_replaced_evaluation_was_in_is_gone(replica):
    cut = evaluation(complete=False, unfinished=True)
    replica.save(cut)
    assert len(groups(replica)) == 1
    replica.save(replace(cut, complete=True, unfinished=False, top_span_id="1" * 16))
    assert (groups(replica), replica.totals()) == ([], {"ok": 1})


def test_a_label_overrules_the_verdict_until_it_is_removed(replica):
    first, alarm, missed = evaluation(fails_at=1), evaluation(fails_at=1), evaluation()
    replica.save(first, alarm, missed)
    before = groups(replica)
    assert replica.command("label", alarm.trace_id, "good").exit_code == 0
    assert (replica.totals(), groups(replica)) == ({"failed": 1, "ok": 2}, [(1, first.end_ns, first.end_ns)])
    assert replica.command("label", missed.trace_id, "bad").exit_code == 0
    replica.save(replace(missed, revision=1))
    report = replica.printed("report")
    assert report["verdicts"] == {"failed": 2, "ok": 1}
    for listing, run in (("false_alarms", alarm), ("missed", missed)):
        assert [each["trace_id"] for each in report[listing]["latest"]] == [run.trace_id]
    for run in (alarm, missed):
        replica.command("label", run.trace_id, "none")
    assert (groups(replica), replica.command("labels").stdout) == (before, "")


def test_a_label_has_a_root_cause_and_a_note_in_the_history_and_in_files(replica, tmp_path):
    run = evaluation()
    replica.save(run)
    note = "It refunded\x00 the [red]wrong order"
    assert replica.command("label", run.trace_id, "bad", "--root-cause", 4, "--note", note).exit_code == 0
    assert "Labelled bad, with step 4 as its root cause: It" in replica.command("show", run.trace_id).stdout
    [shown] = replica.printed("show", run.trace_id)["runs"]
    assert (shown["label_root_causes"], shown["label_note"]) == ([span_id(3)], note)
    exported = replica.command("labels").stdout
    label = {"trace_id": run.trace_id, "failed": True, "root_cause_span_ids": [span_id(3)], "note": note}
    assert json.loads(exported) == label
    replica.command("label", run.trace_id, "none")
    (tmp_path / "labels").write_text(exported + json.dumps(label | {"trace_id": "e" * 32}))
    assert "Loaded 1 label. Left out 1" in replica.command("labels", "--load", tmp_path / "labels").stdout
    assert replica.command("labels").stdout == exported
    for grade, flag, value in (
        ("bad", "--root-cause", 6),
        ("bad", "--root-cause", "e" * 16),
        ("good", "--root-cause", 1),
        ("none", "--note", "why"),
        ("bad", "--note", "x" * 2001),
    ):
        assert replica.command("label", run.trace_id, grade, flag, value).exit_code == 2


@pytest.mark.parametrize("limit", [{"max_runs": 2}, {"retention_days": 1e-12}])
def test_a_labelled_run_outlives_retention(replica, limit):
    runs = [evaluation(fails_at=1) for _ in range(6)]
    replica.save(*runs)
    replica.command("label", runs[1].trace_id, "bad")
    replica.writer.write(lambda db: retention.prune(db, replace(replica.settings, **limit), 0, time.time()))
    with replica.read() as history:
        kept = [stored.evaluation for stored in history.runs().runs]
    assert kept == [*runs[: -limit.get("max_runs", 0) - 1 : -1], runs[1]]


def test_a_conversations_outcome_follows_its_latest_turn(replica):
    def graded():
        with replica.read() as history:
            return [stored.correctness for stored in history.runs().runs[::-1]]

    first, second, third, fourth = (evaluation(conversation="c") for _ in range(4))
    assert replica.writer.add_outcomes([ReportedOutcome("", 0.0, conversation="c")]) == 0
    replica.save(second)
    replica.save(first)
    assert graded() == [None, 0]
    replica.save(third)
    assert replica.writer.add_outcomes([ReportedOutcome("", proxy=1.0, conversation="c")]) == 1
    assert graded() == [None, None, 0]
    replica.writer.add_outcomes([ReportedOutcome(fourth.trace_id, 1.0)])
    replica.save(fourth)
    assert graded() == [None, None, None, 1]


def test_a_conversations_bad_outcome_goes_to_the_turn_that_failed(replica):
    def graded():
        with replica.read() as history:
            return [stored.correctness for stored in history.runs().runs[::-1]]

    first, second = (evaluation(conversation="c") for _ in range(2))
    replica.save(first)
    replica.save(second)
    replica.writer.add_outcomes([ReportedOutcome("", 0.0, conversation="c")])
    assert graded() == [None, 0]
    replica.save(replace(first, verdict=TraceVerdict.FAILED, revision=1))
    assert graded() == [0, None]
    replica.writer.add_outcomes([ReportedOutcome("", 1.0, conversation="c")])
    assert graded() == [None, 1]


def test_odd_names_are_stored_and_found(replica):
    odd = "a\x00b'%_\\" + keyed_hash(b"", "").join(map(str, range(2000)))
    run = evaluation(fails_at=1, service=odd, agent=odd, release=odd, features=Features((odd,), (1.0,)))
    replica.writer.add_outcomes([ReportedOutcome(run.trace_id, 1.0, 1.0, 1.0)])
    replica.save(run)
    replica.watcher.watch()
    with replica.read() as history:
        assert [stored.evaluation for stored in history.runs(RunFilter(service=odd)).runs] == [run]
        assert history.count(RunFilter(tool="\x00", conversation="\x00")) == 0
        assert [group.runs for group in history.groups()] == [1]


def test_calibrate_and_learn_take_the_historys_labels_with_or_without_the_files(tmp_path):
    folder, file = tmp_path / "data", tmp_path / "traces.pb"
    file.write_bytes(traces(range(60)))
    with embedded(folder) as sidecar:
        sidecar.send(file.read_bytes())
        sidecar.flush()
    assert "no labels yet" in command("calibrate", "--data-dir", folder).stderr
    with Replica(folder) as stopped, stopped.edit() as editor:
        for number in range(60):
            editor.label(trace_id(number), "bad" if is_careless(number) else "good")
    stored, afresh = (printed("calibrate", *files, "--data-dir", folder) for files in ([], [file]))
    assert (stored["runs"]["failed"], stored["checks"]["recall"]["value"]) == (20, 0)
    assert stored["checks"] == afresh["checks"]
    for files in ([], [file]):
        [risk] = printed("learn", *files, "--data-dir", folder, "--output", tmp_path / "model")["risk"]
        assert (risk["labels"]["failed"], risk["accuracy"]["auc"]) == (20, 1)


@pytest.mark.parametrize("second", [["--data-dir", "b"], ["--data-dir=b"]])
def test_a_repeated_data_dir_is_refused(second):
    result = command("report", "--data-dir", "a", *second)
    assert (result.exit_code, "more than once" in result.stderr) == (2, True)


def test_a_run_with_a_value_that_cannot_be_read_back_costs_only_itself(replica):
    odd, sound = evaluation(cascade=Cascade(math.nan, 0, False)), evaluation()
    replica.save(odd, sound)
    replica.writer.add_outcomes([ReportedOutcome(odd.trace_id, 1.0)])
    assert read_feed(replica) == [(None, "ok")]
    replica.writer.tick()
    with replica.read() as history:
        assert [stored.evaluation for stored in history.runs().runs] == [sound]
