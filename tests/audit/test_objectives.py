"""Each model's recorded objective is the one that it minimises, and its bounds hold for every set of flips."""

from itertools import product

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

import flipbound
from benchmarks.sweep import Statsmodels
from flipbound._audit.provers.boxes import BoxProver

pytestmark = pytest.mark.filterwarnings("ignore")

TIGHT = {"tol": 1e-10, "max_iter": 10_000, "random_state": 0}
NEWTON = {"solver": "newton-cholesky", **TIGHT}
LIBLINEAR = {"solver": "liblinear", "intercept_scaling": 0.4, **TIGHT}
WEIGHTS = {0: 0.5, 1: 3}
BINARY = {
    "class weights": LogisticRegression(class_weight=WEIGHTS, **NEWTON),
    "class weights, liblinear": LogisticRegression(class_weight=WEIGHTS, C=0.1, **LIBLINEAR),
    "balanced": LogisticRegression(class_weight="balanced", **NEWTON),
    "balanced, liblinear": LogisticRegression(class_weight="balanced", **LIBLINEAR),
    "no penalty": LogisticRegression(C=np.inf, **NEWTON),
    "L1": LogisticRegression(l1_ratio=1, C=0.2, **LIBLINEAR),
    "elastic net": LogisticRegression(l1_ratio=0.7, C=0.1, solver="saga", **TIGHT),
    "ridge, class weights": RidgeClassifier(alpha=20, class_weight=WEIGHTS),
    "ridge, balanced": RidgeClassifier(alpha=20, class_weight="balanced"),
    "LinearSVC": LinearSVC(C=0.05, intercept_scaling=0.4, **TIGHT),
    "LinearSVC, balanced and dual": LinearSVC(C=0.05, class_weight="balanced", dual=True, **TIGHT),
    "LinearSVC, L1": LinearSVC(C=0.05, penalty="l1", intercept_scaling=3, **TIGHT),
}


def rows(n_classes, m=200):
    """The last column is noise, which an L1 penalty holds at 0. The first rows are alike, so their flips add up."""
    rng = np.random.default_rng(n_classes)
    X = rng.uniform(-2, 2, (m, 3))
    y = np.argmax(np.c_[np.full(m, 0.4), X][:, :n_classes] + rng.gumbel(size=(m, n_classes)), axis=1)
    X[:6], y[:6] = X[:6] / 4 + 0.5, 0
    return X, y, rng.normal(0.5, 0.5 if n_classes > 2 else 1.5, (4000, 3))


@pytest.mark.parametrize("name", BINARY)
def test_the_gradient_of_the_recorded_objective_vanishes_at_a_refit(name):
    X, y, targets = rows(2)
    weights, flips = np.random.default_rng(0).uniform(0.2, 2, len(y)) * (1 + y), np.flatnonzero(y)[:9]
    problem = flipbound.audit(BINARY[name], X, y, targets[:1], sample_weight=weights, time_limit=0).dataset.problem
    y[flips] = 0
    fit, objective = clone(BINARY[name]).fit(X, y, sample_weight=weights), problem.objective
    hyperplane = np.append(fit.coef_, fit.intercept_)[None]
    labelling = problem.threat.applied(objective, [flips])
    assert np.abs(objective.gradients(labelling, hyperplane, *objective.scores(hyperplane))[0]).max() < 1e-3


def test_weights_that_are_routed_under_another_name_are_in_the_objective():
    X, y, targets = rows(3)
    with sklearn.config_context(enable_metadata_routing=True):
        model = OneVsRestClassifier(LogisticRegression().set_fit_request(sample_weight="trust"))
        results = flipbound.audit(model, X, y, targets[:1], fit_params={"trust": 1.0 + y}, time_limit=0)
    assert (results.dataset.weights == 1 + y).all()


