"""Look for a false lower bound in how a model is read: searches, ``freeze``, and removal behind each listed step.

Each audit is compared with refits after every set of one and two changes. The solvers converge, so both lower bounds
are tested. An audit's own attacks cannot take `lower_converged` away, and so cannot hide a wrong one.
"""

import warnings
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeClassifier, RidgeClassifierCV
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.random_projection import GaussianRandomProjection

import flipbound

HEADER = ("Model", "Threats", "Problems", "Refits", "Targets", "Too high", "Proved 2 of 2")
MOST, EDITABLE, CANDIDATES, TARGETS, SEEDS = 2, 7, 400, 16, 4
NUMBERS = ["a", "b"]
CONVERGING = {"solver": "newton-cholesky", "tol": 1e-10}

Decide = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from the rows that are kept and all labels, to decisions


def table(rng: np.random.Generator, n: int) -> pd.DataFrame:
    """Draw a table whose first rows, which are the editable ones, hold an outlier, a gap and the rare levels."""
    frame = pd.DataFrame(rng.normal(size=(n, 2)), columns=NUMBERS)
    frame["level"] = rng.choice(["m", "n", "o"], n)
    frame.loc[0, "b"], frame.loc[[1, 2], "level"], frame.loc[3, "level"] = 4, *rng.choice(["a", "z"], 2)
    frame["gappy"] = frame.b.where(frame.index != 4)
    frame["words"] = frame.level + "x " + np.where(frame.a > 0, "up", "down")
    frame["record"] = [{level: 1.0, "a": a} for level, a in zip(frame.level, frame.a, strict=True)]
    return frame


def behind(step: Any, columns: Any, head: Any) -> Any:
    return make_pipeline(make_column_transformer((step, columns), ("passthrough", ["a"])), head)


def numeric(head: Any) -> Any:
    return behind("passthrough", ["b"], head)


@dataclass(frozen=True)
class Reading:
    """``model`` makes the estimator from a last model and the training rows."""

    model: Callable[[Any, pd.DataFrame], Any]
    threats: tuple[str, ...] = ("remove",)
    freeze: bool = False


def _step(step: Any, columns: Any) -> Reading:
    return Reading(lambda head, _: behind(clone(step), columns, head))


def _grid(head: Any) -> dict[str, list[float]]:
    return {"alpha": [1, 5, 20]} if isinstance(head, RidgeClassifier) else {"C": [0.1, 0.3, 1]}


BOTH, ANY_LEVEL = ("flip", "remove"), {"handle_unknown": "ignore"}
READINGS = {
    "GridSearchCV": Reading(lambda head, _: numeric(GridSearchCV(head, _grid(head), cv=2)), BOTH),
    "RandomizedSearchCV": Reading(
        lambda head, _: numeric(RandomizedSearchCV(head, _grid(head), n_iter=2, cv=2, random_state=0)), BOTH
    ),
    "LogisticRegressionCV": Reading(lambda *_: numeric(LogisticRegressionCV(Cs=[0.1, 1], cv=2, **CONVERGING)), BOTH),
    "RidgeClassifierCV": Reading(lambda *_: numeric(RidgeClassifierCV([1, 5, 20])), BOTH),
    "frozen: TargetEncoder": Reading(
        lambda head, _: behind(pre.TargetEncoder(cv=KFold(3)), ["level"], head), BOTH, True
    ),
    "frozen: SelectKBest": Reading(lambda head, _: behind(SelectKBest(k=1), NUMBERS, head), BOTH, True),
    "frozen: SimpleImputer": Reading(lambda head, _: behind(SimpleImputer(), ["gappy"], head), BOTH, True),
    "frozen: a search": Reading(lambda head, _: numeric(GridSearchCV(head, _grid(head), cv=2)), BOTH, True),
    **{
        f"frozen: {method} calibrator": Reading(
            lambda head, _, method=method: numeric(CalibratedClassifierCV(head, method=method, cv=3, ensemble=False)),
            BOTH,
            True,
        )
        for method in ("sigmoid", "isotonic")
    },
    "frozen: a tuned cut-off": Reading(lambda head, _: numeric(TunedThresholdClassifierCV(head, cv=3)), BOTH, True),
    "StandardScaler": _step(pre.StandardScaler(), ["b"]),
    "OneHotEncoder": _step(pre.OneHotEncoder(**ANY_LEVEL), ["level"]),
    "OneHotEncoder, drop": _step(pre.OneHotEncoder(drop="first", **ANY_LEVEL), ["level"]),
    "OneHotEncoder, scaled": _step(
        make_pipeline(pre.OneHotEncoder(sparse_output=False, **ANY_LEVEL), pre.StandardScaler()), ["level"]
    ),
    "OrdinalEncoder": _step(pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), ["level"]),
    "CountVectorizer": _step(CountVectorizer(), "words"),
    "DictVectorizer": _step(DictVectorizer(), "record"),
    "HashingVectorizer": _step(HashingVectorizer(n_features=4), "words"),
    "FeatureHasher": _step(FeatureHasher(4), "record"),
    "SimpleImputer": _step(SimpleImputer(strategy="constant"), ["gappy"]),
    "KNNImputer": _step(KNNImputer(), ["b"]),
    "FunctionTransformer": _step(pre.FunctionTransformer(np.tanh), ["b"]),
    "Binarizer": _step(pre.Binarizer(), ["b"]),
    "Normalizer": _step(pre.Normalizer(), NUMBERS),
    "PolynomialFeatures": _step(pre.PolynomialFeatures(), ["b"]),
    "RBFSampler": _step(RBFSampler(n_components=3, random_state=0), NUMBERS),
    "GaussianRandomProjection": _step(GaussianRandomProjection(1, random_state=0), NUMBERS),
    "FrozenEstimator": Reading(lambda head, X: behind(FrozenEstimator(PCA(1).fit(X[NUMBERS])), NUMBERS, head)),
    "a formula": Reading(lambda *_: "y ~ a + np.tanh(b) + I(a > 1)"),
}


