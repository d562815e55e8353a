import pytest

from otel_paef.calibration.accuracy import AccuracyCounts, figures, kappa_gain, wilson

NOTHING = AccuracyCounts(*[0] * len(AccuracyCounts._fields))


def runs(**cells):
    return [NOTHING._replace(**{cell: 1}) for cell, count in cells.items() for _ in range(count)]


@pytest.mark.parametrize(("hits", "cases", "interval"), [(0, 10, (0, 0.2775)), (7, 20, (0.1812, 0.5671))])
def test_intervals_of_rates_are_wilsons(hits, cases, interval):
    assert wilson(hits, cases)[1:3] == pytest.approx(interval, abs=1e-4)


def test_figures_of_a_known_table():
    found = figures(runs(caught=20, missed=5, false_alarms=10, rightly_quiet=15))
    assert [found[name].value for name in ("recall", "false_alarms", "kappa")] == pytest.approx(
        [0.8, 0.4, 0.4]
    )
    # The large-sample interval is 0.15 to 0.65.
    assert found["kappa"][1:3] == pytest.approx((0.15, 0.65), abs=0.05)


def test_a_small_perfect_sample_is_no_certainty():
    kappa = figures(runs(caught=5, rightly_quiet=5))["kappa"]
    assert kappa.value == 1
    assert kappa.low < 0.7


def test_what_the_labels_do_not_allow_is_not_measured():
    found = figures(runs(caught=3, missed=1))
    assert [name for name, figure in found.items() if figure] == ["recall"]


def test_steps_that_fail_together_widen_the_interval():
    def recall(*found):
        return figures([NOTHING._replace(failing_steps=10, failing_steps_found=n) for n in found])[
            "step_recall"
        ]

    together, apart = recall(10, 0, 10, 0), recall(5, 5, 5, 5)
    assert together.value == apart.value == 0.5
    assert together.low < apart.low - 0.1


@pytest.mark.parametrize(("gained", "real"), [(1, False), (15, True)])
def test_a_gain_must_be_more_than_chance(gained, real):
    before = runs(missed=20, rightly_quiet=20)
    gain = kappa_gain(before, runs(caught=gained, missed=20 - gained, rightly_quiet=20))
    assert gain.value == pytest.approx(gained / 20)
    assert (gain.low > 0) == real
