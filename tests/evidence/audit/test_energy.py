"""Each step of the energy proof, against true energies and true minimisers."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest
from precise import at_most, inverse, lossy, neighbours, precise, rounded
from scipy import sparse
from truth import (
    Truth,
    blur_images,
    blur_scores,
    clean_fit,
    covered_fits,
    keep_only,
    problem_of,
    random_problem,
    scaled_problem,
    sets,
    slope,
    standardised,
)

from flipbound import VerificationError
from flipbound.evidence.audit.energy import certificate, gains, minorants, reach, supply, terms
from flipbound.evidence.audit.energy.certificate import EnergyBounds, Tilt, distance
from flipbound.evidence.audit.energy.gains import ChosenLines, Slopes
from flipbound.evidence.audit.energy.minorants import Cuts, Minorants
from flipbound.evidence.audit.energy.reach import Reach, Shell
from flipbound.evidence.audit.energy.supply import Level
from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.losses import LOSSES
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.questions import Halfspace

in_terms = partial(pytest.mark.allowance, "audit/energy/terms.py")
in_minorants = partial(pytest.mark.allowance, "audit/energy/minorants.py")
in_reach = partial(pytest.mark.allowance, "audit/energy/reach.py")
in_supply = partial(pytest.mark.allowance, "audit/energy/supply.py")
in_gains = partial(pytest.mark.allowance, "audit/energy/gains.py")
in_exclusion = partial(pytest.mark.allowance, "audit/energy/certificate.py")
ONE, ZERO, WIDEST = np.ones(1), np.zeros(1), 1000.0


def terms_of(problem, hyperplane):
    return Terms.of(problem.objective, problem.threat, np.array(hyperplane, float))


def level_of(problem, hyperplane, energy, pooled=False):
    """With the one energy alone."""
    around = terms_of(problem, hyperplane)
    return Level(
        problem, Reach.by_ellipsoid(around, WIDEST, energy, WIDEST * around.units, None), energy, energy, pooled
    )


def true_energy(problem, hyperplane, step, tilt=0.0):
    truth, hyperplane, step = Truth(problem), precise(hyperplane), precise(step)
    return (step + tilt) @ (truth.gradient(hyperplane + step) - truth.gradient(hyperplane))


def assert_residual_bounded(problem, hyperplane, step):
    """The true gradient after a step differs by at most the residual from what the terms make of that step."""
    around, truth, step = terms_of(problem, hyperplane), Truth(problem), precise(step)
    merged, X = around.merged, precise(around.merged.X)
    before, after = (slope(truth.loss, merged.y, precise(around.scores) + u) for u in (0, X @ step))
    modelled = (merged.weights * (after - before)) @ X + truth.penalty * step
    assert at_most(abs(truth.gradient(hyperplane + step) - modelled), around.residual)


@in_terms("np.abs(gradient[0]) + ", "")
@in_terms(" + 4 * errors[0]", "")
def test_the_residual_bounds_the_gradient_at_the_reference():
    rng = np.random.default_rng(0)
    for _ in range(10):
        assert_residual_bounded(random_problem(rng, penalty=1e9 / 7), rng.standard_normal(1), ZERO)


@in_terms("objective.rounding * ((merged.weights * slopes) @ merged.magnitudes)", "0")
def test_the_residual_allows_for_the_weights_of_merged_rows():
    problem = problem_of(np.ones(3001), np.arange(3001) < 3000, weights=np.append(lossy(3000), 1))
    assert_residual_bounded(problem, ZERO, ZERO)


@in_terms("heaviest * objective.loss.greatest_curvature", "0")
def test_the_residual_allows_for_errors_of_scores_that_only_matter_after_a_step(monkeypatch):
    blur_scores(monkeypatch, np.random.default_rng(0), 1e-3)
    assert_residual_bounded(problem_of([1], [1], "logistic", penalty=0.0), 20 * ONE, -20 * ONE)


def assert_under_energy(problem, hyperplane, side):
    metric = terms_of(problem, hyperplane).metric(np.full((2, len(problem.y) + 1), side))
    for step in (-side, side):
        assert at_most((step / precise(metric.T)) ** 2, true_energy(problem, hyperplane, [step]))


@in_terms("FORMULA_ERROR * (1 + np.abs(self.scores) + np.abs(row_ends))", "0")
def test_the_metric_allows_for_slopes_that_differ_only_in_their_last_digits():
    for score in np.linspace(-33, -30, 10):
        assert_under_energy(problem_of([1], [1], "logistic", penalty=1e-20), [score], 0.1)


@in_terms("penalty * (1 - SLACK)", "penalty")
@in_terms("secants * (1 - SLACK)", "secants")
@pytest.mark.parametrize("penalty", [0, 1e20])
def test_slack_covers_the_last_digits_of_the_metric(monkeypatch, penalty):
    keep_only(monkeypatch, terms, "SLACK")
    for weight in np.random.default_rng(0).random(10):
        assert_under_energy(problem_of([1], [1], weights=weight, penalty=penalty * weight), [0.1], 0.7)


def assert_cut_holds(problem, hyperplane, side, tilt, point, steps):
    around = terms_of(problem, hyperplane)
    lines = Minorants(around, np.full((2, len(around.units)), side), tilt, np.ones_like(tilt))
    cut = lines.cuts(np.ones_like(point)[None], point[None])
    for step in precise(steps):
        slopes = precise(cut.scales[0]) - cut.residuals[0]
        line = slopes @ step - abs(step) @ cut.residual_errors[0] - cut.offsets[0]
        assert at_most(line, true_energy(problem, hyperplane, step, tilt))


@in_minorants("offsets + self._formula_error", "offsets")
@in_minorants(" + np.abs(self.knees).max(axis=0)", "")
@in_minorants("merged.magnitudes @ np.abs(self.tilt)", "0")
@pytest.mark.parametrize(("side", "tilt", "size"), [(1e6, 0.0, 3e4), (1.0, 1e6, 1e-9)])
def test_a_cut_holds_where_its_lines_touch(monkeypatch, side, tilt, size):
    """They are drawn through the ends of the box, where the energy is far greater."""
    keep_only(monkeypatch, minorants, "FORMULA_ERROR")
    rng = np.random.default_rng(0)
    for point in size * rng.random((20, 1)):
        problem = problem_of([1], [1], weights=rng.random(), penalty=0.0)
        assert_cut_holds(problem, rng.random(1), side, tilt * ONE, point, [point])


@in_minorants("near + widths[: terms.n_rows]", "near")
def test_a_cut_holds_at_the_ends_of_a_very_wide_box(monkeypatch):
    keep_only(monkeypatch, minorants, "FORMULA_ERROR")
    rng = np.random.default_rng(0)
    for score, point in 3 * rng.standard_normal((20, 2, 1)):
        problem = problem_of([1], [1], "logistic", weights=rng.random(), penalty=0.0)
        assert_cut_holds(problem, score, 1e9, ZERO, point, [point, [-1e9], [1e9]])


@in_minorants(" + FORMULA_ERROR * (merged.l1_penalty @ reaches)", "")
def test_a_cut_holds_along_an_l1_penalty(monkeypatch):
    keep_only(monkeypatch, minorants, "FORMULA_ERROR")
    rng = np.random.default_rng(0)
    for l1_penalty, point in rng.random((20, 2)):
        problem = problem_of([0], [1], weights=1e-30, penalty=0.0, l1_penalty=l1_penalty)
        assert_cut_holds(problem, [point], 1000.0, ZERO, -2 * ONE, [[-1000], [-2]])


@in_minorants("np.bincount(terms.group) + ", "")
def test_a_cut_allows_for_the_weights_of_merged_rows():
    problem = problem_of(np.ones(8000), np.ones(8000), weights=lossy(8000), penalty=0.0)
    assert_cut_holds(problem, ZERO, 50.0, 100 * ONE, -50 * ONE, [[-50]])


@in_minorants(" + np.count_nonzero(self.tilt)", "")
def test_a_cut_allows_for_the_rounding_of_a_long_product_with_the_tilt(monkeypatch):
    keep_only(monkeypatch, minorants, "EPSILON")
    problem, point = problem_of(sparse.csr_array(lossy(1000)[None]), [1], penalty=0.0), -50 * np.eye(1, 1000)[0]
    assert_cut_holds(problem, 0 * point, 50.0, np.full(1000, 128.0), point, [point])


@pytest.mark.allowance("audit/losses.py", "1 - 1e-6", "1.0")
@in_minorants("np.minimum(values + slopes * (low - u), at_low)", "values + slopes * (low - u)")
@in_minorants("np.minimum(values + slopes * (high - u), at_high)", "values + slopes * (high - u)")
@pytest.mark.parametrize("loss", LOSSES)
def test_a_cut_holds_across_its_box(loss):
    rng = np.random.default_rng(0)
    for score, tilt, point in 5 * rng.standard_normal((60, 3, 1)):
        problem = problem_of([1], [rng.integers(2)], loss, penalty=0.0)
        assert_cut_holds(problem, score, 4.0, tilt, point, np.linspace(-4, 4, 9)[:, None])


@in_minorants("merged.rounding * np.abs(penalty_offsets).sum(axis=1)", "0")
@in_minorants("abs(row_offsets) @ merged.weights", "0")
@in_minorants("sizes = np.abs(totals)", "sizes = 0 * totals")
@in_minorants("np.sqrt(np.vecdot(slopes, slopes))[:, None]", "0")
@pytest.mark.parametrize("penalty", [0.0, 1e9 / 7])
def test_a_cut_allows_for_the_rounding_of_the_sum_of_its_lines(monkeypatch, penalty):
    keep_only(monkeypatch, minorants, "rounding")
    rng = np.random.default_rng(0)
    for point in rng.random((10, 1)):
        around = terms_of(random_problem(rng, weights=rng.random(6), penalty=penalty), ZERO)
        lines, merged = Minorants(around, np.full((2, 7), 10.0), ZERO, ONE), around.merged
        cut, (slopes, offsets) = lines.cuts(ONE[None], point[None]), precise(lines.row_lines(merged.X @ point))
        total = (slopes * merged.weights) @ merged.X + 2 * precise(point) * penalty
        assert at_most(abs(precise(cut.scales) - cut.residuals - total), cut.residual_errors)
        assert at_most(offsets @ merged.weights + precise(point) ** 2 * penalty, cut.offsets)


@in_minorants(" + merged.penalty * np.abs(self.tilt)", "")
def test_a_cut_allows_for_slopes_of_the_two_penalties_that_cancel():
    point = np.full((1, 1), 1e-9)
    for penalty in np.random.default_rng(0).uniform(1, 2, 5):
        tilt, sides = -ONE / penalty, np.full((2, 2), 10.0)
        l1_alone, both = (
            Minorants(terms_of(problem_of([0], [1], penalty=l2, l1_penalty=1.0), ZERO), sides, tilt, 1e-9 * ONE)
            for l2 in (0.0, penalty)
        )
        cut, total = (
            both.cuts(ONE[None], point),
            l1_alone.penalty_lines(point)[0] + penalty * (2 * precise(point) + tilt),
        )
        assert at_most(abs(precise(cut.scales) - cut.residuals - total), cut.residual_errors)


@in_minorants(" + 2 * EPSILON * (np.abs(wanted) + np.abs(totals))", "")
def test_the_residual_of_a_cut_allows_for_its_own_rounding():
    normals, points, totals = np.random.default_rng(0).random((3, 5, 2))
    cuts = Cuts.of(normals, points, totals, np.zeros((5, 2)), np.zeros(5))
    assert at_most(abs(precise(cuts.scales)[:, None] * normals - totals - cuts.residuals), cuts.residual_errors)


@in_minorants("self.residuals, self.residual_errors", "self.residuals")
def test_the_norm_of_a_residual_allows_for_its_errors():
    cuts = Cuts.of(np.ones((1, 1)), np.ones((1, 1)), np.ones((1, 1)), np.full((1, 1), 0.5), ZERO)
    assert at_most(0.5, cuts.residual_norms(Metric(np.eye(1), 1e-15)))


def chosen_lines(problem, hyperplane, side, tilt, rise):
    around = terms_of(problem, hyperplane)
    sides = np.full((2, len(around.units)), side)
    return ChosenLines(around, sides, tilt, np.ones_like(tilt), np.arange(1), np.full(1, rise))


def heights(problem, lines, steps):
    """Of the one row's true tilted energy over its line, for a weight of 1."""
    (rise,), (offset,) = precise(lines.row_lines(ZERO))
    energies = [true_energy(problem, lines.terms.hyperplane, [step], lines.tilt) for step in steps]
    return np.array(energies) / problem.objective.weights[0] - (rise * precise(steps) - offset)


