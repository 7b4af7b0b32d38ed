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
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import flipbound
from flipbound._audit.estimator.statsmodels import StatsmodelsClassifier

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


def assert_only_converged(results, reason):
    assert {item.lower for item in results} == {1}
    assert max(item.lower_converged for item in results) > 1
    assert all(reason in item.reason for item in results if item.lower_converged > 1)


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
    assert "lower bound could rise" in str(results)
    assert f"could rise to {differing[0].lower_converged}" in results.explain(differing[0].id)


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
    assert_only_converged(flipbound.audit(model, *blobs(0, 80, 3, 4), effort="quick"), cure)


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


def test_a_solver_that_narrowly_misses_its_rule_from_the_start_gets_no_wider_one(monkeypatch):
    fit = LogisticRegression.fit

    def stalling(self, X, labels, sample_weight=None):
        fit(self, X, labels, sample_weight).coef_ += 1e-7
        return self

    monkeypatch.setattr(LogisticRegression, "fit", stalling)
    results = flipbound.audit(LogisticRegression(solver="newton-cholesky", tol=1e-10), *blobs(0, 80, 3, 4))
    assert_only_converged(results, "short of its own stopping rule")


@pytest.mark.parametrize(
    "model",
    [
        *(LogisticRegression(solver=solver, max_iter=1) for solver in ("newton-cg", "newton-cholesky", "liblinear")),
        LinearSVC(C=0.05, max_iter=1),
        OneVsRestClassifier(LogisticRegression(max_iter=1)),
    ],
)
def test_every_solver_is_watched_for_running_out_of_iterations(model):
    assert_only_converged(flipbound.audit(model, *blobs(0, 80, 3, 4), effort="quick"), "used up its iterations")


@pytest.mark.parametrize("method", ["newton", "IRLS"])
def test_statsmodels_is_watched_for_running_out_of_iterations(method, monkeypatch):
    sm = pytest.importorskip("statsmodels.api")
    X, y, targets = blobs(0, 200, 2, 4)
    model = sm.Logit(y, X) if method == "newton" else sm.GLM(y, X, sm.families.Binomial())
    fit = StatsmodelsClassifier.fit
    monkeypatch.setattr(StatsmodelsClassifier, "fit", lambda self, X, y: fit(self.set_params(max_iter=2), X, y))
    assert_only_converged(flipbound.audit(model, X, y, targets, effort="quick"), "used up its iterations")


@pytest.mark.parametrize("threat", ["flip", "remove"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("solver", ["newton-cholesky", "newton-cg", "lbfgs"])
def test_nothing_is_claimed_of_a_solver_near_a_singular_hessian(solver, n_classes, threat):
    """Its Hessian's condition number is about 1e15, so newton-cholesky falls back in some fits and not in others."""
    X, y, targets = blobs(0, 150, 2, 3)
    X, targets, y = X * [1, 3e7], targets * [1, 3e7], y + (n_classes - 2) * (y & (X[:, 1] > 0))
    results = flipbound.audit(LogisticRegression(solver=solver, C=0.1), X, y, targets, threat=threat, effort="quick")
    assert results.dataset.record.rule is None and "standardised features" in results.dataset.record.solver_reason
    assert {item.lower for item in results} == {1}


def test_newton_cg_takes_no_step_on_tiny_columns():
    X, y, targets = blobs(0, 200, 2, 4)
    model = LogisticRegression(solver="newton-cg", C=np.inf, tol=1e-14, fit_intercept=False)
    assert not clone(model).fit(1e-8 * X, y).coef_.any()
    assert flipbound.audit(model, 1e-8 * X, y, 1e-8 * targets, time_limit=0).dataset.record.rule is None


def test_newton_cholesky_loses_nothing_on_columns_in_the_thousands():
    X, y, targets = blobs(0, 300, 3, 4)
    X, targets = ((rows + 3) * [1, 100, 5000] for rows in (X, targets))
    results = flipbound.audit(LogisticRegression(solver="newton-cholesky", tol=1e-10), X, y, targets, effort="quick")
    assert all(item.lower == item.lower_converged for item in results) and max(item.lower for item in results) > 5


@pytest.mark.parametrize(("top", "max_iter"), [(5, None), (1, 4)])
def test_sparse_cg_runs_out_of_iterations_without_a_warning(top, max_iter):
    X, y, targets = blobs(0, 300, 40, 4)
    X, targets = (sparse.csr_matrix(rows * np.logspace(0, top, 40)) for rows in (X, targets))
    results = flipbound.audit(RidgeClassifier(tol=1e-10, max_iter=max_iter), X, y, targets, effort="quick")
    assert_only_converged(results, "sparse_cg may run out of iterations")


def test_a_cholesky_that_fell_back_to_svd_is_still_judged_as_cholesky():
    X, y, _ = blobs(0, 16, 1, 1)
    X, model = np.sign(X) * [2.0**30, 2.0**30], RidgeClassifier(fit_intercept=False)
    assert clone(model).fit(X, y).solver_ == "svd"
    assert flipbound.audit(model, X, y, X[:1], time_limit=0).dataset.record.rule.test == "cholesky"


def test_irls_diverges_without_a_warning_once_a_row_is_removed():
    sm = pytest.importorskip("statsmodels.api")
    points = [[-10.87, 6.41], [-3.14, 1.77], [-3.83, -35.33], [-0.01, -4.19], [0.22, 2.44]]
    counts = [5, 18, 0, 0, 228, 4, 87, 330, 6, 6]
    X, y = sm.add_constant(np.repeat(2 * points, counts, axis=0)), np.repeat([1] * 5 + [0] * 5, counts)
    fit, refit = (sm.GLM(y[start:], X[start:], sm.families.Binomial()).fit() for start in (0, 1))
    assert refit.converged and np.abs(fit.params).max() < 100 < np.abs(refit.params).max()
    results = flipbound.audit(fit, X, y, np.unique(X, axis=0), threat="remove", effort="quick")
    assert_only_converged(results, "IRLS overshoots")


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
