"""Every loss keeps the promises of `Loss`, on which the proofs rest."""

import numpy as np
import pytest

from flipbound.evidence.audit.losses import LOSSES

VALUES = {
    "ridge": lambda label, scores: (scores - label) ** 2 / 2,
    "logistic": lambda label, scores: np.logaddexp(0, -label * scores),
    "squared_hinge": lambda label, scores: np.maximum(0, 1 - label * scores) ** 2,
}
STEP = 0.01
SCORES = np.arange(-12, 12, STEP) + STEP / 3  # so that none is at a kink

pytestmark = [
    pytest.mark.parametrize("loss", LOSSES.values(), ids=list(LOSSES)),
    pytest.mark.parametrize("label", [-1.0, 1.0]),
]


def derivative(function):
    return (function(SCORES + 1e-6) - function(SCORES - 1e-6)) / 2e-6


def test_its_derivatives_and_limits(loss, label):
    slopes, curvatures = loss.slope(label, SCORES), loss.curvature(label, SCORES)
    assert VALUES[loss.name](label, 0.0) == pytest.approx(loss.at_zero)
    assert slopes == pytest.approx(derivative(lambda scores: VALUES[loss.name](label, scores)), abs=1e-6)
    assert curvatures == pytest.approx(derivative(lambda scores: loss.slope(label, scores)), abs=1e-6)
    assert np.array(loss.derivatives(label, SCORES)) == pytest.approx(np.array([slopes, curvatures]), abs=1e-15)
    assert 0 <= curvatures.min() <= curvatures.max() <= loss.greatest_curvature
    assert np.abs(slopes).max() <= loss.greatest_slope


def test_a_slope_moves_no_more_than_its_error(loss, label):
    slopes = loss.slope(label, SCORES)
    for error in (-2, -1e-3, 1e-3, 2):
        assert (
            np.abs(loss.slope(label, SCORES + error) - slopes) <= loss.slope_error(slopes, abs(error)) + 1e-14
        ).all()


def test_the_least_curvature_and_secant_of_a_range(loss, label):
    for low, start, high in np.sort(np.random.default_rng(0).normal(0, 3, (50, 3))):
        scores = np.linspace(low, high, 200)
        assert loss.least_curvature(label, scores[0], scores[-1]) <= loss.curvature(label, scores).min()
        secants = (loss.slope(label, scores) - loss.slope(label, start)) / (scores - start)
        assert min(secants[0], secants[-1]) <= secants.min() + 1e-9


def test_a_tilted_energy_is_convex_on_its_span_and_on_one_interval_only(loss, label):
    for pivot in np.linspace(-9, 9, 73):
        low, high = loss.convex_span(np.array(label), np.array(pivot))
        bends, middles = np.diff((SCORES - pivot) * loss.slope(label, SCORES), 2), SCORES[1:-1]
        assert (bends[(low < middles - STEP) & (middles + STEP < high)] > -1e-12).all()
        convex, concave = middles[bends > 1e-12], middles[bends < -1e-12]
        inner = np.append(convex, middles[(low < middles - STEP) & (middles + STEP < high)])
        assert not ((inner.min() < concave) & (concave < inner.max())).any()


def test_a_change_in_slope_is_monotone_between_the_kinks(loss, label):
    for old, new in [(1, 1), (1, 3), (3, 1), (1, 0)]:
        drops = old * loss.slope(label, SCORES) - new * loss.slope(-label, SCORES)
        for piece in np.split(drops, np.searchsorted(SCORES, loss.kinks)):
            assert (np.diff(piece) > -1e-12).all() or (np.diff(piece) < 1e-12).all()


@pytest.mark.allowance("audit/losses.py", "[expit(knots[0]), ", "[0, ")
@pytest.mark.allowance("audit/losses.py", "expit(-knots[-1])", "0")
def test_between_its_knots_a_slope_stays_near_its_chord(loss, label):
    edges = [-1000, *loss.knots, 1000]
    for low, high, error in zip(edges, edges[1:], loss.chord_errors, strict=False):
        slopes = loss.slope(np.array(label), np.linspace(low, high, 999))
        assert np.abs(slopes - np.linspace(slopes[0], slopes[-1], 999)).max() <= error + 1e-9