@in_gains("np.minimum(mixed, at_ends)", "mixed")
@pytest.mark.parametrize("loss", LOSSES)
def test_a_line_of_any_slope_lies_under_its_row_and_touches_it(loss):
    rng, steps, gaps = np.random.default_rng(0), np.linspace(-4, 4, 41), []
    for score, tilt, rise in rng.standard_normal((40, 3)) * [5, 5, 1]:
        problem = problem_of([1], [rng.integers(2)], loss, penalty=0.0)
        found = heights(problem, chosen_lines(problem, [score], 4.0, tilt * ONE, rise), steps)
        assert at_most(0, found + 1e-11)
        gaps.append(float(found.min()))
    assert np.median(gaps) < 0.01


@in_gains("ends.clip(*self.spans[:, self.rows])", "ends")
def test_a_line_of_a_chosen_slope_takes_no_tangent_from_where_its_row_is_concave():
    problem = problem_of([1], [1], "logistic", penalty=0.0)
    assert at_most(
        0, heights(problem, chosen_lines(problem, [2.8], 4.0, 8.7 * ONE, 0.5), np.linspace(-4, 4, 41)) + 1e-11
    )


@in_gains(" + self.terms.merged.rounding * np.abs(heights)", "")
def test_a_line_allows_for_the_rounding_of_a_huge_slope():
    problem = problem_of([1], [1], penalty=0.0)
    for rise in 1e20 * np.random.default_rng(0).standard_normal(20):
        assert at_most(0, heights(problem, chosen_lines(problem, ZERO, 0.7, ZERO, rise), [-0.7, 0.7]))