def _whole(model: Any, X: pd.DataFrame, targets: pd.DataFrame) -> Decide:
    if isinstance(model, str):
        return lambda kept, y: np.asarray(smf.logit(model, X.assign(y=y)[kept]).fit(disp=0).predict(targets) > 0.5)
    return lambda kept, y: clone(model).fit(X[kept], y[kept]).predict(targets)


def _last_only(model: Any, X: pd.DataFrame, clean: np.ndarray, targets: pd.DataFrame) -> Decide:
    """Fit the last model again in place, inside whatever wraps it."""
    features, fitted = clone(model[:-1]).fit_transform(X, clean), clone(model).fit(X, clean)

    def decide(kept: np.ndarray, y: np.ndarray) -> np.ndarray:
        last = (again := deepcopy(fitted))[-1]
        last = last.calibrated_classifiers_[0].estimator if hasattr(last, "calibrated_classifiers_") else last
        getattr(last, "best_estimator_", getattr(last, "estimator_", last)).fit(features[kept], y[kept])
        return again.predict(targets)

    return decide


def sweep_problem(name: str, threat: str, seed: int) -> np.ndarray:
    """Count the refits and the targets; then those that are too high, that take two changes, and that are so proved."""
    rng, reading = np.random.default_rng([seed, *name.encode()]), READINGS[name]
    X, targets = table(rng, m := (40, 100)[seed // 2 % 2]), table(rng, CANDIDATES)
    targets.loc[:3, "level"] = X.level[:4]
    y, everyone = (X.a - X.b / 2 + rng.logistic(size=m) > 0.3).to_numpy(int), np.ones(m, bool)
    strength = rng.choice([0.3, 3])
    head = RidgeClassifier(strength, tol=1e-12) if seed % 2 else LogisticRegression(C=1 / strength, **CONVERGING)
    model = reading.model(head, X)
    decide = _last_only(model, X, y, targets) if reading.freeze else _whole(model, X, targets)
    before, truth, refits = decide(everyone, y), np.full(CANDIDATES, MOST + 1), 0
    for size in range(MOST, 0, -1):
        for rows in combinations(range(EDITABLE), size):
            changed, refits = np.isin(np.arange(m), rows), refits + 1
            truth[decide(*((everyone, y ^ changed) if threat == "flip" else (~changed, y))) != before] = size
    chosen = np.concatenate([np.flatnonzero(truth == size)[: TARGETS // MOST] for size in range(1, MOST + 1)])
    if not len(chosen):
        return np.array([refits, 0, 0, 0, 0])
    given = smf.logit(model, X.assign(y=y)).fit(disp=0) if isinstance(model, str) else model
    asked = {"threat": threat, "flippable": np.arange(m) < EDITABLE, "freeze": reading.freeze, "effort": "quick"}
    results = flipbound.audit(given, X, y, targets.iloc[chosen], n_jobs=1, **asked)
    lower, truth = np.array([item.lower_converged for item in results]), truth[chosen]
    needing = truth == MOST
    return np.array([refits, len(chosen), (lower > truth).sum(), needing.sum(), (lower[needing] == MOST).sum()])


def sweep_pipelines(first_seed: int) -> Iterator[tuple[str, ...]]:
    for name, reading in READINGS.items():
        problems = [(threat, seed) for threat in reading.threats for seed in range(first_seed, first_seed + SEEDS)]
        with warnings.catch_warnings(action="ignore"):
            *counts, needing, proved = sum(sweep_problem(name, *problem) for problem in problems)
        cells = (f"{count:,}" for count in (len(problems), *counts))
        yield name, ", ".join(reading.threats), *cells, f"{proved / max(needing, 1):.0%}"
