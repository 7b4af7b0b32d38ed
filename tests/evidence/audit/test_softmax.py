"""A softmax's residual, metric and tangents, against its true gradient and divergence."""

from functools import partial

import numpy as np
import pytest
from precise import at_most, inverse, length, lossy, precise
from truth import blur_scores, keep_only, problem_of

from flipbound.evidence.audit import softmax
from flipbound.evidence.audit.energy.certificate import distance
from flipbound.evidence.audit.energy.reach import Shell
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.questions import Halfspace
from flipbound.evidence.audit.softmax import SoftmaxLemma, SoftmaxTerms, Tangents

allowance = partial(pytest.mark.allowance, "audit/softmax.py")


def softmax_problem(rng, **options):
    return problem_of(1 + rng.random(3), [0, 1, 2], "logistic", softmax=True, **options)


def objective_and_gradient(problem, hyperplane):
    x, own = precise(problem.X[:, 0]), np.eye(3)[:, problem.y]
    scores, penalty = np.outer(hyperplane, x), problem.form.penalty
    totals = np.exp(scores).sum(axis=0)
    value = (np.log(totals) - (own * scores).sum(axis=0)) @ problem.weights + penalty * (hyperplane @ hyperplane) / 2
    return value, (np.exp(scores) / totals - own) * problem.weights @ x + penalty * hyperplane


def true_energy(problem, hyperplane, step):
    """The rows' divergences, and twice the penalty's."""
    hyperplane, step = precise(hyperplane), precise(step)
    (before, gradient), (after, _) = (objective_and_gradient(problem, at) for at in (hyperplane, hyperplane + step))
    return after - before - gradient @ step + problem.form.penalty * (step @ step) / 2


@allowance("np.abs(gradient) + errors", "errors")
@allowance("2 * score_errors.max(axis=0)", "0")
@allowance("score_errors.max(axis=0) + rows.rounding", "score_errors.max(axis=0)")
@allowance(" + rows.rounding * penalty * np.abs(hyperplane)", "")
@pytest.mark.parametrize(("size", "penalty", "blur"), [(1e-9, 1.0, 0.0), (1.0, 1e9 / 7, 0.0), (1.0, 1.0, 0.01)])
def test_the_residual_bounds_the_gradient_at_the_reference(monkeypatch, size, penalty, blur):
    rng = np.random.default_rng(0)
    blur_scores(monkeypatch, rng, blur)
    for hyperplane in size * rng.standard_normal((5, 3)):
        problem = softmax_problem(rng, penalty=penalty)
        gradient = objective_and_gradient(problem, precise(hyperplane))[1]
        assert at_most(abs(gradient), SoftmaxTerms.around(problem, hyperplane).residual)


@allowance("4 * relative * largest * rows.weights.sum()", "0")
@allowance("penalty * (1 + SLACK)", "penalty")
@pytest.mark.parametrize(("size", "penalty"), [(1e-5, 1e-3), (1.0, 1e9 / 7)])
def test_a_cut_holds_where_its_tangents_touch(monkeypatch, size, penalty):
    if penalty > 1:
        keep_only(monkeypatch, softmax, "SLACK")
    rng = np.random.default_rng(0)
    for hyperplane, point in rng.standard_normal((10, 2, 3)) * [[1], [size]]:
        problem = softmax_problem(rng, penalty=penalty)
        cut = Tangents(SoftmaxTerms.around(problem, hyperplane), None).cuts(point[None], point[None])
        slopes = precise(cut.scales[0]) * point - cut.residuals[0]
        line = slopes @ point - cut.residual_errors[0] @ np.abs(point) - cut.offsets[0]
        assert at_most(line, true_energy(problem, hyperplane, point))


def tilted_energy(problem, hyperplane, step, tilt):
    before, after = (objective_and_gradient(problem, precise(hyperplane) + at)[1] for at in (0, precise(step)))
    return (precise(step) + tilt) @ (after - before)


def tilted_line(problem, hyperplane, tilt, point, step):
    cut = Tangents(SoftmaxTerms.around(problem, hyperplane), tilt).cuts(point[None], point[None])
    slopes = precise(cut.scales[0]) * point - cut.residuals[0]
    return slopes @ step - cut.residual_errors[0] @ np.abs(step) - cut.offsets[0]


@allowance("(log_ratios + shifts - ratios).min(axis=1)", "(log_ratios + shifts - ratios).max(axis=1)")
@pytest.mark.parametrize("steps", [0, 3])
@pytest.mark.parametrize("size", [0.1, 3, 30])
def test_a_tilted_cut_holds_everywhere_however_rough_its_level_is(monkeypatch, steps, size):
    monkeypatch.setattr(softmax, "NEWTON_STEPS", steps)
    rng = np.random.default_rng(0)
    for hyperplane, tilt, point in rng.standard_normal((10, 3, 3)) * [[2], [size], [1]]:
        problem = softmax_problem(rng, penalty=1e-3)
        for step in (point, *(point + rng.standard_normal((6, 3)) * np.logspace(-1, 2, 6)[:, None])):
            assert at_most(
                tilted_line(problem, hyperplane, tilt, point, step), tilted_energy(problem, hyperplane, step, tilt)
            )


def test_near_the_clean_fit_a_tilted_cut_touches_the_true_energy():
    rng = np.random.default_rng(0)
    for hyperplane, tilt, point in rng.standard_normal((5, 3, 3)) / 20:
        problem = softmax_problem(rng, penalty=1e-3)
        line, energy = (
            tilted_line(problem, hyperplane, tilt, point, point),
            tilted_energy(problem, hyperplane, point, tilt),
        )
        assert float(line) == pytest.approx(float(energy), abs=1e-9)