def gain_and_truth(problem, lines, multiplier, steps):
    """The one row's gain, and the most that it truly gains at these steps."""
    places = precise(lines.terms.hyperplane) + precise(steps)[:, None]
    drops = np.array([(Truth(problem).gradient(place) - Truth(problem, [0]).gradient(place))[0] for place in places])
    works = (lines.tilt[0] + multiplier * precise(steps)) * drops
    truly = works - problem.objective.weights[0] * heights(problem, lines, steps)
    return lines.gains(problem.objective, problem.threat, ZERO, multiplier)[0], truly


@in_gains("shares * (rises + (1 - shares) * bulges)", "rises.clip(0)")
@in_gains(" + loss.chord_errors * np.maximum(levers[:-1], levers[1:])", "")
@pytest.mark.allowance("audit/losses.py", "bends * np.diff(knots) ** 2 / 8", "0 * bends")
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("options", [{}, {"threat": "remove"}, {"class_weights": (0.4, 3)}])
def test_a_gain_is_the_most_that_a_change_does_anywhere_in_its_box(loss, options):
    rng, gaps = np.random.default_rng(0), []
    for score, tilt, rise, multiplier in rng.standard_normal((16, 4)) * [3, 5, 0.5, 1.5]:
        problem = problem_of([1], [rng.integers(2)], loss, penalty=0.0, **options)
        lines = chosen_lines(problem, [score], 4.0, tilt * ONE, rise)
        gain, truly = gain_and_truth(problem, lines, abs(multiplier), np.linspace(-4, 4, 61))
        assert at_most(truly, gain)
        gaps.append(gain - float(truly.max()))
    assert np.median(gaps) < 0.05


