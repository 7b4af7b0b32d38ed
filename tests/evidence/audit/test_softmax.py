"""A softmax's residual, metric and tangents, against its true gradient and divergence."""

from functools import partial

import numpy as np
import pytest
from precise import at_most, inverse, lossy, precise
from truth import blur_scores, keep_only, problem_of

from flipbound.evidence.audit import softmax
from flipbound.evidence.audit.energy.certificate import distance
from flipbound.evidence.audit.questions import Halfspace
from flipbound.evidence.audit.softmax import SoftmaxTerms, Tangents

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
        cut = Tangents(SoftmaxTerms.around(problem, hyperplane)).cuts(point[None], point[None])
        slopes = precise(cut.scales[0]) * point - cut.residuals[0]
        line = slopes @ point - cut.residual_errors[0] @ np.abs(point) - cut.offsets[0]
        assert at_most(line, true_energy(problem, hyperplane, point))


@allowance("relative[:, None] * column_sums", "0")
@allowance("rows.rounding * np.abs(totals)", "0 * totals")
@allowance("len(logs) * FORMULA_ERROR", "0")
@allowance("FORMULA_ERROR + rows.rounding)", "FORMULA_ERROR)")
@pytest.mark.parametrize(("penalty", "kept"), [(1e-3, "FORMULA_ERROR"), (1e-3, "rounding"), (1e9 / 7, "rounding")])
def test_a_cut_has_the_slope_of_the_true_tangent_within_its_errors(monkeypatch, penalty, kept):
    keep_only(monkeypatch, softmax, kept)
    rng = np.random.default_rng(0)
    for hyperplane, point in rng.standard_normal((3, 2, 3)):
        problem = softmax_problem(rng, penalty=penalty)
        cut = Tangents(SoftmaxTerms.around(problem, hyperplane)).cuts(point[None], point[None])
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
