"""The judge's groups alert when runs get worse, and not when more of them, or riskier ones, are judged."""

from dataclasses import replace

from otel_paef.model.finding import JUDGE, Finding
from otel_paef.model.vocabulary import Basis, Category
from tests.store.traffic import run


def judged(fails, **fields):
    made = run(fails_at=0 if fails else None, basis=Basis.JUDGE, **fields)
    first, *rest = made.steps
    findings = (Finding(first.span_id, JUDGE, 1.0, Category.FABRICATION, "Made up."),) * fails
    return replace(made, steps=(replace(first, findings=findings), *rest))


def alerts(traffic, runs):
    return [raised for mode, raised in traffic.send(runs) if mode == "regression"]


def with_a_tenth_judged(count):
    return [run() if number % 10 else judged(number % 100 == 0) for number in range(count)]


def test_judging_more_of_the_runs_raises_no_alert_and_worse_runs_do(traffic):
    assert alerts(traffic, with_a_tenth_judged(600)) == []
    assert alerts(traffic, [judged(number % 10 == 0) for number in range(400)]) == []
    assert alerts(traffic, [judged(number % 2 == 0) for number in range(100)]) == [True]


def test_runs_that_were_judged_for_their_risk_raise_no_alert(traffic):
    assert alerts(traffic, [judged(number % 10 == 0) for number in range(400)]) == []
    assert alerts(traffic, [judged(True, judged_for_risk=True) for _ in range(100)]) == []
