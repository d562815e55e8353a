from otel_paef.calibration.fitting import LabelledRun, Thresholds, fit
from otel_paef.calibration.labels import Label
from otel_paef.core import stages
from otel_paef.judge.settings import JudgeSettings
from otel_paef.model.judgement import Judgement
from otel_paef.testing import Agent
from otel_paef.testing.spans import TRACE_ID
from otel_paef.verdicts.settings import EvaluationSettings

CONTEXT = stages.Context(EvaluationSettings(), b"key")


def runs_of(name, first_id, good_chance, failed_chance):
    agent = Agent(name=name)
    agent.say("Hello.")
    inspection = stages.inspect(stages.Trace(TRACE_ID, [span.record() for span in agent.spans]), CONTEXT)
    for number in range(first_id, first_id + 60):
        label = Label(trace_id=f"{number:032x}", failed=number % 2 == 0)
        yield LabelledRun(
            label, inspection, CONTEXT, Judgement((), failed_chance if label.failed else good_chance)
        )


def test_agents_on_which_the_judge_differs_get_thresholds_of_their_own():
    runs = [*runs_of("desk", 1, 0.1, 0.4), *runs_of("coder", 101, 0.6, 0.9)]
    fitted = fit(runs, Thresholds({}, JudgeSettings()))
    judge = fitted.thresholds.judge
    assert 0.1 <= judge.threshold_for("", "desk") < 0.4 < 0.6 <= judge.threshold_for("", "coder") < 0.9
    assert (fitted.after["kappa"].value, fitted.recommended) == (1, True)
