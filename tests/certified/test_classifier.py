"""`CertifiedClassifier` against brute force, against real attacks, and against what would void its certificate."""

from copy import copy
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, make_blobs, make_classification
from sklearn.metrics import balanced_accuracy_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

import flipbound
from flipbound import CertifiedClassifier, InputError
from flipbound.certified import classifier, projection

KERNEL, RIDGE, NEIGHBOURS = map(CertifiedClassifier, ["kernel", "ridge", "neighbours"])


@parametrize_with_checks([CertifiedClassifier(), RIDGE, NEIGHBOURS, CertifiedClassifier(clip=0.5)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def tiny(seed, n_classes):
    """On a small grid, where rows repeat and votes tie."""
    rng, m = np.random.default_rng(seed), 11 - 2 * n_classes
    X = rng.integers(-1, 2, (m, 1 + seed % 2)).astype(float)
    return X, rng.permutation(np.arange(m) % n_classes), np.vstack([X, X.mean(axis=0), rng.normal(0, 4, X.shape)])


def relabelled(model, labels):
    """As a refit, which also forgets a class that has no row left. Only the label-free features are kept."""
    classes = np.unique(labels if model.prior is None else list(model.prior))
    refit = copy(model)
    refit.classes_ = classes
    refit.ballot_ = replace(model.ballot_, votes=np.searchsorted(classes, labels), n_classes=len(classes))
    return refit


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["ridge", "clipped", "prior", "neighbours", "kernel", "kernel with a prior"])
def test_certify_agrees_with_every_labelling(kind, seed, n_classes, monkeypatch):
    prior = dict(enumerate([0.75, 0.25] if n_classes == 2 else [0.5, 0.25, 0.25]))
    settings = {
        "ridge": {"method": "ridge"},
        "clipped": {"clip": 0.3},
        "prior": {"method": "ridge", "prior": prior},
        "neighbours": {"method": "neighbours", "robustness": 1.5},
        "kernel": {},
        "kernel with a prior": {"prior": prior},
    }
    monkeypatch.setattr(classifier, "cap", lambda *_: 0.9)  # so few rows would get one that never binds
    X, y, targets = tiny(seed, n_classes)
    model = CertifiedClassifier(**settings[kind]).fit(X, y)
    before, withstood = model.predict(targets), np.full(len(targets), len(y))
    for labels in map(np.array, product(range(n_classes), repeat=len(y))):
        changed = relabelled(model, labels).predict(targets) != before
        withstood[changed] = np.minimum(withstood[changed], (labels != y).sum() - 1)
    assert model.certify(targets).tolist() == withstood.tolist()


@pytest.mark.parametrize("model", [KERNEL, RIDGE, NEIGHBOURS], ids=str)
def test_the_weights_ignore_the_labels_and_the_cores(model):
    X, y = make_blobs(1100, 4, random_state=0)
    first = clone(model).fit(X, y)
    with threadpool_limits(2):
        second = clone(model).fit(X, np.arange(1100) % 2)
    assert np.array_equal(first.ballot_.features.rows, second.ballot_.features.rows)
    assert first.ballot_.rule == second.ballot_.rule
    assert np.array_equal(relabelled(second, y).decision_function(X[:9]), first.decision_function(X[:9]))


def test_a_tie_goes_to_the_earlier_class_in_the_certificate_too():
    X, everyone = np.arange(6.0)[:, None], CertifiedClassifier("neighbours", robustness=99)
    for labels, expected in [("aaabbb", ("a", 0)), ("aaaabb", ("a", 1)), ("aabbbb", ("b", 0))]:
        model = everyone.fit(X, list(labels))
        assert (model.predict([[2]])[0], model.certify([[2]])[0]) == expected
    model = clone(RIDGE).fit([[-1], [-1], [1], [1]], list("bbaa"))
    assert (model.decision_function([[0]])[0], model.predict([[0]])[0], model.certify([[0]])[0]) == (0, "a", 0)


def test_clipped_weights_cannot_elect_a_class_without_votes():
    """Most of this target's weights are negative, so every large class would score under a class with no rows."""
    X, y = np.append(np.zeros(36), [9, 9, 9, 9])[:, None], np.append(2, np.arange(39) % 2)
    model = CertifiedClassifier(clip=0.5).fit(X, y)
    assert model.decision_function([[20]]).sum() > 0
    assert model.certify([[20]])[0] < (y == model.predict([[20]])).sum()


@pytest.mark.parametrize("model", [KERNEL, RIDGE, NEIGHBOURS], ids=str)
def test_answers_depend_on_neither_storage_nor_the_other_targets(model):
    X, y = load_digits(return_X_y=True)
    X, y, targets, truth = X[:600], y[:600], X[600:700], y[600:700]
    fitted = clone(model).fit(X, y)
    scores, certified = fitted.decision_function(targets), fitted.certify(targets)
    assert fitted.score(targets, truth) > 0.8 and np.median(certified) >= 3
    assert np.array_equal(fitted.decision_function(targets[7:8]), scores[7:8])
    stored = clone(model).fit(sparse.coo_array(X), y)
    assert np.array_equal(stored.decision_function(sparse.csc_matrix(targets)), scores)
    assert np.array_equal(stored.certify(sparse.csr_array(targets)), certified)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_ridge_is_a_linear_model(n_classes):
    X, y = make_blobs(90, 3, centers=n_classes, random_state=0)
    model = clone(RIDGE).fit(X * [1, 100, 1] + 50, y)
    scores = (X * [1, 100, 1] + 50) @ model.coef_.T + model.intercept_
    assert scores.squeeze() == pytest.approx(model.decision_function(X * [1, 100, 1] + 50), abs=1e-4)
    assert not hasattr(CertifiedClassifier(clip=0.5).fit(X, y), "coef_")


def test_robustness_buys_flips():
    X, y = make_classification(600, 30, n_informative=8, n_redundant=20, n_clusters_per_class=1, random_state=0)
    for method, values in (("kernel", (0.5, 4)), ("ridge", (0.01, 10)), ("neighbours", (0.2, 2))):
        weak, strong = (np.median(CertifiedClassifier(method, robustness=r).fit(X, y).certify(X)) for r in values)
        assert weak < strong


def test_a_prior_stops_a_robust_constant():
    X, y = make_blobs([570, 30], centers=[[0, 0], [2, 2]], random_state=0)
    constant = CertifiedClassifier("neighbours", robustness=3).fit(X, y)
    assert balanced_accuracy_score(y, constant.predict(X)) == 0.5
    assert balanced_accuracy_score(y, constant.set_params(prior={0: 0.95, 1: 0.05}).fit(X, y).predict(X)) > 0.85


def test_tuning_sees_only_the_trusted_rows():
    X, y = make_classification(200, 10, n_informative=6, random_state=0)
    tuned = clone(RIDGE).fit(X, y[::-1]).tuned(X, y)
    assert tuned.get_params() == RIDGE.tuned(X, y).get_params() and not hasattr(tuned, "classes_")
    assert RIDGE.tuned(X, y, tolerance=0).robustness < RIDGE.tuned(X, y, tolerance=1).robustness == 30


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "knn"}, "Choose one of"),
        ({"robustness": 0}, "over 0"),
        ({"robustness": np.nan}, "over 0"),
        ({"clip": 60}, "from 0 to 1"),
        ({"method": "neighbours", "clip": 0.5}, "nothing to clip"),
        ({"method": "kernel", "clip": 0.5}, "nothing to clip"),
        ({"n_jobs": 0}, "number of threads"),
        ({"prior": "balanced"}, "Give a dict"),
        ({"prior": {0: 0.5, 2: 0.5}}, "prior lacks 1"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        CertifiedClassifier(**settings).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("model", [CertifiedClassifier("kernel", scale=False), RIDGE, NEIGHBOURS], ids=str)
def test_empty_columns_cost_nothing_and_change_nothing(model):
    X, y = make_blobs(60, 4, random_state=0)
    columns = np.array([0, 70, 10**6, 2**33])
    wide = sparse.csr_array((X.ravel(), np.tile(columns, 60), np.arange(0, 241, 4)), (60, 2**34))
    fitted = clone(model).fit(wide, y)
    targets = wide + sparse.csr_array(([9.0], ([0], [5])), wide.shape)
    assert fitted.certify(targets).tolist() == clone(model).fit(X, y).certify(X).tolist()


@pytest.mark.parametrize("gram_rows", [0, 100])
def test_wide_sparse_rows_get_the_hyperplanes_of_a_full_analysis(monkeypatch, gram_rows):
    X, y = sparse.random_array((40, 3000), density=0.01, format="csr", rng=0), np.arange(40) % 2
    full = clone(RIDGE).fit(X, y)
    monkeypatch.setattr(projection, "SMALL_CELLS", 0)
    monkeypatch.setattr(projection, "GRAM_ROWS", gram_rows)
    assert clone(RIDGE).fit(X, y).coef_ == pytest.approx(full.coef_, abs=1e-6)
    assert X @ full.coef_[0] + full.intercept_ == pytest.approx(full.decision_function(X), abs=1e-4)


def test_a_saved_model_keeps_its_filled_columns(tmp_path):
    X, y = sparse.random_array((40, 3000), density=0.01, format="csr", rng=0), np.arange(40) % 2
    flipbound.fit(X, y, "certified").save(tmp_path / "model.json")
    expected = CertifiedClassifier().fit(X, y).certify(X[:3])
    assert flipbound.load_model(tmp_path / "model.json").certify(X[:3].toarray()).tolist() == expected.tolist()