@in_gains(" + objective.rounding * sizes", "")
def test_a_gain_allows_for_its_rounding(monkeypatch):
    keep_only(monkeypatch, gains, "rounding")
    rng = np.random.default_rng(0)
    for score, tilt, rise in rng.standard_normal((20, 3)):
        problem = problem_of([1], [1], weights=rng.random(), penalty=0.0)
        gain, truly = gain_and_truth(problem, chosen_lines(problem, [score], 0.1, tilt * ONE, rise), 5.0, [-0.1, 0.1])
        assert at_most(truly, gain)


@in_gains(" + greatest_shifts[part]", "")
def test_a_gain_allows_for_a_shift_that_cancels():
    rng = np.random.default_rng(0)
    for cell, rest in rng.random((20, 2)):
        problem, tilt = problem_of([[cell, cell]], [1], penalty=0.0), np.array([1e13 + rest, -1e13])
        lines = ChosenLines(terms_of(problem, [0, 0]), np.full((2, 3), 1e-3), tilt, np.ones(2), np.arange(0), ONE[:0])
        offset = lines.row_lines(ZERO)[1]
        assert at_most(
            -2 * cell * precise(tilt).sum() - offset, lines.gains(problem.objective, problem.threat, 0 * tilt, 0)
        )


def assert_reach_holds(problem, ends, points, partners):
    """Ridge's energy is Δ·HΔ, so the true reach at an energy of 1 is a term's norm in H⁻¹."""
    around, truth = terms_of(problem, np.zeros(problem.X.shape[1])), Truth(problem)
    H_inverse, normals = inverse(truth.hessian(truth.weights)), around.normals(np.arange(len(around.units)))
    norms = np.sqrt((normals @ H_inverse * normals).sum(axis=1))
    best = rounded(normals @ H_inverse / norms[:, None])[ends]
    found = Reach.checked(around, WIDEST, Shell(1.0, WIDEST * around.units, ends, points(best), partners), None)
    assert at_most(norms, found.sides(1.0))


