"""An agent's fitted threshold, and the runs whose labels would teach most."""

from dataclasses import replace
from random import Random

import pytest

from otel_paef.judge.corrections import Correction
from otel_paef.judge.fitted_threshold import fit_threshold
from otel_paef.judge.settings import JudgeSettings
from otel_paef.store.editor import edit_history
from otel_paef.store.review import review_order
from tests.monitoring.shop import at, evaluated
from tests.problems.support import trips, write
from tests.store.conftest import replica, url  # noqa: F401
from tests.support.commands import command, printed
from tests.support.judge import opinion, scripted_judge
from tests.support.sidecar import embedded
from tests.support.sink import eventually


def labelled(bad, good, **fields):
    runs = [(True, chance) for chance in bad] + [(False, chance) for chance in good]
    return [
        Correction(f"{n:032x}", is_bad, chance > 0.85, False, chance, "r", "", "", "")._replace(**fields)
        for n, (is_bad, chance) in enumerate(runs)
    ]


@pytest.mark.parametrize(
    ("bad", "good", "threshold"), [([0.6] * 12, [0.1] * 12, 0.55), ([0.99] * 12, [0.9] * 8 + [0.1] * 4, 0.9)]
)
def test_it_moves_no_further_than_the_labels_ask(bad, good, threshold):
    fitted = fit_threshold(labelled(bad, good), "r", 0.85)
    assert (fitted.threshold, fitted.wrong_after) == (threshold, 0)


@pytest.mark.parametrize(
    "labels",
    [
        pytest.param(labelled([0.6] * 9, [0.1] * 40), id="too few"),
        pytest.param(labelled([0.95] * 20 + [0.6] * 3, [0.1] * 20), id="a gain that may be luck"),
        pytest.param(labelled([0.5] * 30, [0.9] * 10), id="only mistakes are labelled"),
        pytest.param(labelled([0.6] * 20, [0.1] * 20, reader="another"), id="another judge"),
        pytest.param(labelled([0.6] * 20, [0.1] * 20, by_rule=True), id="failed by rules"),
    ],
)
def test_the_configured_one_stays(labels):
    assert fit_threshold(labels, "r", 0.85) is None


def test_labels_that_are_noise_seldom_move_it():
    random = Random(0)
    noise = (labelled(*([random.random() for _ in range(30)] for _ in "ab")) for _ in range(200))
    assert sum(fit_threshold(labels, "r", 0.85) is not None for labels in noise) <= 10


def sixty_percent(asked):
    return opinion(0.6 if "me, flown" in asked.raw_briefing else 0.1, 1)


def test_serve_and_analyze_use_it_and_report_says_so_until_one_is_set(tmp_path):
    data, later = tmp_path / "data", write(tmp_path / "later.pb", "flown", start=100)

    def report():
        return printed("report", "--data-dir", data)

    with scripted_judge(sixty_percent) as server:
        judge = JudgeSettings(url=server.url, model="scripted")
        with embedded(data, sections={"judge": judge}, settle=0.1) as sidecar:
            sidecar.send(trips(*["flown", "fine"] * 12))
            eventually(lambda: report()["judged"] == 24)
            with edit_history(data) as editor:
                for number in range(24):
                    editor.label(f"{number + 1:032x}", "good" if number % 2 else "bad")
            [used] = eventually(lambda: report()["fitted_thresholds"])
            sidecar.send(later.read_bytes())
            eventually(lambda: report()["verdicts"]["failed"] == 13)
        assert "0.55, not 0.85" in command("report", "--data-dir", data).stdout
        assert printed("analyze", later, *server.flags, "--data-dir", data)["totals"]["failed"] == 1

        explicit = replace(judge, agent_thresholds={used["service"]: 0.7})
        with embedded(data, sections={"judge": explicit}):
            eventually(lambda: not report()["fitted_thresholds"])


def test_review_starts_with_the_runs_that_the_judge_was_unsure_of(replica):  # noqa: F811
    def run(minute, chance, risk=None):
        return at(minute, evaluated(), judge_chance=chance, risk=risk, score=5.0)

    wanted = run(1, 0.7), run(2, 0.4, 0.1), run(3, 0.02, 0.9), run(4, None, 0.5)
    replica.save(*wanted[::-1], run(5, 0.02))
    with replica.read() as history:
        listed, everything = history.riskiest(), history.runs().runs
    assert tuple(each.evaluation.trace_id for each in listed) == tuple(each.trace_id for each in wanted)
    assert tuple(everything[index] for index in review_order(everything)) == listed
    assert "the judge is unsure, 70%" in replica.command("report").stdout
