"""`lower` holds for the user's own solver, and `reason` says what keeps it under `lower_converged`."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline

import flipbound

pytestmark = pytest.mark.filterwarnings("ignore")


def blobs(seed, m, d, n):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, d))
    y = X[:, 0] + 0.7 * rng.normal(size=m) > 0
    y[:4] = False, True, False, True
    return X, y, 1.3 * rng.normal(size=(n, d))


def tipped_by_one_flip(model, X, y, targets, **fit):
    """The positions of those targets, the most narrowly tipped first."""
    clean, overshoot = clone(model).fit(X, y, **fit).predict(targets), np.zeros(targets.shape[0])
    for row in range(len(y)):
        refit = clone(model).fit(X, y ^ (np.arange(len(y)) == row), **fit)
        scores = np.abs(refit.decision_function(targets)) + 1e-300
        overshoot = np.maximum(overshoot, scores * (refit.predict(targets) != clean))
    return [i for i in np.argsort(overshoot) if overshoot[i]]


@pytest.mark.parametrize(
    "model", [LogisticRegression(tol=2e-2), LogisticRegression(solver="liblinear", tol=0.3), RidgeClassifier(tol=0.1)]
)
def test_a_loose_solver_tips_targets_that_the_exact_minimiser_keeps(model):
    X, y, targets = blobs(3, 20, 4, 3000)
    X, targets = sparse.csr_matrix(X), sparse.csr_matrix(targets)
    results = flipbound.audit(model, X, y, targets[tipped_by_one_flip(model, X, y, targets)[:12]])
    assert {item.lower for item in results} == {1}
    differing = [item for item in results if item.lower_converged > 1]
    assert differing
    assert all("tol=" in item.reason for item in differing)
    assert "lower if converged" in str(results)
    assert "tip the exact minimiser" in results.explain(differing[0].id)


@pytest.mark.parametrize("d", [2, 3])
def test_a_bound_covers_the_corners_of_the_stopping_rule(d):
    """A solver may stop at any of them, so each is fitted here: the minimiser of the objective minus ρ·θ."""
    X, y, targets = blobs(d, 25, d, 40)
    results = flipbound.audit(LogisticRegression(tol=8e-3), X, y, targets)
    rows, targets = np.c_[X, np.ones(25)], np.c_[targets, np.ones(40)]
    penalty, tipped = np.append(np.ones(d), 0), np.zeros(40, bool)
    for corner, flipped in product(product((-0.2, 0.2), repeat=d + 1), range(25)):
        theta, labels = np.zeros(d + 1), y ^ (np.arange(25) == flipped)
        for _ in range(8):
            p = expit(rows @ theta)
            hessian = rows.T * (p * (1 - p)) @ rows + np.diag(penalty)
            theta -= np.linalg.solve(hessian, (p - labels) @ rows + penalty * theta - corner)
        tipped |= (targets @ theta > 0) != [item.prediction for item in results]
    lower = np.array([item.lower for item in results])
    assert (lower[tipped] == 1).all()
    assert tipped.any() and (lower > 1).sum() > 10


@pytest.mark.parametrize(
    ("model", "cure"),
    [
        (LogisticRegression(solver="sag"), "solver='newton-cholesky'"),
        (LogisticRegression(solver="saga"), "solver='newton-cholesky'"),
        (LogisticRegression(solver="liblinear", dual=True), "dual=False"),
        (RidgeClassifier(solver="lsqr"), "solver='auto'"),
        (LogisticRegression(max_iter=2), "larger max_iter"),
        (make_pipeline(RBFSampler(n_components=5), RidgeClassifier()), "rbfsampler__random_state"),
    ],
)
def test_a_solver_without_a_guarantee_gets_the_trivial_bound_and_the_cure(model, cure):
    results = flipbound.audit(model, *blobs(0, 80, 3, 4), effort="quick")
    assert {item.lower for item in results} == {1}
    assert max(item.lower_converged for item in results) > 1
    assert all(cure in item.reason for item in results if item.lower_converged > 1)


def test_one_refit_that_misses_the_rule_voids_every_bound_for_the_solver(monkeypatch):
    X, y, targets = blobs(0, 80, 3, 4)
    fit = LogisticRegression.fit

    def stalling(self, X, labels, sample_weight=None):
        fit(self, X, labels, sample_weight)
        self.coef_ *= 0.9 if (labels != y).sum() > 4 else 1
        return self

    monkeypatch.setattr(LogisticRegression, "fit", stalling)
    results = flipbound.audit(LogisticRegression(), X, y, targets, effort="quick")
    assert {item.lower for item in results} == {1}
    assert any("short of its own stopping rule" in item.reason for item in results)


def test_a_solver_that_misses_its_rule_from_the_start_is_covered_with_room_to_spare(monkeypatch, tmp_path):
    fit = LogisticRegression.fit

    def stalling(self, X, labels, sample_weight=None):
        fit(self, X, labels, sample_weight).coef_ += 1e-7
        return self

    monkeypatch.setattr(LogisticRegression, "fit", stalling)
    results = flipbound.audit(LogisticRegression(solver="newton-cg", tol=1e-10), *blobs(0, 80, 3, 4), out=tmp_path)
    claims = [claim for entry in results.run.ledger.values() for f in entry.findings for claim in f.certificates]
    assert min(claim.coverage for claim in claims) >= 1000
    assert [item.lower for item in flipbound.load(tmp_path)] == [item.lower_converged for item in results]


def test_liblinear_can_be_left_with_one_class():
    X, _, targets = blobs(1, 12, 2, 10)
    y, weights = np.arange(12) < 3, np.arange(12) >= 2.0
    model = LogisticRegression(solver="liblinear", C=0.05)
    tipped = tipped_by_one_flip(model, X, y, targets, sample_weight=weights)
    results = flipbound.audit(model, X, y, targets[tipped], sample_weight=weights)
    assert {item.lower for item in results} == {1}
    assert max(item.lower_converged for item in results) > 1


def test_the_proof_is_about_the_rows_that_fit_transform_gives():
    X, y, targets = blobs(0, 60, 40, 5)
    model = make_pipeline(PCA(3, svd_solver="randomized", iterated_power=0, random_state=0), RidgeClassifier())
    results = flipbound.audit(model, X, y, targets)
    assert pytest.approx(clone(model[0]).fit_transform(X)) == results.dataset.X
    assert pytest.approx(clone(model[0]).fit(X).transform(X), abs=1e-3) != results.dataset.X
    assert all(item.exact for item in results)


def test_whitened_rounding_noise_is_no_feature_to_prove_anything_of():
    X, y, targets = blobs(0, 20, 2, 500)
    rng, model = np.random.default_rng(0), make_pipeline(PCA(whiten=True), RidgeClassifier())
    X, targets = (np.c_[rows, np.eye(3)[rng.integers(0, 3, len(rows))]] for rows in (X, targets))
    results = flipbound.audit(model, X, y, targets[tipped_by_one_flip(model, X, y, targets)[:10]], effort="quick")
    assert {item.lower for item in results} == {1}


def test_a_probability_that_rounds_to_zero_before_the_cut_off():
    X, y, _ = blobs(0, 30, 1, 1)
    clean, X = LogisticRegression().fit(X, y), X.astype(np.float32)
    targets = ((np.linspace(13, 16, 8)[:, None] - clean.intercept_) / clean.coef_).astype(np.float32)
    model = FixedThresholdClassifier(LogisticRegression(), threshold=1e-9, pos_label=False)
    results = flipbound.audit(model, X, y, targets, effort="quick")
    assert {item.lower for item in results} == {1}
    assert any("round past it" in item.reason for item in results)


@pytest.mark.parametrize("threshold", [0.7, np.float64(0.7)])
def test_a_float32_probability_meets_the_cut_off_as_in_the_model(threshold):
    X, y, _ = blobs(0, 30, 1, 1)
    model = FixedThresholdClassifier(LogisticRegression(), threshold=threshold).fit(X.astype(np.float32), y)
    at_cut = np.float32((logit(0.7) - model.estimator_.intercept_[0]) / model.estimator_.coef_[0, 0])
    targets = (at_cut + np.arange(-9, 9) * np.spacing(at_cut)).astype(np.float32)[:, None]
    assert (model.predict_proba(targets)[:, 1] == np.float32(0.7)).any()
    results = flipbound.audit(model, X.astype(np.float32), y, targets, time_limit=0)
    assert [item.prediction for item in results] == model.predict(targets).tolist()


@pytest.mark.parametrize("shape", [(300, 8), (40, 300)])
@pytest.mark.parametrize("solver", ["auto", "svd"])
def test_a_direct_ridge_solver_loses_nothing(shape, solver):
    results = flipbound.audit(RidgeClassifier(solver=solver), *blobs(0, *shape, 30))
    assert all(item.exact and item.lower == item.lower_converged and not item.reason for item in results)


def test_every_trivial_bound_has_a_reason():
    X, y = load_breast_cancer(return_X_y=True)
    X, model = (X - X.mean(axis=0)) / X.std(axis=0), LogisticRegression(C=1e4, solver="newton-cholesky", tol=1e-10)
    weak = flipbound.audit(model, X, y, X[:3], effort="quick")
    assert all(item.lower == 1 and (item.exact or "a smaller C" in item.reason) for item in weak)
    assert not all(item.exact for item in weak)
    assert all("resuming" in item.reason for item in flipbound.audit(model, X, y, X[:3], time_limit=0))