@in_reach("self._residual_norms * np.sqrt(energy)", "0")
@in_reach("np.linalg.norm(ours - share[:, None] * theirs, axis=1)", "0")
def test_a_reach_allows_for_poor_points_and_for_distant_partners():
    rng = np.random.default_rng(0)
    problem = problem_of([[1, 0.03], [1, -0.03], [1, 0], [0.5, 1]], [0, 1, 0, 1])
    for _ in range(5):
        assert_reach_holds(problem, np.arange(6), lambda best: best + rng.normal(0, 0.1, (6, 2)), np.arange(12) % 3)


@in_reach(" + our_errors", "")
@in_reach(" + share * their_errors", "")
def test_a_reach_allows_for_the_errors_of_the_products_with_partners(monkeypatch):
    rng = np.random.default_rng(0)
    blur_images(monkeypatch, rng)
    for _ in range(5):
        assert_reach_holds(random_problem(rng), np.arange(7), lambda best: best, rng.integers(14, size=14))


@in_reach("sides * (1 + SLACK)", "sides")
def test_slack_covers_the_last_digits_of_a_reach(monkeypatch):
    keep_only(monkeypatch, reach, "SLACK")
    assert_reach_holds(random_problem(np.random.default_rng(0), 20), np.arange(21), lambda best: best, np.full(42, -1))


