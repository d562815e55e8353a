import random

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import mannwhitneyu

from otel_paef.model.results import Features
from otel_paef.risk import learning
from otel_paef.risk.learning import learn
from otel_paef.risk.model import AgentKey
from otel_paef.risk.regression import LogisticRegression
from otel_paef.risk.validation import accuracy
from tests.risk.support import DESK, examples, features

SIBLING = AgentKey("shop", "returns")


def withheld(model):
    return {entry.agent: entry.withheld for entry in model.agents}


def test_it_learns_what_goes_with_failure_and_only_for_that_agent():
    model = learn(examples(120))
    assert model.risk(DESK, features(refund=1)) > 0.6 > 0.4 > model.risk(DESK, features(noise1=1))
    assert model.agents[0].accuracy.auc > 0.8
    assert next(iter(model.agents[0].heaviest)) == "tool:refund"
    assert model.risk(SIBLING, features(refund=1)) is None


def test_shuffled_labels_give_no_risk():
    taught = examples(120)
    for seed in range(10):
        labels = random.Random(seed).sample([example.failed for example in taught], len(taught))
        model = learn([example._replace(failed=label) for example, label in zip(taught, labels, strict=True)])
        assert withheld(model) == {"desk": learning.NO_BETTER_THAN_CHANCE}
        assert model.risk(DESK, features(refund=1)) is None


@pytest.mark.parametrize("taught", [examples(15), examples(90, failed=False), examples(90, failed=True)])
def test_too_few_failed_or_good_runs_give_no_risk(taught):
    assert withheld(learn(taught)) == {"desk": learning.TOO_FEW_LABELS}


def test_knowing_a_request_by_heart_is_not_accuracy():
    def repeats(request):
        own = [e._replace(features=features(**{f"only_{n}": 1})) for n, e in enumerate(examples(30))]
        return [e._replace(request=request(e, copy)) for e in own for copy in range(8)]

    assert withheld(learn(repeats(lambda example, _: example.request)))["desk"]
    assert not withheld(learn(repeats(lambda example, copy: f"{example.request} {copy}")))["desk"]


def test_a_few_requests_are_too_few_but_a_job_with_one_fixed_request_can_be_learned():
    few = [example._replace(request=f"r{number % 4}") for number, example in enumerate(examples(120))]
    assert withheld(learn(few)) == {"desk": learning.TOO_FEW_REQUESTS}
    assert withheld(learn(examples(120, request="Run the nightly job."))) == {"desk": None}


def test_an_agent_with_few_labels_borrows_from_its_sibling():
    few = examples(15, SIBLING, agreement=1)
    assert learn(few).risk(SIBLING, features(refund=1)) is None
    assert learn(examples(120) + few).risk(SIBLING, features(refund=1)) > 0.6


def test_a_good_sibling_does_not_vouch_for_an_agent_that_cannot_be_learned():
    found = [withheld(learn(examples(200) + examples(200, SIBLING, 0.5, seed))) for seed in range(8)]
    assert found.count({"desk": None, "returns": learning.NO_BETTER_THAN_CHANCE}) >= 7  # one passes by luck


def test_labels_outrank_a_judge_that_says_the_opposite():
    model = learn(examples(150) + examples(150, agreement=0.1, seed=1, by_judge=True))
    assert model.risk(DESK, features(refund=1)) > model.risk(DESK, features())
    assert model.agents[0].judged == 150


def test_the_model_gives_the_regressions_own_scores():
    taught = [
        e._replace(features=Features((*e.features.names, "trouble:calls"), (*e.features.values, n % 7)))
        for n, e in enumerate(examples(60) + examples(60, SIBLING))
    ]
    regression, everything = LogisticRegression(taught), np.ones(len(taught), dtype=bool)
    fitted = expit(regression.log_odds(regression.fit(everything), everything))
    model = learn(taught)
    assert [model.risk(e.agent, e.features) for e in taught] == pytest.approx(fitted, abs=1e-3)


def test_the_auc_agrees_with_scipy_and_repeats_make_it_no_surer():
    draws = np.random.default_rng(0)
    failed = draws.random(200) < 0.3
    scores = np.round(draws.normal(failed * 0.3), 1)
    once = accuracy(scores, failed, np.ones(200), np.arange(200))
    pairs = failed.sum() * (~failed).sum()
    assert once.auc == pytest.approx(mannwhitneyu(scores[failed], scores[~failed])[0] / pairs, abs=1e-4)
    repeated = accuracy(*(np.tile(each, 9) for each in (scores, failed, np.ones(200), np.arange(200))))
    assert repeated.standard_error == pytest.approx(once.standard_error, rel=0.15)


def test_accuracy_allows_for_the_budgets_choice_of_runs():
    everyone = examples(6000, by_judge=True)
    risky = [example for example in everyone if "tool:refund" in example.features.names]
    others = [e._replace(inclusion=0.1) for e in everyone if "tool:refund" not in e.features.names]
    chosen = risky + random.Random(0).sample(others, len(others) // 10)
    uncorrected = learn([example._replace(inclusion=1.0) for example in chosen])
    assert learn(chosen).agents[0].accuracy.auc == pytest.approx(0.9, abs=0.04)
    assert uncorrected.agents[0].accuracy.auc < 0.84
