import json
from types import SimpleNamespace

import pytest
import yaml

from otel_paef.calibration.fitting import split
from otel_paef.calibration.labels import Label
from tests.judge.support import capture
from tests.support.commands import command
from tests.support.judge import order_checker, scripted_judge


def copies(**scenarios):
    """Traces and labels: each recorded run several times over, under new ids."""
    traces, labels = [], []
    for scenario, count in scenarios.items():
        text, truth = capture("vercel_ai_7", scenario)
        for _ in range(count):
            trace_id = f"{len(labels) + 1:032x}"
            traces.append(text.replace(truth["trace_id"], trace_id))
            labels.append(
                {"trace_id": trace_id} | {key: truth[key] for key in ("failed", "root_cause_span_ids")}
            )
    return "".join(traces), labels


def calibrate(folder, traces, labels, *flags):
    (folder / "traces.jsonl").write_text(traces)
    (folder / "labels.jsonl").write_text("\n".join(map(json.dumps, labels)))
    paths = folder / "traces.jsonl", "--labels", folder / "labels.jsonl"
    return command("calibrate", *paths, *flags)


def lenient(asked):
    """It sees the wrong choice, but gives it a passing 3."""
    return order_checker(asked).replace('ness": 1', 'ness": 3').replace('ness": 2', 'ness": 5')


def shares(figures, *names):
    return [(figures[name]["hits"], figures[name]["cases"]) for name in names]


def test_the_checks_with_and_without_the_judge(tmp_path):
    traces, labels = copies(wrong_value_chosen=2, tool_error_ignored=1, healthy=3, handoff=1)
    labels[2] |= {"failed_span_groups": [labels[2]["root_cause_span_ids"]], "steps_fully_labelled": True}
    labels[-1]["trace_id"] = "f" * 32
    with scripted_judge(order_checker) as server:
        result = json.loads(calibrate(tmp_path, traces, labels, "--json", *server.flags).stdout)
    names = "recall", "false_alarms", "root_cause", "step_recall", "step_precision"
    assert shares(result["checks"], *names) == [(1, 3), (0, 3), (1, 3), (1, 1), (1, 2)]
    assert shares(result["with_judge"], *names) == [(3, 3), (0, 3), (3, 3), (1, 1), (1, 2)]
    assert result["judge"]["kappa_gain"]["value"] == pytest.approx(2 / 3, abs=1e-3)
    assert result["judge"]["runs"] == {"judged": 6}
    assert result["fit"] is None
    assert result["warnings"] == [
        f"1 labelled trace not in the files, and left out (first: {'f' * 32}).",
        "1 trace without a label, left out.",
    ]


def test_fitted_thresholds_work_when_pasted_and_the_judge_is_paid_once(tmp_path, monkeypatch):
    monkeypatch.setenv("PAEF_JUDGE_METHOD", "step")
    traces, labels = copies(wrong_value_chosen=10, healthy=10)
    with scripted_judge(lenient) as server:
        printed = calibrate(tmp_path, traces, labels, *server.flags).stdout
        suggestion = printed[printed.index("evaluation:") :]
        (tmp_path / "paef.yaml").write_text(suggestion + "judge: {cache_size: 0}")
        server.asked.clear()
        flags = "--json", "--config", str(tmp_path / "paef.yaml"), *server.flags
        result = json.loads(calibrate(tmp_path, traces, labels, *flags).stdout)
    assert "Thresholds fitted on 10 runs: PARAMGEN 2.5 to 3.5. On the other 10:" in printed
    assert yaml.safe_load(suggestion)["evaluation"]["thresholds"]["PARAMGEN"] == 3.5
    assert shares(result["with_judge"], "recall", "false_alarms") == [(10, 10), (0, 10)]
    assert (result["fit"]["thresholds"], result["fit"]["recommended"]) == (result["thresholds"], False)
    assert len(server.asked) == 10 * 6 + 10 * 7


def test_thresholds_that_suit_only_the_fitting_half_are_not_recommended(tmp_path, monkeypatch):
    monkeypatch.setenv("PAEF_JUDGE_METHOD", "step")
    _, labels = copies(wrong_value_chosen=10, healthy=10)
    fitting, held_out = split([SimpleNamespace(label=Label(**label)) for label in labels])
    assert [run.label.failed for run in fitting] == [run.label.failed for run in held_out]
    # In the held-out half, the runs that the judge dislikes are the ones labelled as passed.
    traces = ""
    for half, disliked in ((fitting, True), (held_out, False)):
        for run in half:
            text, truth = capture(
                "vercel_ai_7", "wrong_value_chosen" if run.label.failed is disliked else "healthy"
            )
            traces += text.replace(truth["trace_id"], run.label.trace_id)
    with scripted_judge(lenient) as server:
        fit = json.loads(calibrate(tmp_path, traces, labels, "--json", *server.flags).stdout)["fit"]
    assert fit["thresholds"]["PARAMGEN"] == 3.5
    assert (fit["kappa_gain"]["value"], fit["recommended"]) == (-1, False)


def test_a_judge_that_missed_runs_is_called_out(tmp_path):
    with scripted_judge(lambda asked: "junk") as server:
        result = calibrate(tmp_path, *copies(healthy=1), *server.flags)
    assert "The judge missed 1 run" in result.stdout
    assert "not measured" in result.stdout


def test_labels_for_other_traces_are_an_error_that_costs_nothing(tmp_path):
    with scripted_judge() as server:
        result = calibrate(
            tmp_path, copies(healthy=1)[0], [{"trace_id": "f" * 32, "failed": True}], *server.flags
        )
    assert (result.exit_code, server.asked) == (2, [])
    assert "the trace ids do not match" in result.stderr


def unsure(asked):
    """It sees the wrong choice, but gives it a chance below the default threshold."""
    return order_checker(asked).replace("0.9}", "0.5}")


def test_the_judges_threshold_is_fitted_and_works_when_pasted(tmp_path):
    traces, labels = copies(wrong_value_chosen=10, healthy=10)
    with scripted_judge(unsure) as server:
        printed = calibrate(tmp_path, traces, labels, *server.flags).stdout
        suggestion = printed[printed.index("judge:\n") :]
        (tmp_path / "paef.yaml").write_text(suggestion)
        flags = "--json", "--config", str(tmp_path / "paef.yaml"), *server.flags
        result = json.loads(calibrate(tmp_path, traces, labels, *flags).stdout)
    assert yaml.safe_load(suggestion) == {"judge": {"threshold": 0.25}}
    assert result["judge_thresholds"] == {"threshold": 0.25, "agent_thresholds": {}}
    assert shares(result["with_judge"], "recall", "false_alarms") == [(10, 10), (0, 10)]