@in_reach("else UNDERFLOW", "else 0")
def test_a_shell_is_refused_whose_energy_is_so_small_that_the_supplies_underflow():
    problem = problem_of(np.full(40, 1e150), np.arange(40) < 20, weights=5e-322, penalty=2.2e-17)
    around, energy = terms_of(problem, ZERO), 1e-323
    assert at_most(energy, true_energy(problem, ZERO, Truth(problem, range(20)).fit()))
    shell = Shell(energy, WIDEST * around.units, np.arange(0), np.zeros((0, 1)), np.arange(0))
    with pytest.raises(VerificationError, match="energies must be positive"):
        assert Level(problem, Reach.checked(around, WIDEST, shell, None), 0.0, energy).most_capped(20, 0) < 20


def assert_supplies_bounded(problem, hyperplane, step, k=1):
    """Split the force that holds a fit at the end of this step into the changed rows' part and the rest."""
    level = level_of(problem, hyperplane, float(true_energy(problem, hyperplane, step)))
    there, balanced = precise(hyperplane) + step, problem.form.balance is not None
    rho = problem.tolerance(1).box * np.sign(step)
    for rows in sets(problem, k):
        changed = Truth(problem, rows, follow=not balanced).gradient(there)
        of_rows = (Truth(problem).gradient(there) - changed) @ step
        of_drift = changed - Truth(problem, rows).gradient(there)
        rest = (rho - Truth(problem).gradient(precise(hyperplane)) + of_drift) @ step
        assert at_most(of_rows, precise(level.supplies)[rows].sum())
        assert at_most(rest, level.extra_supply(k, 1))
        by_row = (level.all_pulls(step, 0) + np.zeros(len(problem.y)))[rows].sum() * balanced
        assert at_most(rest, precise(by_row) + level.extra_influence(step, k, 1))  # with the step as the tilt


@in_supply("self.reach.terms.residual @ metric.lengths", "0")
@in_supply("problem.tolerance(tol_multiple).norm(metric, k)", "0")
@in_supply("np.abs(tilt) @ self.reach.terms.residual", "0")
@in_supply("problem.tolerance(tol_multiple).along(tilt[None], k)[0]", "0")
@pytest.mark.parametrize(("off", "rho"), [(-1, 0), (0, 1)])
def test_supplies_allow_for_a_hyperplane_that_is_off_the_minimiser_and_for_the_solver(off, rho):
    problem = random_problem(np.random.default_rng(0), rho=rho)
    assert_supplies_bounded(problem, clean_fit(problem) + off, ONE)


@in_supply(" + self.pulls(self._coefficient_sides)", "")
@in_supply("np.abs(self.reach.terms.hyperplane) + self._coefficient_sides", "self._coefficient_sides")
@in_supply("hyperplane) + self._coefficient_sides", "hyperplane)")
@pytest.mark.parametrize("step", [0.01, 10.0])
def test_supplies_allow_for_the_pull_of_a_scaler(step):
    problem = scaled_problem(np.random.default_rng(0))
    assert_supplies_bounded(problem, clean_fit(problem), np.array([step, 0]))


def drift_works(problem, hyperplane, step, along):
    """What the scaler's change to the penalty does along a vector at the end of this step, after each removal."""
    there = precise(hyperplane) + precise(step)
    changes = (
        Truth(problem, rows, follow=False).gradient(there) - Truth(problem, rows).gradient(there)
        for rows in sets(problem, 2)
    )
    return np.array([change @ precise(along) for change in changes])


@in_supply("linear + np.minimum(", "np.minimum(")
@in_supply(" + np.minimum(terms.penalty * sizes @ sides**2, sizes.max() * self.energy)", "")
@in_supply("np.nan_to_num(vertices).clip(-sides, sides)", "0 * vertices")
@in_supply("np.broadcast_arrays(-sides, sides, ", "np.broadcast_arrays(0 * sides, ")
@pytest.mark.allowance("audit/rescaling.py", "self._worst_squares[k] * m / left", "self._worst_squares[k]")
@pytest.mark.allowance("audit/rescaling.py", "= gone / left + ", "= ")
@pytest.mark.parametrize("column", [[3, 3, 1, 1, 1, -1, -1, -1, 0, 0], [0, 0, 1, 1, 1, 1, -1, -1, -1, -1]])
def test_a_pooled_scaler_supplies_and_gains_no_more_than_its_bounds(column):
    problem, rng = standardised(column, penalty=100.0, editable=[0, 1]), np.random.default_rng(0)
    for hyperplane, step, tilt, point in rng.standard_normal((12, 4, 2)) * [1, 0]:
        level = level_of(problem, hyperplane, float(true_energy(problem, hyperplane, step)), pooled=True)
        assert at_most(drift_works(problem, hyperplane, step, step), level.scaler_supply(2))
        for multiplier, drawn_at in product((0, 1, 30), (point, step)):
            works = drift_works(problem, hyperplane, step, tilt + multiplier * step)
            assert at_most(works - 100 * (step - drawn_at)[0] ** 2, level.scaler_gain(2, tilt, drawn_at, multiplier))


