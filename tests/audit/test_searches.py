"""A search is audited whole, and every claim is compared with refits of the very object that was passed."""

import gzip
import json
from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import RandomForestClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeClassifier, RidgeClassifierCV
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, HalvingGridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import flipbound

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

EDITABLE = 7
rng = np.random.default_rng(3)
X, TARGETS = rng.normal(size=(60, 2)), rng.normal(size=(8, 2))
Y = (X[:, 0] - X[:, 1] / 2 + rng.logistic(size=60) / 2 > 0.3).astype(int)
ASKED = {"flippable": np.arange(60) < EDITABLE, "effort": "quick"}
ALPHAS = {"alpha": [1, 10, 30]}
SEARCHES = {
    "grid": GridSearchCV(RidgeClassifier(), ALPHAS, cv=2),
    "of a pipeline": GridSearchCV(
        Pipeline([("scale", "passthrough"), ("model", RidgeClassifier())]),
        {"scale": ["passthrough", StandardScaler()], "model": [RidgeClassifier(5), LogisticRegression()]},
        cv=2,
    ),
    "in a pipeline": make_pipeline(StandardScaler(), GridSearchCV(RidgeClassifier(), ALPHAS, cv=2)),
    "of cut-offs": GridSearchCV(FixedThresholdClassifier(RidgeClassifier()), {"threshold": [-0.1, 0.1]}, cv=2),
    "random": RandomizedSearchCV(RidgeClassifier(), {"alpha": stats.uniform(1, 20)}, n_iter=2, cv=2, random_state=1),
    "halving": HalvingGridSearchCV(RidgeClassifier(), ALPHAS, cv=2, random_state=0),
    "LogisticRegressionCV": LogisticRegressionCV(Cs=[0.3, 1], cv=2),
    "RidgeClassifierCV": RidgeClassifierCV([1, 30]),
    "RidgeClassifierCV with folds": RidgeClassifierCV([1, 30], cv=2),
}


def refitted(model, threat, rows):
    is_changed = np.isin(np.arange(60), rows)
    return clone(model).fit(X, Y ^ is_changed) if threat == "flip" else clone(model).fit(X[~is_changed], Y[~is_changed])


@pytest.mark.parametrize(("name", "threat"), [*((name, "flip") for name in SEARCHES), ("grid", "remove")])
def test_bounds_hold_when_the_search_is_repeated(name, threat, tmp_path):
    search = clone(SEARCHES[name]).fit(X, Y)
    results = flipbound.audit(search, X, Y, TARGETS[:4], threat=threat, out=tmp_path, **ASKED)
    lower, before = np.array([item.lower for item in results]), search.predict(TARGETS[:4])
    assert lower.max() > 2
    for rows in [*combinations(range(EDITABLE), 1), *combinations(range(EDITABLE), 2)]:
        assert (lower[refitted(search, threat, rows).predict(TARGETS[:4]) != before] <= len(rows)).all()
    for i, item in enumerate(results):
        assert item.upper is None or refitted(search, threat, item.flips).predict(TARGETS[[i]]) == item.desired
    assert flipbound.load(tmp_path).rows() == results.rows()


def test_the_bound_is_the_least_over_the_candidates():
    results = flipbound.audit(SEARCHES["grid"], X, Y, TARGETS, effort="quick")
    alone = [flipbound.audit(RidgeClassifier(alpha), X, Y, TARGETS) for alpha in ALPHAS["alpha"]]
    for item, own in zip(results, zip(*alone, strict=True), strict=True):
        agree = all(other.prediction == item.prediction for other in own)
        assert item.lower == (min(other.lower for other in own) if agree else 1)


def test_a_candidate_that_decides_otherwise_leaves_no_proof():
    search = GridSearchCV(RidgeClassifier(), {"alpha": [1, 1e6]}, cv=2).fit(X, Y)  # the second predicts one class
    minority = TARGETS[search.predict(TARGETS) != np.bincount(Y).argmax()]
    for item in flipbound.audit(search, X, Y, minority, effort="quick"):
        assert item.lower == item.lower_converged == 1
        assert item.exact or ("decides otherwise" in item.reason and "freeze=True" in item.reason)


@pytest.mark.parametrize(
    ("search", "words"),
    [
        (RandomizedSearchCV(RidgeClassifier(), {"alpha": stats.uniform(1, 2)}, n_iter=1, cv=2), "other settings"),
        (LogisticRegressionCV(Cs=2, cv=2, refit=False), "averages"),
        (GridSearchCV(RidgeClassifier(), {"positive": [False, True]}, cv=2), "positive=True"),
        (GridSearchCV(RandomForestClassifier(2, random_state=0), {"max_depth": [1]}, cv=2), "not RandomForest"),
    ],
)
def test_a_search_without_a_proof_says_why(search, words):
    results = flipbound.audit(search, X, Y, TARGETS[:1], time_limit=0)
    assert results[0].lower_converged == 1
    assert words in results[0].reason


def test_a_candidates_random_step_is_not_taken_for_seeded():
    search = GridSearchCV(make_pipeline(TruncatedSVD(2), RidgeClassifier()), {"ridgeclassifier__alpha": [1, 2]}, cv=2)
    results = flipbound.audit(search, X, Y, TARGETS[:2], **ASKED)
    assert max(item.lower for item in results) == 1 < max(item.lower_converged for item in results)


def test_coefficients_of_a_search():
    results = flipbound.audit_coefficients(SEARCHES["in a pipeline"], X, Y, ["x1"], effort="quick")
    assert 1 < results[0].lower <= results[0].upper
    flipped = refitted(SEARCHES["in a pipeline"], "flip", results[0].flips)
    assert flipped[-1].best_estimator_.coef_.ravel()[1] > 0 > results[0].score


def test_one_candidates_proof_does_not_pass_for_anothers(tmp_path):
    flipbound.audit(
        GridSearchCV(RidgeClassifier(), {"alpha": [1, 60]}, cv=2), X, Y, TARGETS, out=tmp_path, effort="quick"
    )
    for path in tmp_path.glob("evidence/batch-*-model-*"):
        data = json.loads(gzip.decompress(path.read_bytes()))
        path.write_bytes(gzip.compress(json.dumps(data | {"model": 3 - data["model"]}).encode()))
    with pytest.raises(flipbound.VerificationError):
        flipbound.verify(tmp_path)