@allowance(" + rows.rounding * column_sums @ np.abs(tilt)", "")
def test_a_tilted_cut_allows_for_shifts_that_cancel():
    """Two equal columns have huge and opposite tilts, so the problem is that of one column with their sum."""
    rng = np.random.default_rng(0)
    for tilt, point in rng.standard_normal((10, 2, 3)) / 20:
        narrow, tilts = softmax_problem(rng, penalty=0.0), np.column_stack([tilt + 1e13, np.full(3, -1e13)])
        wide = problem_of(np.tile(narrow.X, 2), narrow.y, "logistic", softmax=True, penalty=0.0)
        line = tilted_line(wide, np.zeros(6), tilts.ravel(), *[np.kron(point, [1, 0])] * 2)
        assert at_most(line, tilted_energy(narrow, np.zeros(3), point, precise(tilts).sum(axis=1)))


@allowance("4 * metric.rounding * (sizes + ", "0 * (sizes + ")
def test_a_terms_norm_allows_for_classes_that_nearly_cancel():
    rng = np.random.default_rng(0)
    around = SoftmaxTerms.around(softmax_problem(rng), np.zeros(3))
    for T in 1 + 1e-9 * rng.standard_normal((5, 3, 3)):
        images = precise(around.normals(np.arange(9))) @ precise(T)
        assert at_most(length(images), np.nan_to_num(around.norms(Metric(T, 1e-14))[:9]))


@allowance(" + 2 * errors.max(axis=0)", "")
@allowance(" + SLACK * np.abs(works).max(axis=0)", "")
@pytest.mark.parametrize("blur", [0.0, 0.01])
def test_a_rows_work_bounds_its_change_to_any_class(monkeypatch, blur):
    rng = np.random.default_rng(0)
    problem, keep = softmax_problem(rng, weights=rng.random(3)), "EPSILON" if blur else "SLACK"
    shell = Shell(1.0, np.full(12, 100.0), np.arange(0), np.zeros((0, 3)), np.arange(0))
    level = SoftmaxLemma(0, np.zeros(3), (shell,)).check(problem).levels[-1]
    keep_only(monkeypatch, softmax, keep)
    blur_scores(monkeypatch, rng, blur)
    for tilt in rng.standard_normal((20, 3)):
        shifts = (precise(tilt)[:, None] - tilt) * problem.X[:, 0] * problem.weights
        assert at_most(shifts, level.works(tilt, 0.0) + 1e-300)


@allowance("relative[:, None] * column_sums", "0")
@allowance("rows.rounding * penalty * (2 * np.abs(points) + np.abs(tilt))", "0 * totals")
@allowance("n * FORMULA_ERROR", "0")
@allowance("FORMULA_ERROR + rows.rounding)", "FORMULA_ERROR)")
@pytest.mark.parametrize(("penalty", "kept"), [(1e-3, "FORMULA_ERROR"), (1e-3, "rounding"), (1e9 / 7, "rounding")])
def test_a_cut_has_the_slope_of_the_true_tangent_within_its_errors(monkeypatch, penalty, kept):
    keep_only(monkeypatch, softmax, kept)
    rng = np.random.default_rng(0)
    for hyperplane, point in rng.standard_normal((3, 2, 3)):
        problem = softmax_problem(rng, penalty=penalty)
        cut = Tangents(SoftmaxTerms.around(problem, hyperplane), None).cuts(point[None], point[None])
        before, after = (objective_and_gradient(problem, precise(hyperplane) + step)[1] for step in (0, point))
        tangent = after - before + penalty * precise(point)
        assert at_most(abs(precise(cut.scales) * point - cut.residuals - tangent), cut.residual_errors)


@allowance(" + FORMULA_ERROR * np.abs(scores).max(axis=0)", "")
def test_the_residual_allows_for_the_rounding_of_the_probabilities(monkeypatch):
    keep_only(monkeypatch, softmax, "FORMULA_ERROR")
    rng = np.random.default_rng(0)
    for hyperplane in 3 * rng.standard_normal((5, 3)):
        problem = softmax_problem(rng)
        gradient = objective_and_gradient(problem, precise(hyperplane))[1]
        assert at_most(abs(gradient), SoftmaxTerms.around(problem, hyperplane).residual)


@allowance("widths**2 * (1 - SLACK)", "widths**2")
def test_slack_covers_the_last_digits_of_the_metric(monkeypatch):
    """So far from the threshold, the curvature does fall as exp(-|u|)."""
    keep_only(monkeypatch, softmax, "SLACK")
    problem = problem_of([1, 0, 0], [0, 1, 2], "logistic", softmax=True, penalty=1e-18)
    hyperplane = np.array([40.0, 0, -99])
    for width in np.random.default_rng(0).uniform(1e-3, 2e-3, 10):
        T = precise(SoftmaxTerms.around(problem, hyperplane).metric(np.full((2, 12), width)).T)
        step = np.array([width, -width, 0]) / 2
        assert at_most(step @ inverse(T @ T.T) @ step, true_energy(problem, hyperplane, step))


@pytest.mark.allowance("audit/families.py", "rounding * self.n_classes", "rounding")
def test_the_distance_allows_for_a_sum_over_all_classes():
    """An array of objects is summed in order, which loses every term but the first."""
    problem, hyperplane = problem_of(np.ones((9, 100)), range(9), "logistic", softmax=True), lossy(900)
    room = distance(problem, hyperplane.astype(object), Halfspace(np.ones(900), 0.0), 0)
    assert at_most(room, -precise(hyperplane).sum())
