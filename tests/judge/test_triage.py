import asyncio
import random
from dataclasses import replace

import pytest

from otel_paef.core import stages
from otel_paef.judge.inquiry import prepare
from otel_paef.judge.judge import Judge
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.triage import Triage, is_drawn
from otel_paef.testing import Agent
from otel_paef.testing.marks import KEY
from otel_paef.testing.spans import TRACE_ID
from otel_paef.verdicts.settings import EvaluationSettings
from tests.support.judge import scripted_judge


def after(risks, limit, clock=lambda: 0):
    triage = Triage(limit, clock)
    for risk in risks:
        triage.expect(risk, 100)
    return triage


def test_every_run_is_judged_while_the_budget_covers_them_or_is_lifted():
    assert after([0.1] * 10, 1000).inclusion(0.1) is None
    assert after([0.1] * 11, 0).inclusion(0.1) is None
    assert after([0.1] * 11, 1000).inclusion(0.1) < 1


def test_a_short_budget_goes_to_the_riskiest_and_a_tenth_to_all_alike():
    draws = random.Random(0)
    risks = [draws.random() for _ in range(1000)]
    triage = after(risks, 20_000)
    assert (triage.inclusion(0.9), triage.inclusion(0.7)) == (1, triage.inclusion(0.0))
    assert triage.inclusion(0.0) == pytest.approx(0.02, rel=0.05)
    assert 19_000 < sum(100 * triage.inclusion(risk) for risk in risks) <= 20_000


def test_runs_without_a_risk_are_sampled_evenly():
    assert after([None] * 1000, 20_000).inclusion(None) == pytest.approx(0.2, rel=0.05)


def test_it_learns_what_runs_really_cost():
    triage = after([None] * 10, 1000)
    triage.paid(100, 200)
    assert triage.inclusion(None) == pytest.approx(0.5, rel=0.05)


def test_demand_is_forgotten_after_an_hour():
    now = [0]
    triage = after([0.9] * 100, 1000, lambda: now[0])
    now[0] = 3700
    triage.expect(0.1, 100)
    assert triage.inclusion(0.1) is None


def test_the_budgets_draw_is_independent_of_the_sample():
    sampled = [trace for trace in map(str, range(4000)) if is_drawn(trace, 0.25)]
    assert sum(is_drawn(trace, 0.25, b"budget") for trace in sampled) == pytest.approx(250, abs=50)


def test_only_a_run_that_chance_alone_would_not_have_chosen_counts_as_judged_for_its_risk():
    async def judgements(url, inquiries):
        judge = Judge(JudgeSettings(url, "scripted", tokens_per_hour=400_000, cache_size=0, concurrency=1))
        judge.plan(inquiries + [replace(inquiries[0], risk=0.1)] * 800)
        found = [await judge.assess(inquiry) for inquiry in inquiries]
        await judge.aclose()
        return found

    agent = Agent()
    agent.say("Hello.")
    part = stages.Trace(TRACE_ID, [span.record() for span in agent.spans])
    graph = stages.inspect(part, stages.Context(EvaluationSettings(), KEY)).graph
    inquiry = prepare(graph, (), JudgeSettings(), risk=0.9)
    with scripted_judge() as server:
        found = asyncio.run(judgements(server.url, [replace(inquiry, trace_id=str(n)) for n in range(60)]))
    assert {judgement.inclusion for judgement in found} == {1}
    assert 0 < sum(not judgement.for_risk for judgement in found) < 10
