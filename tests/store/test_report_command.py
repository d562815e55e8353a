"""`report` and `relearn`, on a folder that an observer has open."""

import re

import pytest

from otel_paef.measures.settings import MeasureSettings
from otel_paef.model.vocabulary import Category, ToolState
from otel_paef.store.measure_queries import POINTS
from tests.store.traffic import Traffic, run
from tests.support.commands import command, printed
from tests.support.evaluations import START_NS, evaluation, suite
from tests.support.observer import Observer


@pytest.fixture
def live(tmp_path):
    with Observer(data_dir=tmp_path) as observer:
        traffic = Traffic(observer)
        traffic.send([run() for _ in range(100)] + [run(filled={"price"}) for _ in range(50)])
        traffic.send([evaluation(fails_at=1) for _ in range(4)])
        traffic.send([evaluation(fails_at=2, category=Category.VALUE_ERROR, service="[red]\x1b[2J")])
        yield traffic


def test_json(live, tmp_path):
    report = printed("report", "--data-dir", tmp_path)
    assert report["verdicts"] == {"failed": 5, "ok": 150}
    causes = [(f["category"], f["step_name"], f["runs"], len(f["trace_ids"])) for f in report["failures"]]
    assert causes == [("timeout", "find_order", 4, 3), ("value_error", "refund", 1, 1)]
    assert [(alert["mode"], alert["tool"]) for alert in report["alerts"]] == [("FM-2", "lookup")]
    measures = {m["mode"]: m for dimension in report["dimensions"] for m in dimension["measures"]}
    assert (len(report["dimensions"]), len(measures)) == (5, 7)
    assert [reading["score"] for reading in measures["FM-2"]["series"][0]["readings"]] == [1, 1, 0]
    assert measures["FM-5"]["status"] == "not measured"
    assert "paef.hint.impacts" in measures["FM-5"]["needs"]


def test_terminal(live, tmp_path):
    text = command("report", "--data-dir", tmp_path).stdout
    assert "FM-2 silent tool degradation in shop / support / lookup\n      rose 2026" in text
    assert "4 runs  support fails at `find_order`: timeout  new" in text
    assert "[red]\\x1b[2J" in text


def test_measures_with_nothing_to_say_take_one_line_together(live, tmp_path):
    text = command("report", "--data-dir", tmp_path).stdout
    assert re.findall(r"\? (FM-\d)", text) == ["FM-2"]
    assert re.search(r"\nOther measures: .*\d not measured. --measures shows them.\n", text)
    whole = command("report", "--data-dir", tmp_path, "--measures").stdout
    assert "FM-7 proxy goal convergence: not measured" in whole


def test_a_report_is_narrowed_to_a_service(tmp_path):
    with Observer(data_dir=tmp_path) as observer:
        observer.observe(*suite(60, failing=[1, 2]), *suite(3, failing=[0], service="billing"))
        observer.flush()
    report = printed("report", "--data-dir", tmp_path, "--service", "billing")
    assert (report["runs"], [group["service"] for group in report["failures"]]) == (3, ["billing"])
    measures = [measure for dimension in report["dimensions"] for measure in dimension["measures"]]
    assert {series["service"] for measure in measures for series in measure["series"]} == {"billing"}
    assert "service shoppe" in command("report", "--data-dir", tmp_path, "--service", "shoppe").stderr


def test_a_short_period_is_named_only_for_what_is_measured_outside_it(live, tmp_path):
    report = printed("report", "--data-dir", tmp_path, "--until", "2020-01-01")
    needs = {m["mode"]: m["needs"] for dimension in report["dimensions"] for m in dimension["measures"]}
    assert needs["FM-2"].startswith("a longer period")
    assert needs["FM-5"].startswith("paef.hint.attributions")


def test_html(live, tmp_path):
    assert command("report", "--data-dir", tmp_path, "--html", tmp_path / "report.html").exit_code == 0
    assert "find_order" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_since(live, tmp_path):
    assert printed("report", "--data-dir", tmp_path, "--since", "1m")["runs"] == 0
    assert "30m, 6h or 7d" in command("report", "--data-dir", tmp_path, "--since", "yesterday").stderr


@pytest.mark.parametrize(
    "until", ["2026-09-21T14:14", "2026-09-21 14:14:00 UTC", "2026-09-21t14:14:00z", "2026-09-21T16:14+02:00"]
)
def test_until_takes_a_time_as_people_write_it(tmp_path, until):
    with Observer(data_dir=tmp_path) as observer:
        Traffic(observer).send(run(start_ns=START_NS + second * 10**9) for second in range(100))
    assert printed("report", "--data-dir", tmp_path, "--until", until)["runs"] == 40


def test_a_measure_is_not_ok_without_a_baseline_or_beside_failed_calls(tmp_path):
    with Observer(data_dir=tmp_path) as observer:
        traffic, statuses = Traffic(observer), []
        for count in (10, 40, 50, 100):
            traffic.send(run(answer_shape=str(number % 9)) for number in range(count))
            statuses.append((traffic.measure("FM-2").status, traffic.measure("FM-3").status))
        assert statuses == [("learning", "not measured")] * 2 + [("ok", "learning"), ("ok", "ok")]
        traffic.send(run(ToolState.FAILED if number < 13 else ToolState.SUCCESS) for number in range(50))
    text = command("report", "--data-dir", tmp_path).stdout
    assert "Do tools answer in full? FM-2 silent tool degradation: some calls fail" in text
    assert "0 of 50 calls partial, 13 failed\n" in text


def test_a_folder_without_history_is_an_error_and_is_not_created(tmp_path):
    result = command("report", "--data-dir", tmp_path / "absent")
    assert (result.exit_code, "no history in" in result.stderr) == (2, True)
    assert not (tmp_path / "absent").exists()


def test_a_long_series_is_thinned_without_losing_a_flag():
    with Observer(MeasureSettings(window=1)) as observer:
        traffic = Traffic(observer)
        traffic.send(run(ToolState.PARTIAL if i == 301 else ToolState.SUCCESS) for i in range(1000))
        readings = traffic.measure("FM-2").series[0].readings
    assert (len(readings), sum(reading.flagged for reading in readings)) == (POINTS, 1)


def test_relearn_accepts_a_field_that_was_removed_on_purpose(live, tmp_path):
    live.observer.tick()
    assert command("relearn", "--data-dir", tmp_path).exit_code == 2
    assert command("relearn", "--data-dir", tmp_path, "--tool", "lokup").exit_code == 2
    assert (
        command("relearn", "--data-dir", tmp_path, "--tool", "lookup").stdout
        == "Relearning shop / support / lookup\n"
    )
    assert live.send([]) == [("FM-2", False)]
    assert "its baseline was discarded" in command("report", "--data-dir", tmp_path).stdout
    assert live.send(run(filled={"price"}) for _ in range(200)) == []
    assert list(live.observer.profiles().values()) == [{"price"}]