@in_supply("drift * metric.norms(*self.class_gradients).sum()", "0")
@in_supply("self.energy + self._drifting_supply_sums[k]", "self._drifting_supply_sums[k]")
@in_supply(" + self._drifting_supply_sums[k]", "")
@in_supply("drift**2 / (1 + drift) + ", "")
@in_supply("pulls - self.class_gradients[0] @ tilt @ self.problem.drift_rates", "pulls")
@in_supply(" + of_rises", "")
@in_supply(" + of_changed", "")
@pytest.mark.parametrize("threat", ["flip", "remove"])
@pytest.mark.parametrize("x", [[0, 1, 1, 1, 1, 1, 1, 1], [0, 0, 0, 1, 1, 1, 1, 1], [1, 0, 0, 0, 0, 0, 0, 0]])
@pytest.mark.parametrize("step", [-30.0, -0.01, 0.01, 30.0])
def test_supplies_allow_for_a_drift_in_balanced_weights(threat, x, step):
    problem = problem_of(x, np.arange(8) < 3, threat=threat, editable=[0], balance="rows", penalty=0.01)
    assert_supplies_bounded(problem, clean_fit(problem), step * ONE)


@in_supply("metric.norms(*self.class_gradients)", "metric.norms(self.class_gradients[0])")
@in_supply("(errors @ np.abs(tilt)).sum()", "0")
def test_a_drift_allows_for_the_gradient_of_a_class_that_is_rounded_to_0():
    """The residual, which would cover this, is switched off."""
    X, step = sparse.csr_array(np.array([[0, 1, 1e-16, -1, 0, 0, 0, 0]]).T), 1e-20 * ONE
    problem = problem_of(X, np.arange(8) < 4, weights=np.arange(8) > 0, editable=[0], balance="rows")
    level = level_of(problem, ZERO, float(true_energy(problem, ZERO, step)))
    level.reach.terms.residual[:] = 0
    of_drift = (Truth(problem, [0], follow=False).gradient(step) - Truth(problem, [0]).gradient(step)) @ step
    assert at_most(of_drift, [level.extra_supply(1, 0), level.extra_influence(step, 1, 0)])


@in_supply("max(axis=0) * (1 + SLACK)", "max(axis=0)")
@in_supply("drifting) * (1 + SLACK)", "drifting)")
@in_supply("float(total) * (1 + SLACK)", "float(total)")
def test_slack_covers_the_last_digits_of_the_supplies(monkeypatch):
    keep_only(monkeypatch, supply, "SLACK")
    rng = np.random.default_rng(0)
    for _ in range(10):
        assert_supplies_bounded(random_problem(rng, 2), -3 * ONE, rng.uniform(1, 2, 1))


