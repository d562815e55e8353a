import pytest

from otel_paef import sdk
from otel_paef.judge.settings import JudgeSettings
from otel_paef.risk.model_file import GIVEN, LEARNED
from otel_paef.risk.settings import RiskSettings
from otel_paef.sidecar import learning
from otel_paef.store.editor import edit_history
from otel_paef.store.examples import LabelCounts
from tests.risk.support import is_careless, trace_id, traces, write_labelled
from tests.support.commands import command, printed
from tests.support.judge import opinion, scripted_judge
from tests.support.sidecar import embedded
from tests.support.sink import eventually

CARELESS, CAREFUL = 300, 301


def finds_carelessness(asked):
    return opinion(0.9, 1) if "guess_price" in asked.raw_briefing else opinion(0.05)


def risks(sidecar, *numbers):
    sidecar.send(traces(numbers))
    sidecar.flush()
    by_trace = {evaluation.trace_id: evaluation.risk for evaluation in sidecar.evaluations}
    return [by_trace[trace_id(number)] for number in numbers]


def wait_for_risk(sidecar):
    numbers = iter(range(1000, 10**6))
    eventually(lambda: risks(sidecar, next(numbers)) != [None])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    result = command("learn", *write_labelled(folder, range(60)), "--output", folder / "model.json")
    assert result.exit_code == 0, result.output
    assert "AUC 1.00" in result.stdout
    return folder / "model.json"


@pytest.fixture
def new_runs(tmp_path):
    (tmp_path / "new.pb").write_bytes(traces([CARELESS, CAREFUL]))
    return tmp_path / "new.pb"


def test_analyze_puts_the_risk_on_the_top_span_and_changes_nothing_else(model, new_runs, tmp_path):
    other_key = {"PAEF_HASH_KEY": "not the key of learn"}
    rated = printed("analyze", new_runs, "--risk-model", model, "-o", tmp_path / "out", env=other_key)["runs"]
    careless, careful = (each.pop("risk") for each in rated)
    assert careless > 0.8 > 0.2 > careful
    assert rated == printed("analyze", new_runs)["runs"]
    assert (tmp_path / "out").read_text().count('"paef.trace.risk"') == 2
    assert f"{trace_id(CARELESS)}  risk 0.9" in command("analyze", new_runs, "--risk-model", model).stdout


def test_the_model_holds_no_content_and_is_the_same_each_time(model, tmp_path):
    command("learn", *write_labelled(tmp_path, range(60)), "--output", tmp_path / "again")
    assert (tmp_path / "again").read_text() == model.read_text()
    assert "A-10" not in model.read_text()
    assert "broken" not in model.read_text()


def test_with_too_little_learn_says_so_and_writes_a_model_that_gives_no_risk(new_runs, tmp_path):
    result = command("learn", *write_labelled(tmp_path, range(9)), "--output", tmp_path / "model")
    assert (result.exit_code, "too little to learn from" in result.stdout) == (0, True)
    runs = printed("analyze", new_runs, "--risk-model", tmp_path / "model")["runs"]
    assert ["risk" in each for each in runs] == [False, False]


def test_learn_refuses_labels_of_other_traces_and_never_overwrites_its_input(new_runs, tmp_path):
    taught, _, labels = write_labelled(tmp_path, range(3))
    assert "do not match" in command("learn", new_runs, "--labels", labels, "-o", tmp_path / "model").stderr
    assert "one of the inputs" in command("learn", taught, "--labels", labels, "-o", labels).stderr


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda text: text[:200], "cut short"),
        (lambda text: "[]", "not a risk model"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "another version"),
        (lambda text: text.replace('"intercept": ', '"intercept": NaN, "was": '), "damaged"),
        (lambda text: text.replace('"intercept": ', '"intercept": 1e300, "was": '), "damaged"),
    ],
)
def test_a_bad_model_file_is_refused_with_its_cause(model, new_runs, tmp_path, spoil, complaint):
    (tmp_path / "bad").write_text(spoil(model.read_text()))
    result = command("analyze", new_runs, "--risk-model", tmp_path / "bad")
    assert (result.exit_code, complaint in result.stderr) == (2, True)


