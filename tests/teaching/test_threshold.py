"""An agent's threshold is fitted to its labels, and used only if it wins on held-out ones."""

from random import Random

import pytest

from otel_paef.judge.corrections import Correction
from otel_paef.judge.fitted_threshold import fit_threshold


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