def against_every_set(model, n_classes, n_editable, desired=None):
    """Audit two targets for each true number of flips. Gives the decisions and those numbers."""
    X, y, targets = rows(n_classes)
    editable = np.arange(len(y)) < n_editable
    clean = clone(model, safe=False).fit(X, y)
    before, truth = clean.predict(targets), np.full(len(targets), np.inf)
    for labels in product(range(n_classes), repeat=n_editable):
        after = clone(model, safe=False).fit(X, np.append(labels, y[n_editable:])).predict(targets)
        tipped = (after != before) & (desired is None or after == desired)
        truth[tipped] = np.minimum(truth[tipped], (labels != y[editable]).sum())
    chosen = np.concatenate([np.flatnonzero(truth == size)[:2] for size in range(1, n_editable + 1)])
    given = getattr(clean, "results", clean)
    results = flipbound.audit(given, X, y, targets[chosen], desired, flippable=editable, effort="quick", n_jobs=1)
    for item, target, fewest in zip(results, targets[chosen], truth[chosen], strict=True):
        assert item.lower <= item.lower_converged <= fewest <= (item.upper or np.inf)
        if item.upper:
            labels = y.copy()
            labels[item.flips] = item.new_labels
            assert clone(model, safe=False).fit(X, labels).predict(target[None])[0] == item.desired != item.prediction
    return results, truth[chosen]


@pytest.mark.parametrize("name", [*BINARY, "Logit", "GLM"])
def test_the_energy_certificate_against_every_set(name, monkeypatch):
    monkeypatch.setattr(BoxProver, "accepts", lambda _: False)  # which leaves no other certificate
    results, truth = against_every_set(BINARY.get(name) or Statsmodels(glm=name == "GLM"), 2, 6)
    assert (
        sum(item.lower_converged - 1 for item in results) >= (0.1 if "balanced" in name else 0.45) * sum(truth - 1) > 0
    )
    without_a_rule = any(word in name for word in ("L1", "elastic", "dual"))
    gaps = [(1 if without_a_rule else item.lower_converged) - item.lower for item in results]
    may_stall = "liblinear" in name or "SVC" in name  # however small its tol, which can cost a narrow proof
    assert min(gaps) == 0 and sum(gaps) <= (2 if may_stall else 0)


def test_ridge_on_three_classes_is_exact():
    results, truth = against_every_set(RidgeClassifier(), 3, 4)
    assert [(item.lower, item.upper) for item in results] == list(zip(truth, truth, strict=True))
    assert truth.max() > 2


@pytest.mark.parametrize(
    ("model", "desired"),
    [
        (RidgeClassifier(), 1),
        (OneVsRestClassifier(LogisticRegression(**LIBLINEAR)), None),
        (LinearSVC(**TIGHT), 2),
        (LogisticRegression(**NEWTON), None),
        (LogisticRegression(fit_intercept=False, **NEWTON), 2),
    ],
)
def test_three_classes_against_every_set(model, desired):
    results, _ = against_every_set(model, 3, 4, desired)
    assert max(item.lower for item in results) > 1


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (LogisticRegression(class_weight="balanced"), "class weights are proved for two classes"),
        (LogisticRegression(C=np.inf), "a softmax is proved with an L2 penalty only"),
        (LinearSVC(multi_class="crammer_singer"), "one class against the rest"),
    ],
)
def test_three_classes_without_a_proof(model, reason):
    X, y, targets = rows(3)
    assert reason in flipbound.audit(model, X, y, targets[:1], time_limit=0).dataset.record.reason


def test_an_l1_bound_holds_for_every_one_of_many_minimisers():
    """Two equal columns share their coefficient in any way, so a target on which they differ has no one decision."""
    X, y, _ = rows(2)
    model = LogisticRegression(l1_ratio=1, **LIBLINEAR)
    results = flipbound.audit(model, X[:, [0, 0]], y, [[2, 2], [2, -2]], effort="quick")
    assert results[1].lower_converged == 1


def test_collinear_columns_without_a_penalty_are_named():
    X, y, _ = rows(2)
    levels = np.eye(2)[(X[:, 0] > 0).astype(int)]
    assert "drop='first'" in flipbound.audit(LogisticRegression(C=np.inf), levels, y, levels[:1])[0].reason
