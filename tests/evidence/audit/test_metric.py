"""A metric's norms against those in the true inverse Hessian."""

from functools import partial

import numpy as np
import pytest
from precise import at_most, inverse, length, lossy, precise
from scipy import linalg, sparse
from truth import Truth, corners, keep_only, problem_of, random_problem

from flipbound.evidence.audit import metric as module
from flipbound.evidence.audit.metric import Metric

allowance = partial(pytest.mark.allowance, "audit/metric.py")


def assert_dominates(build, problem, vectors):
    """That v·H⁻¹v <= ‖vT‖², unless there is no metric. Returns whether there is."""
    truth, vectors = Truth(problem), precise(vectors)
    if metric := build(problem.objective, problem.objective.weights):
        squares = (vectors @ inverse(truth.hessian(truth.weights)) * vectors).sum(axis=1)
        assert at_most(squares, length(vectors @ precise(metric.T)) ** 2)
    return metric is not None


@allowance("3 * rounding * spread", "0")
def test_a_full_metric_allows_for_the_rounding_of_a_nearly_singular_hessian():
    rng = np.random.default_rng(0)
    for _ in range(10):
        problem = problem_of(3e5 + rng.standard_normal(20), np.arange(20) % 2, intercept_penalty=0.0)
        assert assert_dominates(Metric.full, problem, np.eye(2))


@allowance("np.linalg.norm(T.T @ H @ T - np.eye(len(H)))", "0")
def test_a_full_metric_allows_for_a_poor_factorisation(monkeypatch):
    monkeypatch.setattr(linalg, "cholesky", lambda H: 1.05 * np.linalg.cholesky(H).T)
    assert assert_dominates(Metric.full, random_problem(np.random.default_rng(0), d=3), np.eye(3))


@allowance(" + objective.rounding * (curvature @ objective.magnitudes)", "")
def test_a_diagonal_metric_allows_for_a_mean_that_is_lost_in_its_sum():
    X = sparse.csr_array([[1e40, -1e40], [1, 1], [-1e40, 1e40]])
    problem = problem_of(X, [0, 1, 0], weights=[1e-20, 1, 1e-20], penalty=0.01, intercept_penalty=0.0)
    assert assert_dominates(Metric.diagonal, problem, np.eye(3))


@allowance("(1 + total) * UNDERFLOW", "UNDERFLOW")
def test_a_diagonal_metric_allows_for_a_mean_whose_square_underflows():
    problem = problem_of([1e-170] * 2, [0, 1], weights=1e100, penalty=1e-250, intercept_penalty=0.0)
    assert assert_dominates(Metric.diagonal, problem, np.eye(2))


@allowance("T * (1 + SLACK)", "T")
@allowance("(1 + SLACK) / np.sqrt(diagonal)", "1 / np.sqrt(diagonal)")
@pytest.mark.parametrize("build", [Metric.full, Metric.diagonal])
def test_slack_covers_the_last_digits_of_a_metric(monkeypatch, build):
    keep_only(monkeypatch, module, "SLACK")
    for penalty in range(2, 30):
        assert assert_dominates(build, problem_of([0, 0], [0, 1], penalty=penalty), [[1]])


def assert_norms_bounded(metric, rows):
    images, errors, norms = metric.whitened(rows)
    true_images = precise(rows) @ precise(metric.T)
    assert at_most(length(true_images - images), errors)
    assert at_most(length(true_images), norms)


@allowance("self.rounding * (abs(rows) @ self.lengths)", "np.zeros(rows.shape[:-1])")
@allowance("(1 + SLACK) + image_errors", "(1 + SLACK)")
@allowance("np.sqrt(UNDERFLOW)", "0")
@pytest.mark.parametrize("scale", [1.0, 1e-200])
def test_norms_allow_for_cancellation_and_underflow(scale):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((30, 1)) * [1, -1 - 1e-14] * scale
    assert_norms_bounded(Metric(np.tile(rng.random(2), (2, 1)), 1e-15), rows)


@allowance("errors @ self.lengths", "0")
def test_norms_allow_for_the_errors_of_the_rows():
    rng = np.random.default_rng(0)
    metric, (row, errors) = Metric(rng.standard_normal((3, 3)), 1e-15), rng.random((2, 3))
    assert at_most(length((precise(row) + corners(errors)) @ metric.T), metric.norms(row, errors))


@pytest.mark.allowance("audit/objective.py", "SLACK = 1e-6", "SLACK = 0.0")
@allowance("sum(axis=1)) * (1 + SLACK)", "sum(axis=1))")
@allowance("row_squares(images)) * (1 + SLACK)", "row_squares(images))")
def test_slack_covers_the_last_digits_of_a_length():
    """Products with unit vectors are exact, so this metric is told of no rounding."""
    metric = Metric(np.random.default_rng(0).random((12, 12)), 0.0)
    assert at_most(length(precise(metric.T)), metric.lengths)
    assert_norms_bounded(metric, np.eye(12))


@allowance("@ sizes)) * (1 + SLACK)", "@ sizes))")
def test_slack_covers_the_last_digits_of_the_norm_of_a_box():
    """The metric is told of no rounding, which would cover them too."""
    rng = np.random.default_rng(0)
    for _ in range(20):
        metric, sides = Metric(rng.random((2, 2)), 0.0), rng.random(2)
        assert at_most(length(precise(corners(sides)) @ metric.T), metric.box_norm(sides))


@allowance(" + self.rounding * self.lengths * (self.lengths @ sizes)", "")
def test_the_norm_of_a_box_allows_for_the_rounding_of_long_products(monkeypatch):
    keep_only(monkeypatch, module, "rounding")
    T = sparse.csr_array(np.sqrt(lossy(100))[None])
    assert at_most(length(precise(T)), Metric(T, 1e-13).box_norm(np.ones(1)))
