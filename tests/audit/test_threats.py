"""Removal, sources and coefficients against every subset of a few editable rows, refitted with the user's model."""

from itertools import chain, combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import flipbound

EDITABLE = 7


def converged(**settings):
    return LogisticRegression(solver="newton-cholesky", tol=1e-10, **settings)


def encoded(model, **settings):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False, **settings)
    return make_pipeline(make_column_transformer((encoder, [0]), remainder=StandardScaler()), model)


def problem(seed, classes=2, m=90):
    """The first column is a category. Only editable rows have its rarest level."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m + 200, 3)) * [1, 1, 4] + [0, 3, 0]
    scores = (X - X.mean(axis=0)) @ (rng.normal(size=(3, classes)) / [[3], [1], [4]])
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    X[:, 0] = X[:, 0] > 0
    X[:2, 0] = X[m : m + 20, 0] = 2
    return X[:m], y[:m], X[m:]


def changed(model, X, y, threat, rows, labels=None):
    if threat == "remove":
        return clone(model).fit(np.delete(X, rows, axis=0), np.delete(y, rows))
    y = y.copy()
    y[rows] = 1 - y[rows] if labels is None else labels
    return clone(model).fit(X, y)


def subsets():
    return [list(rows) for rows in chain.from_iterable(combinations(range(EDITABLE), k + 1) for k in range(EDITABLE))]


def require_true(results, costs, tipped):
    """``tipped`` says for each subset and each target whether the refit changed it."""
    fewest = np.where(tipped, np.array(costs)[:, None], EDITABLE + 1).min(axis=0)
    for item, least in zip(results, fewest, strict=True):
        assert item.lower <= item.lower_converged <= least <= (item.upper or EDITABLE + 1)
    return fewest


MODELS = {
    "logistic": encoded(converged()),
    "ridge": encoded(RidgeClassifier(alpha=5)),
    "strong penalty": make_pipeline(StandardScaler(), converged(C=0.02)),
    "lbfgs": make_pipeline(StandardScaler(), LogisticRegression()),
    "class weights": converged(class_weight={0: 2, 1: 1}),
    "balanced": converged(class_weight="balanced"),
    "svm": LinearSVC(dual=False, tol=1e-10),
}
MANY = {"softmax": converged(C=0.1), "rest": OneVsRestClassifier(converged(C=0.3)), "three ridge": RidgeClassifier()}
CASES = [
    *((name, "remove") for name in [*MODELS, *MANY]),
    *((name, "flip") for name in ("logistic", "ridge", "class weights")),
]


def compare(name, threat, seed):
    model = (MODELS | MANY)[name]
    X, y, pool = problem(seed, classes=3 if name in MANY else 2)
    clean = clone(model).fit(X, y)
    scores = np.sort(clean.decision_function(pool).reshape(len(pool), -1))
    margins = np.abs(scores[:, -1] - (scores[:, -2] if name in MANY else 0))
    targets = pool[np.argsort(margins)[[1, 4, 8, 12, 18, 26, 40, 150]]]
    before, sources = clean.predict(targets), np.arange(len(y)) // 2
    tipped = np.array([changed(model, X, y, threat, rows).predict(targets) != before for rows in subsets()])
    options = {"threat": threat, "flippable": np.arange(len(y)) < EDITABLE, "effort": "quick", "n_jobs": 1}

    by_rows = flipbound.audit(model, X, y, targets, **options)
    fewest = require_true(by_rows, list(map(len, subsets())), tipped)
    by_sources = flipbound.audit(model, X, y, targets, sources=sources, **options)
    fewest_sources = require_true(by_sources, [len(set(sources[rows])) for rows in subsets()], tipped)
    for i, item in chain(enumerate(by_rows), enumerate(by_sources)):
        if item.upper:
            assert changed(model, X, y, threat, item.flips).predict(targets[[i]]) != before[i]
    for item in by_sources:
        assert item.sources == sorted(set(sources[item.flips]))
        assert len(item.sources) == (item.upper or 0)
    return by_rows, fewest, by_sources, fewest_sources


@pytest.mark.parametrize(("name", "threat"), CASES)
def test_bounds_hold_against_every_subset(name, threat):
    by_rows, fewest, by_sources, fewest_sources = compare(name, threat, seed=1)
    if name in ("balanced", "softmax"):  # their proofs are weak on so few rows
        assert max(item.lower for item in by_rows) > 1
    else:
        assert max(item.lower for item in by_rows) > 2
        assert max(item.lower for item in by_sources) > 1
    assert (fewest <= EDITABLE).any()
    if (name, threat) == ("ridge", "flip"):
        assert [item.lower for item in by_sources] == np.minimum(fewest_sources, 5).tolist()


@pytest.mark.parametrize("threat", ["flip", "remove"])
@pytest.mark.parametrize("head", [converged(), RidgeClassifier(), SGDClassifier(random_state=0)], ids=repr)
def test_coefficients_against_every_subset(head, threat):
    rng = np.random.default_rng(2)
    X = pd.DataFrame(rng.normal(size=(70, 5)), columns=list("abcde"))
    X.iloc[:EDITABLE, 3:] *= 4
    y = (X["a"] + rng.normal(size=70) > 0).to_numpy(int)
    model, editable = make_pipeline(StandardScaler(), head), np.arange(70) < EDITABLE
    signs = np.sign(clone(model).fit(X, y)[-1].coef_.ravel())
    tipped = [changed(model, X.to_numpy(), y, threat, rows)[-1].coef_.ravel() * signs < 0 for rows in subsets()]

    results = flipbound.audit_coefficients(model, X, y, threat=threat, flippable=editable, effort="quick")
    require_true(results, list(map(len, subsets())), np.array(tipped))
    assert [item.id for item in results] == list("abcde")
    assert [item.prediction == "positive" for item in results] == (signs > 0).tolist()
    assert any(item.upper and item.score * item.score_after < 0 for item in results)
    assert isinstance(head, SGDClassifier) or results[0].lower > 1


def test_a_coefficient_is_followed_by_name_when_a_level_vanishes():
    b = np.append([40, -40], np.tile([1, -1, 1, -1, 1, -1], 5))
    X, y = pd.DataFrame({"level": ["rare"] * 2 + ["usual"] * 30, "b": b}), [1, 0, *[0, 1, 0, 1, 1, 0] * 5]
    model = encoded(RidgeClassifier())
    (item,) = flipbound.audit_coefficients(model, X, y, "b", threat="remove", flippable=X["level"] == "rare")
    assert (item.id, item.prediction, item.flip_ids) == ("remainder__b", "positive", [0, 1])
    assert item.score_after == pytest.approx(clone(model).fit(X[2:], y[2:])[-1].coef_.ravel()[-1])


def test_a_coefficient_of_zero_has_no_sign_to_reverse():
    X, y, _ = problem(1)
    (item,) = flipbound.audit_coefficients(converged(), np.column_stack([X, 0 * y]), y, [3])
    assert (item.prediction, item.lower, item.upper) == ("zero", 0, 0)


@pytest.mark.parametrize(
    ("model", "classes", "features", "words"),
    [
        (RandomForestClassifier(2), 2, None, "no coefficient"),
        (RidgeClassifier(), 3, None, "one class against the rest"),
        (RidgeClassifier(), 2, ["age"], "'age' is not one feature.*'x0'"),
    ],
)
def test_coefficients_that_do_not_exist_are_refused(model, classes, features, words):
    with pytest.raises(flipbound.InputError, match=words):
        flipbound.audit_coefficients(model, *problem(1, classes)[:2], features)


@pytest.mark.parametrize("step", [PCA(2), MinMaxScaler(), SimpleImputer(missing_values=0)], ids=repr)
def test_a_step_that_moves_the_other_rows_gets_no_proof_until_it_is_frozen(step):
    X, y, targets = problem(1)
    refitted, frozen = (
        flipbound.audit(make_pipeline(part, RidgeClassifier()), X, y, targets[20:24], threat="remove", effort="quick")
        for part in (step, FrozenEstimator(clone(step).fit(X)))
    )
    assert all(item.lower == 1 and (item.exact or type(step).__name__ in item.reason) for item in refitted)
    assert all(item.upper for item in refitted)
    assert max(item.lower for item in frozen) > 1


def test_no_bound_passes_the_removal_of_a_dropped_level():
    X, y, targets = problem(1)
    X[:, 0], targets[:, 0] = -X[:, 0], -targets[:, 0]
    dropped, kept = (
        flipbound.audit(encoded(RidgeClassifier(20), drop=drop), X, y, targets[20:30], threat="remove", effort="quick")
        for drop in ("first", None)
    )
    assert max(item.lower for item in dropped) == 2 < max(item.lower for item in kept)


def test_removal_takes_the_weights_of_the_rows_with_them():
    X, y, targets = problem(3)
    weights, labels = np.random.default_rng(0).uniform(0.5, 2, len(y)), pd.Series(y, index=np.arange(len(y))[::-1])
    X = pd.DataFrame(X, index=labels.index)
    (item,) = flipbound.audit(converged(), X, labels, targets[:1], threat="remove", sample_weight=weights)
    kept = np.delete(np.arange(len(y)), item.flips)
    score = converged().fit(X.iloc[kept], y[kept], sample_weight=weights[kept]).decision_function(targets[:1])
    assert item.score_after == pytest.approx(score[0])
    assert item.new_labels == [None] * item.upper


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"threat": "insert"}, "threat 'insert' is unknown"),
        ({"sources": ["north"] * 89 + [None]}, "sources, row 89.*names no source"),
        ({"sources": ["north"]}, "one source for each row"),
    ],
)
def test_a_bad_question_is_refused(options, words):
    with pytest.raises(flipbound.InputError, match=words):
        flipbound.audit(RidgeClassifier(), *problem(1), **options)


def removal(model, X, y, targets):
    return flipbound.audit(model, X, y, targets, threat="remove", effort="quick")


def test_a_step_that_works_in_place_changes_neither_the_rows_nor_the_answer():
    X, y, targets = problem(1)
    before = X.copy()
    in_place, copying = (
        removal(make_pipeline(StandardScaler(copy=copy), RidgeClassifier()), X, y, targets[20:22])
        for copy in (False, True)
    )
    assert (before == X).all()
    assert in_place.rows() == copying.rows()


def test_no_bound_passes_a_change_of_solver():
    """Without two rows that have a level, under three tenths of the cells are stored, and ridge gets sparse rows."""
    level, size = np.append(np.arange(18) % 3 + 1, np.zeros(72)), np.linspace(-1, 1, 90)
    X, y = np.column_stack([level, size]), np.arange(90) % 9 > 0
    encoder = make_column_transformer((OneHotEncoder(drop="first"), [0]), remainder="passthrough")
    X[18, 0] = 1
    assert isinstance(clone(encoder).fit_transform(X[1:]), np.ndarray)
    assert not isinstance(clone(encoder).fit_transform(X[2:]), np.ndarray)
    assert removal(make_pipeline(encoder, RidgeClassifier()), X, y, X[50:51])[0].lower == 2


def test_none_and_nan_are_two_levels():
    X = pd.DataFrame({"level": pd.Series(["a"] * 40 + [np.nan] * 39 + [None], dtype=object)})
    model = make_pipeline(OneHotEncoder(drop="if_binary", sparse_output=False), RidgeClassifier(100))
    (item,) = removal(model, X, np.arange(80) % 8 > 0, X[:1])
    assert item.lower_converged == 1
    assert "level" in item.reason


def test_another_features_coefficient_is_not_taken_for_a_reversal():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    X = np.column_stack([y, -y]) + rng.normal(size=(60, 2))
    model = make_pipeline(FunctionTransformer(np.tanh), SelectKBest(k=1), RidgeClassifier())
    (item,) = flipbound.audit_coefficients(model, X, y, threat="remove", effort="quick")
    selections = (
        fit[1].get_support().tolist() for fit in (clone(model).fit(X, y), changed(model, X, y, "remove", item.flips))
    )
    assert next(selections) == next(selections)


def test_a_model_that_cannot_decide_one_target_alone_is_refused():
    X, y, targets = map(pd.DataFrame, problem(1))
    model = make_pipeline(FunctionTransformer(lambda rows: (rows - rows.mean()) / rows.std()), RidgeClassifier())
    with pytest.raises(flipbound.InputError, match="applying it to the targets failed"):
        removal(model, X, y[0], targets)
