"""What a search may choose, and what a fitted one has chosen.

A model that tunes itself trains one of several candidates in the end. Types are compared exactly, since a subclass may
choose in another way.
"""

from copy import copy
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeClassifier, RidgeClassifierCV
from sklearn.model_selection import FixedThresholdClassifier, ParameterGrid, ParameterSampler

from flipbound._audit.estimator.unwrap import is_pipeline, with_last_step

GRID_SEARCHES = ("GridSearchCV", "HalvingGridSearchCV")
RANDOM_SEARCHES = ("RandomizedSearchCV", "HalvingRandomSearchCV")
MOST_CANDIDATES = 1000


class UnknownCandidates(Exception):
    """The candidates of a search cannot be listed. The message says why."""


def is_search(model: Any) -> bool:
    """Say whether it follows scikit-learn's interface for a search over another estimator's settings."""
    return all(hasattr(model, name) for name in ("estimator", "refit", "cv")) and not hasattr(model, "thresholds")


def candidates(model: Any) -> list[Any] | None:
    """Return every estimator that this unfitted model may end up training, or None if it makes no choice."""
    if is_pipeline(model):
        inner = candidates(model[-1])
        return inner and [with_last_step(model, last) for last in inner]
    if type(model) is FixedThresholdClassifier:
        inner = candidates(model.estimator)
        return inner and [clone(model).set_params(estimator=estimator) for estimator in inner]
    if type(model) is LogisticRegressionCV:
        if not model.refit:
            raise UnknownCandidates("with refit=False it averages its folds' fits")
        strengths = np.logspace(-4, 4, model.Cs) if np.ndim(model.Cs) == 0 else model.Cs
        ratios = [None] if model.l1_ratios is None or isinstance(model.l1_ratios, str) else model.l1_ratios
        return [_logistic(model, C, l1_ratio) for C in strengths for l1_ratio in ratios]
    if type(model) is RidgeClassifierCV:
        return [_ridge(model, alpha) for alpha in np.ravel(model.alphas)]
    if not is_search(model):
        return None
    found = [clone(model.estimator).set_params(**clone(settings, safe=False)) for settings in _settings(model)]
    return [inner for candidate in found for inner in candidates(candidate) or [candidate]]


def _settings(search: Any) -> list[dict[str, Any]]:
    name = type(search).__name__
    if not type(search).__module__.startswith("sklearn.") or name not in GRID_SEARCHES + RANDOM_SEARCHES:
        raise UnknownCandidates(f"the settings that {name} may choose are not known")
    if getattr(search, "resource", "n_samples") != "n_samples":
        raise UnknownCandidates(f"{name} also chooses {search.resource}")
    space = search.param_grid if name in GRID_SEARCHES else search.param_distributions
    if name == "RandomizedSearchCV" and isinstance(search.random_state, int | np.integer):
        return list(ParameterSampler(space, search.n_iter, random_state=search.random_state))
    parts = [space] if isinstance(space, dict) else space
    if any(hasattr(values, "rvs") for part in parts for values in part.values()):
        raise UnknownCandidates(f"{name} may draw other settings in every fit")
    if len(grid := ParameterGrid(space)) > MOST_CANDIDATES:
        raise UnknownCandidates(f"{name} has over {MOST_CANDIDATES:,} candidates")
    return list(grid)


def chosen(fitted: Any) -> Any:
    """Return what a fitted model has chosen, as `candidates` lists it. Only its settings count, not its fit."""
    if is_pipeline(fitted):
        return with_last_step(fitted, chosen(fitted[-1]))
    if type(fitted) is FixedThresholdClassifier:
        wrapper = copy(fitted)
        wrapper.estimator = chosen(fitted.estimator_)
        return wrapper
    if type(fitted) is LogisticRegressionCV and fitted.refit:
        has_ratios = not (fitted.l1_ratios is None or isinstance(fitted.l1_ratios, str))
        return _logistic(fitted, np.ravel(fitted.C_)[0], np.ravel(fitted.l1_ratio_)[0] if has_ratios else None)
    if type(fitted) is RidgeClassifierCV:
        return _ridge(fitted, fitted.alpha_)
    return chosen(fitted.best_estimator_) if is_search(fitted) and hasattr(fitted, "best_estimator_") else fitted


def _logistic(search: LogisticRegressionCV, C: float, l1_ratio: float | None) -> LogisticRegression:
    model = LogisticRegression()
    shared = {name: value for name, value in search.get_params().items() if name in model.get_params()}
    ratio = {} if l1_ratio is None else {"l1_ratio": float(l1_ratio)}
    return model.set_params(**shared | ratio | {"C": float(C), "n_jobs": None})


def _ridge(search: RidgeClassifierCV, alpha: float) -> RidgeClassifier | RidgeClassifierCV:
    """Build the candidate for this alpha. Without folds only a search of one candidate has the same solver."""
    settings = {"fit_intercept": search.fit_intercept, "class_weight": search.class_weight}
    if search.cv is None:
        return RidgeClassifierCV(alphas=[float(alpha)], **settings)
    return RidgeClassifier(float(alpha), **settings)