def test_on_files_a_short_budget_is_kept_for_risky_runs_that_come_last(model, tmp_path):
    numbers = [number for number in range(300, 360) if not is_careless(number)] + list(range(360, 390, 3))
    (tmp_path / "new.pb").write_bytes(traces(numbers))
    limits = {"PAEF_JUDGE_TOKENS_PER_HOUR": "24000", "PAEF_JUDGE_REPLY_TOKENS": "50"}
    limits["PAEF_JUDGE_CONCURRENCY"] = "1"
    with scripted_judge(finds_carelessness) as judge:
        analysis = ["analyze", tmp_path / "new.pb", *judge.flags]
        assert printed(*analysis, env=limits)["totals"]["failed"] < 8  # an even sample
        planned = printed(*analysis, "--risk-model", model, env=limits)
    assert planned["totals"]["failed"] >= 8  # of 10: the draws among the others may overspend a little
    assert planned["judge"]["runs"]["over_budget"] > 20
    assert min(each.get("judge_inclusion", 1) for each in planned["runs"]) < 0.5


def test_serve_uses_a_given_model_and_report_shows_it_while_it_is_in_use(model, tmp_path):
    with embedded(tmp_path, sections={"risk": RiskSettings(model)}) as sidecar:
        careless, careful = risks(sidecar, CARELESS, CAREFUL)
    assert careless > 0.8 > 0.2 > careful
    assert "guess_price" in command("report", "--data-dir", tmp_path).stdout
    with embedded(tmp_path):
        assert not (tmp_path / GIVEN).exists()


def test_serve_learns_from_outcomes_and_labels_and_remembers_after_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "CHECK_SECONDS", 0.05)
    with embedded(tmp_path) as sidecar:
        assert set(risks(sidecar, *range(60))) == {None}
        with edit_history(tmp_path) as editor:
            for number in range(0, 30, 3):
                editor.label(trace_id(number), "bad")
        # The first ten failures are reported as correct, and the labels outrank that.
        outcomes = [{"trace_id": trace_id(n), "correctness": int(n < 30 or n % 3 > 0)} for n in range(60)]
        sdk.report_outcomes(outcomes, endpoint=sidecar.http_url)
        wait_for_risk(sidecar)
    [shown] = printed("report", "--data-dir", tmp_path)["risk"]
    assert (shown["labels"], shown["accuracy"]["auc"]) == ({"failed": 20, "good": 40, "from_judge": 0}, 1)

    monkeypatch.setattr(learning, "CHECK_SECONDS", 600)
    with embedded(tmp_path) as sidecar:
        careless, careful = risks(sidecar, CARELESS, CAREFUL)
    assert careless > 0.8 > 0.2 > careful


def test_serve_learns_from_the_judge_after_finding_its_model_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "CHECK_SECONDS", 0.05)
    (tmp_path / LEARNED).write_text("{")
    with (
        scripted_judge(finds_carelessness) as judge,
        embedded(tmp_path, sections={"judge": JudgeSettings(judge.url, "scripted")}) as sidecar,
    ):
        risks(sidecar, *range(60))
        wait_for_risk(sidecar)
        careless, careful = risks(sidecar, CARELESS, CAREFUL)
    assert careless > 0.7 > 0.3 > careful


def test_a_fit_is_due_when_labels_grow_fast_or_have_changed_for_long():
    fitted = LabelCounts(100, 100, 30, 100)
    assert not learning.is_due(LabelCounts(), LabelCounts(5, 5, 2, 5), 1e6)
    assert not learning.is_due(fitted, fitted, 1e6)
    assert not learning.is_due(fitted, fitted._replace(bad=31), 10)
    assert learning.is_due(fitted, fitted._replace(bad=31), learning.REFIT_SECONDS)
    assert learning.is_due(fitted, LabelCounts(150, 150, 40, 150), 10)
