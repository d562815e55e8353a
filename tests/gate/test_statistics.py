import pytest
from scipy import stats

from otel_paef.gate.statistics import bootstrap_p, fewest_passes, history_limit, permutation_p


@pytest.mark.parametrize(("differences", "p"), [((-1, -1, -1, 0, 0), 0.0102), ((-1, -1, -1, 0, 1), 0.1974)])
def test_bootstrap_matches_the_exact_values(differences, p):
    assert bootstrap_p(differences) == pytest.approx(p, abs=0.015)


def test_bootstrap_ignores_order_and_rounding():
    assert bootstrap_p([0.1, 0.2, -0.3]) == bootstrap_p([-0.3, 0.2, 0.1])
    assert bootstrap_p([0.3 - 0.1 - 0.2] * 20) == 1


def test_history_limit_is_two_sample_deviations_and_needs_five_builds():
    assert history_limit([4.0, 4.1, 3.9, 4.2, 3.8]) == pytest.approx(3.6838, abs=1e-4)
    assert history_limit([4.0, 4.1, 3.9, 4.2]) is None


def test_permutation_of_single_trials_is_the_mid_p_sign_test():
    cases = [([1], [0])] * 7 + [([0], [1])] * 2 + [([1], [1])] * 30
    exact = stats.binom.cdf(1, 9, 0.5) + stats.binom.pmf(2, 9, 0.5) / 2
    assert permutation_p(cases) == pytest.approx(exact, abs=0.01)


def test_permutation_within_one_case_is_the_mid_p_fisher_test():
    exact = stats.hypergeom.cdf(3, 18, 13, 8) + stats.hypergeom.pmf(4, 18, 13, 8) / 2
    assert permutation_p([([1] * 9 + [0], [1] * 4 + [0] * 4)]) == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize(
    ("runs", "rate", "passes"), [(10, 0.3, 0), (10, 0.5, 1), (10, 0.9, 6), (10, 1.0, 10), (2000, 0.5, 936)]
)
def test_fewest_passes_is_the_binomial_quantile(runs, rate, passes):
    assert fewest_passes(runs, rate, 0.002) == passes
