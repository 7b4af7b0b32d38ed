"""A binary model from statsmodels, fitted or not, as a scikit-learn pipeline that refits it in the same way.

statsmodels is imported only by the user, so it stays an optional dependency.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from flipbound.errors import InputError

NEWTON_METHODS = ("newton", "IRLS")
DEFAULT_TOL = 1e-8  # of both
RIDGE_FACTOR = 1e-10  # which newton adds to the diagonal of the mean Hessian


class StatsmodelsClassifier(ClassifierMixin, BaseEstimator):
    """``kind(labels, rows, **settings).fit(method=solver, ...)``, with the class at position ``event`` as 1."""

    gradient_tol_: float
    stall_: float
    path_: list[np.ndarray]  # the parameters after each step of IRLS

    def __init__(self, kind: Any, settings: dict[str, Any], solver: str, tol: float, max_iter: int, event: int) -> None:
        self.kind = kind
        self.settings = settings
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.event = event

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"{self.kind.__name__}(method={self.solver!r}, from statsmodels)"

    def fit(self, X: np.ndarray, y: Any) -> StatsmodelsClassifier:
        classes, positions = np.unique(y, return_inverse=True)
        limits = {"tol": self.tol} if self.solver in NEWTON_METHODS else {}
        model = self.kind((positions == self.event).astype(float), X, **self.settings)
        results = model.fit(method=self.solver, maxiter=self.max_iter, disp=0, **limits)
        history = getattr(results, "fit_history", {})
        self.n_iter_ = history.get("iteration") or getattr(results, "mle_retvals", {}).get("iterations", 0)
        self.path_ = history.get("params", [])[2:]  # the first two stand in for a start
        # Newton's method ends on a step under tol, which bounds the gradient through the Hessian. IRLS ends once the
        # deviance, twice the loss, falls by less than tol.
        weights = self.row_weights * np.ones(len(X))
        hessian_row = np.max(weights * np.abs(X).sum(axis=1) @ np.abs(X)) / 4 + RIDGE_FACTOR * len(X)
        by_step = self.tol * hessian_row / weights.sum()
        self.gradient_tol_, self.stall_ = (0.0, self.tol / weights.sum()) if self.solver == "IRLS" else (by_step, 0.0)
        return self.holding(results, classes)

    def keep_rows(self, kept: np.ndarray) -> None:
        """A GLM has its rows' weights among its settings."""
        self.settings = {name: v[kept] if isinstance(v, np.ndarray) else v for name, v in self.settings.items()}

    def holding(self, results: Any, classes: np.ndarray) -> StatsmodelsClassifier:
        self.model_, self.classes_, self.params_ = results.model, classes, np.asarray(results.params, float)
        self.coef_, self.intercept_ = (1 if self.event else -1) * self.params_[None], np.zeros(1)
        return self

    @property
    def row_weights(self) -> np.ndarray | float:
        return self.settings.get("freq_weights", 1.0) * self.settings.get("var_weights", 1.0)

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_[0]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        chance = self.model_.predict(self.params_, X)
        return np.column_stack([1 - chance, chance] if self.event else [chance, 1 - chance])

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[np.where(self.predict_proba(X)[:, self.event] > 0.5, self.event, 1 - self.event)]


class StatsmodelsLogit(StatsmodelsClassifier):
    """One whose objective is the logistic loss."""


def is_statsmodels(model: Any) -> bool:
    return type(model).__module__.startswith("statsmodels.")


def as_pipeline(given: Any, y: np.ndarray) -> Pipeline:
    """From a model or from its results, and the training labels. With results, the pipeline is fitted."""
    classes, positions = np.unique(y, return_inverse=True)
    results = given if hasattr(given, "params") else None
    model = given if results is None else results.model
    name, family = type(model).__name__, getattr(model, "family", None)
    binary = name in ("Logit", "Probit") or (name == "GLM" and type(family).__name__ == "Binomial")
    if not binary or len(classes) != 2 or not np.isin(model.endog, (0, 1)).all():
        raise InputError(f"statsmodels' {name} is not fitted on labels of 0 and 1. Give a Logit, or a binomial GLM.")
    regularised = results is not None and any(word in type(results).__name__ for word in ("L1", "Regularized"))
    constrained = getattr(results, "constraints", None) is not None
    if regularised or constrained or any(np.any(getattr(model, part, None)) for part in ("offset", "exposure")):
        raise InputError(
            "The statsmodels model has an offset, a constraint or a penalty, which the audit cannot repeat. Give the "
            "model without it, or a penalised one as scikit-learn's LogisticRegression."
        )
    settings, (solver, max_iter) = {}, ("newton", 35)
    if name == "GLM":
        var_weights = model.var_weights * model.n_trials  # a row of counts, all for one class, weighs as many
        family = type(model.family)(model.family.link)  # the model's own remembers each row's number of trials
        settings = {"family": family, "freq_weights": model.freq_weights, "var_weights": var_weights}
        solver, max_iter = getattr(results, "method", "IRLS"), 100
    used = getattr(results, "mle_settings", {})
    is_logit = name == "Logit" or (name == "GLM" and type(family.link).__name__.lower() == "logit")  # type: ignore[union-attr]
    head = (StatsmodelsLogit if is_logit else StatsmodelsClassifier)(
        type(model),
        settings,
        used.get("optimizer", solver),
        used.get("tol", DEFAULT_TOL),
        used.get("maxiter", max_iter),
        # A formula codes the earlier of two texts or booleans as 1, and so may the user.
        event=0 if np.array_equal(model.endog, positions == 0) else 1,
    )
    names = np.array(model.exog_names, object)
    design = FunctionTransformer(_design(model), feature_names_out=lambda *_: names)
    return Pipeline([("design", design), ("model", head if results is None else head.holding(results, classes))])


def require_fixed_formula(given: Any) -> None:
    """Refits keep the formula's columns. The user's own would not, if it learns them from the rows that are left."""
    formula = _formula(given.model if hasattr(given, "params") else given)
    learnt = [name for factor in getattr(formula, "factor_infos", {}).values() for name in factor.state["transforms"]]
    if learnt or getattr(formula, "transform_state", None):
        raise InputError(
            "The formula has a term that is learnt from the rows, such as bs() or standardize(), and removing rows "
            "would change it. Put that term's columns into the frame, and name those in the formula."
        )


def _formula(model: Any) -> Any:
    """As formulaic or patsy describes it; None if the model has none."""
    return getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)


def _design(model: Any) -> Callable[[Any], np.ndarray]:
    """From rows to the model's columns: by its formula, or else with its constant added if they lack it."""
    data, names = model.data, list(model.exog_names)
    formula = _formula(model)
    constant = data.const_idx
    value = 1.0 if constant is None else model.exog[0, constant]

    def design(rows: Any) -> np.ndarray:
        if hasattr(formula, "get_model_matrix"):
            return np.asarray(formula.get_model_matrix(rows, na_action="raise"), float)
        if formula is not None:
            from patsy import dmatrix

            return np.asarray(dmatrix(formula, rows, NA_action="raise"), float)
        named = [name for name in names if name in getattr(rows, "columns", ())]
        rows = np.asarray(rows[named] if len(named) >= len(names) - (constant is not None) and named else rows, float)
        return np.insert(rows, constant, value, axis=1) if constant is not None and rows.shape[1] < len(names) else rows

    return design