def assert_no_fit_is_ruled_out(problem, hyperplane, tilt_size, caps=True, pooled=False):
    """Take each true fit, a level at its energy, and a threshold that it just reaches."""
    truth = Truth(problem)
    for rows, fit in covered_fits(problem, 1):
        step, k = fit - hyperplane, len(rows)
        under, energy = neighbours(true_energy(problem, hyperplane, step))
        if energy < 1e-20:
            continue
        assert not caps or level_of(problem, hyperplane, under, pooled).most_capped(k, 1) < k
        normal = np.sign(rounded(step)) * np.eye(len(step))[0]
        level, room = replace(level_of(problem, hyperplane, energy, pooled), below=under), neighbours(step @ normal)[0]
        tilt = tilt_size * rounded(inverse(truth.hessian(truth.weights)) @ normal)
        for point in (rounded(step), rounded(step) + energy**0.5 / 2 * np.eye(len(step))[-1]):
            for chosen in (None, *(Slopes(multiplier, np.arange(0), np.zeros(0)) for multiplier in (0.0, 2.0))):
                cut = Tilt(energy, tilt, point, chosen).cut(EnergyBounds([level.reach], [level]), normal)
                assert all(cut.most_excluded(level, k, 1, room, multiplier) < k for multiplier in cut.multipliers)


@in_supply("self.extra_supply(k, tol_multiple) + ", "")
@in_exclusion(" + self.residual * np.sqrt(level.energy)", "")
@in_exclusion("level.extra_influence(self.tilt, k, tol_multiple)", "0")
@in_exclusion("multiplier * level.extra_supply(k, tol_multiple)", "0")
@pytest.mark.parametrize("tilt_size", [0.0, 100.0])
def test_no_fit_is_ruled_out_from_a_hyperplane_that_is_off_the_minimiser(tilt_size):
    rng = np.random.default_rng(0)
    for _ in range(4):
        problem = random_problem(rng, d=2, editable=[0])
        assert_no_fit_is_ruled_out(problem, clean_fit(problem) + rng.standard_normal(2), tilt_size)


@in_exclusion("[: k + 1] * (1 + SLACK)", "[: k + 1] * 1")
@in_exclusion(" + SLACK * (abs(fixed) + abs(energy))", "")
@pytest.mark.parametrize("tilt_size", [0.0, 1e12])
def test_slack_covers_the_last_digits_of_an_exclusion(monkeypatch, tilt_size):
    keep_only(monkeypatch, certificate, "SLACK")
    rng = np.random.default_rng(0)
    for _ in range(30):
        problem = random_problem(rng, 2, editable=[0], weights=rng.random(2), penalty=rng.random())
        assert_no_fit_is_ruled_out(problem, clean_fit(problem), tilt_size, caps=False)


@in_exclusion(" + level.all_pulls(self.tilt, multiplier)", "")
@in_exclusion(" + level.all_pulls(self.vector, multiplier)", "")
@in_exclusion("level.scaler_gain(k, self.tilt, self.point, multiplier)", "0")
@in_supply(" + self.scaler_supply(k)", "")
@pytest.mark.parametrize("pooled", [False, True])
def test_no_fit_is_ruled_out_that_a_scaler_has_pulled(pooled):
    problem = scaled_problem(np.random.default_rng(0))
    assert_no_fit_is_ruled_out(problem, clean_fit(problem), 100.0, pooled=pooled)


@in_supply(" + self.drops.sizes * errors", "")
def test_no_fit_is_ruled_out_by_the_errors_of_a_tilt(monkeypatch):
    problem = problem_of([1e-3, -1e-3], [1, 0], penalty=0.01, editable=[0])
    blur_scores(monkeypatch, np.random.default_rng(0), 1e-4)
    for _ in range(5):
        assert_no_fit_is_ruled_out(problem, clean_fit(problem), 100.0)


@in_exclusion("normal @ hyperplane - error", "normal @ hyperplane")
@in_exclusion(" - problem.tolerance(tol_multiple).prediction_error(halfspace)", "")
@pytest.mark.parametrize("misreading", [0.0, 0.1])
def test_the_distance_to_the_threshold_is_never_overstated(misreading):
    problem = problem_of([[0, 0]], [1], misreading=misreading)
    for normal, hyperplane in np.random.default_rng(0).standard_normal((10, 2, 2)):
        room = distance(problem, hyperplane, Halfspace(normal, 1.0), 1)
        assert at_most(room, 1 - precise(normal) @ hyperplane - misreading)
